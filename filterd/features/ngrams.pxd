cimport cython

from filterd.common.buffers cimport prefetch_address

@cython.locals(buckets="unsigned int[::1]")
cpdef find_buckets(texts, sizes, int bits)

@cython.final
cdef class BucketTable:
    cdef const unsigned char[::1] _cells
    cdef int _bits
    cdef Py_ssize_t _first_text, _text_count
    cpdef list sum_buckets(self, const unsigned int[::1] buckets)

cdef Py_ssize_t _write_hashes(bytes text, int size, unsigned int[::1] hashes, Py_ssize_t count) except -1
