"""Which screens the rules inside a CSS at-rule apply to."""

import operator
import re

from filterd.mail.html.lengths import parse_pixels
from filterd.mail.memo import BoundedCache

# A set of screens is a bit mask over these: a desktop and a phone, both in light mode.
_SCREENS = (
    {"width": 1000, "height": 800, "orientation": "landscape", "prefers-color-scheme": "light"},
    {"width": 375, "height": 700, "orientation": "portrait", "prefers-color-scheme": "light"},
)
ALL_SCREENS = 0b11

_AT_RULE = re.compile(r"@([\w-]*+)(.*+)", re.DOTALL)
_FEATURE = re.compile(r"\(\s*+(?:(min|max)-)?(?:device-)?([a-z-]++)\s*+(?:(:|[<>]=?)\s*+([^\s()]++)\s*+)?\)")
_COMPARISONS = {"min": operator.ge, ">=": operator.ge, "max": operator.le, "<=": operator.le}
_COMPARISONS |= {">": operator.gt, "<": operator.lt, ":": operator.eq}
_MAX_PRELUDE_LENGTH = 300


def _compute_screens(prelude: str) -> int:
    name, condition = _AT_RULE.findall(prelude[:_MAX_PRELUDE_LENGTH].lower())[0]
    if name == "media":
        queries = condition.split(",")
        return sum(
            1 << index for index, screen in enumerate(_SCREENS) if any(_match_query(query, screen) for query in queries)
        )
    is_supported = name == "supports" and "not" not in condition and "-moz-" not in condition
    return ALL_SCREENS if is_supported or name == "layer" else 0


def _match_query(query: str, screen: dict[str, object]) -> bool:
    words = _FEATURE.sub(" ", query).split()
    is_negated = words[:1] == ["not"]
    if not {"only", "not", "screen", "all", "and", "print"}.issuperset(words):
        return False
    is_match = "print" not in words and all(_match_feature(screen, *feature) for feature in _FEATURE.findall(query))
    return is_match != is_negated


def _match_feature(screen: dict[str, object], bound: str, name: str, comparison: str, value: str) -> bool:
    if not comparison:
        return name in screen or name == "color"
    actual, pixels = screen.get(name), parse_pixels(value)
    if isinstance(actual, int) and pixels is not None:
        return bool(_COMPARISONS[bound or comparison](actual, pixels))
    return actual == value


SCREENS_BY_AT_RULE = BoundedCache(_compute_screens, max_size=256, max_key_length=200)
