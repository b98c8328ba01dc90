"""The CSS cascade and inheritance: computes for each element whether a reader can see its text."""

import cython
from cython import Py_ssize_t

from filterd.mail.html.colors import BLACK, CURRENT, TRANSPARENT, UNKNOWN, WHITE, Color
from filterd.mail.html.lengths import DEFAULT_FONT_PIXELS
from filterd.mail.html.properties import UNBOUNDED
from filterd.mail.html.styles import Style
from filterd.mail.html.stylesheets import StyleSheets
from filterd.mail.html.tags import Tag
from filterd.mail.html.tree import Document, Element
from filterd.mail.html.variables import define_variables, expand_declaration

if not cython.compiled:
    from filterd.mail.html.styles import create_style, parse_style

_MIN_FONT_PIXELS = cython.declare(cython.double, 3)
_MIN_CONTRAST = cython.declare(cython.int, 48)  # summed over red, green and blue
_SCREEN_WIDTH = 1000.0
_VARIABLE_STEPS = 4  # for each character of a declaration that is evaluated with variables


class ClipBox:
    """A box that cuts off its overflow. Without a layout, its area stands for how much text fits."""

    def __init__(self, style: Style, font_pixels: cython.double) -> None:
        height = min(style.height, style.max_height)
        width: cython.double = min(style.width, style.max_width, _SCREEN_WIDTH)
        self.line_area = width * font_pixels
        # Only the width limits a box that is as high as its text. Each line break then restores the area.
        self.is_single_line = height >= UNBOUNDED
        self.remaining_area = self.line_area if self.is_single_line else width * height + self.line_area
        if height < font_pixels / 2:  # too low for a legible line
            self.remaining_area = 0


class ComputedStyle:
    is_removed: cython.bint  # not rendered, so its tags break no lines and its links cannot be clicked
    is_collapsed: cython.bint  # a closed `details` element, which renders only its summary
    is_unreadable: cython.bint  # rendered, but its text cannot be read
    is_invisible: cython.bint
    is_low_contrast: cython.bint
    font_pixels: cython.double
    color: Color
    background_color: Color
    variables: dict[str, str]
    clip_box: ClipBox | None

    def copy(self) -> ComputedStyle:
        """A copy of the inherited fields."""
        copied: ComputedStyle = ComputedStyle.__new__(ComputedStyle)
        copied.is_removed = copied.is_collapsed = False
        copied.is_unreadable, copied.is_invisible = self.is_unreadable, self.is_invisible
        copied.is_low_contrast, copied.font_pixels = self.is_low_contrast, self.font_pixels
        copied.color, copied.background_color = self.color, self.background_color
        copied.variables, copied.clip_box = self.variables, self.clip_box
        return copied


def _create_initial_style(is_removed: bool) -> ComputedStyle:
    style: ComputedStyle = ComputedStyle.__new__(ComputedStyle)
    style.is_removed = style.is_unreadable = is_removed
    style.is_collapsed = style.is_invisible = style.is_low_contrast = False
    style.font_pixels, style.color, style.background_color = DEFAULT_FONT_PIXELS, BLACK, WHITE
    style.variables, style.clip_box = {}, None
    return style


_INITIAL = cython.declare(ComputedStyle, _create_initial_style(False))
_REMOVED = cython.declare(ComputedStyle, _create_initial_style(True))


def compute_styles(document: Document, sheets: StyleSheets) -> list[ComputedStyle]:
    """One for each element of `document`."""
    computed: list[ComputedStyle] = []
    summarized: set[int] = set()
    for index in range(len(document.elements)):
        element = document.get_element(index)
        style: ComputedStyle = computed[element.parent] if index else _INITIAL
        if style.is_collapsed:
            is_summary = element.tag.name == "summary" and element.parent not in summarized
            style = style.copy() if is_summary else _REMOVED
            if is_summary:
                summarized.add(element.parent)
        if not style.is_removed:
            style = _apply_cascade(element, style, sheets)
        if element.tag.type.is_details and not style.is_removed and "open" not in element.tag.attributes:
            style = style.copy()
            style.is_collapsed = True
        computed.append(style)
    return computed


@cython.cfunc
def _apply_cascade(element: Element, inherited: ComputedStyle, sheets: StyleSheets) -> ComputedStyle:
    tag = element.tag
    layers = sheets.find_styles(element)
    if layers is None:
        if tag.style is None:
            return inherited
        if not tag.style.uses_variables:
            return _inherit(inherited, tag.style, tag)
        layers = []
    if tag.default_style is not None:
        layers.insert(0, tag.default_style)
    if tag.inline_style is not None:
        layers.append(tag.inline_style)
    style = create_style()
    layer: Style
    for layer in layers:
        style.merge_style(layer)
    if not style.uses_variables or sheets.matcher.remaining_steps < 0:
        return _inherit(inherited, style, tag)

    sources = [source for layer in layers for source in layer.sources or ()]
    steps: Py_ssize_t = len(inherited.variables) + _VARIABLE_STEPS * sum([20 + len(source) for source in sources])
    sheets.matcher.remaining_steps -= steps
    inherited = inherited.copy()
    inherited.variables = define_variables(sources, inherited.variables)
    style = create_style()
    for layer in layers:
        if layer.sources is None:
            style.merge_style(layer)
        for source in layer.sources or ():
            for declaration in expand_declaration(source, inherited.variables):
                sheets.matcher.remaining_steps -= len(declaration)
                style.merge_style(parse_style(declaration.encode()))
    return _inherit(inherited, style, tag)


@cython.cfunc
def _inherit(inherited: ComputedStyle, style: Style, tag: Tag) -> ComputedStyle:
    if not style.declared:
        return inherited
    if style.is_removed():
        return _REMOVED
    computed = inherited.copy()
    computed.is_invisible = style.is_invisible(inherited.is_invisible)
    computed.font_pixels = min(style.font_pixels + style.font_factor * inherited.font_pixels, 1000.0)
    color, background_color = style.get_text_color(), style.get_background_color()
    if color is not None or background_color is not None:
        computed.color = inherited.color if color is None else color
        computed.background_color = inherited.background_color if background_color is None else background_color
        computed.is_low_contrast = _is_low_contrast(computed.color, computed.background_color)
    is_too_small = computed.font_pixels < _MIN_FONT_PIXELS
    computed.is_unreadable = computed.is_invisible or computed.is_low_contrast or is_too_small
    # Inline boxes ignore sizes, and tables grow with their content.
    if style.is_clipping() and style.is_block(tag.type.is_block and not tag.type.is_table_part):
        box = ClipBox(style, max(computed.font_pixels, DEFAULT_FONT_PIXELS))
        if (style.is_single_line() or not box.is_single_line) and (
            inherited.clip_box is None or box.remaining_area < inherited.clip_box.remaining_area
        ):
            computed.clip_box = box
    return computed


@cython.cfunc
def _is_low_contrast(color: Color, background: Color) -> cython.bint:
    distance: cython.int = 0
    for index in range(3):
        foreground_level: cython.int = color[index]
        background_level: cython.int = background[index]
        distance += abs(foreground_level - background_level)
    return (distance < _MIN_CONTRAST and color is not UNKNOWN) or color is TRANSPARENT or background is CURRENT
