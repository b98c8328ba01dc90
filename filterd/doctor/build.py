"""Checks that the compiled modules are in use."""

from collections.abc import Iterator

from filterd.common.extensions import list_interpreted_modules
from filterd.doctor import Finding, report_note, report_ok


def check_extensions() -> Iterator[Finding]:
    if modules := list_interpreted_modules():
        yield report_note(
            f"scanning is slow: {len(modules)} modules, such as {modules[0]}, run interpreted instead of compiled",
            "install a C compiler and Python's headers, then reinstall filterd with `pip install --force-reinstall "
            "--no-cache-dir`; in a checkout, run `make build`; and leave FILTERD_INTERPRETED unset",
        )
    else:
        yield report_ok("the parsers are compiled")
