"""Sending mail straight to a listener, the way a mail server does, and reading what the daemon spent on it."""

import contextlib
import itertools
import os
import re
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.corpora import list_files
from testkit import milter
from testkit.daemon import build_spamd_request, exchange_bytes
from testkit.ports import find_free_port
from testkit.programs import require_program, run_filterd
from testkit.waiting import is_listening, wait_until

_ENVELOPE = b"MAIL FROM:<sender@example.com>\r\nRCPT TO:<user@example.org>\r\nDATA\r\n"


def read_as_crlf(path: Path) -> bytes:
    """A corpus file in wire format: CRLF line ends, and no mbox separator."""
    raw = re.sub(rb"\A(?:\xef\xbb\xbf)?(?:From [^\n]*\n)?", b"", path.read_bytes())
    return re.sub(rb"\r\n|\r|\n", b"\r\n", raw).removesuffix(b"\r\n") + b"\r\n"


@contextlib.contextmanager
def create_trained_state(corpora: Path) -> Iterator[Path]:
    """A state directory whose model has seen every other message of `spamassassin`."""
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        for label in ("ham", "spam"):
            (directory / label).mkdir()
            for number, path in enumerate(list_files(corpora / "spamassassin" / label)[::2]):
                (directory / label / str(number)).symlink_to(path.absolute())
        run_filterd("train", "--state", directory / "state", "--ham", directory / "ham", "--spam", directory / "spam")
        yield directory / "state"


@contextlib.contextmanager
def run_smtp_sink() -> Iterator[int]:
    """The port of a next hop that drops everything."""
    port = find_free_port()
    user = ["-u", "nobody"] if os.geteuid() == 0 else []
    with subprocess.Popen([require_program("smtp-sink"), *user, f"127.0.0.1:{port}", "256"]) as sink:
        try:
            wait_until(lambda: is_listening(port))
            yield port
        finally:
            sink.terminate()


def encode_request(listener: str, raw: bytes) -> bytes:
    if listener == "smtp":
        return re.sub(rb"(?m)^\.", b"..", raw) + b".\r\n"
    return milter.encode_message_events(raw) if listener == "milter" else build_spamd_request("CHECK", raw)


def _send_over_smtp(port: int, requests: Sequence[bytes]) -> Iterator[None]:
    with socket.create_connection(("127.0.0.1", port)) as client, client.makefile("rb") as replies:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        replies.readline()
        client.sendall(b"EHLO client.example\r\n")
        while replies.readline()[3:4] == b"-":
            pass
        for data in requests:
            client.sendall(_ENVELOPE)
            assert [replies.readline()[:3] for _ in range(3)] == [b"250", b"250", b"354"]
            client.sendall(data)
            assert replies.readline().startswith(b"250")
            yield


def _send_over_milter(port: int, requests: Sequence[bytes]) -> Iterator[None]:
    with milter.MilterClient(port) as client:
        client.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for events in requests:
            assert client.exchange(events)[-1][0] in b"cd"
            yield


def _send_over_spamd(port: int, requests: Sequence[bytes]) -> Iterator[None]:
    for request in requests:
        assert exchange_bytes(port, request).startswith(b"SPAMD/1.1 0 ")
        yield


def send_requests(listener: str, port: int, requests: Sequence[bytes], connections: int = 1) -> list[float]:
    """Send each message once, and return the seconds that each took."""
    send = {"smtp": _send_over_smtp, "milter": _send_over_milter, "spamd": _send_over_spamd}[listener]

    def run_connection(offset: int) -> list[float]:
        timestamps = [time.perf_counter(), *(time.perf_counter() for _ in send(port, requests[offset::connections]))]
        return [end - start for start, end in itertools.pairwise(timestamps)]

    with ThreadPoolExecutor(connections) as pool:
        return [seconds for times in pool.map(run_connection, range(connections)) for seconds in times]


def read_cpu_seconds(*pids: int) -> float:
    fields = [Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids]
    return sum(int(each[11]) + int(each[12]) for each in fields) / os.sysconf("SC_CLK_TCK")


def read_pss_megabytes(*pids: int) -> float:
    rollups = [Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids]
    return sum(int(rollup.partition("Pss:")[2].split()[0]) for rollup in rollups) / 1024
