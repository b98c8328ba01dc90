cimport cython

from filterd.common.buffers cimport find_byte
from filterd.mail.html.tags cimport ElementType, Tag, TagReader, find_end_tag

@cython.final
@cython.no_gc
@cython.freelist(1024)
cdef class Element:
    cdef readonly Tag tag
    cdef readonly Py_ssize_t index, parent, previous, next, last_child, depth
    cdef Py_ssize_t below, table
    cdef bint has_text

@cython.final
@cython.no_gc
@cython.freelist(1024)
cdef class Token:
    cdef Tag tag
    cdef Py_ssize_t element, container, text_start, text_end

@cython.final
cdef class Document:
    cdef readonly bytes source
    cdef readonly list elements, tokens
    cdef readonly dict tags
    cdef readonly Py_ssize_t markup_length, stray_end_tag_count
    cdef readonly bint is_truncated, is_quirks_mode
    cdef Element _current
    cdef bint _has_body
    cdef Py_ssize_t _root_tag_count, _max_depth
    cdef Element get_element(self, Py_ssize_t index)
    cdef int _parse(self, Py_ssize_t max_tags, Py_ssize_t max_markup_length) except -1
    cdef int _add_token(self, Tag tag, Py_ssize_t element, Py_ssize_t start, Py_ssize_t end) except -1
    cdef Py_ssize_t _open(self, Tag tag) except -1
    cdef int _open_table_ancestors(self, Tag tag) except -1
    cdef int _merge_root_tag(self, Tag tag) except -1
    cdef Element _insert(self, Tag tag)
    cdef int _close_implied(self, ElementType element_type) except -1
    cdef Py_ssize_t _close(self, Tag tag) except -1
    cdef int _pop(self, Element closed) except -1
