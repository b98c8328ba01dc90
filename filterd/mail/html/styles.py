"""CSS declaration blocks, reduced to the fields that decide whether text is visible."""

import string
from typing import Any

import cython
from cython import Py_ssize_t, ulonglong

from filterd.common.buffers import build_byte_set
from filterd.mail.html.colors import CURRENT, TRANSPARENT, UNKNOWN, Color
from filterd.mail.html.elements import WHITESPACE
from filterd.mail.html.properties import PROPERTIES, UNBOUNDED, parse_value, split_declaration
from filterd.mail.keywords import KeywordTable
from filterd.mail.memo import store_bounded

if not cython.compiled:
    from filterd.common.buffers import find_byte, find_bytes, skip_bytes, slice_bytes

_FIELDS = sorted({field for field, _ in PROPERTIES.values()} | {"block", "scroll"})


def _get_mask(fields: str) -> int:
    return sum([1 << _FIELDS.index(field) for field in fields.split()])


_REMOVING = cython.declare(
    ulonglong,
    _get_mask("display content-visibility opacity scale zoom filter transform translate clip-path text-indent")
    | _get_mask("margin margin-left margin-top"),
)
_REMOVING_IF_POSITIONED = cython.declare(ulonglong, _get_mask("left right top bottom clip"))
_CLIPPING = cython.declare(ulonglong, _get_mask("overflow contain"))
_BOX_SIZES = cython.declare(ulonglong, _get_mask("height max-height width max-width"))
_BACKGROUND_COLOR = cython.declare(ulonglong, _get_mask("background-color"))
_BACKGROUND_IMAGE = cython.declare(ulonglong, _get_mask("background-image"))
_BLOCK = cython.declare(ulonglong, _get_mask("block"))
_COLOR = cython.declare(ulonglong, _get_mask("color"))
_DISPLAY = cython.declare(ulonglong, _get_mask("display"))
_FILL_COLOR = cython.declare(ulonglong, _get_mask("fill-color"))
_FONT_SIZE = cython.declare(ulonglong, _get_mask("font-size"))
_HEIGHT = cython.declare(ulonglong, _get_mask("height"))
_MAX_HEIGHT = cython.declare(ulonglong, _get_mask("max-height"))
_MAX_WIDTH = cython.declare(ulonglong, _get_mask("max-width"))
_NOWRAP = cython.declare(ulonglong, _get_mask("nowrap"))
_POSITION = cython.declare(ulonglong, _get_mask("position"))
_SCROLL = cython.declare(ulonglong, _get_mask("scroll"))
_VISIBILITY = cython.declare(ulonglong, _get_mask("visibility"))
_WIDTH = cython.declare(ulonglong, _get_mask("width"))
_UNBOUNDED = cython.declare(cython.double, UNBOUNDED)
_MIN_SCROLLABLE_PIXELS = cython.declare(cython.double, 40)


class Style:
    """The result of one or more declarations."""

    # One bit for each field: whether it is declared, whether as `!important`, and its value if that is boolean.
    declared: ulonglong
    important: ulonglong
    flags: ulonglong
    color: Color | None
    fill_color: Color | None
    background_color: Color | None
    font_pixels: cython.double
    font_factor: cython.double
    height: cython.double
    max_height: cython.double
    width: cython.double
    max_width: cython.double
    uses_variables: cython.bint  # it defines or reads custom properties, so it depends on the element's ancestors
    sources: list[str] | None  # of the declarations, if `uses_variables`

    def merge_style(self, other: Style) -> cython.int:
        """Apply `other`, which comes later in the cascade."""
        fields = other.declared & (other.important | ~self.important)
        self.declared |= fields
        self.important |= other.important
        self.flags = (self.flags & ~fields) | (other.flags & fields)
        self.uses_variables |= other.uses_variables
        if fields & _COLOR:
            self.color = other.color
        if fields & _FILL_COLOR:
            self.fill_color = other.fill_color
        if fields & _BACKGROUND_COLOR:
            self.background_color = other.background_color
        if fields & _FONT_SIZE:
            self.font_pixels, self.font_factor = other.font_pixels, other.font_factor
        if fields & _BOX_SIZES:
            self.height = other.height if fields & _HEIGHT else self.height
            self.max_height = other.max_height if fields & _MAX_HEIGHT else self.max_height
            self.width = other.width if fields & _WIDTH else self.width
            self.max_width = other.max_width if fields & _MAX_WIDTH else self.max_width
        return 0

    def is_removed(self) -> cython.bint:
        """Whether the element and all its descendants are out of sight, whatever the descendants declare."""
        if self.flags & _REMOVING or (self.flags & _POSITION and self.flags & _REMOVING_IF_POSITIONED):
            return True
        return self.flags & _CLIPPING != 0 and min(self.height, self.max_height, self.width, self.max_width) <= 1

    def is_displayed(self) -> cython.bint:
        """Whether `display` is declared, and is not `none`."""
        return self.declared & ~self.flags & _DISPLAY != 0

    def is_invisible(self, inherited: cython.bint) -> cython.bint:
        return self.flags & _VISIBILITY != 0 if self.declared & _VISIBILITY else inherited

    def is_block(self, default: cython.bint) -> cython.bint:
        return self.flags & _BLOCK != 0 if self.declared & _BLOCK else default

    def is_single_line(self) -> cython.bint:
        return self.flags & _NOWRAP != 0

    def is_clipping(self) -> cython.bint:
        """Whether the box cuts off its overflow. One with a usable scroll bar does not."""
        if self.flags & _SCROLL and min(self.height, self.max_height) >= _MIN_SCROLLABLE_PIXELS:
            return False
        return self.flags & _CLIPPING != 0 and self.declared & _BOX_SIZES != 0

    def get_text_color(self) -> Color | None:
        """None leaves the inherited color in force."""
        color = self.color if self.fill_color is None or self.fill_color is CURRENT else self.fill_color
        return None if color is None or color is CURRENT else color

    def get_background_color(self) -> Color | None:
        if self.flags & _BACKGROUND_IMAGE:
            return UNKNOWN
        return None if self.background_color is None or self.background_color is TRANSPARENT else self.background_color

    def _set_field(self, field: str, value: Any) -> cython.int:
        bit: ulonglong = 1 << _FIELDS.index(field)
        self.declared |= bit
        if value is True:
            self.flags |= bit
        elif bit == _COLOR:
            self.color = value
        elif bit == _FILL_COLOR:
            self.fill_color = value
        elif bit == _BACKGROUND_COLOR:
            self.background_color = value
        elif bit == _FONT_SIZE:
            self.font_pixels, self.font_factor = value
        elif bit & _BOX_SIZES:
            self.height = value if bit == _HEIGHT else _UNBOUNDED
            self.max_height = value if bit == _MAX_HEIGHT else _UNBOUNDED
            self.width = value if bit == _WIDTH else _UNBOUNDED
            self.max_width = value if bit == _MAX_WIDTH else _UNBOUNDED
        return 0


_PROPERTY_NAMES = cython.declare(KeywordTable, KeywordTable(PROPERTIES))
_IS_WHITESPACE = cython.declare(bytes, build_byte_set(WHITESPACE))
_IS_IN_NAME = cython.declare(bytes, build_byte_set(string.ascii_letters.encode() + b"-"))
_IS_PLAIN = cython.declare(bytes, build_byte_set(b";{}\"'(\\", is_inverted=True))
_IS_PLAIN_OUTSIDE_COMMENTS = cython.declare(bytes, build_byte_set(b"/\"'(\\", is_inverted=True))
_DECLARATIONS = cython.declare(dict[bytes, Style], {})


def create_style() -> Style:
    """A style without declarations."""
    style: Style = Style.__new__(Style)
    style.declared = style.important = style.flags = 0
    style.color = style.fill_color = style.background_color = style.sources = None
    style.font_pixels, style.font_factor, style.uses_variables = 0.0, 1.0, False
    style.height = style.max_height = style.width = style.max_width = _UNBOUNDED
    return style


def parse_style(css: bytes) -> Style:
    """Parse the content of a `style` attribute or of a rule's block."""
    style = create_style()
    css = remove_comments(css)
    sources: list[bytes] = []
    start: Py_ssize_t = 0
    while start < len(css):
        start = skip_bytes(css, _IS_WHITESPACE, start, len(css))
        name_end = skip_bytes(css, _IS_IN_NAME, start, len(css))
        end = find_delimiter(css, name_end)
        if name_end < end and (
            _PROPERTY_NAMES.get(css, start, name_end) is not None
            or css[name_end] == ord("\\")
            or (name_end - start >= 2 and css[start] == css[start + 1] == ord("-"))
        ):
            source = slice_bytes(css, start, end)
            declaration = _DECLARATIONS.get(source)
            style.merge_style(_parse_declaration(source) if declaration is None else declaration)
            sources.append(source)
        start = end + 1
    if style.uses_variables:
        style.sources = [source.decode() for source in sources]
    return style


@cython.cfunc
def _parse_declaration(source: bytes) -> Style:
    name, value, is_important = split_declaration(source.decode())
    style = create_style()
    if name.startswith("--") or (name in PROPERTIES and "var(" in value.lower()):
        style.uses_variables = True
    elif name in PROPERTIES:
        for field, parsed in parse_value(name, value).items():
            style._set_field(field, parsed)
        style.important = style.declared if is_important else 0
    if len(source) <= 200:
        store_bounded(_DECLARATIONS, source, style, 8192)
    return style


def remove_comments(css: bytes) -> bytes:
    if find_byte(css, ord("*"), 0, len(css)) < 0:
        return css
    pieces: list[bytes] = []
    start: Py_ssize_t = 0
    position: Py_ssize_t = 0
    while (position := skip_bytes(css, _IS_PLAIN_OUTSIDE_COMMENTS, position, len(css))) < len(css):
        byte = css[position]
        if byte == ord("/") and position + 1 < len(css) and css[position + 1] == ord("*"):
            pieces.append(slice_bytes(css, start, position))
            end = find_bytes(css, b"*/", position + 2, len(css))
            start = position = end + 2 if end >= 0 else len(css)
        elif byte != ord("/"):
            position = _skip_literal(css, position)
        else:
            position += 1
    pieces.append(slice_bytes(css, start, len(css)))
    return b" ".join(pieces)


def find_delimiter(css: bytes, position: Py_ssize_t) -> Py_ssize_t:
    """The offset of the next semicolon or brace outside strings and URLs, or else the length of `css`."""
    while (position := skip_bytes(css, _IS_PLAIN, position, len(css))) < len(css):
        if css[position] in b";{}":
            return position
        position = _skip_literal(css, position)
    return len(css)


@cython.cfunc
def _skip_literal(css: bytes, position: Py_ssize_t) -> Py_ssize_t:
    """The offset after the string, escape or unquoted `url()` that opens at `position`."""
    opening = css[position]
    if opening == ord("\\"):
        return position + 2
    if opening == ord("("):
        if position < 3 or css[position - 1] not in b"lL" or css[position - 3 : position].lower() != b"url":
            return position + 1
        if css.startswith((b"'", b'"'), position + 1):
            return position + 1
        return find_byte(css, ord(")"), position, len(css)) + 1 or len(css)
    position += 1
    while position < len(css) and css[position] != opening and css[position] != ord("\n"):
        position += 2 if css[position] == ord("\\") else 1
    return position + 1
