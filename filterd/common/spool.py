"""Buffers for incoming messages, with bounded memory however many are slow or large."""

import asyncio
import contextlib
import tempfile
from collections.abc import Iterator
from typing import IO, Self

LARGE_MESSAGE_BYTES = 128 * 1024

_MEMORY_BUDGET_BYTES = 32 << 20  # of messages; working on one takes about four times its size


class Spool:
    """A buffer that moves to a temporary file above LARGE_MESSAGE_BYTES. Bytes beyond `limit` are dropped."""

    __slots__ = ("_buffer", "_file", "_limit", "_write_error", "is_truncated", "size")

    def __init__(self, limit: float) -> None:
        self.size = 0
        self.is_truncated = False
        self._limit = limit
        self._buffer = bytearray()
        self._file: IO[bytes] | None = None
        self._write_error: OSError | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def write_bytes(self, data: bytes | memoryview) -> None:
        """Never raises, because the client must finish sending before it gets a reply. Reading raises the error."""
        if self.size + len(data) > self._limit:
            self.is_truncated = True
            data = data[: int(self._limit) - self.size]
        self.size += len(data)
        if self.size <= LARGE_MESSAGE_BYTES:
            self._buffer += data
        elif not self._write_error:
            try:
                self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
                self._file.writelines((self._buffer, data))
                self._file.flush()
            except OSError as error:
                self._write_error = error
                self.close()
            self._buffer = bytearray()

    def read_bytes(self) -> bytes:
        return bytes(self._buffer) if self.size <= LARGE_MESSAGE_BYTES else b"".join(self.iterate_chunks(-1))

    def iterate_chunks(self, size: int = LARGE_MESSAGE_BYTES) -> Iterator[bytes]:
        if self._write_error:
            raise self._write_error
        if not (file := self._file):
            return iter([bytes(self._buffer)])
        file.seek(0)
        return iter(lambda: file.read(size), b"")

    def close(self) -> None:
        self._buffer = bytearray()
        if self._file:
            with contextlib.suppress(OSError):  # from flushing what nobody will read
                self._file.close()


class MemoryBudget:
    """A first-in, first-out semaphore on the bytes of large messages in memory."""

    def __init__(self) -> None:
        self._acquired_bytes = 0
        self._lock = asyncio.Lock()
        self._released = asyncio.Event()

    async def acquire_memory(self, size: int) -> None:
        if size > LARGE_MESSAGE_BYTES:
            async with self._lock:
                while self._acquired_bytes and self._acquired_bytes + size > _MEMORY_BUDGET_BYTES:
                    self._released.clear()
                    await self._released.wait()
                self._acquired_bytes += size

    def release_memory(self, size: int) -> None:
        if size > LARGE_MESSAGE_BYTES:
            self._acquired_bytes -= size
            self._released.set()
