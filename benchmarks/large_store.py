"""Lists and searches, over HTTP, with 100,000 held messages and 1,000,000 verdicts in the history.

It needs the `dev` extra, and about 1 GB in the temporary folder.
"""

import argparse
import contextlib
import math
import random
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import httpx

from filterd.common.envelope import Envelope, Recipient
from filterd.config.settings import Settings
from filterd.store import open_store
from filterd.store.records import SECONDS_PER_DAY, VerdictRecord, get_id_prefix
from filterd.store.store import Store
from testkit.daemon import Daemon
from testkit.postgresql import PostgreSQL
from testkit.samples import SPAM_WORDS, build_spam
from testkit.web_client import PASSWORD, log_in, submit_form

_BATCH_SIZE = 16
_REASONS = tuple((f"INDICATOR_{number}", 1.5) for number in range(5))


def generate_verdicts(count: int, actions: list[str]) -> Iterator[VerdictRecord]:
    """Spread over 29 days, for 2,000 recipients in 20 domains."""
    generator, now = random.Random(count), time.time()
    for number in range(count):
        action, user = generator.choice(actions), generator.randrange(2000)
        yield VerdictRecord(
            f"{get_id_prefix(now - 29 * SECONDS_PER_DAY * (1 - number / count))}{generator.getrandbits(36):09x}",
            f"{generator.getrandbits(128):032x}",
            action,
            round(generator.uniform(5, 25), 1),
            9.0,
            "0123456789ab",
            f"{generator.choice(SPAM_WORDS)}@sender{generator.randrange(30_000)}.example",
            " ".join(generator.choices(SPAM_WORDS, k=7)),
            ((b"user%d@site%d.example" % (user, user % 20), action),),
            reasons=_REASONS,
        )


def fill_store(store: Store, held: int, history: int) -> tuple[str, str]:
    """Return the ids of an old held message and an old verdict."""
    body = build_spam() * 4

    def build_hold(verdict: VerdictRecord) -> tuple[VerdictRecord, Envelope, bytes, None]:
        envelope = Envelope(verdict.sender.encode(), (Recipient(verdict.actions[0][0]),))
        return verdict, envelope, body + verdict.id.encode(), None

    verdicts = list(generate_verdicts(held, ["quarantine"]))
    for batch_size, subset in ((1, verdicts[: held // 100]), (_BATCH_SIZE, verdicts[held // 100 :])):
        start_time = time.perf_counter()
        for first in range(0, len(subset), batch_size):
            assert all(store.quarantine.hold_messages(list(map(build_hold, subset[first : first + batch_size]))))
        rate = len(subset) / (time.perf_counter() - start_time)
        print(f"held {len(subset):,} messages, {batch_size} at a time: {rate:,.0f} a second")
    batch, seconds = [], 0.0
    for number, verdict in enumerate(generate_verdicts(history, ["deliver"] * 8 + ["tag", "quarantine"]), 1):
        batch.append(verdict)
        if number == history // 10:
            old_verdict = verdict.id
        if len(batch) == 1000 or number == history:
            start_time = time.perf_counter()
            store.history.write_verdicts(batch)
            seconds += time.perf_counter() - start_time
            batch = []
    store.history.index_blocks(math.inf)
    print(f"wrote {history:,} verdicts in batches of 1,000: {history / seconds:,.0f} a second")
    return verdicts[held // 10].id, old_verdict


def time_pages(client: httpx.Client, held_id: str, verdict_id: str) -> None:
    def format_date(days_ago: int) -> str:
        return time.strftime("%Y-%m-%d", time.localtime(time.time() - days_ago * SECONDS_PER_DAY))

    def get(path: str):
        return path, lambda: client.get(path)

    searches = [
        "",
        f"before={held_id}",
        "recipient=user7@site7.example",
        "recipient=@site7.example",
        "recipient=@nowhere.example",
        "sender=sender777.example",
        "subject=lottery",
        "subject=no such words",
        f"since={format_date(20)}&until={format_date(19)}",
        "query=no such words",
        "min_score=99",
        "recipient=@site7.example&sender=prize&subject=casino&min_score=24",
    ]
    for name, request in [
        *map(get, ("/", "/history?action=tag", f"/history?before={verdict_id}", "/history?query=no such words")),
        *(get(f"/message?id={each}") for each in (held_id, verdict_id)),
        *(get(f"/quarantine?{search}") for search in searches),
        get("/metrics"),
        ("a report and its two pages", lambda: submit_form(client, "spam", [verdict_id])),
    ]:
        times = []
        for _ in range(5):
            start_time = time.perf_counter()
            request().raise_for_status()
            times.append((time.perf_counter() - start_time) * 1000)
        print(f"{statistics.median(times):5.0f} ms (at most {max(times):4.0f})  {name}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--held", type=int, default=100_000)
    parser.add_argument("--history", type=int, default=1_000_000)
    parser.add_argument("--postgresql", action="store_true", help="start a private PostgreSQL in place of SQLite")
    arguments = parser.parse_args()
    with contextlib.ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        url = stack.enter_context(PostgreSQL(fsync=True)).create_database() if arguments.postgresql else None
        with contextlib.closing(open_store(Settings(state=directory / "state", store=url))) as store:
            ids = fill_store(store, arguments.held, arguments.history)
        if not url:
            print(f"store.sqlite: {(directory / 'state/store.sqlite').stat().st_size / 1e6:,.0f} MB")
        daemon = stack.enter_context(Daemon(directory, store=url, web={"password": PASSWORD}))
        with httpx.Client(base_url=f"http://127.0.0.1:{daemon.ports['http']}", trust_env=False) as client:
            log_in(client)
            time_pages(client, *ids)


if __name__ == "__main__":
    main()
