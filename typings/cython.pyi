# Cython ships no types for its pure Python mode. These are the names that filterd uses.
import builtins
from typing import Any, Literal, Protocol, overload

compiled: builtins.bool

bint = builtins.bool
double = builtins.float
int = builtins.int
longlong = builtins.int
p_const_uchar = builtins.bytes
p_uchar = builtins.bytearray
Py_ssize_t = builtins.int
uchar = builtins.int
uint = builtins.int
ulonglong = builtins.int

class _Decorator(Protocol):
    def __call__[T](self, function: T, /) -> T: ...

def cclass[T](cls: T, /) -> T: ...
def cfunc[T](function: T, /) -> T: ...
def final[T](cls: T, /) -> T: ...
def inline[T](function: T, /) -> T: ...
def boundscheck(is_enabled: builtins.bool, /) -> _Decorator: ...
def wraparound(is_enabled: builtins.bool, /) -> _Decorator: ...
@overload
def declare[T](c_type: str, value: T, /) -> T: ...
@overload
def declare[T](c_type: type[T], value: Any = ..., /, *, visibility: Literal["public", "readonly"] = ...) -> T: ...
