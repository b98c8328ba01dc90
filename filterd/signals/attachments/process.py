"""The parent's side of the extraction subprocess."""

import atexit
import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from multiprocessing.connection import Connection

from msgspec import DecodeError, msgpack

from filterd.common.errors import FilterdError
from filterd.signals.attachments import limits
from filterd.signals.attachments.results import Done, Request, Result

_MAX_FRAME_BYTES = 1 << 20
_MAX_WAIT_SECONDS = 1.0
_IDLE_MARGIN_SECONDS = 5.0
_COMMAND = (sys.executable, "-P", "-B", "-m", "filterd.signals.attachments.worker")
_DECODER: msgpack.Decoder[Result | Done] = msgpack.Decoder(Result.__value__ | Done)


class ExtractionUnavailableError(FilterdError):
    """The host or the installation is at fault, so nothing is known about the attachment."""


class ExtractionCrashError(FilterdError):
    """The subprocess ended while it read an attachment: it crashed, or exceeded its CPU or memory limit."""


class ExtractionProcess:
    """Starts on first use, and again after it has ended. It serves one thread at a time."""

    def __init__(self) -> None:
        self._child: tuple[subprocess.Popen[bytes], Connection] | None = None
        self._expiry_time = 0.0

    def extract_results(self, request: Request, deadline: float) -> Generator[Result | Done]:
        """Yield results as they arrive, and last Done. `deadline` is on the monotonic clock."""
        connection = self._get_connection(deadline)
        is_complete = False
        try:
            connection.send_bytes(msgpack.encode(request))
            while not is_complete:
                frame = _receive_frame(connection, deadline)
                is_complete = isinstance(frame, Done)
                self._expiry_time = time.monotonic() + limits.IDLE_SECONDS - _IDLE_MARGIN_SECONDS
                yield frame
        except (DecodeError, EOFError, OSError) as error:
            raise ExtractionCrashError from error
        finally:
            if not is_complete:
                self.close()

    def close(self) -> None:
        if self._child:
            (process, connection), self._child = self._child, None
            connection.close()
            process.kill()
            process.wait()

    def _get_connection(self, deadline: float) -> Connection:
        # A subprocess that is about to exit for being idle would look as if the attachment had crashed it.
        if self._child and self._child[0].poll() is None and time.monotonic() < self._expiry_time:
            return self._child[1]
        self.close()
        try:
            parent_socket, child_socket = socket.socketpair()
            with parent_socket, child_socket:
                # Its own session keeps a terminal's SIGINT away. It exits when the socket closes.
                process = subprocess.Popen(
                    _COMMAND,
                    stdin=child_socket.fileno(),
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
                    start_new_session=True,
                )
                self._child = process, Connection(parent_socket.detach())
            _receive_frame(self._child[1], deadline)
        except (EOFError, OSError, ExtractionUnavailableError) as error:
            self.close()
            raise ExtractionUnavailableError(f"`{' '.join(_COMMAND)}` did not start: {error!r}") from error
        return self._child[1]


_shared_process = ExtractionProcess()
_shared_process_lock = threading.Lock()
atexit.register(_shared_process.close)


@contextmanager
def acquire_process() -> Iterator[ExtractionProcess]:
    """The shared subprocess or, while a slow attachment occupies that, a temporary one."""
    if _shared_process_lock.acquire(timeout=_MAX_WAIT_SECONDS):
        try:
            yield _shared_process
        finally:
            _shared_process_lock.release()
    else:
        with closing(ExtractionProcess()) as temporary_process:
            yield temporary_process


def _receive_frame(connection: Connection, deadline: float) -> Result | Done:
    if not connection.poll(max(0, deadline - time.monotonic())):
        raise ExtractionUnavailableError("the extraction subprocess timed out, so the host is probably overloaded")
    return _DECODER.decode(connection.recv_bytes(_MAX_FRAME_BYTES))
