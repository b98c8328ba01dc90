cimport cython

from filterd.common.buffers cimport find_byte, find_bytes, skip_bytes, slice_bytes
from filterd.mail.keywords cimport KeywordTable

@cython.final
@cython.no_gc
@cython.freelist(128)
cdef class Style:
    cdef unsigned long long declared, important, flags
    cdef object color, fill_color, background_color
    cdef double font_pixels, font_factor, height, max_height, width, max_width
    cdef bint uses_variables
    cdef list sources
    cdef int merge_style(self, Style other) except -1
    cdef int _set_field(self, str field, object value) except -1
    cdef bint is_removed(self) noexcept
    cdef bint is_displayed(self) noexcept
    cdef bint is_invisible(self, bint inherited) noexcept
    cdef bint is_block(self, bint default) noexcept
    cdef bint is_single_line(self) noexcept
    cdef bint is_clipping(self) noexcept
    cdef object get_text_color(self)
    cdef object get_background_color(self)

cdef Style create_style()
cdef Style parse_style(bytes css)
cdef bytes remove_comments(bytes css)
cdef Py_ssize_t find_delimiter(bytes css, Py_ssize_t position) except -1
