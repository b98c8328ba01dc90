"""Latency, memory and start-up."""

import statistics
import time
from collections.abc import Iterator

from benchmarks.side_by_side import clients, ours, processes, rspamd
from benchmarks.side_by_side.figures import Figure
from benchmarks.side_by_side.workload import CORPORA, RunningFilter, Workload
from testkit.programs import FILTERD
from testkit.waiting import wait_until

_RELOADS = 20


def measure_latency(workload: Workload) -> Iterator[Figure]:
    def measure_p99(running: RunningFilter, mail: list[bytes]) -> float:
        latencies = clients.send_paced(
            "milter", running.port, clients.encode_requests("milter", running.port, mail), 100
        )
        return statistics.quantiles(latencies, n=100, method="inclusive")[98] * 1e3

    with ours.run_warm_daemon(workload, "milter") as filterd, rspamd.run_daemon(workload, "milter") as peer:
        for corpus in CORPORA:
            rounds = [
                (measure_p99(filterd, mail), measure_p99(peer, mail))
                for mail in workload.load_test_batches(corpus, 900, rounds=3)
            ]
            own_costs, peer_costs = map(list, zip(*rounds, strict=True))
            yield Figure(
                "p99 latency at 100 a second",
                corpus,
                "ms",
                own_costs,
                "rspamd's milter",
                peer_costs,
                corpus == "modern",
            )


def measure_memory(workload: Workload) -> Iterator[Figure]:
    """The corpora are too small for this one, so their mail comes round again, each time under a new subject."""
    mail = [
        raw
        for corpus, count in zip(CORPORA, (3000, 2000), strict=True)
        for raw in workload.load_test_batches(corpus, count)[0]
    ]
    with rspamd.run_daemon(workload, "milter") as peer:
        peer.send_messages(mail[::5])
        peer_costs, without_redis = peer.read_megabytes(), processes.read_tree_megabytes(peer.pids[0])
    sizes = []
    with ours.run_daemon(workload, "milter") as (filterd, daemon_process):
        for number in range(_RELOADS):
            daemon_process.run("model", "activate", "starter")
            wait_until(lambda: 'starter="true"' in daemon_process.get("/metrics")[1])
            daemon_process.run("model", "rollback")
            wait_until(lambda: 'starter="false"' in daemon_process.get("/metrics")[1])
            daemon_process.reload()
            filterd.send_messages([raw.replace(b"\nSubject:", b"\nSubject: %d" % number, 1) for raw in mail])
            sizes.append(filterd.read_megabytes())
    name = f"Memory after {_RELOADS * len(mail):,} messages and {_RELOADS} reloads"
    yield Figure(name, "both", "MB", sizes[-1:], f"rspamd with Redis, after {len(mail[::5]):,}", [peer_costs], True)
    yield Figure("The same", "both", "MB", sizes[-1:], "rspamd without its Redis", [without_redis])
    earlier, later = (statistics.median(part) for part in (sizes[5:10], sizes[15:]))
    yield Figure("filterd's growth from the second quarter to the last", "both", "MB", [later - earlier])


def measure_startup(workload: Workload) -> Iterator[Figure]:
    def measure_first_verdict(running: RunningFilter, raw: bytes) -> float:
        running.send_messages([raw])
        return time.perf_counter() - running.start_time

    for corpus in CORPORA:
        served, classified, peer_costs = [], [], []
        for path, (raw,) in zip(
            workload.list_test_files(corpus), workload.load_test_batches(corpus, 0, rounds=3), strict=False
        ):
            with ours.run_daemon(workload, "milter") as (filterd, _):
                served.append(measure_first_verdict(filterd, raw))
            classified.append(
                processes.run_command(FILTERD, "classify", "--state", ours.get_trained_state(workload), path).seconds
            )
            with rspamd.run_daemon(workload, "milter", warmed_up=False) as peer:
                peer_costs.append(measure_first_verdict(peer, raw))
        yield Figure("Start to first verdict: `serve`", corpus, "s", served, "rspamd, warm", peer_costs)
        yield Figure("Start to first verdict: `classify`", corpus, "s", classified, "rspamd, warm", peer_costs)
