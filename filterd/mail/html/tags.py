"""The HTML tokenizer: reads one tag, comment or raw-text element from UTF-8 source, as a browser does."""

import re

import cython
from cython import Py_ssize_t

from filterd.common.buffers import build_byte_set
from filterd.mail.html import elements
from filterd.mail.html.attributes import STYLE_ATTRIBUTES, URL_ATTRIBUTES, get_default_css, get_url
from filterd.mail.html.entities import resolve_entities
from filterd.mail.html.styles import Style
from filterd.mail.keywords import KeywordTable
from filterd.mail.memo import BoundedCache

if not cython.compiled:
    from filterd.common.buffers import are_ranges_equal, find_byte, find_bytes, skip_bytes, slice_bytes
    from filterd.mail.html.styles import create_style, parse_style

_INLINE_DATA = re.compile(rb"base64,[a-zA-Z0-9+/\n]{100,}+")
_MAX_NAME_LENGTH = cython.declare(Py_ssize_t, 41)
_MAX_CACHED_LENGTH = cython.declare(Py_ssize_t, 2000)
_MAX_OPAQUE_SOURCE_LENGTH = cython.declare(Py_ssize_t, 200)  # kept of a comment, script or style sheet
_RECENT_TAG_SLOTS = cython.declare(Py_ssize_t, 128)  # a power of two
_IS_WHITESPACE = cython.declare(bytes, build_byte_set(elements.WHITESPACE))
_IS_ATTRIBUTE_SEPARATOR = cython.declare(bytes, build_byte_set(elements.WHITESPACE + b"/"))
_IS_IN_TAG_NAME = cython.declare(bytes, build_byte_set(elements.WHITESPACE + b"/>", is_inverted=True))
_IS_IN_ATTRIBUTE_NAME = cython.declare(bytes, build_byte_set(elements.WHITESPACE + b"/>=", is_inverted=True))
_IS_IN_UNQUOTED_VALUE = cython.declare(bytes, build_byte_set(elements.WHITESPACE + b">", is_inverted=True))


class ElementType:
    """What an element's name implies. See `elements`."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.is_known = name in elements.KNOWN_ELEMENTS
        self.is_block = name in elements.BLOCK_ELEMENTS
        self.is_void = name in elements.VOID_ELEMENTS
        self.is_raw_text = name in elements.RAW_TEXT_ELEMENTS
        self.is_hidden = name in elements.HIDDEN_ELEMENTS or name == "dialog"
        self.is_metadata = name in elements.METADATA_ELEMENTS
        self.is_formatting = name in elements.FORMATTING_ELEMENTS
        self.is_table_part = name in elements.TABLE_ELEMENTS
        self.is_row_container = self.is_table_part and name not in elements.CELLS
        self.is_anchor, self.is_table, self.is_details = name == "a", name == "table", name == "details"
        self.is_root = name in ("html", "head", "body")
        self.keys = ["*", name]  # the simple selectors that match an element without a class or an id
        masks = elements.compute_nesting_masks(name)
        self.bit, self.implied_ends, self.implied_end_barriers, self.scope_barriers = masks


class Tag:
    """A start tag, an end tag, a comment, or a whole style, script or title element."""

    source: str
    type: ElementType
    name: str
    start: Py_ssize_t  # of its first occurrence in the document
    length: Py_ssize_t  # in bytes
    markup_length: Py_ssize_t  # charged to the limit on markup
    is_start: cython.bint
    is_end: cython.bint
    is_cacheable: cython.bint  # whether the same bytes give the same tag wherever they occur
    url: str  # the target of a link, form or frame, or the source of an image
    content: bytes  # of a style element
    default_style: Style | None  # from the name and presentational attributes; style sheets override it
    inline_style: Style | None
    style: Style | None  # those two merged
    _classes: str | None
    _id: str | None
    _attributes: dict[str, str] | None
    _keys: list[str] | None
    _folded_keys: list[str] | None

    @property
    def attributes(self) -> dict[str, str]:
        """Values by lower-case name. Few tags need them after parsing, so they are parsed again on first use."""
        if self._attributes is None:
            self._attributes = _read_all_attributes(self.source.encode(), 0)
        return self._attributes

    def get_keys(self, fold_case: cython.bint) -> list[str]:
        """The simple selectors that match this tag: `*`, its name, each `.class` and its `#id`."""
        if not (self._classes or self._id):
            return self.type.keys
        if self._keys is None or self._folded_keys is None:
            keys = self.type.keys[:]
            if self._classes:
                for name in resolve_entities(self._classes).split():
                    keys.append(f".{name}")
            if self._id:
                keys.append(f"#{resolve_entities(self._id)}")
            self._keys = keys
            self._folded_keys = [*keys[:2], *[key.lower() for key in keys[2:]]]
            if len(keys) > 3:
                self._folded_keys = list(dict.fromkeys(self._folded_keys))
        return self._folded_keys if fold_case else self._keys


class AttributeScanner:
    name_start: Py_ssize_t
    name_end: Py_ssize_t
    value_start: Py_ssize_t
    value_end: Py_ssize_t

    def __init__(self, source: bytes, position: Py_ssize_t) -> None:
        self.source = source
        self.position = position  # after the last attribute, the end of the tag
        self.is_unterminated = False  # a quote or the tag never closes

    def read_attribute(self) -> cython.bint:
        """Move to the next attribute, if there is one."""
        source, length = self.source, len(self.source)
        position = skip_bytes(source, _IS_ATTRIBUTE_SEPARATOR, self.position, length)
        if position == length or source[position] == ord(">"):
            self.position = min(position + 1, length)
            self.is_unterminated |= position == length
            return False
        self.name_start = position
        self.name_end = skip_bytes(source, _IS_IN_ATTRIBUTE_NAME, position + 1, length)
        self.value_start = position = skip_bytes(source, _IS_WHITESPACE, self.name_end, length)
        if position < length and source[position] == ord("="):
            self.value_start = position = skip_bytes(source, _IS_WHITESPACE, position + 1, length)
            if position < length and source[position] in b"\"'":
                self.value_start += 1
                self.value_end = find_byte(source, source[position], position + 1, length)
                if self.value_end >= 0:
                    self.position = self.value_end + 1
                    return True
                self.is_unterminated = True
            position = skip_bytes(source, _IS_IN_UNQUOTED_VALUE, position, length)
        self.position = self.value_end = position
        return True

    def get_value(self) -> str:
        return self.source[self.value_start : self.value_end].decode()


_COMMENT_TYPE = cython.declare(ElementType, ElementType("!"))
_ELEMENT_TYPES = cython.declare(
    KeywordTable, KeywordTable({name: ElementType(name) for name in elements.KNOWN_ELEMENTS})
)
_OTHER_ELEMENT_TYPES = BoundedCache(ElementType, max_size=512, max_key_length=_MAX_NAME_LENGTH)
_ATTRIBUTE_NAMES = cython.declare(
    KeywordTable, KeywordTable({name: name for name in ("class", "id", "style", *STYLE_ATTRIBUTES, *URL_ATTRIBUTES)})
)


class TagReader:
    """Reads the tags of one document. A repeated tag is parsed once."""

    def __init__(self, source: bytes) -> None:
        self.tags: dict[str, Tag] = {}  # the distinct ones, by source
        self._source = source
        self._recent_tags: list[Tag | None] = [None] * _RECENT_TAG_SLOTS  # saves decoding and hashing the source
        self._scanner = AttributeScanner(source, 0)

    def read_tag(self, start: Py_ssize_t) -> Tag | None:
        """The tag that starts with the "<" at `start`, or None if that character is text."""
        source = self._source
        if start + 1 >= len(source):
            return None
        first = source[start + 1]
        if not (is_ascii_letter(first) or first in b"/!?"):
            return None
        end = find_byte(source, ord(">"), start, start + _MAX_CACHED_LENGTH) + 1 or start
        length = end - start
        slot = (length * 13 + first + source[start + length // 2] * 5 + source[end - 2] * 3) & (_RECENT_TAG_SLOTS - 1)
        tag: Tag | None = self._recent_tags[slot]
        if tag is not None and tag.length == length and are_ranges_equal(source, tag.start, source, start, length):
            return tag
        text = source[start:end].decode()
        tag = self.tags.get(text)
        if tag is None or not tag.is_cacheable:
            tag = _parse_tag(self._scanner, start, text, end)
            self.tags[tag.source] = tag
        if tag.is_cacheable:
            self._recent_tags[slot] = tag
        return tag


def parse_tag(source: str) -> Tag:
    """`source` starts with a tag."""
    tag = TagReader(source.encode()).read_tag(0)
    assert tag is not None
    return tag


def find_end_tag(source: bytes, name: str, start: Py_ssize_t) -> Py_ssize_t:
    """The offset of the end tag of the raw-text element `name`, or else of the end of `source`."""
    expected = name.encode()
    while (start := find_bytes(source, b"</", start, len(source))) >= 0:
        end = start + 2 + len(expected)
        if end < len(source) and not _IS_IN_TAG_NAME[source[end]] and source[start + 2 : end].lower() == expected:
            return start
        start += 2
    return len(source)


@cython.cfunc
def _create_tag(source: str, element_type: ElementType, start: Py_ssize_t, length: Py_ssize_t) -> Tag:
    tag: Tag = Tag.__new__(Tag)
    tag.source, tag.type, tag.name = source, element_type, element_type.name
    tag.start, tag.length, tag.markup_length = start, length, len(source)
    tag.is_start = tag.is_end = tag.is_cacheable = False
    tag.url, tag.content = "", b""
    tag.default_style = tag.inline_style = tag.style = None
    tag._classes = tag._id = tag._attributes = tag._keys = tag._folded_keys = None
    return tag


@cython.cfunc
def _parse_tag(scanner: AttributeScanner, start: Py_ssize_t, text: str, text_end: Py_ssize_t) -> Tag:
    """`text` is `scanner.source[start:text_end]`, which is usually the whole tag."""
    source = scanner.source
    is_end: cython.bint = source[start + 1] == ord("/")
    name_start = start + 2 if is_end else start + 1
    if name_start >= len(source) or not is_ascii_letter(source[name_start]):
        return _parse_comment(source, start)
    name_end = skip_bytes(source, _IS_IN_TAG_NAME, name_start, len(source))
    element_type: ElementType | None = _ELEMENT_TYPES.get(source, name_start, name_end)
    if element_type is None:
        name = source[name_start : min(name_end, name_start + _MAX_NAME_LENGTH)].lower().decode("utf-8", "ignore")
        element_type = _OTHER_ELEMENT_TYPES[name]
    tag = _create_tag(text, element_type, start, 0)
    scanner.position, scanner.is_unterminated = name_end, False
    _read_attributes(tag, scanner)
    if not is_end and element_type.is_raw_text and element_type.is_metadata:
        return _parse_raw_text_element(source, element_type, start, scanner.position)
    tag.is_start, tag.is_end, tag.is_cacheable = not is_end, is_end, not scanner.is_unterminated
    tag.markup_length = tag.length = scanner.position - start
    if scanner.position != text_end:
        tag.source = source[start : scanner.position].decode()
        if "base64," in tag.source:
            tag.markup_length = len(_INLINE_DATA.sub(b"", source[start : scanner.position]))
    if is_end:
        tag.url = ""
    return tag


@cython.cfunc
def _read_attributes(tag: Tag, scanner: AttributeScanner) -> cython.int:
    """Of a repeated attribute, the first counts."""
    attributes: dict[str, str] | None = {} if tag.type.is_hidden else None
    css: bytes | None = None
    while scanner.read_attribute():
        name: str | None = _ATTRIBUTE_NAMES.get(scanner.source, scanner.name_start, scanner.name_end)
        if name is None:
            continue
        if name == "style":
            css = slice_bytes(scanner.source, scanner.value_start, scanner.value_end) if css is None else css
        elif name == "class":
            tag._classes = scanner.get_value() if tag._classes is None else tag._classes
        elif name == "id":
            tag._id = scanner.get_value() if tag._id is None else tag._id
        else:
            attributes = {} if attributes is None else attributes
            attributes.setdefault(name, scanner.get_value())
    if attributes is not None:
        tag.url = get_url(tag.name, attributes)
        if default_css := get_default_css(tag.name, attributes):
            tag.style = tag.default_style = parse_style(default_css.encode())
    if css:
        has_entity = find_byte(css, ord("&"), 0, len(css)) >= 0
        tag.style = tag.inline_style = parse_style(resolve_entities(css.decode()).encode() if has_entity else css)
        if tag.default_style is not None:
            style = create_style()
            style.merge_style(tag.default_style)
            style.merge_style(tag.inline_style)
            tag.style = style
    return 0


@cython.cfunc
def _read_all_attributes(source: bytes, start: Py_ssize_t) -> dict[str, str]:
    attributes: dict[str, str] = {}
    scanner = AttributeScanner(source, skip_bytes(source, _IS_IN_TAG_NAME, start + 1, len(source)))
    while scanner.read_attribute():
        name = source[scanner.name_start : scanner.name_end].decode().lower()
        attributes.setdefault(name, resolve_entities(scanner.get_value(), True))
    return attributes


@cython.cfunc
def _parse_raw_text_element(
    source: bytes, element_type: ElementType, start: Py_ssize_t, content_start: Py_ssize_t
) -> Tag:
    content_end = find_end_tag(source, element_type.name, content_start)
    tag = _create_opaque_tag(source, element_type, start, _find_tag_end(source, content_end))
    if tag.name == "style":
        attributes = _read_all_attributes(source, start)
        if attributes.get("type", "").lower() in ("", "text/css"):
            css = slice_bytes(source, content_start, content_end)
            css = _INLINE_DATA.sub(b"", css) if len(css) > 10_000 and b"base64," in css else css
            tag.content = b"@media %b{%b}" % (attributes["media"].encode(), css) if attributes.get("media") else css
    return tag


@cython.cfunc
def _parse_comment(source: bytes, start: Py_ssize_t) -> Tag:
    end = _find_comment_end(source, start)
    tag = _create_opaque_tag(source, _COMMENT_TYPE, start, end)
    tag.is_cacheable = end < len(source) and end - start < _MAX_OPAQUE_SOURCE_LENGTH - 4
    if tag.source.startswith("<!--[if") and (href := find_bytes(source, b"href=", start, end)) >= 0:
        # Outlook renders the markup in a conditional comment, such as a VML button.
        inner = source[source.rfind(b"<", start, href) : end]
        tag.url = "" if inner.startswith(b"<link") else _read_all_attributes(inner, 0).get("href", "")[:2000]
    return tag


@cython.cfunc
def _create_opaque_tag(source: bytes, element_type: ElementType, start: Py_ssize_t, end: Py_ssize_t) -> Tag:
    text = source[start : min(end, start + _MAX_OPAQUE_SOURCE_LENGTH)].decode("utf-8", "ignore")
    return _create_tag(text, element_type, start, end - start)


@cython.cfunc
def _find_comment_end(source: bytes, start: Py_ssize_t) -> Py_ssize_t:
    end = _find_tag_end(source, start)
    if source.startswith(b"<!--", start):
        while end < len(source) and not (
            source.startswith(b"--", end - 3) or (end - start >= 8 and source.startswith(b"--!", end - 4))
        ):
            end = _find_tag_end(source, end)
    return end


@cython.cfunc
def _find_tag_end(source: bytes, start: Py_ssize_t) -> Py_ssize_t:
    return find_byte(source, ord(">"), start, len(source)) + 1 or len(source)


def is_ascii_letter(byte: cython.int) -> cython.bint:
    return ord("a") <= (byte | 0x20) <= ord("z")
