"""Checking an installation. Each check yields findings."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    level: Literal["ok", "note", "PROBLEM"]
    text: str
    fix: str = ""
    is_loop: bool = False  # mail would loop, so no test message may be sent


def report_ok(text: str) -> Finding:
    return Finding("ok", text)


def report_note(text: str, fix: str = "") -> Finding:
    return Finding("note", text, fix)


def report_problem(text: str, fix: str, *, is_loop: bool = False) -> Finding:
    return Finding("PROBLEM", text, fix, is_loop)
