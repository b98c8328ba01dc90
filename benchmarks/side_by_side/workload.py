"""The mail that every filter gets, and the cache of what each has learnt from it."""

import contextlib
import functools
import hashlib
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.corpora import list_shuffled_files
from benchmarks.driving import read_as_crlf
from benchmarks.side_by_side import clients, processes

CORPORA = ("spamassassin", "modern")
PEER_USER = "nobody"
HOST_ROOT = Path("/")

LabelledPaths = Sequence[tuple[Path, bool]]


class Workload:
    """Half of each corpus trains the filters, and the other half is sent to them."""

    def __init__(self, corpora: Path, cache: Path, scale: float, rspamd_root: Path | None = None) -> None:
        self.rspamd_roots = [HOST_ROOT, *filter(None, [rspamd_root])]
        self._cache = cache
        self._scale = scale
        self._mail = {name: list_shuffled_files(corpora.absolute() / name) for name in CORPORA}
        self.training = [each for mail in self._mail.values() for each in mail[::2]]
        self.all_files = self.training + [each for mail in self._mail.values() for each in mail[1::2]]

    def scale_count(self, default_count: int) -> int:
        return max(1, round(default_count * self._scale))

    def list_test_files(self, corpus: str) -> list[Path]:
        return [path for path, _ in self._mail[corpus][1::2]]

    def load_test_batches(self, corpus: str, default_count: int, rounds: int = 1) -> list[list[bytes]]:
        """A batch for each round. No message is in two."""
        files = self.list_test_files(corpus)[: max(rounds, self.scale_count(default_count))]
        return [[read_as_crlf(path) for path in files[offset::rounds]] for offset in range(rounds)]

    @functools.cached_property
    def warm_up_messages(self) -> list[bytes]:
        return [read_as_crlf(path) for path, _ in self.training[::50]]

    def get_cached_directory(self, name: str, version: object, build: Callable[[Path], object]) -> Path:
        """The directory that `build` filled, now or in an earlier run with the same mail and `version`."""
        key = hashlib.sha256(repr((version, self.training)).encode()).hexdigest()[:12]
        name = name.replace(" ", "-").replace(".", "_")
        directory = self._cache / f"{name}.{key}"
        if not directory.exists():
            print(f"Preparing {name}, once...", file=sys.stderr, flush=True)
            for stale in self._cache.glob(f"{name}.*"):
                shutil.rmtree(stale)
            partial_directory = directory.with_suffix(".draft")
            partial_directory.mkdir(parents=True)
            build(partial_directory)
            partial_directory.rename(directory)
        return directory


def link_by_label(mail: LabelledPaths, directory: Path) -> tuple[object, ...]:
    """Create `directory`/ham and `directory`/spam, and return the flags that name them."""
    for label in ("ham", "spam"):
        (directory / label).mkdir()
    for number, (path, is_spam) in enumerate(mail):
        (directory / ("spam" if is_spam else "ham") / f"{number:06}").symlink_to(path)
    return "--ham", directory / "ham", "--spam", directory / "spam"


@contextlib.contextmanager
def create_temporary_directory(copy_of: Path | None = None, owner: str | None = None) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="filterd-benchmark-") as name:
        if copy_of:
            shutil.copytree(copy_of, name, dirs_exist_ok=True)
        if owner:
            for path in (name, *Path(name).rglob("*")):
                shutil.chown(path, owner)
        if copy_of:
            os.sync()  # or the copy would reach the disk during a measurement
        yield Path(name)


@dataclass
class RunningFilter:
    """A running daemon, with every process that it needs."""

    protocol: str
    port: int
    pids: tuple[int, ...]
    start_time: float  # by time.perf_counter
    flush_seconds: float = 0  # until its background writes are done

    def send_messages(self, mail: Sequence[bytes]) -> None:
        clients.send_requests(self.protocol, self.port, clients.encode_requests(self.protocol, self.port, mail))

    def measure_cpu_milliseconds(self, mail: Sequence[bytes], connections: int = clients.CONNECTIONS) -> float:
        """CPU time per message."""
        requests = clients.encode_requests(self.protocol, self.port, mail)
        before = processes.read_tree_cpu_seconds(*self.pids)
        clients.send_requests(self.protocol, self.port, requests, connections)
        time.sleep(self.flush_seconds)
        return (processes.read_tree_cpu_seconds(*self.pids) - before) / len(mail) * 1e3

    def read_megabytes(self) -> float:
        return processes.read_tree_megabytes(*self.pids)
