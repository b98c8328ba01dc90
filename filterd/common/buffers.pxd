# Each function checks its bounds before it uses a pointer.
from cpython.bytearray cimport PyByteArray_FromStringAndSize, PyByteArray_Resize
from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.string cimport memchr, memcmp, memcpy

cdef extern from *:
    void prefetch_address "__builtin_prefetch"(const void* address) noexcept

cdef inline Py_ssize_t find_byte(bytes data, unsigned char byte, Py_ssize_t start, Py_ssize_t end) except -2:
    cdef const char* base = data
    end = min(end, len(data))
    if not 0 <= start < end:
        return -1
    cdef const char* found = <const char*>memchr(base + start, byte, end - start)
    return found - base if found else -1

cdef inline Py_ssize_t find_bytes(bytes data, bytes needle, Py_ssize_t start, Py_ssize_t end) except -2:
    cdef const char* base = data
    cdef const char* pattern = needle
    cdef Py_ssize_t length = len(needle)
    end = min(end, len(data)) - length + 1
    while True:
        start = find_byte(data, needle[0], start, end)
        if start < 0 or (base[start + length - 1] == pattern[length - 1] and not memcmp(base + start, pattern, length)):
            return start
        start += 1

cdef inline Py_ssize_t skip_bytes(bytes data, bytes is_skipped, Py_ssize_t start, Py_ssize_t end) except -1:
    cdef const unsigned char* base = data
    cdef const unsigned char* table = is_skipped
    if start < 0 or len(is_skipped) != 256:
        raise ValueError("skip_bytes: start is negative, or is_skipped is not a table of 256 bytes")
    end = min(end, len(data))
    while start < end and table[base[start]]:
        start += 1
    return start

cdef inline bint are_ranges_equal(
    bytes first, Py_ssize_t first_start, bytes second, Py_ssize_t second_start, Py_ssize_t length
) except -1:
    if not (length >= 0 and 0 <= first_start <= len(first) - length and 0 <= second_start <= len(second) - length):
        return False
    return not memcmp(<const char*>first + first_start, <const char*>second + second_start, length)

cdef inline bytearray create_buffer(Py_ssize_t size):
    return PyByteArray_FromStringAndSize(NULL, size)

cdef inline bytes finish_buffer(bytearray buffer, Py_ssize_t length):
    if not 0 <= length <= len(buffer):
        raise ValueError("finish_buffer: length is outside buffer")
    PyByteArray_Resize(buffer, length)
    return buffer.take_bytes()

cdef inline Py_ssize_t copy_bytes(
    bytearray target, Py_ssize_t offset, bytes source, Py_ssize_t start, Py_ssize_t end
) except -1:
    if not (0 <= start <= end <= len(source) and 0 <= offset <= len(target) - (end - start)):
        raise ValueError("copy_bytes: the range is outside source or target")
    memcpy(<char*>target + offset, <const char*>source + start, end - start)
    return offset + end - start

cdef inline bytes slice_bytes(bytes data, Py_ssize_t start, Py_ssize_t end):
    end = min(end, len(data))
    return PyBytes_FromStringAndSize(<const char*>data + start, end - start) if 0 <= start < end else b""
