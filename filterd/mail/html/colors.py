"""Colors as CSS and HTML attributes spell them."""

import colorsys
import re
from functools import cache

lazy import webcolors

Color = tuple[int, int, int]
BLACK: Color = (0, 0, 0)
WHITE: Color = (255, 255, 255)
# Out of range, so as to be far from every real color.
UNKNOWN: Color = (-999, -999, -999)  # an image or a gradient could be any
TRANSPARENT: Color = (999, 999, 999)
CURRENT: Color = (999, 0, -999)  # CSS's currentcolor

_KEYWORDS = {"transparent": TRANSPARENT, "currentcolor": CURRENT, "inherit": CURRENT, "unset": CURRENT}
_FUNCTION = re.compile(r"(rgb|hsl)a?\(([^)]*+)")
_ARGUMENT = re.compile(r"(-?\d{0,9}\.?\d{1,9})(%?)")
_HEX = re.compile(r"#([0-9a-f]{3,4}|[0-9a-f]{6}|[0-9a-f]{8})|([0-9a-f]{6})")
_NOT_HEX = re.compile("[^0-9a-f]")


def parse_css_color(value: str, min_opacity: float) -> Color | None:
    """The first color in `value`, which is short and in lower case. One that lets more through is TRANSPARENT."""
    if match := _FUNCTION.search(value):
        return _parse_color_function(match[1], _ARGUMENT.findall(match[2]), min_opacity)
    if "(" in value:
        return UNKNOWN
    for word in value.split():
        if match := _HEX.fullmatch(word):
            digits = match[1] or match[2]
            red, green, blue, *alpha = bytes.fromhex(digits if len(digits) > 4 else "".join(2 * d for d in digits))
            return TRANSPARENT if alpha and alpha[0] < 255 * min_opacity else (red, green, blue)
        if color := _KEYWORDS.get(word) or _load_named_colors().get(word):
            return color
    return None


def parse_attribute_color(value: str) -> Color | None:
    """HTML makes a color of any word: what is no hexadecimal digit counts as 0."""
    value = value[:40].strip().lower()
    if value in ("", "transparent"):
        return None
    if color := _load_named_colors().get(value):
        return color
    digits = _NOT_HEX.sub("0", value.removeprefix("#"))
    if len(value) == 4 and value[0] == "#":
        digits = "".join(2 * digit for digit in digits)
    third = max(-(-len(digits) // 3), 1)
    red, green, blue = (int(digits.ljust(3 * third, "0")[n * third :][: min(third, 2)], 16) for n in range(3))
    return red, green, blue


def _parse_color_function(name: str, arguments: list[tuple[str, str]], min_opacity: float) -> Color:
    if len(arguments) not in (3, 4):
        return UNKNOWN
    maxima = (255, 255, 255, 1) if name == "rgb" else (360, 100, 100, 1)
    first, second, third, *alpha = (
        min(max(float(number) / (100 if percent else maximum), 0), 1)
        for (number, percent), maximum in zip(arguments, maxima, strict=False)
    )
    if alpha and alpha[0] < min_opacity:
        return TRANSPARENT
    red, green, blue = (first, second, third) if name == "rgb" else colorsys.hls_to_rgb(first, third, second)
    return round(255 * red), round(255 * green), round(255 * blue)


@cache
def _load_named_colors() -> dict[str, Color]:
    return {name: webcolors.name_to_rgb(name)[:] for name in webcolors.names()}
