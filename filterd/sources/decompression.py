"""Streaming decompression of stored mail, with a bound on the output."""

import io
import re
from collections.abc import Buffer, Callable, Iterator
from typing import NamedTuple
lazy import zlib
lazy from compression import bz2, gzip, lzma, zstd

lazy import cramjam

from filterd.common.errors import FilterdError

CHUNK_SIZE = 1 << 20
# Mail compresses about 5:1, and an mbox of near-identical notifications about 100:1.
_MAX_RATIO = 500
_RATIO_EXEMPT_BYTES = 128 << 20
_LZ4_MAGIC = re.escape(b"Dovecot-LZ4\x0d\x2a\x9b\xc5")
_LZ4_HEADER_SIZE = 19
_MAX_LZ4_BLOCK_SIZE = 1 << 20


class Codec(NamedTuple):
    name: str
    magic: re.Pattern[bytes]
    open_stream: Callable[[io.BufferedReader], io.BufferedIOBase]


_CODECS = (
    Codec("gzip", re.compile(rb"\x1f\x8b"), lambda stream: gzip.GzipFile(fileobj=stream)),
    Codec("bzip2", re.compile(rb"BZh[1-9](?:1AY&SY|\x17rE8P\x90)"), lambda stream: bz2.BZ2File(stream)),
    Codec("xz", re.compile(rb"\xfd7zXZ\x00"), lambda stream: lzma.LZMAFile(stream)),
    # pzstd starts with a skippable frame.
    Codec("Zstandard", re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18"), lambda stream: zstd.ZstdFile(stream)),
    Codec("LZ4", re.compile(_LZ4_MAGIC), lambda stream: io.BufferedReader(ChunkStream(_read_lz4_blocks(stream)))),
)


class ChunkStream(io.RawIOBase):
    """A file object over an iterator of chunks, since standard input cannot be rewound after detection."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._pending = io.BytesIO()
        self.byte_count = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer) -> int:
        if not (size := self._pending.readinto(buffer)):
            self._pending = io.BytesIO(next(self._chunks, b""))
            size = self._pending.readinto(buffer)
        self.byte_count += size
        return size


def _read_lz4_blocks(stream: io.BufferedReader) -> Iterator[bytes]:
    """Dovecot's own framing: the magic and the block size, then each block after its 32-bit compressed size."""
    buffer = bytearray(min(int.from_bytes(stream.read(_LZ4_HEADER_SIZE)[-4:]), _MAX_LZ4_BLOCK_SIZE))
    while prefix := stream.read(4):
        size = int.from_bytes(prefix)
        if not 0 < size <= 2 * _MAX_LZ4_BLOCK_SIZE or len(block := stream.read(size)) < size:
            raise EOFError("a block is truncated")
        try:
            yield bytes(buffer[: cramjam.lz4.decompress_block_into(block, buffer, len(buffer))])
        except cramjam.DecompressionError as error:
            raise OSError(error) from error


def detect_codec(first_chunk: bytes) -> Codec | None:
    return next((codec for codec in _CODECS if codec.magic.match(first_chunk)), None)


def decompress_chunks(name: str, codec: Codec, chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Yield chunks of CHUNK_SIZE bytes. `name` identifies the file in error messages."""
    source = ChunkStream(chunks)
    output_size = 0
    try:
        with codec.open_stream(io.BufferedReader(source)) as stream:
            while chunk := stream.read(CHUNK_SIZE):
                output_size += len(chunk)
                if output_size > _RATIO_EXEMPT_BYTES + _MAX_RATIO * source.byte_count:
                    raise FilterdError(f"{name} expands more than {_MAX_RATIO} times; decompress it first")
                yield chunk
    except (EOFError, OSError, zlib.error, lzma.LZMAError, zstd.ZstdError) as error:
        raise FilterdError(f"{name} is a damaged {codec.name} file: {error}") from error
