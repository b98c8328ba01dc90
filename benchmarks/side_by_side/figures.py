"""One result row, and its Markdown."""

import math
import statistics
from collections.abc import Iterable
from dataclasses import dataclass, field

HEADING = "| What | Mail | filterd | Compared with | Ratio (range) |\n|---|---|---|---|---|"


@dataclass
class Figure:
    """`costs` and `peer_costs` are paired by round. A ratio above 1 means that filterd costs less."""

    name: str
    corpus: str
    unit: str
    costs: list[float]
    peer_name: str = ""
    peer_costs: list[float] = field(default_factory=list)
    is_published: bool = False  # in docs/benchmarks.md

    @property
    def cost(self) -> float:
        return statistics.median(self.costs)

    @property
    def peer_cost(self) -> float:
        return statistics.median(self.peer_costs)

    @property
    def ratios(self) -> list[float]:
        return [peer_costs / costs for costs, peer_costs in zip(self.costs, self.peer_costs, strict=True)]

    @property
    def ratio(self) -> float:
        return statistics.median(self.ratios)

    def format_row(self) -> str:
        if self.peer_costs:
            cells = [
                f"{format_number(self.cost)} {self.unit}",
                f"{self.peer_name}: {format_number(self.peer_cost)} {self.unit}",
                f"**{format_number(self.ratio)}×**{_format_range(self.ratios)}",
            ]
        else:
            cells = [f"{format_number(self.cost)} {self.unit}{_format_range(self.costs)}", "", ""]
        return f"| {' | '.join([self.name, self.corpus, *cells])} |"


def format_number(number: float) -> str:
    """Three significant digits, and never an exponent."""
    return f"{number:,.{max(0, 2 - math.floor(math.log10(abs(number) or 100)))}f}"


def format_table(figures: Iterable[Figure]) -> str:
    return "\n".join([HEADING, *(figure.format_row() for figure in figures)])


def _format_range(numbers: list[float]) -> str:
    return f" ({format_number(min(numbers))}–{format_number(max(numbers))})" if len(numbers) > 1 else ""
