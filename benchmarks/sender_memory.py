"""The cost of the sender memory with many stored senders, on SQLite and PostgreSQL."""

import argparse
import random
import tempfile
import time
from contextlib import closing
from functools import partial
from itertools import batched
from pathlib import Path

from filterd.common.envelope import Envelope, encode_client
from filterd.common.reloadable import Reloadable
from filterd.common.signals import Signals
from filterd.config.settings import Settings
from filterd.mail.message import parse_message
from filterd.signals.memory.replica import LevelIndex
from filterd.signals.sender import SenderChecks
from filterd.store import open_store
from filterd.store.read_only import open_query_runner
from filterd.store.senders.levels import query_levels
from testkit.postgresql import PostgreSQL
from testkit.samples import build_message

_MESSAGE_COUNT = 4000
_MESSAGES_PER_FLUSH = 1000


def measure_seconds(function, clock=time.process_time):
    start = clock()
    result = function()
    return clock() - start, result


def build_mail(settings, sender_count):
    """Verified messages from `sender_count` addresses, each with its own domain and network. Half are replies."""
    for index in range(_MESSAGE_COUNT):
        sender = index % sender_count
        headers = {"authentication_results": f"mx; dkim=pass header.d=d{sender}.example"}
        headers |= {"in_reply_to": f"<{index}@example.org>"} if index % 2 else {}
        client = encode_client(b"11.%d.%d.1" % divmod(sender, 256), b"helo")
        raw = build_message(from_=f"a@d{sender}.example", **headers)
        yield parse_message(raw, settings.trust), Envelope(b"", (), client=client)


def check_mail(checks, mail):
    keys = []
    for message, envelope in mail:
        checks.add_signals(message, envelope, signals := Signals())
        keys.append(signals.sender_keys)
    return keys


def measure_store(name, settings, row_count):
    generator = random.Random(0)
    with closing(open_store(settings)) as store:
        for batch in batched((generator.getrandbits(64) - 2**63 for _ in range(row_count)), 50_000, strict=False):
            store.senders.add_verdicts(dict.fromkeys(batch, (10, 0)))
        seconds, index = measure_seconds(lambda: LevelIndex(store.senders.iterate_levels()), time.perf_counter)
        print(f"{name}: loading {row_count:,} levels takes {seconds:.2f} s")
        checks = SenderChecks(Reloadable(settings), lambda keys: list(map(index.get_level, keys)))

        def write_verdicts(keys):
            for batch in batched(keys, _MESSAGES_PER_FLUSH, strict=False):
                store.senders.add_verdicts({key: (1, 0) for message_keys in batch for key in message_keys})

        for description, sender_count in (("all senders new", _MESSAGE_COUNT), ("100 senders", 100)):
            mail = list(build_mail(settings, sender_count))
            read_seconds, keys = measure_seconds(partial(check_mail, checks, mail))
            write_seconds, _ = measure_seconds(partial(write_verdicts, keys))
            read, write = (seconds / _MESSAGE_COUNT * 1e6 for seconds in (read_seconds, write_seconds))
            print(f"{name}, {description}: {read:.0f} µs of CPU per message to check, {write:.0f} µs to record")
        with open_query_runner(settings) as run_query:
            checks = SenderChecks(Reloadable(settings), partial(query_levels, run_query))
            seconds, _ = measure_seconds(partial(check_mail, checks, mail))
        print(f"{name}, classify: {seconds / _MESSAGE_COUNT * 1e6:.0f} µs of CPU per message")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--senders", type=int, default=1_000_000, help="stored senders (default: %(default)s)")
    row_count = parser.parse_args().senders
    with tempfile.TemporaryDirectory() as directory, PostgreSQL() as server:
        for name, url in (("SQLite", None), ("PostgreSQL", server.create_database())):
            measure_store(name, Settings(state=Path(directory), store=url, authserv_id="mx"), row_count)


if __name__ == "__main__":
    main()
