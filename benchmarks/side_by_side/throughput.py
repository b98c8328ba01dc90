"""CPU time a message, through each interface."""

import contextlib
import statistics
from collections.abc import Iterator

from benchmarks.side_by_side import ours, peers, processes, rspamd
from benchmarks.side_by_side.clients import CONNECTIONS
from benchmarks.side_by_side.figures import Figure
from benchmarks.side_by_side.workload import CORPORA, RunningFilter, Workload, create_temporary_directory
from testkit.programs import FILTERD

ROUNDS = 5
CPU_UNIT = "ms CPU"


def measure_interleaved(
    filters: list[RunningFilter], batches: list[list[bytes]], connections: int = CONNECTIONS
) -> list[list[float]]:
    """Each filter's cost in each round. Interleaving spreads machine noise evenly."""
    rounds = [[each.measure_cpu_milliseconds(batch, connections) for each in filters] for batch in batches]
    return [list(costs) for costs in zip(*rounds, strict=True)]


def _measure_listener(workload: Workload, name: str, protocol: str, peer_protocol: str) -> Iterator[Figure]:
    for connections, corpora in ((CONNECTIONS, CORPORA), (1, ("modern",))):
        # New daemons for each pass, so that none sees a message twice.
        with contextlib.ExitStack() as stack:
            filters = [
                stack.enter_context(ours.run_warm_daemon(workload, protocol, policy=policy))
                for policy in ({"tag_only": True}, {})
            ]
            filters += [
                stack.enter_context(rspamd.run_daemon(workload, peer_protocol, root=root))
                for root in workload.rspamd_roots
            ]
            for corpus in corpora:
                batches = workload.load_test_batches(corpus, 1500, ROUNDS)
                tagged, held, *peer_costs = measure_interleaved(filters, batches, connections)
                peers_by_speed = sorted(
                    zip(map(rspamd.get_name, workload.rspamd_roots), peer_costs, strict=True),
                    key=lambda peer: statistics.median(peer[1]),
                )
                label = name if connections > 1 else f"{name}, one connection"
                yield Figure(label, corpus, CPU_UNIT, tagged, *peers_by_speed[0], is_published=True)
                is_published = corpus == "modern" and connections > 1
                yield Figure(f"{label}, holding spam", corpus, CPU_UNIT, held, *peers_by_speed[0], is_published)
                for peer in peers_by_speed[1:]:
                    yield Figure(label, corpus, CPU_UNIT, tagged, *peer)


def measure_milter(workload: Workload) -> Iterator[Figure]:
    return _measure_listener(workload, "Milter", "milter", "milter")


def measure_smtp(workload: Workload) -> Iterator[Figure]:
    return _measure_listener(workload, "SMTP proxy with relay", "smtp", "http")


def measure_spamd(workload: Workload) -> Iterator[Figure]:
    with peers.run_spamassassin(workload) as peer, ours.run_warm_daemon(workload, "spamd") as filterd:
        for corpus in CORPORA:
            peer_costs, own_costs = measure_interleaved(
                [peer, filterd], workload.load_test_batches(corpus, 180, rounds=3)
            )
            yield Figure("spamd protocol", corpus, CPU_UNIT, own_costs, "SpamAssassin", peer_costs, corpus == "modern")


def measure_classify(workload: Workload) -> Iterator[Figure]:
    for corpus in CORPORA:
        with create_temporary_directory() as directory:
            for number, path in enumerate(workload.list_test_files(corpus)[: workload.scale_count(4000)]):
                (directory / f"{number:05}").write_bytes(path.read_bytes())
            files = sorted(directory.iterdir())
            command = (FILTERD, "classify", "--state", ours.get_trained_state(workload), directory)
            rounds = [(processes.run_command(*command), peers.run_bogofilter(workload, files)) for _ in range(3)]
        assert all(cost.line_count >= len(files) for pair in rounds for cost in pair), "a message got no score"
        own_costs, peer_costs = (
            [cost.cpu_seconds / len(files) * 1e3 for cost in side] for side in zip(*rounds, strict=True)
        )
        yield Figure(
            "`classify` on a directory",
            corpus,
            CPU_UNIT,
            own_costs,
            "bogofilter in bulk",
            peer_costs,
            corpus == "modern",
        )


def measure_workers(workload: Workload) -> Iterator[Figure]:
    with (
        ours.run_warm_daemon(workload, "milter") as one,
        ours.run_daemon(workload, "milter", workers=2) as (two, daemon_process),
    ):
        two.measure_cpu_milliseconds(workload.warm_up_messages * 2)
        for corpus in CORPORA:
            before = [processes.read_tree_cpu_seconds(pid) for pid in daemon_process.get_worker_pids()]
            single, double = measure_interleaved([one, two], workload.load_test_batches(corpus, 2000, rounds=3))
            cpu_seconds = [
                processes.read_tree_cpu_seconds(pid) - start
                for pid, start in zip(daemon_process.get_worker_pids(), before, strict=True)
            ]
            yield Figure("Two workers", corpus, CPU_UNIT, double, "one worker", single)
            yield Figure("The busier worker's share", corpus, "%", [100 * max(cpu_seconds) / sum(cpu_seconds)])
        yield Figure(
            "Memory of a second worker", "both", "MB", [two.read_megabytes() - one.read_megabytes()], is_published=True
        )


def measure_algorithms(workload: Workload) -> Iterator[Figure]:
    names = ("boosting", "svm", "svm-rbf", "forest")
    with contextlib.ExitStack() as stack:
        filters = [stack.enter_context(ours.run_warm_daemon(workload, "milter", name)) for name in names]
        peer = stack.enter_context(rspamd.run_daemon(workload, "milter"))
        for corpus in CORPORA:
            peer_costs, *costs = measure_interleaved(
                [peer, *filters], workload.load_test_batches(corpus, 600, rounds=3)
            )
            for name, own_costs in zip(names, costs, strict=True):
                yield Figure(f"Milter with `{name}`", corpus, CPU_UNIT, own_costs, "rspamd's milter", peer_costs)
