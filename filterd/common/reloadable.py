"""A shared reference to a value that is replaced at run time."""

from dataclasses import dataclass


@dataclass(slots=True)
class Reloadable[T]:
    value: T
