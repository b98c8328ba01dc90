"""What HTML attributes mean: an element's URL, and the CSS that presentational attributes stand for."""

import re

from filterd.mail.html.colors import parse_attribute_color
from filterd.mail.html.elements import HIDDEN_ELEMENTS
from filterd.mail.html.entities import resolve_entities
from filterd.mail.memo import BoundedCache

# The functions below receive only these.
URL_ATTRIBUTES = ("href", "xlink:href", "src", "action", "formaction", "data", "http-equiv", "content")
STYLE_ATTRIBUTES = ("color", "size", "bgcolor", "background", "text", "open", "hidden", "popover")

_MAX_URL_LENGTH = 2000
_REFRESH_URL = re.compile(r"""[\s\d.]*+[;,]?\s*+(?:url\s*+=\s*+)?["']?([^"']*+)""", re.IGNORECASE)
# The attribute that has an element's URL, if it is not `href`.
_URL_ATTRIBUTES = {
    **dict.fromkeys(("img", "iframe", "frame", "embed"), "src"),
    **dict.fromkeys(("button", "input"), "formaction"),
    "form": "action",
    "object": "data",
}


def get_url(name: str, attributes: dict[str, str]) -> str:
    if name == "meta" and attributes.get("http-equiv", "").strip().lower() == "refresh":
        url = _REFRESH_URL.findall(resolve_entities(attributes.get("content", "")[:_MAX_URL_LENGTH]))[0]
    else:
        url = attributes.get(_URL_ATTRIBUTES.get(name, "href")) or attributes.get("xlink:href")
    return resolve_entities(url.strip(), True)[:_MAX_URL_LENGTH] if url else ""


def get_default_css(name: str, attributes: dict[str, str]) -> str:
    """The declarations that apply to the element before any style sheet does."""
    css: str = ""
    if name == "a":
        if "href" in attributes:
            css = "color:#00e;"
    elif name == "font":
        css = _format_color("color", attributes.get("color"))
        if "size" in attributes:
            css += "font-size:medium;"
    elif name in ("td", "tr", "table", "body", "th", "tbody", "thead", "tfoot", "marquee"):
        css = _format_color("background", attributes.get("bgcolor"))
        if attributes.get("background"):
            css += "background:url;"
        if name == "body":
            css += _format_color("color", attributes.get("text"))
    is_closed_dialog = name == "dialog" and "open" not in attributes
    if "hidden" in attributes or "popover" in attributes or name in HIDDEN_ELEMENTS or is_closed_dialog:
        css += "display:none"
    return css


def _format_color(css_property: str, value: str | None) -> str:
    color = _COLORS[value] if value else None
    return f"{css_property}:#{bytes(color).hex()};" if color else ""


_COLORS = BoundedCache(lambda value: parse_attribute_color(resolve_entities(value)), max_size=1024, max_key_length=40)
