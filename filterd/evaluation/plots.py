"""Plots, laid out for the page to draw as SVG."""

import math
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

WIDTH, HEIGHT = 300, 220
_TICK_COUNT = 4
_RATE_TICKS = (0, 0.001, 0.01, 0.1, 1)
_RECALL_TICKS = (0, 0.5, 0.9, 0.99, 0.999, 1)
_LINEAR_RANGE = 0.0005  # the scale is linear below this rate and logarithmic above, so that zero can be plotted


class Plot(NamedTuple):
    title: str
    lines: dict[str, str]  # each line's points
    x_label: str
    y_label: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def _scale_rate(rate: float) -> float:
    return math.asinh(rate / _LINEAR_RANGE) / math.asinh(1 / _LINEAR_RANGE)


def _map_x(false_positive_rate: float) -> float:
    return round(WIDTH * _scale_rate(false_positive_rate), 1)


def _map_y(recall: float) -> float:
    return round(HEIGHT * _scale_rate(1 - recall), 1)


_X_TICKS = [(_map_x(rate), f"{100 * rate:g}%") for rate in _RATE_TICKS]
_Y_TICKS = [(_map_y(recall), f"{100 * recall:g}%") for recall in _RECALL_TICKS]


def build_roc_plot(title: str, curves: Iterable[tuple[str, Sequence[float], Sequence[float]]]) -> Plot:
    """Each curve is a name, false-positive rates, and the recall at each. Both axes stretch the upper left corner."""
    lines = {name: _format_steps(rates, recall) for name, rates, recall in curves}
    return Plot(title, lines, "ham flagged", "spam caught", _X_TICKS, _Y_TICKS)


def build_error_plot(title: str, message_counts: Sequence[int], error_counts: Sequence[int]) -> Plot:
    """The running total of `error_counts`, each of which is for the period that ends at one of `message_counts`."""
    totals = list(accumulate(error_counts))
    max_x, max_y = (_TICK_COUNT * math.ceil(max(values[-1], 1) / _TICK_COUNT) for values in (message_counts, totals))
    points = [
        f"{WIDTH * x / max_x:.1f},{HEIGHT * (1 - y / max_y):.1f}"
        for x, y in zip((0, *message_counts), (0, *totals), strict=True)
    ]
    shares = [index / _TICK_COUNT for index in range(_TICK_COUNT + 1)]
    x_ticks = [(WIDTH * share, f"{max_x * share:,.0f}") for share in shares]
    y_ticks = [(HEIGHT * (1 - share), f"{max_y * share:,.0f}") for share in shares]
    return Plot(title, {"filterd": " ".join(points)}, "messages", "errors so far", x_ticks, y_ticks)


def _format_steps(rates: Sequence[float], recall: Sequence[float]) -> str:
    """Nothing is known between two rates, so the line stays at the lower one's level."""
    levels = zip(rates, [*rates[1:], 1], recall, strict=True)
    return " ".join(f"{_map_x(start)},{_map_y(level)} {_map_x(end)},{_map_y(level)}" for start, end, level in levels)
