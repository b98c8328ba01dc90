"""Collects a message's text up to the limits, with entities resolved and confusable characters normalized."""

import cython
from cython import Py_ssize_t

from filterd.mail import limits
from filterd.mail.findings import Findings, create_findings
from filterd.mail.html.entities import resolve_entities
from filterd.mail.text.confusables import normalize_confusables
from filterd.mail.text.destinations import find_urls
from filterd.mail.whitespace import collapse_whitespace

_CHUNK_LENGTH = cython.declare(Py_ssize_t, 16_000)


@cython.final
@cython.cclass
class TextBuffer:
    """Whitespace and invisible characters do not count toward its size, so they cannot displace the words."""

    is_truncated = cython.declare(cython.bint, visibility="readonly")
    urls = cython.declare(list[str], visibility="readonly")
    _findings: Findings
    _is_visible: cython.bint
    _chunks: list[str]
    _words: list[bytes]
    _length: Py_ssize_t
    _capacity: Py_ssize_t
    _searched_length: Py_ssize_t

    def __init__(self, findings: Findings, is_visible: bool) -> None:
        """Of visible text, the URLs are kept too, and a remainder after the first `limits.TEXT_CHARACTERS`."""
        self.is_truncated = False  # text was left out of `get_text`
        self.urls = []  # as written, since a confusable letter in a host leads to another site
        self._findings, self._is_visible = findings, is_visible
        self._chunks = []
        self._words = []
        self._length = self._searched_length = 0
        self._capacity = limits.TEXT_CHARACTERS + (limits.REMAINDER_BYTES if is_visible else 0)

    def add_text(self, source: str, is_html: bool) -> None:
        position: Py_ssize_t = 0
        while position < len(source):
            if self._length >= self._capacity or self._searched_length >= limits.SEARCHED_CHARACTERS:
                self.is_truncated = True
                return
            chunk = source[position : _find_chunk_end(source, position + _CHUNK_LENGTH)]
            self._searched_length += len(chunk)
            position += len(chunk)
            is_remainder = self.is_full
            chunk = resolve_entities(chunk) if is_html else chunk
            if self._is_visible:
                self.urls += find_urls(chunk)
            chunk = normalize_confusables(chunk, create_findings() if is_remainder else self._findings)
            if is_remainder:
                self.is_truncated = True
            else:
                self._chunks.append(chunk)
            if words := collapse_whitespace(chunk.encode()):
                self._words.append(words)
                self._length += len(words)
        self._chunks.append("\n")

    @property
    def is_full(self) -> bool:
        return bool(self._length >= limits.TEXT_CHARACTERS)

    def get_text(self) -> str:
        """The start of the text, with its line breaks."""
        return "".join(self._chunks).strip()

    def get_words(self) -> tuple[bytes, bytes]:
        """The start of the text and the remainder, in UTF-8 with single spaces. A word cut by the limit is in both."""
        words = b" ".join(self._words)
        limit: Py_ssize_t = limits.TEXT_CHARACTERS
        if len(words) <= limit:
            return words, b""
        return words[:limit], words[words.rfind(b" ", limit - 2000, limit + 1) + 1 or limit : self._capacity]


@cython.cfunc
def _find_chunk_end(text: str, position: Py_ssize_t) -> Py_ssize_t:
    if position >= len(text):
        return len(text)
    end: Py_ssize_t = text.find("\n", position, position + _CHUNK_LENGTH) + 1
    return end or text.find(" ", position, position + _CHUNK_LENGTH) + 1 or position + _CHUNK_LENGTH
