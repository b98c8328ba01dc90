"""CPU time and memory of a process tree."""

import contextlib
import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.driving import read_pss_megabytes

_PROCESS_EXITED_ERRORS = (FileNotFoundError, ProcessLookupError)


def iterate_process_tree(*pids: int) -> Iterator[int]:
    for pid in pids:
        yield pid
        with contextlib.suppress(*_PROCESS_EXITED_ERRORS):
            for thread in Path(f"/proc/{pid}/task").iterdir():
                yield from iterate_process_tree(*map(int, (thread / "children").read_text().split()))


def read_tree_cpu_seconds(*pids: int) -> float:
    """User and system time, with that of descendants that have ended."""
    total = 0.0
    for pid in iterate_process_tree(*pids):
        with contextlib.suppress(OSError):
            child_ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[13:15]
            # The clock of clock_getcpuclockid(3). It counts nanoseconds, where /proc counts hundredths.
            total += time.clock_gettime(~pid << 3 | 2) + sum(map(int, child_ticks)) / os.sysconf("SC_CLK_TCK")
    return total


def read_tree_megabytes(*pids: int) -> float:
    total = 0.0
    for pid in iterate_process_tree(*pids):
        with contextlib.suppress(*_PROCESS_EXITED_ERRORS, IndexError):  # a zombie's memory map is empty
            total += read_pss_megabytes(pid)
    return total


def _start_process(command: tuple[object, ...], **options: object) -> subprocess.Popen:
    # Linux shares the CPU out by session, and filterd's daemon has one of its own.
    return subprocess.Popen(list(map(str, command)), start_new_session=True, **options)


class ResourceUsage(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_megabytes: float  # PSS, sampled
    line_count: int  # of output


def run_command(
    *command: object, stdin: bytes = b"", statuses: tuple[int, ...] = (0,), watch_memory: bool = False
) -> ResourceUsage:
    peak, exited = 0.0, threading.Event()

    def sample_memory() -> None:
        nonlocal peak
        while watch_memory and not exited.wait(0.5):
            peak = max(peak, read_tree_megabytes(process.pid))

    with tempfile.TemporaryFile() as source, tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        source.write(stdin)
        source.seek(0)
        start_time = time.perf_counter()
        process = _start_process(command, stdin=source, stdout=output, stderr=errors)
        threading.Thread(target=sample_memory, daemon=True).start()
        try:
            _, status, usage = os.wait4(process.pid, 0)
        except KeyboardInterrupt:
            os.killpg(process.pid, signal.SIGKILL)
            raise
        seconds = time.perf_counter() - start_time
        exited.set()
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if process.returncode not in statuses:
            raise SystemExit(f"{command[0]} failed:\n{errors.read().decode(errors='replace')[-2000:]}")
        return ResourceUsage(seconds, usage.ru_utime + usage.ru_stime, peak, sum(1 for _ in output))


@contextlib.contextmanager
def run_in_background(*command: object, log: Path, user: str | None = None) -> Iterator[int]:
    """Yield the pid of a daemon that does not detach."""
    with log.open("ab") as output, _start_process(command, stdout=output, stderr=output, cwd="/", user=user) as process:
        try:
            yield process.pid
        finally:
            process.terminate()
