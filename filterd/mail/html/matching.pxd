cimport cython

from filterd.mail.html.tags cimport Tag
from filterd.mail.html.tree cimport Document, Element

@cython.final
cdef class Condition:
    cdef str kind, name, operator, value
    cdef bint ignores_case
    cdef public Py_ssize_t step, offset
    cdef readonly list selectors

@cython.final
cdef class Selector:
    cdef Selector left
    cdef public str combinator
    cdef readonly list keys, folded_keys, conditions
    cdef public long long specificity

@cython.final
cdef class SelectorMatcher:
    cdef public Py_ssize_t remaining_steps
    cdef Document _document
    cdef Py_ssize_t _anchor
    cpdef bint match_selector(self, Selector selector, Element element) except -1
    cdef bint _match_any(self, list[Selector] selectors, Element element) except -1
    cdef bint _match_condition(self, Condition condition, Element element) except -1
    cdef bint _match_attribute(self, Condition condition, Element element) except -1
    cdef bint _match_position(self, Condition condition, Element element) except -1
    cdef bint _match_relative(self, list[Selector] selectors, Element element) except -1
    cdef bint _match_language(self, str language, Element element) except -1
