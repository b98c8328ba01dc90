"""The views of a message: separate texts, each scored by a classifier of its own, so that none decides alone."""

import string
from itertools import islice
from typing import NamedTuple

from filterd.features.ngrams import WHOLE_WORDS
from filterd.mail.findings import create_findings
from filterd.mail.message import Message, fold_text
from filterd.mail.text.confusables import SEPARATORS
from filterd.mail.whitespace import unfold_field

AUTHOR, ROUTE, TEXT, MARKUP = range(4)

# These follow the path that mail takes to a site, which changes while its senders stay the same.
_ROUTE_HEADERS = frozenset(
    "to cc sender errors-to list-id list-post list-unsubscribe mailing-list x-mailman-version precedence".split()  # noqa: SIM905
)
_HEADER_CHARACTERS = 200
_HOP_BYTES = 1200
_TEXT_BYTES = 8000
_MAX_COVER_NOTE_BYTES = 600  # the attachments of a shorter body are part of the text
_TAG_CHARACTERS = 1500
_MAX_TAGS = 60
_MAX_LINKS = 15

# Numbers count by their form: a price or a date is rarely the same twice.
_ZERO_DIGITS = bytes.maketrans(string.digits.encode(), b"0" * 10)
_ONLY_WORDS = bytes(byte if byte > 127 or chr(byte).isalnum() or byte in b"$!" else ord(" ") for byte in _ZERO_DIGITS)
_SHAPE = _ZERO_DIGITS.translate(bytes.maketrans(string.ascii_letters.encode(), b"a" * 26 + b"A" * 26))


class View(NamedTuple):
    name: str
    source: int  # an index into `sources`
    length: int
    gram: int  # 4 to 8 bytes, or WHOLE_WORDS
    table: bytes = _ZERO_DIGITS
    dropped: bytes = b""

    def extract_text(self, source: bytes) -> bytes:
        return source[: self.length].translate(self.table, self.dropped)


VIEWS = (
    View("text", TEXT, 4000, 5),  # first, since it takes as long to train as all the rest
    View("author", AUTHOR, 2000, 4),
    # Each mail program has its own way to write a date or a Message-ID.
    View("shape", AUTHOR, 2000, 8, _SHAPE),
    View("route", ROUTE, 2500, 4),
    # What the reader sees first, which no text added further down can dilute.
    View("opening", TEXT, 300, 4),
    View("words", TEXT, _TEXT_BYTES, WHOLE_WORDS, _ONLY_WORDS, SEPARATORS),
    View("markup", MARKUP, 3000, 4),
)
ROUTE_VIEW, OPENING_VIEW, WORDS_VIEW, MARKUP_VIEW = range(3, 7)  # indices into VIEWS


def build_text_source(subject: str, folded_text: bytes) -> bytes:
    return fold_text(subject, create_findings()) + b" " + folded_text[:_TEXT_BYTES]


def build_view_sources(message: Message) -> tuple[bytes, bytes, bytes, bytes]:
    author: list[str] = []
    route: list[str] = []
    for name, value in message.headers.items():
        (route if name in _ROUTE_HEADERS else author).append(f"{name}: {value[:_HEADER_CHARACTERS]}")
    route += message.client or ()
    hops = unfold_field(b" ".join(message.earlier_hops), 0, _HOP_BYTES)

    markup = message.outline[:20]
    markup += [attachment.name[-60:] for attachment in message.attachments[:10]]
    markup += [
        link.url[:80]
        for link in (message.links[:_MAX_LINKS] + message.attachment_links + message.pictures)[:_MAX_LINKS]
    ]
    markup.append(" ".join([tag[:80] for tag in islice(message.tags, _MAX_TAGS)])[:_TAG_CHARACTERS])
    text = message.folded
    if message.attachment_text and len(text) < _MAX_COVER_NOTE_BYTES:
        text += b" " + fold_text(message.attachment_text, create_findings())
    return (
        " ".join(author).encode(),
        " ".join(route).encode() + b" " + hops,
        build_text_source(message.subject, text),
        " ".join(markup).encode(),
    )
