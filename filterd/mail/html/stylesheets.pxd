cimport cython

from filterd.common.buffers cimport slice_bytes
from filterd.mail.html.matching cimport Selector, SelectorMatcher
from filterd.mail.html.styles cimport Style, find_delimiter, parse_style, remove_comments
from filterd.mail.html.tags cimport Tag
from filterd.mail.html.tree cimport Document, Element

@cython.final
cdef class StyleSheets:
    cdef readonly SelectorMatcher matcher
    cdef Document _document
    cdef set _present_keys
    cdef dict _rules_by_key, _rules_by_tag
    cdef Py_ssize_t _rule_count
    cdef int add_sheet(self, bytes css) except -1
    cdef list find_styles(self, Element element)
    cdef int _add_rule(self, str prelude, int screens, bytes block) except -1
    cdef bint _is_present(self, str key) except -1
    cdef bint _can_match(self, str prelude) except -1
