cimport cython

from filterd.common.buffers cimport are_ranges_equal, find_byte, find_bytes, skip_bytes, slice_bytes
from filterd.mail.html.styles cimport Style, create_style, parse_style
from filterd.mail.keywords cimport KeywordTable

@cython.final
@cython.no_gc
cdef class ElementType:
    cdef str name
    cdef bint is_hidden, is_known, is_block, is_void, is_raw_text, is_metadata, is_formatting, is_table_part, is_row_container
    cdef bint is_anchor, is_root, is_table, is_details
    cdef list keys
    cdef unsigned long long bit, implied_ends, implied_end_barriers, scope_barriers

@cython.final
@cython.no_gc
@cython.freelist(128)
cdef class Tag:
    cdef readonly str source, name, url
    cdef ElementType type
    cdef Py_ssize_t start, length, markup_length
    cdef bint is_start, is_end, is_cacheable
    cdef Style default_style, inline_style, style
    cdef bytes content
    cdef str _classes, _id
    cdef dict _attributes
    cdef list _keys, _folded_keys
    cdef list get_keys(self, bint fold_case)

@cython.final
@cython.no_gc
cdef class AttributeScanner:
    cdef bytes source
    cdef Py_ssize_t position, name_start, name_end, value_start, value_end
    cdef bint is_unterminated
    cdef bint read_attribute(self) except -1
    cdef str get_value(self)

@cython.final
@cython.no_gc
cdef class TagReader:
    cdef dict tags
    cdef bytes _source
    cdef list _recent_tags
    cdef AttributeScanner _scanner
    cpdef Tag read_tag(self, Py_ssize_t start)

cdef bint is_ascii_letter(int byte) noexcept
cdef Py_ssize_t find_end_tag(bytes source, str name, Py_ssize_t start) except -1
