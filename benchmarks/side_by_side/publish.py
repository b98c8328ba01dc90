"""Writing results into the docs: the tables between their markers, and the README's chart."""

import re
from collections.abc import Mapping, Sequence
from html import escape

from benchmarks.side_by_side.database import format_capacity_tables
from benchmarks.side_by_side.figures import Figure, format_number, format_table
from testkit.programs import ROOT

CHARTED_ROWS = ("milter", "smtp", "classify")
PUBLISHED_ROWS = (*CHARTED_ROWS, "spamd", "train", "workers", "latency", "memory", "database")
_BAR_X, _BAR_WIDTH, _GROUP_HEIGHT = 320, 340, 46


def publish_results(results: Mapping[str, Sequence[Figure]]) -> None:
    _replace_results(
        "benchmarks.md",
        format_table(figure for figures in results.values() for figure in figures if figure.is_published),
    )
    _replace_results("capacity.md", format_capacity_tables([*results["database"], *results["memory"]]))
    (ROOT / "docs/images/speed.svg").write_text(
        render_chart(
            [
                each
                for row in CHARTED_ROWS
                for each in results[row]
                if each.is_published and "one connection" not in each.name
            ]
        )
    )


def _replace_results(name: str, text: str) -> None:
    page = ROOT / "docs" / name
    marked = re.compile(r"(?s)(?<=<!-- results -->\n).*(?=<!-- end of results -->)")
    page.write_text(marked.sub(lambda _: f"\n{text}\n\n", page.read_text()))


def render_chart(figures: Sequence[Figure]) -> str:
    """A pair of bars for each figure. The pairs differ too much to share a scale, so each fills the width."""
    height = 66 + _GROUP_HEIGHT * len(figures)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 820 {height}" font-family="sans-serif" font-size="12">',
        f'<rect width="820" height="{height}" fill="white"/>',
        '<text x="12" y="24" font-size="16" font-weight="bold">CPU time per message: shorter is better</text>',
        '<text x="12" y="42" fill="#555">Each pair has its own scale. Network checks are off.</text>',
    ]
    for number, figure in enumerate(figures):
        top = 60 + _GROUP_HEIGHT * number
        bars = (("filterd", figure.cost, "#1f6feb"), (figure.peer_name, figure.peer_cost, "#a8b1bb"))
        parts += [
            f'<text x="12" y="{top + 12}" font-weight="bold">{escape(figure.name.replace("`", ""))}</text>',
            f'<text x="12" y="{top + 29}" fill="#555">{figure.corpus} corpus</text>',
            f'<text x="808" y="{top + 23}" text-anchor="end" font-size="18">{format_number(figure.ratio)}×</text>',
        ]
        for (name, cost, colour), y in zip(bars, (top, top + 17), strict=True):
            width = _BAR_WIDTH * cost / max(figure.cost, figure.peer_cost)
            parts += [
                f'<text x="{_BAR_X - 6}" y="{y + 12}" text-anchor="end">{escape(name)}</text>',
                f'<rect x="{_BAR_X}" y="{y}" width="{width:.1f}" height="15" fill="{colour}"/>',
                f'<text x="{_BAR_X + width + 6:.1f}" y="{y + 12}">{format_number(cost)} ms</text>',
            ]
    return "\n".join([*parts, "</svg>\n"])
