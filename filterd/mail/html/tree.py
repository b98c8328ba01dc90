"""HTML tree construction: the parts of the standard's algorithm that affect what a reader sees, in linear time."""

import cython
from cython import Py_ssize_t

from filterd.mail import limits
from filterd.mail.html.tags import ElementType, Tag, TagReader, parse_tag

if not cython.compiled:
    from filterd.common.buffers import find_byte
    from filterd.mail.html.tags import find_end_tag

_BODY = cython.declare(Py_ssize_t, 2)  # its index, after `html` and `head`
_MAX_REOPENED_ELEMENTS = cython.declare(Py_ssize_t, 4)
_MAX_IMPLIED_END_DEPTH = cython.declare(Py_ssize_t, 12)
_MAX_ROOT_TAGS = cython.declare(Py_ssize_t, 8)

_IMPLIED_TAGS = cython.declare(
    dict[str, Tag], {name: parse_tag(f"<{name}>") for name in ("html", "head", "body", "tbody", "tr", "!")}
)


class Element:
    """Elements refer to each other by index, or -1 for none, so a deep tree has no cycles and no deep deallocation."""

    tag: Tag
    index: Py_ssize_t
    parent: Py_ssize_t
    previous: Py_ssize_t
    next: Py_ssize_t
    last_child: Py_ssize_t
    depth: Py_ssize_t
    below: Py_ssize_t  # on the stack of open elements; it differs from `parent` for content moved out of a table
    table: Py_ssize_t  # the innermost open one
    has_text: cython.bint


class Token:
    """A tag and the text that follows it."""

    tag: Tag
    element: Py_ssize_t  # the one that the tag opens or closes, or else the current one
    container: Py_ssize_t  # of the text
    text_start: Py_ssize_t
    text_end: Py_ssize_t


class Document:
    def __init__(self, source: bytes, max_tags: Py_ssize_t, max_markup_length: Py_ssize_t) -> None:
        """Parse `source`, which is valid UTF-8."""
        self.source = source
        self.elements: list[Element] = []  # each after its parent
        self.tokens: list[Token] = []  # the first has only a placeholder for a tag
        self.tags: dict[str, Tag] = {}  # the distinct ones, by source
        self.markup_length = self.stray_end_tag_count = 0
        self.is_truncated = False
        self.is_quirks_mode = source[:200].lstrip()[:14].lower() != b"<!doctype html"
        self._has_body = False
        self._root_tag_count = 0
        self._max_depth = limits.HTML_DEPTH
        root: Element = Element.__new__(Element)
        root.tag, root.index, root.depth, root.has_text = _IMPLIED_TAGS["html"], 0, 0, False
        root.parent = root.previous = root.next = root.last_child = root.below = root.table = -1
        self.elements.append(root)
        self._current = root
        self._insert(_IMPLIED_TAGS["head"])
        self._current = self._insert(_IMPLIED_TAGS["body"])
        self._parse(max_tags, max_markup_length)

    def get_element(self, index: Py_ssize_t) -> Element:
        return self.elements[index]

    def _parse(self, max_tags: Py_ssize_t, max_markup_length: Py_ssize_t) -> cython.int:
        source = self.source
        reader: TagReader = TagReader(source)
        self.tags = reader.tags
        previous: Tag = _IMPLIED_TAGS["!"]
        element = _BODY
        text_start: Py_ssize_t = 0
        position: Py_ssize_t = 0
        while (position := find_byte(source, ord("<"), position, len(source))) >= 0:
            tag = reader.read_tag(position)
            if tag is None:
                position += 1
                continue
            self._add_token(previous, element, text_start, position)
            self.markup_length += tag.markup_length
            if len(self.tokens) > max_tags or self.markup_length > max_markup_length:
                self.is_truncated = True
                return 0
            previous = tag
            text_start = position = position + tag.length
            if tag.is_end:
                element = self._close(tag)
            elif tag.is_start or tag.type.is_metadata:
                element = self._open(tag)
                if tag.is_start and tag.type.is_raw_text:
                    position = find_end_tag(source, tag.name, position)
            else:
                element = self._current.index
        return self._add_token(previous, element, text_start, len(source))

    def _add_token(self, tag: Tag, element: Py_ssize_t, start: Py_ssize_t, end: Py_ssize_t) -> cython.int:
        token: Token = Token.__new__(Token)
        token.tag, token.element, token.text_start, token.text_end = tag, element, start, end
        current = self._current
        current.has_text |= end > start
        # Text between the rows of a table is rendered before the table.
        token.container = self.get_element(current.table).parent if current.tag.type.is_row_container else current.index
        self.tokens.append(token)
        return 0

    def _open(self, tag: Tag) -> Py_ssize_t:
        element_type = tag.type
        if element_type.is_root and tag.name != "head":
            self._merge_root_tag(tag)
            return self._current.index
        if element_type.is_root or (element_type.is_metadata and not self._has_body):
            return self._current.index
        self._has_body = True
        if element_type.implied_ends:
            self._close_implied(element_type)
        if element_type.is_table_part:
            if not element_type.is_table and self._current.table < 0:
                return self._current.index
            self._open_table_ancestors(tag)
        element = self._insert(tag)
        if tag.is_start and not element_type.is_void:
            self._current = element
        return element.index

    def _open_table_ancestors(self, tag: Tag) -> cython.int:
        if tag.type.is_table:
            if self._current.tag.type.is_row_container:
                self._current = self.get_element(self.get_element(self._current.table).below)
            return 0
        for _ in range(self._max_depth):
            if self._current.tag.type.is_table_part:
                break
            self._current = self.get_element(self._current.below)
        is_cell = tag.name == "td" or tag.name == "th"
        if (is_cell or tag.name == "tr") and self._current.tag.type.is_table:
            self._current = self._insert(_IMPLIED_TAGS["tbody"])
        if is_cell and self._current.tag.name != "tr" and self._current.tag.type.is_row_container:
            self._current = self._insert(_IMPLIED_TAGS["tr"])
        return 0

    def _merge_root_tag(self, tag: Tag) -> cython.int:
        """A repeated `html` or `body` tag adds the attributes that the element lacks."""
        element = self.get_element(_BODY if tag.name == "body" else 0)
        self._has_body |= element.index == _BODY
        self._root_tag_count += 1
        if element.tag.length == len("<body>"):
            element.tag = tag
        elif self._root_tag_count <= _MAX_ROOT_TAGS:
            element.tag = parse_tag(f"{element.tag.source[:-1]} {tag.source[len('<body') :]}")
        return 0

    def _insert(self, tag: Tag) -> Element:
        parent = self._current
        element: Element = Element.__new__(Element)
        element.tag, element.index, element.below, element.has_text = tag, len(self.elements), parent.index, False
        element.table = element.index if tag.type.is_table else parent.table
        if parent.tag.type.is_row_container and not (tag.type.is_table_part or tag.type.is_metadata):
            parent = self.get_element(self.get_element(parent.table).parent)
        element.parent, element.depth, element.previous = parent.index, parent.depth + 1, parent.last_child
        element.next = element.last_child = -1
        if parent.last_child >= 0:
            self.get_element(parent.last_child).next = element.index
        parent.last_child = element.index
        self.elements.append(element)
        return element

    def _close_implied(self, element_type: ElementType) -> cython.int:
        element = self._current
        for _ in range(_MAX_IMPLIED_END_DEPTH):
            if element.tag.type.bit & element_type.implied_ends:
                return self._pop(element)
            if element.tag.type.bit & element_type.implied_end_barriers or element.index == _BODY:
                break
            element = self.get_element(element.below)
        return 0

    def _close(self, tag: Tag) -> Py_ssize_t:
        element = self._current
        if tag.type.is_root:
            return element.index
        for _ in range(self._max_depth):
            if element.tag.type is tag.type or (not tag.type.is_known and element.tag.name == tag.name):
                self._pop(element)
                return element.index
            if element.tag.type.bit & tag.type.scope_barriers or element.index == _BODY:
                self.stray_end_tag_count += 1
                return self._current.index
            element = self.get_element(element.below)
        self.is_truncated = True
        self._current = self.get_element(_BODY)
        return _BODY

    def _pop(self, closed: Element) -> cython.int:
        """Close an element, and reopen those of the open elements inside it that outlast it."""
        element = self._current
        self._current = self.get_element(closed.below)
        if element is closed or closed.tag.type.is_table_part:
            return 0
        reopened: list[Tag] = []
        while element is not closed and len(reopened) < _MAX_REOPENED_ELEMENTS:
            element_type = element.tag.type
            if element_type.is_formatting or (element_type.is_block and closed.tag.type.is_formatting):
                reopened.append(element.tag)
            element = self.get_element(element.below)
        for tag in reversed(reopened):
            self._current = self._insert(tag)
        return 0
