"""Training, the other commands, and inputs at both ends of the scale."""

import base64
import itertools
import random
import re
from collections.abc import Iterator
from pathlib import Path

from benchmarks.driving import read_as_crlf
from benchmarks.side_by_side import ours, processes, rspamd
from benchmarks.side_by_side.figures import Figure
from benchmarks.side_by_side.workload import Workload, create_temporary_directory, link_by_label
from testkit.programs import FILTERD
from testkit.samples import build_message


def _run_training(*source_flags: object) -> processes.ResourceUsage:
    with create_temporary_directory() as state:
        return processes.run_command(FILTERD, "train", "--state", state, *source_flags, watch_memory=True)


def _sample_messages(workload: Workload) -> list[tuple[Path, bool]]:
    return random.Random(0).sample(workload.all_files, min(len(workload.all_files), workload.scale_count(10_000)))


def measure_training(workload: Workload) -> Iterator[Figure]:
    mail = _sample_messages(workload)
    with create_temporary_directory() as directory:
        own_costs = _run_training(*link_by_label(mail, directory)).seconds
    peer_costs = rspamd.measure_learning(workload, mail)
    yield Figure(
        f"`train` on {len(mail):,} messages", "both", "s", [own_costs], "rspamd's bulk learning", [peer_costs], True
    )


def measure_large_training(workload: Workload) -> Iterator[Figure]:
    mail = _sample_messages(workload)

    def write_copies(directory: Path) -> None:
        # A header and a line of its own keep each copy from being dropped as a duplicate.
        link_by_label([], directory)
        for number, (path, is_spam) in enumerate(mail):
            raw = read_as_crlf(path)
            for copy in range(10):
                changed = b"Subject: %d %d\r\n%bcopy %d\r\n" % (copy, number, raw, copy)
                (directory / ("spam" if is_spam else "ham") / f"{copy}-{number:06}").write_bytes(changed)

    copies = workload.get_cached_directory("copies", len(mail), write_copies)
    with create_temporary_directory() as directory:
        small = _run_training(*link_by_label(mail, directory))
    large = _run_training("--ham", copies / "ham", "--spam", copies / "spam")
    label = f"`train` on {10 * len(mail):,} messages"
    yield Figure(label, "both, copied", "s", [large.seconds], f"on {len(mail):,}", [small.seconds])
    yield Figure(f"{label}, peak memory", "both, copied", "MB", [large.peak_megabytes])


def _build_attachment_message(size: int, number: int) -> bytes:
    """A message of about `size` bytes."""
    content = base64.encodebytes(random.Random(number).randbytes(size * 57 // 78)).decode()
    parts = "--part\n\nThe file is attached.\n--part\nContent-Type: application/pdf\nContent-Transfer-Encoding: base64"
    return build_message(f"{parts}\n\n{content}--part--", "multipart/mixed; boundary=part", subject=f"File {number}")


def measure_message_sizes(workload: Workload) -> Iterator[Figure]:
    with ours.run_warm_daemon(workload, "smtp") as filterd:
        for name, size, count in (("1 kB", 700, 500), ("250 kB", 250e3, 40), ("2.5 MB", 25e5, 8), ("25 MB", 25e6, 1)):
            batches = (
                [_build_attachment_message(int(size), 3 * n + round_index) for n in range(count)]
                for round_index in range(3)
            )
            costs = [filterd.measure_cpu_milliseconds(batch) for batch in batches]
            yield Figure(f"SMTP proxy, a message of {name}", "made up", "ms CPU", costs)


def measure_mbox(workload: Workload) -> Iterator[Figure]:
    """As in a real mailbox, most of the bytes are attachments: every twentieth message has one of 2 MB."""
    attached = _build_attachment_message(2_000_000, 0)
    with create_temporary_directory() as directory:
        count, mail = 0, itertools.cycle(workload.load_test_batches("modern", 2000)[0])
        with (directory / "mbox").open("wb") as file:
            while file.tell() < workload.scale_count(2_000_000_000):
                count += 1
                raw = (next(mail) if count % 20 else attached).replace(b"\r\n", b"\n")
                file.write(b"From - Thu Jan  1 00:00:00 2026\n%b\n" % re.sub(rb"\nFrom ", b"\n>From ", raw))
            label = f"`classify` on an mbox of {file.tell() / 1e9:.1f} GB and {count:,} messages"
        cost = processes.run_command(
            FILTERD, "classify", "--state", ours.get_trained_state(workload), directory / "mbox", watch_memory=True
        )
    assert cost.line_count == count, f"{cost.line_count} of {count} messages got a score"
    yield Figure(label, "modern", "s", [cost.seconds])
    yield Figure("Its peak memory", "modern", "MB", [cost.peak_megabytes])


def measure_other_commands(workload: Workload) -> Iterator[Figure]:
    sample_paths = workload.list_test_files("modern")[:3]
    mail = _sample_messages(workload)[: workload.scale_count(2000)]
    with (
        create_temporary_directory(ours.get_trained_state(workload)) as state,
        create_temporary_directory() as directory,
    ):
        source_flags = link_by_label(mail, directory)
        (directory / "large").write_bytes(_build_attachment_message(25_000_000, 0))
        spam = sum(is_spam for _, is_spam in mail)
        for label, source, runs in (
            ("`--help`", "", [("--help",)] * 3),
            ("`explain` on a message", "modern", [("explain", path) for path in sample_paths]),
            ("`explain` on 25 MB", "made up", [("explain", directory / "large")] * 3),
            ("`learn` a message", "modern", [("learn", "--spam", path) for path in sample_paths]),
            (f"`learn` {spam:,} messages", "both", [("learn", "--spam", directory / "spam")]),
            (f"`evaluate` on {len(mail):,} messages", "both", [("evaluate", *source_flags)]),
        ):
            yield Figure(
                label, source, "s", [processes.run_command(FILTERD, "--state", state, *each).seconds for each in runs]
            )
