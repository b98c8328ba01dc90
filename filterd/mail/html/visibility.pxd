cimport cython

from filterd.mail.html.stylesheets cimport StyleSheets
from filterd.mail.html.styles cimport Style, create_style, parse_style
from filterd.mail.html.tags cimport Tag
from filterd.mail.html.tree cimport Document, Element

@cython.final
@cython.no_gc
cdef class ClipBox:
    cdef double remaining_area, line_area
    cdef bint is_single_line

@cython.final
@cython.no_gc
@cython.freelist(64)
cdef class ComputedStyle:
    cdef bint is_removed, is_collapsed, is_unreadable, is_invisible, is_low_contrast
    cdef double font_pixels
    cdef object color, background_color
    cdef dict variables
    cdef ClipBox clip_box
    cdef ComputedStyle copy(self)
