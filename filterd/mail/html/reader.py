"""Renders HTML to its visible text, its hidden text and its links."""

import re

import cython
from cython import Py_ssize_t

from filterd.common.buffers import build_byte_set
from filterd.mail import limits
from filterd.mail.findings import Findings
from filterd.mail.html.elements import WHITESPACE
from filterd.mail.html.entities import resolve_entities
from filterd.mail.html.stylesheets import StyleSheets
from filterd.mail.html.tags import Tag
from filterd.mail.html.tree import Document, Token
from filterd.mail.html.visibility import ClipBox, ComputedStyle, compute_styles
from filterd.mail.links import join_url

if not cython.compiled:
    from filterd.common.buffers import copy_bytes, create_buffer, skip_bytes
    from filterd.mail.html.tags import is_ascii_letter

# The classes and ids with which mail clients mark the start of the original in a reply or a forward.
_QUOTE_CONTAINER = re.compile(
    r"gmail_quote|yahoo_quoted|protonmail_quote|zmail_extra|moz-forward-container|divRplyFwdMsg|OLK_SRC_BODY_SECTION"
    r"|mail-editor-reference-message-container|OutlookMessageHeader",
    re.IGNORECASE,
)
_IS_WHITESPACE = cython.declare(bytes, build_byte_set(WHITESPACE))
_MAX_LABEL_TOKENS = cython.declare(Py_ssize_t, 20)
_MAX_LABEL_LENGTH = 300
# How suspicious a tag is between two letters: an inline element, or else a comment, an unknown or a hidden element.
_INLINE_SPLIT = cython.declare(cython.int, 1)
_BOGUS_SPLIT = cython.declare(cython.int, 3)
_CHARACTER_WIDTH = cython.declare(cython.double, 0.4)  # in em: narrow, so that the text that fits is overestimated


@cython.final
@cython.cclass
class _TextBuffer:
    data: bytearray
    length: Py_ssize_t

    def __init__(self, capacity: Py_ssize_t) -> None:
        self.data = create_buffer(capacity)
        self.length = 0

    @cython.cfunc
    def append_range(self, source: bytes, start: Py_ssize_t, end: Py_ssize_t) -> cython.int:
        self.length = copy_bytes(self.data, self.length, source, start, end)
        return 0

    @cython.cfunc
    def append_byte(self, byte: cython.uchar) -> cython.int:
        self.data[self.length] = byte
        self.length += 1
        return 0

    @cython.cfunc
    def decode_from(self, start: Py_ssize_t) -> str:
        return self.data[start : self.length].decode("utf-8", "ignore")

    @cython.cfunc
    def ends_with_letter(self) -> cython.bint:
        if not self.length:
            return False
        byte = self.data[self.length - 1]
        return is_ascii_letter(byte) if byte < 128 else self.decode_from(max(self.length - 4, 0))[-1:].isalpha()


@cython.final
@cython.cclass
class HtmlReader:
    """Collects the content of a message's HTML parts, within one set of limits."""

    hidden = cython.declare(list[str], visibility="readonly")
    links = cython.declare(dict[str, str], visibility="readonly")
    labels = cython.declare(list[tuple[str, str]], visibility="readonly")
    image_urls = cython.declare(list[str], visibility="readonly")
    tags = cython.declare(dict[str, str], visibility="readonly")
    tag_count = cython.declare(Py_ssize_t, visibility="readonly")
    _findings: Findings
    _skip_quotes: cython.bint
    _remaining_markup: Py_ssize_t
    _remaining_css: Py_ssize_t
    _remaining_steps: Py_ssize_t

    def __init__(self, findings: Findings, skip_quotes: bool = False) -> None:
        self.hidden = []  # with unresolved entities
        self.links = {}  # each URL with its label
        self.labels = []  # the URL and label of each anchor whose label may itself be a URL
        self.image_urls = []
        self.tags = {}  # the source of each distinct tag, with its name unless it is an end tag
        self.tag_count = 0
        self._findings = findings
        self._skip_quotes = skip_quotes
        self._remaining_markup = limits.MARKUP_CHARACTERS
        self._remaining_css = limits.STYLE_SHEET_CHARACTERS
        self._remaining_steps = limits.STYLE_STEPS

    def read_document(self, source: bytes) -> str:
        """The visible text of `source`, which is valid UTF-8, with unresolved entities."""
        document = Document(source, limits.TAGS - self.tag_count, self._remaining_markup)
        self.tag_count += len(document.tokens) - 1
        self._remaining_markup -= document.markup_length
        tag: Tag
        for tag in document.tags.values():
            self.tags[tag.source] = "" if tag.is_end else tag.name
        sheets = self._read_sheets(document)
        styles = compute_styles(document, sheets)
        self._remaining_steps = sheets.matcher.remaining_steps
        if document.is_truncated or self._remaining_css < 0 or self._remaining_steps < 0:
            self._findings["LIMIT_REACHED"] = 1
        if document.stray_end_tag_count:
            self._findings["HTML_STRAY_END_TAGS"] += document.stray_end_tag_count
        if self._skip_quotes:
            _remove_quotes(document)
        text = self._render(document, styles)
        self._collect_urls(document)
        return text

    @cython.cfunc
    def _read_sheets(self, document: Document) -> StyleSheets:
        sheets = StyleSheets(document, self._remaining_steps)
        token: Token
        for token in document.tokens:
            css = token.tag.content
            if css and self._remaining_css >= 0:
                is_whole = len(css) <= self._remaining_css
                sheets.add_sheet(css if is_whole else css[: self._remaining_css].decode("utf-8", "ignore").encode())
                self._remaining_css -= len(css)
        return sheets

    @cython.cfunc
    def _render(self, document: Document, styles: list[ComputedStyle]) -> str:
        source = document.source
        capacity = len(source) + len(document.tokens)
        visible, hidden = _TextBuffer(capacity), _TextBuffer(capacity)
        split_weight: cython.int = 0  # of the tags since the last visible text
        split_total: Py_ssize_t = 0
        is_hiding: cython.bint = False
        url = ""  # of the open anchor
        label_start: Py_ssize_t = 0
        label_last_token: Py_ssize_t = 0
        for index in range(len(document.tokens)):
            token: Token = document.tokens[index]
            tag = token.tag
            tag_style, text_style = styles[token.element], styles[token.container]
            is_anchor = tag.type.is_anchor
            if url and (is_anchor or index > label_last_token):
                self._add_anchor(url, visible.decode_from(label_start))
                url = ""
            if tag_style.is_removed or not (tag.type.is_known and (tag.is_start or tag.is_end)):
                split_weight = _BOGUS_SPLIT
            elif tag.type.is_block:
                visible.append_byte(ord("\n"))
                if self._skip_quotes and tag.is_start and tag.name == "blockquote":
                    visible.append_byte(ord(">"))
                if text_style.clip_box is not None and text_style.clip_box.is_single_line:
                    text_style.clip_box.remaining_area = text_style.clip_box.line_area
            else:
                split_weight = max(split_weight, _INLINE_SPLIT)
                if is_anchor:
                    url, label_start, label_last_token = tag.url, visible.length, index + _MAX_LABEL_TOKENS - 1
            if is_hiding and tag.type.is_block:
                hidden.append_byte(ord("\n"))

            start, end = token.text_start, token.text_end
            if start == end:
                continue
            if skip_bytes(source, _IS_WHITESPACE, start, end) == end:
                # Most text is the source's indentation. Unreadable whitespace still separates words.
                if not (text_style.is_removed or text_style.is_collapsed):
                    visible.append_byte(ord("\n") if source[start] == ord("\n") else ord(" "))
                    split_weight = 0
                if is_hiding:
                    hidden.append_byte(ord(" "))
                continue
            visible_end = end
            if text_style.is_unreadable or text_style.is_collapsed:
                visible_end = start
            elif text_style.clip_box is not None:
                visible_end = _clip_text(text_style.clip_box, text_style.font_pixels, source, start, end)
            if visible_end > start:
                if split_weight and _starts_with_letter(source, start) and visible.ends_with_letter():
                    split_total += split_weight
                split_weight = 0
                visible.append_range(source, start, visible_end)
                is_hiding = False
            if visible_end < end:
                if not is_hiding:
                    hidden.append_byte(ord(" "))
                hidden.append_range(source, visible_end, end)
                is_hiding = True
        if url:
            self._add_anchor(url, visible.decode_from(label_start))
        if split_total:
            self._findings["WORDS_SPLIT_BY_TAGS"] += split_total
        if hidden.length and (hidden_text := hidden.decode_from(0).strip()):
            self.hidden.append(hidden_text)
        return visible.decode_from(0)

    @cython.cfunc
    def _add_anchor(self, url: str, label: str) -> cython.int:
        if len(self.links) < limits.LINKS:
            label = resolve_entities(label.strip()[:_MAX_LABEL_LENGTH])
            if label or url not in self.links:
                self.links[url] = label
            if "." in label:
                self.labels.append((url, label))
        return 0

    @cython.cfunc
    def _collect_urls(self, document: Document) -> cython.int:
        """Add images, form actions, image maps, frames and refreshes, and resolve relative URLs against `<base>`."""
        base_url = ""
        tag: Tag
        for tag in document.tags.values():
            if not tag.url or tag.name in ("a", "image", "link", "use"):
                continue
            if tag.name == "img":
                self.image_urls.append(tag.url)
            elif tag.name == "base":
                base_url = base_url or tag.url
            elif len(self.links) < limits.LINKS:
                self.links.setdefault(tag.url, "")
        if base_url:
            self.links = {join_url(base_url, url): label for url, label in self.links.items()}
        return 0


@cython.cfunc
def _remove_quotes(document: Document) -> cython.int:
    """Drop the text in block quotes, and everything from the start of a quoted original."""
    depth: Py_ssize_t = 0
    token: Token
    for index, token in enumerate(document.tokens):
        if token.tag.name == "blockquote":
            depth = max(depth + (-1 if token.tag.is_end else 1), 0)
        elif not depth and token.tag.is_start and _QUOTE_CONTAINER.search(token.tag.source):
            del document.tokens[index:]
            break
        if depth:
            token.text_end = token.text_start
    return 0


@cython.cfunc
def _clip_text(
    box: ClipBox, font_pixels: cython.double, source: bytes, start: Py_ssize_t, end: Py_ssize_t
) -> Py_ssize_t:
    """The end of the part of `source[start:end]` that fits in `box`. A word that starts inside the box is kept."""
    character_area = _CHARACTER_WIDTH * font_pixels * font_pixels
    is_word_start = True
    is_entity: cython.bint = False
    for position in range(start, end):
        byte = source[position]
        if byte <= ord(" "):
            is_word_start, is_entity = True, False
        elif box.remaining_area <= 0 and (is_word_start or (byte >= 0xC0 and box.remaining_area < -box.line_area)):
            return position
        else:
            if not is_entity and not 0x80 <= byte < 0xC0:
                box.remaining_area -= character_area
            is_word_start, is_entity = False, byte == ord("&") or (is_entity and byte != ord(";"))
    return end


@cython.cfunc
def _starts_with_letter(source: bytes, start: Py_ssize_t) -> cython.bint:
    byte = source[start]
    return is_ascii_letter(byte) if byte < 128 else source[start : start + 4].decode("utf-8", "ignore")[:1].isalpha()
