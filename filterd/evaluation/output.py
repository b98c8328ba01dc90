"""A report as text, as JSON and as one HTML page. In each, text from a message stays text."""

import json
import textwrap
from collections.abc import Iterator

import jinja2
import msgspec

from filterd.common.printable import make_printable
from filterd.evaluation import plots
from filterd.evaluation.metrics import Estimate
from filterd.evaluation.report import EvaluationReport
from filterd.evaluation.sections import Cell, Section, build_sections, format_percent
from filterd.training.algorithms import ALGORITHMS

_LINE_WIDTH = 110
_MAX_CELL_LENGTHS = {"sender": 40, "subject": 70}  # a path is never truncated, so that it can be copied


def render_json(report: EvaluationReport) -> str:
    # The standard encoder escapes control characters, and takes file names that are not UTF-8.
    return json.dumps(msgspec.to_builtins(report))


def render_text(report: EvaluationReport) -> str:
    return "\n\n".join("\n".join(_format_section(section)) for section in build_sections(report))


def render_html(report: EvaluationReport) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    template = environment.get_template("report.html")
    return template.render(sections=build_sections(report), parts=_format_cell, plots=plots, algorithms=ALGORITHMS)


def _format_cell(cell: Cell) -> tuple[str, str]:
    """A cell's text, and its interval if it has one."""
    if isinstance(cell, Estimate):
        return format_percent(cell.value), f"[{format_percent(cell.low)}, {format_percent(cell.high)}]"
    return "-" if cell is None else make_printable(cell), ""


def _format_section(section: Section) -> Iterator[str]:
    yield section.title
    yield from textwrap.wrap(section.text, _LINE_WIDTH, break_on_hyphens=False)
    if not section.rows:
        return
    table = [
        [
            " ".join(_format_cell(cell)).strip()[: _MAX_CELL_LENGTHS.get(header)]
            for header, cell in zip(section.headers, row, strict=True)
        ]
        for row in (section.headers, *section.rows)
    ]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    yield ""
    for row in table:
        yield ("  " + "  ".join(map(str.ljust, row, widths, strict=False))).rstrip()
