"""Administrators' regular expressions. RE2 never backtracks: its time is at most text length times pattern size."""

import re
from collections.abc import Mapping

import re2

MAX_PATTERN_SIZE = 2_000  # in RE2's instructions: about 200 alternative words
MAX_REPETITIONS = 100  # RE2 may have to follow a separate attempt for each counted repetition
_MAX_PATTERN_MEMORY = 1 << 20
_REPETITION_COUNT = re.compile(r"\\[xpP]\{[^}]*\}|\\.|\{(?:\d+,)?(\d{1,9}),?\}")
_LOOKAROUND_OR_BACKREFERENCE = re.compile(r"\(\?<?[=!]|\\[1-9]")


def _create_options() -> re2.Options:
    options = re2.Options()
    options.case_sensitive = False
    options.never_capture = True
    options.log_errors = False
    options.max_mem = _MAX_PATTERN_MEMORY
    return options


def check_pattern(pattern: str) -> int:
    """Return the program size. Raises ValueError for a pattern that is invalid or could be slow."""
    try:
        size: int = re2.compile(pattern, _create_options()).programsize
    except re2.error as error:
        hint = "; RE2 has no look-around or back-references, so join simpler rules with `meta`"
        problem = error.args[0].decode(errors="replace")
        raise ValueError(
            f"bad pattern: {problem}{hint if _LOOKAROUND_OR_BACKREFERENCE.search(pattern) else ''}"
        ) from None
    if (repetitions := sum(int(count or 0) for count in _REPETITION_COUNT.findall(pattern))) > MAX_REPETITIONS:
        raise ValueError(
            f"the pattern counts {repetitions} repetitions, and more than {MAX_REPETITIONS} can be slow; "
            "lower the numbers in braces, or use * or +"
        )
    if size > MAX_PATTERN_SIZE:
        raise ValueError(
            f"the pattern compiles to {size} instructions, and more than {MAX_PATTERN_SIZE} can be slow; "
            "split it into several rules"
        )
    return size


class PatternSet:
    """Named patterns for one text. One pass looks for their literal parts, and only those that can match are run."""

    def __init__(self, patterns: Mapping[str, str]) -> None:
        self._names = list(patterns)
        self._filter = re2.Filter()
        for pattern in patterns.values():
            self._filter.Add(f"(?m){pattern}", _create_options())
        self._filter.Compile()

    def find_matches(self, text: bytes) -> list[str]:
        return [self._names[index] for index in self._filter.Match(text) or ()]
