"""The milter protocol's framing, and its header packets, of which a message has dozens."""

import cython
from cython import Py_ssize_t

from filterd.common.buffers import build_byte_set
from filterd.mail.headers.fields import has_prefix
from filterd.mail.headers.results import RESULT_PREFIX

if not cython.compiled:
    from filterd.common.buffers import copy_bytes, create_buffer, find_byte, finish_buffer, skip_bytes

MAX_PACKET_BYTES = 1 << 20

_IS_COPIED = cython.declare(bytes, build_byte_set(b"\0\n", is_inverted=True))
_IS_BEFORE_NAME = cython.declare(bytes, build_byte_set(b" \t"))


class ProtocolError(Exception):
    """The client violated the protocol or a limit, so the connection must be closed."""


@cython.ccall
def find_packet_end(chunk: bytes, start: Py_ssize_t) -> Py_ssize_t:
    """The offset after the packet at `start`. It is above `len(chunk)` if the packet is incomplete."""
    if len(chunk) - start < 4:
        return start + 4
    length: cython.longlong = 0
    for offset in range(4):
        length = length << 8 | chunk[start + offset]
    if not 0 < length <= MAX_PACKET_BYTES:
        raise ProtocolError(f"a packet is empty or above {MAX_PACKET_BYTES} bytes; is the client a milter client?")
    return start + 4 + length


def read_header_packets(chunk: bytes, position: Py_ssize_t, colon: bytes) -> tuple[bytes, list[bytes], int, int]:
    """Read the whole header packets from `position` on.

    Return their fields with CRLF line ends, the lower-case names of the X-Spam-* fields, the packet count, and the
    offset after the last packet.
    """
    end = position
    packet_count: Py_ssize_t = 0
    while (packet_end := find_packet_end(chunk, end)) <= len(chunk) and chunk[end + 4] == ord("L"):
        end, packet_count = packet_end, packet_count + 1
    block = create_buffer(2 * (end - position))
    length: Py_ssize_t = 0
    result_names: list[bytes] = []
    while position < end:
        packet_end = find_packet_end(chunk, position)
        position += 5
        name_start = skip_bytes(chunk, _IS_BEFORE_NAME, position, packet_end)
        if has_prefix(chunk, name_start, packet_end, RESULT_PREFIX):
            name = chunk[name_start:packet_end].partition(b"\0")[0].partition(b":")[0]
            result_names.append(name.rstrip(b" \t").lower())
        name_end = find_byte(chunk, 0, position, packet_end)
        while position < packet_end:
            run_end = skip_bytes(chunk, _IS_COPIED, position, packet_end)
            length = copy_bytes(block, length, chunk, position, run_end)
            if run_end == name_end:
                length = copy_bytes(block, length, colon, 0, len(colon))
            elif run_end < packet_end and chunk[run_end] == ord("\n"):
                length = _end_line(block, length)
            position = run_end + 1
        position, length = packet_end, _end_line(block, length)
    return finish_buffer(block, length), result_names, packet_count, end


@cython.cfunc
def _end_line(block: bytearray, length: Py_ssize_t) -> Py_ssize_t:
    if not length or block[length - 1] != ord("\r"):
        block[length] = ord("\r")
        length += 1
    block[length] = ord("\n")
    return length + 1
