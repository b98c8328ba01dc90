cimport cython
from libc.math cimport log1p

cpdef fill_indicator_row(double[::1] row, indicators, indices)

@cython.final
cdef class TreeNodes:
    cdef const Py_ssize_t[::1] _roots, _left, _feature
    cdef const double[::1] _threshold, _value
    cpdef add_contributions(self, double[::1] contributions, const double[::1] row)

@cython.final
cdef class SecondLayer:
    cdef const double[::1] _intercepts, _center, _blend
    cdef object _indices
    cdef TreeNodes _trees

    @cython.locals(cells="double[::1]", row="double[::1]", contributions="double[::1]")
    cpdef double[::1] compute_contributions(self, margins, indicators)

    @cython.locals(values="double[::1]")
    cpdef score_inputs(self, margins, indicators, Py_ssize_t count)
