"""What a message costs PostgreSQL, and the sizing that follows from it."""

import math
import time
from collections.abc import Iterator, Sequence

import psycopg

from benchmarks.side_by_side import ours, processes
from benchmarks.side_by_side.figures import Figure, format_number
from benchmarks.side_by_side.workload import Workload, create_temporary_directory
from testkit.postgresql import PostgreSQL
from testkit.programs import run_filterd

_POLICIES = {"delivered": {"tag_only": True}, "held": {"quarantine_at": 5, "block": ["example.com"]}}
_COUNTERS_QUERY = """SELECT pg_wal_lsn_diff(pg_current_wal_insert_lsn(), '0/0')::float,
    pg_database_size(current_database()), pg_snapshot_xmax(pg_current_snapshot())::text::bigint"""
_METRICS = ("filterd's CPU", "PostgreSQL's CPU", "Write-ahead log", "Growth", "Synced writes")
_UNITS = ("ms", "ms", "kB", "kB", "commits")

# What docs/capacity.md assumes.
_PEAK_FACTOR, _HELD_SHARE, _UTILIZATION = 3, 0.1, 0.6


def _format_name(outcome: str, metric: str) -> str:
    return f"{metric}, a {outcome} message"


def measure_database(workload: Workload) -> Iterator[Figure]:
    with PostgreSQL(fsync=True) as server:
        postmaster = int((server.directory / "data/postmaster.pid").read_text().split()[0])
        for outcome, policy in _POLICIES.items():
            url = server.create_database()
            with create_temporary_directory(ours.get_trained_state(workload)) as state:
                run_filterd("store", "move", url, "--state", state)
            with (
                ours.run_warm_daemon(workload, "milter", store=url, policy=policy) as scanner,
                psycopg.connect(url, autocommit=True) as connection,
            ):
                rounds = []
                for mail in workload.load_test_batches("modern", 2100 if outcome == "delivered" else 900, rounds=3):
                    before, cpu = (
                        connection.execute(_COUNTERS_QUERY).fetchone(),
                        processes.read_tree_cpu_seconds(postmaster),
                    )
                    scanning = scanner.measure_cpu_milliseconds(mail)
                    time.sleep(0.2)  # for the last commit
                    cpu, after = (
                        processes.read_tree_cpu_seconds(postmaster) - cpu,
                        connection.execute(_COUNTERS_QUERY).fetchone(),
                    )
                    log, growth, commits = ((new - old) / len(mail) for old, new in zip(before, after, strict=True))
                    rounds.append((scanning, cpu / len(mail) * 1e3, log / 1e3, growth / 1e3, commits))
            for metric, unit, costs in zip(_METRICS, _UNITS, zip(*rounds, strict=True), strict=True):
                yield Figure(_format_name(outcome, metric), "modern", unit, list(costs))


def format_capacity_tables(figures: Sequence[Figure]) -> str:
    cost = {figure.name: figure.cost for figure in figures}
    measured = ["| Measured, for each message | Delivered | Held |", "|---|---|---|"]
    for metric, unit in zip(_METRICS, _UNITS, strict=True):
        cells = (f"{format_number(cost[_format_name(outcome, metric)])} {unit}" for outcome in _POLICIES)
        measured.append(f"| {metric} | {' | '.join(cells)} |")

    def compute_mean_cost(metric: str) -> float:
        return (1 - _HELD_SHARE) * cost[_format_name("delivered", metric)] + _HELD_SHARE * cost[
            _format_name("held", metric)
        ]

    def compute_cores(metric: str, rate: float) -> int:
        return math.ceil(rate * compute_mean_cost(metric) / 1e3 / _UTILIZATION)

    daemon = next(size for name, size in cost.items() if name.startswith("Memory after"))
    sizing = {
        "Messages a second at the peak": format_number,
        "Workers, a core each": lambda rate: f"{compute_cores(_METRICS[0], rate):,}",
        "Their memory, as separate daemons, MB": lambda rate: format_number(compute_cores(_METRICS[0], rate) * daemon),
        "Database cores": lambda rate: f"{compute_cores(_METRICS[1], rate):,}",
        "Held messages a second at the peak": lambda rate: format_number(rate * _HELD_SHARE),
        "Write-ahead log, MB a second": lambda rate: format_number(rate * compute_mean_cost("Write-ahead log") / 1e3),
        "Held mail, GB a day": lambda rate: format_number(
            rate / _PEAK_FACTOR * 86400 * _HELD_SHARE * cost[_format_name("held", "Growth")] / 1e6
        ),
        "History if none were trimmed, GB a day": lambda rate: format_number(
            rate / _PEAK_FACTOR * 86400 * cost[_format_name("delivered", "Growth")] / 1e6
        ),
    }
    rates = [_PEAK_FACTOR * daily / 86400 for daily in (1e5, 1e7, 1e9)]
    projected = ["| Projected, for a day's messages | 100 thousand | 10 million | 1 billion |", "|---|---|---|---|"]
    projected += [f"| {name} | {' | '.join(map(size, rates))} |" for name, size in sizing.items()]
    return "\n".join([*measured, "", *projected])
