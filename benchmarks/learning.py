"""Online learning through the daemon: with careless and hostile users, a poisoning sender, and very many reports."""

import random
import re
import statistics
import tempfile
import time
from collections.abc import Sequence
from itertools import batched
from pathlib import Path

from benchmarks.corpora import create_parser
from benchmarks.driving import encode_request, read_cpu_seconds, read_pss_megabytes, send_requests
from benchmarks.learning_rig import Conditions, Mail, load_stream, replay_stream, run_bogofilter, run_daemon_filter
from filterd.config.settings import Settings
from filterd.feedback.online.updater import refresh_snapshot
from filterd.feedback.service import ReportService
from filterd.mail.message import parse_message
from filterd.store import open_store
from testkit.daemon import Daemon
from testkit.programs import run_filterd
from testkit.samples import build_spam

_TRAINING_SIZE = 300
_USER_COUNT = 30
_FALSE_REPORT_COUNT = 1000
_OUTSIDER_MESSAGE_COUNT = 10_000
_ALIKE_REPORT_COUNT = 50_000
_TIMING_ROUNDS = 5
_TIMING_BATCH_SIZE = 200


def print_replay(name: str, stream: Sequence[Mail], conditions: Conditions, **settings: object) -> None:
    with run_daemon_filter(stream[:_TRAINING_SIZE], **settings) as spam_filter:
        print(f"| {name} | {replay_stream(spam_filter, stream[_TRAINING_SIZE:], conditions)} |", flush=True)


def measure_careless_users(stream: Sequence[Mail]) -> None:
    careless = Conditions(report_rate=0.5, wrong_share=0.05)
    print_replay("Half of the errors reported, 5% of reports wrong", stream, careless)
    print_replay("The same without learning from traffic", stream, careless, reports={"learn_from_traffic": False})
    with run_bogofilter(stream[:_TRAINING_SIZE]) as bogofilter:
        print(f"| The same with bogofilter | {replay_stream(bogofilter, stream[_TRAINING_SIZE:], careless)} |")


def measure_hostile_user(stream: Sequence[Mail]) -> None:
    users = Conditions(user_count=_USER_COUNT)
    print_replay(f"{_USER_COUNT} users each report their own errors", stream, users)
    for is_spam, name in ((False, "good messages as spam"), (True, "spam as good")):
        chosen = random.Random(0).sample([mail for mail in stream if mail.is_spam == is_spam], _FALSE_REPORT_COUNT)
        false_reports = [Mail(mail.raw, not is_spam) for mail in chosen]
        print_replay(f"One more reports {len(chosen):,} {name}", stream, users._replace(false_reports=false_reports))


def measure_outsider(stream: Sequence[Mail]) -> None:
    """The outsider forges a new From domain for each message, and sends from one network."""
    rng = random.Random(0)
    ham, spam = ([parse_message(m.raw) for m in stream[::4] if m.is_spam == label] for label in (False, True))

    def build_poison(number: int) -> bytes:
        good, bad = rng.choice(ham), rng.choice(spam)
        header = (
            f"Received: from mta.bulk.example (mta.bulk.example [198.51.100.{number % 250 + 1}]) by mx.example.org\n"
            f"From: news@sender{number}.example\nTo: unread@example.org\n"
            f"Subject: {rng.choice((good, bad)).subject[:80]}\n"
            "Content-Type: text/plain; charset=utf-8\n\n"
        )
        texts = rng.sample((good.words[:1500], bad.words[:1500]), 2)
        return header.encode() + re.sub(rb"(.{70}\S*) ", rb"\1\n", b"\n".join(texts)) + b"\n"

    print_replay("The administrator reports every error", stream, Conditions())
    poison = list(map(build_poison, range(_OUTSIDER_MESSAGE_COUNT)))
    print_replay(f"An outsider adds {len(poison):,} mixed messages", stream, Conditions(outsider_mail=poison))


def measure_alike_reports(stream: Sequence[Mail]) -> None:
    with tempfile.TemporaryDirectory() as name:
        settings, probe = Settings(state=Path(name, "state")), Path(name, "probe.eml")
        probe.write_bytes(stream[0].raw)
        store = open_store(settings)
        for first, last in ((0, 1), (1, _ALIKE_REPORT_COUNT // 10), (_ALIKE_REPORT_COUNT // 10, _ALIKE_REPORT_COUNT)):
            raws = (build_spam(1, from_=f"a@shop{number}.example") for number in range(first, last))
            ReportService(store, settings).submit_reports(raws, "spam")
            refresh_snapshot(settings)
            started = time.perf_counter()
            run_filterd("classify", "--state", settings.state, probe)
            classified = time.perf_counter()
            with Daemon(name, state=settings.state) as daemon:
                ready, megabytes = time.perf_counter(), read_pss_megabytes(*daemon.get_worker_pids())
            print(
                f"{last:,} reports: classify {classified - started:.2f} s,",
                f"serve {ready - classified:.2f} s, {megabytes:.0f} MB",
            )
        store.close()


def measure_overhead(stream: Sequence[Mail]) -> None:
    """One daemon has learnt from a replay and samples traffic. The other has no reports and does not."""
    training, requests = stream[:_TRAINING_SIZE], [encode_request("smtp", mail.raw) for mail in stream]
    without_traffic = {"learn_from_traffic": False}
    with run_daemon_filter(training) as learning, run_daemon_filter(training, reports=without_traffic) as plain:
        replay_stream(learning, stream[_TRAINING_SIZE:], Conditions())
        cpu_seconds: list[list[float]] = [[], []]
        latencies: list[list[float]] = [[], []]
        daemons = (learning.daemon, plain.daemon)
        for _ in range(_TIMING_ROUNDS):
            before = [read_cpu_seconds(*daemon.get_worker_pids()) for daemon in daemons]
            # The daemons alternate in short batches, because the machine's speed drifts within seconds.
            for batch in batched(requests, _TIMING_BATCH_SIZE, strict=False):
                for daemon, times in zip(daemons, latencies, strict=True):
                    times += send_requests("smtp", daemon.ports["smtp"], batch)
            for daemon, start, seconds in zip(daemons, before, cpu_seconds, strict=True):
                seconds.append(read_cpu_seconds(*daemon.get_worker_pids()) - start)
    for name, seconds, times in zip(("With learning", "Without"), cpu_seconds, latencies, strict=True):
        microseconds = 1e6 * statistics.mean(seconds) / len(requests)
        tail = 1e3 * statistics.quantiles(times, n=1000)[-1]
        print(f"{name}: {microseconds:.0f} µs of CPU per message; 99.9% answered within {tail:.1f} ms")


SCENARIOS = {
    "careless": measure_careless_users,
    "hostile": measure_hostile_user,
    "outsider": measure_outsider,
    "alike": measure_alike_reports,
    "overhead": measure_overhead,
}


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=SCENARIOS, default=SCENARIOS)
    arguments = parser.parse_args()
    stream = load_stream(arguments.corpora / "spamassassin")
    print("| Conditions | False positives | Spam missed | Cost |\n|---|---|---|---|")
    for name in arguments.only:
        SCENARIOS[name](stream)


if __name__ == "__main__":
    main()
