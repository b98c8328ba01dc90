"""Byte-string primitives for compiled modules, which inline them from buffers.pxd as `memchr` and `memcpy`.

A module imports them here when it is interpreted, and through `cimport` in its own .pxd file when it is compiled.
Offsets are never negative.
"""


def build_byte_set(members: bytes, is_inverted: bool = False) -> bytes:
    """A table for `skip_bytes`: 1 for each byte in `members`, or with `is_inverted` for each other byte."""
    return bytes([(byte in members) != is_inverted for byte in range(256)])


def find_byte(data: bytes, byte: int, start: int, end: int) -> int:
    return data.find(byte, start, end)


def find_bytes(data: bytes, needle: bytes, start: int, end: int) -> int:
    """`needle` is short and not empty."""
    return data.find(needle, start, end)


def skip_bytes(data: bytes, is_skipped: bytes, start: int, end: int) -> int:
    """The first offset from `start` whose byte is 0 in the table `is_skipped`, or else `end`."""
    end = min(end, len(data))
    while start < end and is_skipped[data[start]]:
        start += 1
    return start


def are_ranges_equal(first: bytes, first_start: int, second: bytes, second_start: int, length: int) -> bool:
    """False if either range of `length` bytes extends past the end."""
    return first_start + length <= len(first) and second.startswith(
        first[first_start : first_start + length], second_start
    )


def create_buffer(size: int) -> bytearray:
    """Its content is undefined when compiled, so only what has been written may be read."""
    return bytearray(size)


def finish_buffer(buffer: bytearray, length: int) -> bytes:
    """The first `length` bytes of `buffer`, without a copy. `buffer` is then empty."""
    del buffer[length:]
    return buffer.take_bytes()


def copy_bytes(target: bytearray, offset: int, source: bytes, start: int, end: int) -> int:
    """Copy `source[start:end]` into `target` at `offset`, and return the offset after the copy."""
    memoryview(target)[offset : offset + end - start] = source[start:end]
    return offset + end - start


def slice_bytes(data: bytes, start: int, end: int) -> bytes:
    return data[start:end]


def prefetch_address(address: object) -> None:
    """A hint to the processor's cache. It reads nothing, so any address is safe."""
