"""Fuzz one parser with random mutations. Each target module has `SEEDS`, `check_input(data)` and optionally `WORDS`.

An input that takes a new branch joins the corpus. Compiled modules report no branches, so grow the corpus with
FILTERD_INTERPRETED=1 first, and then pass the same --corpus to a compiled run.
"""

import argparse
import faulthandler
import importlib
import os
import random
import signal
import sys
import tempfile
import time
import zlib
from pathlib import Path

import filterd
from tests.fuzz import TARGETS, mutate_input

TIMEOUT_SECONDS = 60  # for one input


def track_branches():
    """Return a list that grows by one item whenever filterd takes a branch for the first time."""
    branches, monitoring, package = [], sys.monitoring, str(Path(filterd.__file__).parent)

    def record_branch(code, offset, _target):
        if code.co_filename.startswith(package):
            branches.append((code, offset))
        return monitoring.DISABLE

    monitoring.use_tool_id(monitoring.COVERAGE_ID, "fuzz")
    for event in (monitoring.events.BRANCH_LEFT, monitoring.events.BRANCH_RIGHT):
        monitoring.register_callback(monitoring.COVERAGE_ID, event, record_branch)
    monitoring.set_events(monitoring.COVERAGE_ID, monitoring.events.BRANCH_LEFT | monitoring.events.BRANCH_RIGHT)
    return branches


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("seconds", type=int, nargs="?", default=600, help="of CPU time (default: 600)")
    parser.add_argument("--corpus", type=Path, help="a directory of inputs (default: a new temporary directory)")
    arguments = parser.parse_args()
    target = importlib.import_module(f"tests.fuzz.{arguments.target}")
    directory = arguments.corpus or Path(tempfile.mkdtemp(prefix=f"filterd-fuzz-{arguments.target}-"))
    directory.mkdir(parents=True, exist_ok=True)
    corpus = [*target.SEEDS, *(path.read_bytes() for path in sorted(directory.glob("input-*")))]
    initial_size, words, generator = len(corpus), getattr(target, "WORDS", []), random.Random()
    print(f"After a failure, the input is {directory / 'current'}", flush=True)

    faulthandler.enable()
    branches = track_branches()
    deadline, count = time.process_time() + arguments.seconds, 0
    with (directory / "current").open("wb") as current:
        while time.process_time() < deadline:
            data = corpus[count] if count < initial_size else mutate_input(corpus, words, generator)
            # Written first, so that it survives a segmentation fault or SIGALRM.
            current.truncate(os.pwrite(current.fileno(), data, 0))
            signal.alarm(TIMEOUT_SECONDS)
            branch_count = len(branches)
            target.check_input(data)
            if len(branches) > branch_count and count >= initial_size:
                corpus.append(data)
                (directory / f"input-{zlib.crc32(data):08x}").write_bytes(data)
            count += 1
    print(f"No failure in {count:,} inputs and {time.process_time():.0f} s of CPU; {len(corpus)} inputs in the corpus")


main()
