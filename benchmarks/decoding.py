"""CPU time to decode a message beside the standard library's, and how fast a large mbox streams."""

import email
import email.policy
import resource
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from benchmarks.corpora import create_parser, list_files
from filterd.mail.message import parse_message
from filterd.sources.files import read_messages

BATCH_SIZE = 50


def parse_with_standard_library(raw: bytes) -> None:
    """Only the subject and the body's source: it reads no HTML and undoes no disguise."""
    with suppress(Exception):  # it fails on some real mail
        message = email.message_from_bytes(raw, policy=email.policy.default)
        str(message["subject"])
        message.get_body(("html", "plain")).get_content()


def measure_microseconds(readers: list[Callable[[bytes], object]], mail: list[bytes]) -> list[float]:
    """Each message is read once by each reader, in turns, so that a busy moment slows all alike."""
    totals = [0.0] * len(readers)
    for first in range(0, len(mail), BATCH_SIZE):
        for index, reader in enumerate(readers):
            start = time.process_time()
            for raw in mail[first : first + BATCH_SIZE]:
                reader(raw)
            totals[index] += time.process_time() - start
    return [1e6 * total / len(mail) for total in totals]


def stream_mbox(files: list[Path], megabytes: int) -> None:
    separator = b"\nFrom someone@example.org Mon Jan  6 10:00:00 2025\n"
    block = b"".join(separator + file.read_bytes().replace(b"\nFrom ", b"\n>From ") for file in files)
    with tempfile.NamedTemporaryFile() as mbox:
        while mbox.tell() < megabytes << 20:
            mbox.write(block)
        mbox.flush()
        peak, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
        count = sum(1 for _ in read_messages([mbox.name], print))
        seconds, growth = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak
        print(f"mbox of {mbox.tell() >> 20} MB: {count} messages in {seconds:.1f} s, peak memory up {growth >> 10} MB")


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--mbox-megabytes", type=int, default=200)
    arguments = parser.parse_args()
    # First, while the peak of memory is still low.
    stream_mbox(list_files(arguments.corpora / "modern")[::100], arguments.mbox_megabytes)
    for directory in ("spamassassin/ham", "spamassassin/spam", "modern/ham", "modern/spam"):
        mail = [file.read_bytes() for file in list_files(arguments.corpora / directory)]
        ours, theirs = measure_microseconds([parse_message, parse_with_standard_library], mail)
        print(f"{directory:18} decode {ours:5.0f} µs   email {theirs:5.0f} µs   {theirs / ours:.1f}x")


if __name__ == "__main__":
    main()
