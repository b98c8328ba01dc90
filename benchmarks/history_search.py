"""The time of each kind of history search at a million verdicts, and the CPU time that writing and indexing cost.

Subjects, names and domains come from the `spamassassin` corpus. It needs about 1 GB in the temporary directory.
"""

import argparse
import contextlib
import itertools
import math
import random
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from filterd.common.printable import make_printable
from filterd.config.settings import Settings
from filterd.mail.message import parse_message
from filterd.store import open_store
from filterd.store.records import SECONDS_PER_DAY, DecisionRecord, SearchFilter, VerdictRecord, get_id_prefix
from filterd.store.store import Store
from testkit.postgresql import PostgreSQL

_REASONS = tuple((f"INDICATOR_{number}", 1.5) for number in range(5))
_DECISIONS = (DecisionRecord(3.0, 5.0, (), 9.0, "model", "", ""),)


def generate_verdicts(corpora: Path, count: int) -> Iterator[VerdictRecord]:
    """Spread over 29 days, for 200 recipients. Half of the senders and subjects are made unique."""
    paths = sorted(path for path in (corpora / "spamassassin").rglob("*") if path.is_file())
    headers = [(each.author, each.subject) for each in (parse_message(path.read_bytes()[:4000]) for path in paths)]
    generator, now = random.Random(1), time.time()
    for number in range(count):
        author, subject = generator.choice(headers)
        suffix = str(generator.randrange(10**6)) if number % 2 else ""
        action = generator.choice(["deliver"] * 8 + ["tag", "quarantine"])
        yield VerdictRecord(
            f"{get_id_prefix(now - 29 * SECONDS_PER_DAY * (1 - number / count))}{generator.getrandbits(36):09x}",
            f"{generator.getrandbits(128):032x}",
            action,
            3.0,
            1.0,
            "0123456789ab",
            make_printable(suffix + author.address),
            make_printable(f"{subject[:190]} {suffix}"),
            ((b"user%d@site.example" % generator.randrange(200), action),),
            reasons=_REASONS,
            envelope_sender=make_printable(f"bounce-{generator.getrandbits(32):x}@{author.domain}"),
            display_name=make_printable(author.name),
            message_id=f"<{generator.getrandbits(96):x}@mail.example>",
            queue_id=f"{generator.getrandbits(44):011X}",
            relay_queue_id=f"{generator.getrandbits(44):011X}",
            decisions=_DECISIONS,
        )


def fill_history(store: Store, verdicts: Iterator[VerdictRecord]) -> None:
    write_seconds, count = 0.0, 0
    for batch in itertools.batched(verdicts, 500, strict=False):
        start_time = time.process_time()
        store.history.write_verdicts(batch)
        write_seconds += time.process_time() - start_time
        count += len(batch)
    start_time = time.process_time()
    store.history.index_blocks(math.inf)
    index_seconds = time.process_time() - start_time
    print(
        f"CPU per verdict: {write_seconds / count * 1e6:.1f} us to write, {index_seconds / count * 1e6:.1f} us to index"
    )


def time_searches(store: Store) -> None:
    middle_time = time.time() - 20 * SECONDS_PER_DAY
    old = next(trace.verdict for trace in store.history.iterate_traces(SearchFilter(until=middle_time, subject="re: ")))
    searches: list[dict] = [
        {},
        {"action": "tag"},
        {"action": "reject"},
        {"min_score": 20},
        {"recipient": "user7@site.example"},
        {"recipient": "user7@site.example", "action": "quarantine"},
        {"recipient": "nobody@site.example"},
        {"sender": old.sender},
        {"sender": "@hotmail.com", "recipient": "user7@site.example"},
        {"sender": "murphy"},
        {"subject": old.subject},
        {"subject": "mortgage"},
        {"subject": "zqx"},
        {"subject": "счёт на оплату"},
        {"subject": "the", "sender": "@nowhere.example"},
        {"subject": "linux", "since": middle_time, "until": middle_time + SECONDS_PER_DAY},
        {"query": "no such words"},
        {"query": "Harrington"},
        {"query": "user7@site.example"},
        {"query": old.message_id},
        {"query": old.queue_id},
        {"query": f"postfix/lmtp[7]: {old.relay_queue_id}: to=<user7@site.example>"},
        {"query": old.id},
    ]
    print("median ms (own CPU), matches, search")
    for conditions, before in [*((each, None) for each in searches), ({"recipient": "user7@site.example"}, old.id)]:
        seconds, start_cpu_time = [], time.process_time()
        for _ in range(3):
            start_time = time.perf_counter()
            page = store.history.find_page(SearchFilter(**conditions), 50, before)
            seconds.append(time.perf_counter() - start_time)
        cpu_seconds = (time.process_time() - start_cpu_time) / len(seconds)
        label = f"{conditions}{', an older page' if before else ''}"
        print(f"{statistics.median(seconds) * 1e3:5.0f} ({cpu_seconds * 1e3:4.0f})  {page.match_count:5}  {label}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("--verdicts", type=int, default=1_000_000)
    parser.add_argument("--postgresql", action="store_true", help="start a private PostgreSQL in place of SQLite")
    arguments = parser.parse_args()
    with contextlib.ExitStack() as stack:
        state = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        url = stack.enter_context(PostgreSQL()).create_database() if arguments.postgresql else None
        store = stack.enter_context(contextlib.closing(open_store(Settings(state=state, store=url))))
        fill_history(store, generate_verdicts(arguments.corpora, arguments.verdicts))
        if not url:
            print(f"store.sqlite: {(state / 'store.sqlite').stat().st_size / 1e6:,.0f} MB")
        time_searches(store)


if __name__ == "__main__":
    main()
