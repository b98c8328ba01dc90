"""A held message as lines that are safe to show."""

from filterd.common.printable import make_printable
from filterd.mail.headers.results import find_body_offset

_HEADER_BYTES = 32_000


def format_header_lines(raw: bytes) -> list[str]:
    return [make_printable(line) for line in raw[: min(find_body_offset(raw), _HEADER_BYTES)].rstrip().splitlines()]


def format_text_lines(text: str) -> list[str]:
    """Without the runs of whitespace that markup leaves behind."""
    lines = [make_printable(" ".join(line.split())) for line in text.strip().splitlines()]
    return [line for line, previous in zip(lines, ["", *lines], strict=False) if line or previous]
