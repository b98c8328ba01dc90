"""filterd, as it is measured: the default model, with history, metrics and its log on."""

import contextlib
import hashlib
import time
from collections.abc import Iterator
from pathlib import Path

import filterd
from benchmarks.driving import run_smtp_sink
from benchmarks.side_by_side import processes
from benchmarks.side_by_side.workload import RunningFilter, Workload, create_temporary_directory, link_by_label
from testkit.daemon import Daemon
from testkit.programs import FILTERD

_HISTORY_SECONDS = 0.6


def get_trained_state(workload: Workload, algorithm: str = "stack") -> Path:
    """A state directory, retrained whenever the code that shapes a model changes."""

    def train_model(state: Path) -> None:
        with create_temporary_directory() as mail:
            source_flags = link_by_label(workload.training, mail)
            processes.run_command(FILTERD, "train", "--state", state, "--algorithm", algorithm, *source_flags)

    package = Path(filterd.__file__).parent
    code = [path for part in ("mail", "features", "model", "training") for path in (package / part).rglob("*.py")]
    version = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(code))).hexdigest()
    return workload.get_cached_directory(f"filterd-{algorithm}", version, train_model)


@contextlib.contextmanager
def run_daemon(
    workload: Workload, protocol: str, algorithm: str = "stack", **keys: object
) -> Iterator[tuple[RunningFilter, Daemon]]:
    """Unless `policy` says otherwise it only tags, since the peers store no mail either."""
    with create_temporary_directory(get_trained_state(workload, algorithm)) as state, run_smtp_sink() as relay:
        keys = {"listeners": (protocol, "http"), "relay": relay, "policy": {"tag_only": True}} | keys
        start_time = time.perf_counter()
        with Daemon(state, state=state, **keys) as daemon_process:
            yield (
                RunningFilter(
                    protocol,
                    daemon_process.ports[protocol],
                    (daemon_process.process.pid,),
                    start_time,
                    _HISTORY_SECONDS,
                ),
                daemon_process,
            )
            failure_metrics = ("filterd_unscanned_total", "filterd_deferrals_total", "filterd_worker_restarts_total")
            assert not any(
                count for name, count in daemon_process.scrape_metrics().items() if name.startswith(failure_metrics)
            ), daemon_process.read_log()[-2000:]


@contextlib.contextmanager
def run_warm_daemon(
    workload: Workload, protocol: str, algorithm: str = "stack", **keys: object
) -> Iterator[RunningFilter]:
    with run_daemon(workload, protocol, algorithm, **keys) as (running, _):
        running.measure_cpu_milliseconds(workload.warm_up_messages)
        yield running
