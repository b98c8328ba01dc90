"""The extraction subprocess. It answers requests on the socket that is its standard input, until it is idle."""

import ctypes  # noqa: F401 - under MemoryDenyWriteExecute the import writes a file, so it must precede RLIMIT_FSIZE
import os
import resource
import signal
import time
from collections.abc import Iterator
from multiprocessing.connection import Connection

from msgspec import msgpack

from filterd.signals.attachments import limits
from filterd.signals.attachments.extraction import Extraction
from filterd.signals.attachments.results import Done, Finding, Request, Result, Text, Url

_MAX_URL_CHARACTERS = 2000
_MAX_NAME_CHARACTERS = 80


def serve_requests(connection: Connection) -> None:
    connection.send_bytes(msgpack.encode(Done()))
    while connection.poll(limits.IDLE_SECONDS):
        request = msgpack.decode(connection.recv_bytes(), type=Request)
        start_time, error = time.process_time(), ""
        # SIGPROF terminates the process, even inside a library. It counts CPU time, so load cannot trigger it.
        signal.setitimer(signal.ITIMER_PROF, request.cpu_timeout)
        try:
            # Each result is sent at once, so that it survives a later crash.
            for result in _limit_results(Extraction(request).extract_results()):
                connection.send_bytes(msgpack.encode(result))
        except ImportError as import_error:
            error = str(import_error)
        signal.setitimer(signal.ITIMER_PROF, 0)
        del request
        connection.send_bytes(msgpack.encode(Done(time.process_time() - start_time, error)))


def _limit_results(results: Iterator[Result]) -> Iterator[Result]:
    """Drop repeated results and those beyond the limits."""
    seen: set[str] = set()
    remaining_characters, remaining_urls = limits.TEXT_CHARACTERS, limits.LINKS
    for result in results:
        match result:
            case Finding(indicator, predicate, path) if indicator not in seen:
                seen.add(indicator)
                yield Finding(indicator, predicate, tuple(_to_utf8(name[-_MAX_NAME_CHARACTERS:]) for name in path))
            case Text(text) if remaining_characters and (text := " ".join(text.split())[:remaining_characters]):
                remaining_characters -= len(text)
                yield Text(_to_utf8(text))
            case Url(url, label) if remaining_urls and url not in seen:
                seen.add(url)
                remaining_urls -= 1
                yield Url(_to_utf8(url[:_MAX_URL_CHARACTERS]), _to_utf8(label))


def _to_utf8(text: str) -> str:
    """Replace unpaired surrogates, which MessagePack cannot encode."""
    return text.encode(errors="replace").decode()


def main() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    for name, value in (("DATA", limits.MEMORY_BYTES), ("FSIZE", 0), ("CORE", 0)):
        resource.setrlimit(getattr(resource, f"RLIMIT_{name}"), (value, value))
    try:
        serve_requests(Connection(0))
    finally:
        os._exit(0)  # also when the parent has closed the socket, or a reader ran out of memory


if __name__ == "__main__":
    main()
