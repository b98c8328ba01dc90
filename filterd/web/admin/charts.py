"""The geometry of stacked bar charts."""

from collections.abc import Callable, Mapping
from typing import NamedTuple


class Segment(NamedTuple):
    series: str
    label: str
    top: float  # both in percent of the chart's height
    height: float


class Bar(NamedTuple):
    start: float  # a timestamp
    segments: list[Segment]


class Chart(NamedTuple):
    bars: list[Bar]
    maximum: float  # the value at the top of the chart


def build_chart(
    values: Mapping[int, Mapping[str, float]], format_label: Callable[[str, float], str], min_maximum: float = 0
) -> Chart:
    """`values` maps each bar's start time to the value of each series."""
    maximum = max(min_maximum, *(sum(series_values.values()) for series_values in values.values()))
    bars = []
    for start, series_values in values.items():
        segments, top = [], 100.0
        for series, value in series_values.items():
            if value:
                height = 100 * value / maximum
                top -= height
                segments.append(Segment(series, format_label(series, value), round(top, 2), round(height, 2)))
        bars.append(Bar(start, segments))
    return Chart(bars, maximum)
