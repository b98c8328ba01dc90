"""The CSS properties that decide whether text is visible, and how their values are read."""

import re
from collections.abc import Callable
from typing import Any

from filterd.mail.html.colors import BLACK, TRANSPARENT, Color, parse_css_color
from filterd.mail.html.lengths import evaluate_math, parse_font_size, parse_number, parse_pixels

_ESCAPE = re.compile(r"\\(?:([0-9a-fA-F]{1,6})\s?|(.))", re.DOTALL)
_QUOTED = re.compile(r"""'[^']*+'|"[^"]*+"|(?<=url\()[^)]*+""")
_IMPORTANT = re.compile(r"!\s*+important\s*+$", re.IGNORECASE)
_DISPLAY = re.compile(r"none|(?:inline|block|flex|grid|table|list-item|contents|flow|initial|inherit|unset)[a-z -]*+")
_ZERO = r"\s*+(?:0*+\.0[0-4]\d*+|0++(?:\.0*+)?|0*[0-5]%)\s*+[,)]"
_COLLAPSING_TRANSFORM = re.compile(
    rf"(?:scale[xy]?\(|scale\([^,()]*+,|matrix\({_ZERO}{_ZERO}){_ZERO}|rotate[xy]\(\s*+-?90deg"
    r"|translate[xy]?\(\s*+-\d{4}|translate\([^,()]*+,\s*+-\d{4}"
)
_TRANSPARENT_FILTER = re.compile(rf"opacity\({_ZERO}")
_EMPTY_CLIP = re.compile(
    r"rect\((?:[\s,]*+[01](?:px)?){4}\s*+\)|inset\((?:(?:[5-9]\d|100)%\)|[^)]*?100%)|(?:circle|ellipse)\(0(?:px|%)?[ )]"
    r"|polygon\((?:[\s,]*+0(?:px|%)?)++\s*+\)"
)
_CLIPPING_OVERFLOW = re.compile("hidden|clip|auto|scroll")
_CSS_WIDE_KEYWORDS = ("initial", "inherit", "unset", "revert")
_MAX_VALUE_LENGTH = 200
UNBOUNDED = 1e9  # pixels


def _parse_box_size(value: str) -> float | None:
    pixels = parse_pixels(value)
    if pixels is None:
        return UNBOUNDED if value in ("auto", "none") or "content" in value or "(" in value else None
    return UNBOUNDED if value.endswith("%") and pixels > 1 else pixels


def _is_far_negative(value: str) -> bool:
    return "-" in value and any((parse_pixels(length) or 0) <= -500 for length in value.split())


def _is_far_positive(value: str) -> bool:
    return not value.endswith("%") and (parse_pixels(value) or 0) >= 3000


def _is_near_zero(value: str) -> bool | None:
    number = parse_number(value)
    return None if number is None else number <= 0.05


def _parse_font_shorthand(value: str) -> tuple[float, float] | None:
    # A bare number other than 0 is the weight.
    words = (word for word in value.partition("/")[0].split() if word == "0" or not word.isdigit())
    return next(filter(None, map(parse_font_size, words)), None)


def _is_image(value: str) -> bool:
    return "url" in value or "gradient(" in value


def _parse_text_color(value: str) -> Color | None:
    return BLACK if value == "initial" else parse_css_color(value, 0.1)


def _parse_background(value: str) -> Color | None:
    return TRANSPARENT if value == "none" or value in _CSS_WIDE_KEYWORDS else parse_css_color(value, 0.8)


# For each property: the field that it sets, and the parser of its value, which returns None for an invalid value.
PROPERTIES: dict[str, tuple[str, Callable[[str], Any]]] = {
    "display": ("display", lambda value: value if _DISPLAY.fullmatch(value) else None),
    "content-visibility": ("content-visibility", lambda value: value == "hidden"),
    "visibility": ("visibility", {"hidden": True, "collapse": True, "visible": False}.get),
    "filter": ("filter", lambda value: bool(_TRANSPARENT_FILTER.search(value))),
    "transform": ("transform", lambda value: bool(_COLLAPSING_TRANSFORM.search(value))),
    "position": ("position", lambda value: value != "static"),
    "contain": ("contain", lambda value: "paint" in value or value in ("strict", "content")),
    "white-space": ("nowrap", lambda value: value == "nowrap"),
    "color": ("color", _parse_text_color),
    "-webkit-text-fill-color": ("fill-color", _parse_text_color),
    "background": ("background-color", _parse_background),
    "background-color": ("background-color", _parse_background),
    "background-image": ("background-image", _is_image),
    "font-size": ("font-size", parse_font_size),
    "font": ("font-size", _parse_font_shorthand),
    "zoom": ("zoom", lambda value: _is_near_zero(value) and bool(parse_number(value))),  # 0 means 1
    **{name: (name, _is_near_zero) for name in ("opacity", "scale")},
    **{name: (name, lambda value: bool(_EMPTY_CLIP.match(value))) for name in ("clip", "clip-path")},
    **dict.fromkeys(("overflow", "overflow-x", "overflow-y"), ("overflow", str)),
    **{name: (name, _parse_box_size) for name in ("height", "max-height", "width", "max-width")},
    **{name: (name, _is_far_negative) for name in ("text-indent", "margin", "margin-left", "margin-top", "translate")},
    **{name: (name, lambda value: _is_far_negative(value) or _is_far_positive(value)) for name in ("left", "right")},
    "top": ("top", _is_far_negative),
    "bottom": ("bottom", _is_far_positive),
}
_INHERITED_FIELDS = ("visibility", "color", "fill-color", "font-size")


def unescape_css(text: str) -> str:
    return _ESCAPE.sub(lambda match: match[2] or chr(min(int(match[1], 16), 0xD7FF)), text) if "\\" in text else text


def split_declaration(source: str) -> tuple[str, str, bool]:
    """The property name, the value, and whether it is `!important`. Only a custom property keeps its case."""
    name, _, value = source.partition(":")
    name = unescape_css(name.strip())
    value = unescape_css(value)
    value, important_count = _IMPORTANT.subn("", value) if "!" in value else (value, 0)
    return name if name.startswith("--") else name.lower(), value.strip(), important_count > 0


def parse_value(name: str, value: str) -> dict[str, Any]:
    """The fields that a declaration of the property `name` sets. It sets none if browsers ignore `value`."""
    field, parse = PROPERTIES[name]
    value = value.lower()
    if "url(" in value or "'" in value or '"' in value:
        value = _QUOTED.sub(" ", value)
    value = " ".join(value.split())[:_MAX_VALUE_LENGTH]
    if name == "background" and _is_image(value):
        return {"background-image": True}
    parsed = parse(evaluate_math(value))
    if parsed is None and value in _CSS_WIDE_KEYWORDS and field not in _INHERITED_FIELDS:
        parsed = UNBOUNDED if parse is _parse_box_size else False
    if parsed is None:
        return {}
    if field == "display":
        return {"display": parsed == "none", "block": parsed in ("block", "inline-block", "flex", "grid")}
    if field == "overflow":
        is_scrollable = "auto" in value or "scroll" in value or name == "overflow-x"  # which implies overflow-y: auto
        return {"overflow": bool(_CLIPPING_OVERFLOW.search(value)), "scroll": is_scrollable}
    return {field: parsed}
