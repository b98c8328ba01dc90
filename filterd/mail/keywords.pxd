cimport cython

@cython.final
cdef class KeywordTable:
    cdef bytearray _slots, _keywords
    cdef list _values
    cdef object get(self, bytes source, Py_ssize_t start, Py_ssize_t end)
