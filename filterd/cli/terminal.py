"""Output formatting that several commands share."""

import sys
import time
from collections.abc import Sequence

lazy from filterd.common.printable import make_printable

PATH_HELP = "a message file, a directory of them, a Maildir, an mbox, an imaps:// URL, or - for standard input"


def print_warning(text: str) -> None:
    print(f"filterd: {make_printable(text)}", file=sys.stderr)


def format_local_time(timestamp: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(timestamp))


def print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
