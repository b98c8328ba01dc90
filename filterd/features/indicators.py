"""Named numeric features of a message. One that is absent is zero."""

import re
from typing import Any

import cython
from cython import Py_ssize_t

from filterd.common.domains import is_same_or_subdomain
from filterd.common.ip_addresses import is_public_ip_address
from filterd.common.stages import Stages, run_stages
from filterd.features.phishing import add_phishing_indicators
from filterd.features.phishing.domains import contains_name
from filterd.mail.html.elements import KNOWN_ELEMENTS
from filterd.mail.message import Message

Indicators = dict[str, float]

TEXT_SAMPLE = 1500
TEXT_RATES = ("WORD_LENGTH", "CAPITALS", "BEYOND_ASCII", "EXCLAMATIONS", "DOLLARS")

_DATE = re.compile(
    r"(?:\w{3}, ?)?\d\d? \w{3} \d{4} \d\d?:\d\d(?::\d\d)? (?:[-+](?:0\d|1[0-4])(?:00|30|45)|[A-Z]{1,4})\b"
)
_MESSAGE_ID = re.compile(r"<[^<>@ ]+@[^<>@ ]+>")
_UNNAMED_HOP = re.compile(r"\((?:unknown )?\[([^\]]{1,64})\]")
_NAME_WORD = re.compile("[a-z]{3,}")
_NOT_BOGUS = KNOWN_ELEMENTS | {"!", ""}  # a comment, and an end tag
_COUNTED_TAGS = {"font": "HTML_FONT", "form": "HTML_FORM", "script": "HTML_SCRIPT", "iframe": "HTML_FRAME"}


@cython.final
@cython.cclass
class _CharacterCounts:
    """Of the first `max_length` bytes of a UTF-8 text."""

    length: Py_ssize_t
    spaces: cython.int
    capitals: cython.int
    non_ascii: cython.int
    exclamations: cython.int
    dollars: cython.int

    def __init__(self, text: bytes, max_length: Py_ssize_t) -> None:
        source: cython.p_const_uchar = text
        self.length = length = min(len(text), max_length)
        spaces: cython.int = 0
        capitals: cython.int = 0
        non_ascii: cython.int = 0
        exclamations: cython.int = 0
        dollars: cython.int = 0
        for position in range(length):
            byte = source[position]
            spaces += byte == ord(" ")
            capitals += ord("A") <= byte <= ord("Z")
            non_ascii += byte >> 7
            exclamations += byte == ord("!")
            dollars += byte == ord("$")
        self.spaces, self.capitals, self.non_ascii = spaces, capitals, non_ascii
        self.exclamations, self.dollars = exclamations, dollars


def extract_indicators(message: Message) -> Indicators:
    return run_stages(extract_in_stages(message))


def extract_in_stages(message: Message) -> Stages[Indicators]:
    indicators = {name: value for name, value in message.findings.items() if value}
    _add_header_indicators(message, indicators)
    _add_alignment_indicators(message, indicators)
    _add_text_indicators(message, indicators)
    _add_structure_indicators(message, indicators)
    yield
    message.indicator_evidence = yield from add_phishing_indicators(message, indicators)
    return indicators


def get_indicator_evidence(message: Message) -> dict[str, str]:
    """Return the link, address or phrases behind each indicator that has any. The values are the sender's text."""
    if message.indicator_evidence is None:
        extract_indicators(message)
    return message.indicator_evidence or {}


@cython.cfunc
def _add_header_indicators(message: Message, indicators: dict[str, Any]) -> None:
    headers: dict[str, str] = message.headers
    subject: str = message.subject
    indicators["DATE_MALFORMED"] = "date" in headers and not _DATE.match(headers["date"])
    indicators["MESSAGE_ID_MALFORMED"] = "message-id" in headers and not _MESSAGE_ID.match(headers["message-id"])
    indicators["DATE_WITHOUT_ZONE"] = headers.get("date", "").endswith("-0000")
    indicators["IS_REPLY"] = "in-reply-to" in headers or "references" in headers
    indicators["MAILING_LIST"] = "list-id" in headers or "list-post" in headers or "mailing-list" in headers
    indicators["RECIPIENTS"] = headers.get("to", "").count("@") + headers.get("cc", "").count("@")
    indicators["HIGH_PRIORITY"] = headers.get("x-priority", "")[:1] == "1"
    indicators["FROM_HAS_NAME"] = bool(message.author.name)
    counts = _CharacterCounts(subject.encode(), 4 * len(subject))
    indicators["SUBJECT_LENGTH"] = len(subject) / 10
    indicators["SUBJECT_CAPITALS"] = counts.capitals / (counts.length + 5)
    indicators["SUBJECT_EXCLAMATIONS"] = counts.exclamations
    indicators["SUBJECT_DOLLARS"] = counts.dollars
    indicators["EARLIER_HOPS"] = len(message.earlier_hops)
    if client := message.client:
        indicators["CLIENT_UNNAMED"] = not client.name
        indicators["HELO_NO_DOMAIN"] = "." not in client.helo or not client.helo[-1].isalpha()


@cython.cfunc
def _add_alignment_indicators(message: Message, indicators: dict[str, Any]) -> None:
    """Legitimate senders use one identity throughout: in From, the Message-ID, the route, the links and the text."""
    name, address, domain = message.author
    if not domain:
        return
    headers: dict[str, str] = message.headers
    client = message.client
    route = b" ".join(message.earlier_hops).lower().decode("latin-1")
    serial, _, host = headers.get("message-id", "").lower().strip("<>").rpartition("@")
    indicators["MESSAGE_ID_FROM_SENDER"] = is_same_or_subdomain(host, domain)
    # A relay adds a Message-ID, with its queue id in it, when the sending program wrote none.
    indicators["MESSAGE_ID_FROM_RELAY"] = len(serial := serial.rpartition(".")[2]) > 5 and serial in route
    if client:
        indicators["ROUTE_NAMES_SENDER"] = contains_name(f"{client.name} {route}", domain)
        indicators["HOPS_UNNAMED"] = sum(map(is_public_ip_address, _UNNAMED_HOP.findall(route)))
    if name_words := _NAME_WORD.findall(name.lower(), 0, 60):
        indicators["NAME_IN_ADDRESS" if any(map(address.__contains__, name_words)) else "NAME_NOT_IN_ADDRESS"] = 1
        indicators["NAME_IN_TEXT"] = any(map(message.folded.__contains__, map(str.encode, name_words)))
    if message.links:
        to_sender = domain in [link.domain for link in message.links]
        indicators["LINKS_TO_SENDER" if to_sender else "LINKS_ALL_ELSEWHERE"] = 1
    to = headers.get("to", "")
    indicators["TO_SENDER"] = contains_name(to.lower(), address)
    indicators["TO_HAS_NAME"] = " <" in to and "@" not in to.partition("<")[0]
    indicators["NO_MAIL_PROGRAM"] = "x-mailer" not in headers and "user-agent" not in headers


@cython.cfunc
def _add_text_indicators(message: Message, indicators: dict[str, Any]) -> None:
    counts = _CharacterCounts(message.words, TEXT_SAMPLE)
    length = counts.length + 20
    indicators["TEXT_LENGTH"] = counts.length / 100
    indicators["WORD_LENGTH"] = length / (counts.spaces + 4)
    indicators["CAPITALS"] = 100 * counts.capitals / length
    indicators["BEYOND_ASCII"] = 100 * counts.non_ascii / length
    indicators["EXCLAMATIONS"] = 1000 * counts.exclamations / length
    indicators["QUOTE_MARKS"] = message.words.count(b">", 0, 2 * TEXT_SAMPLE)
    indicators["DOLLARS"] = 1000 * counts.dollars / length


@cython.cfunc
def _add_structure_indicators(message: Message, indicators: dict[str, Any]) -> None:
    if message.tags:
        names = set(message.tags.values())
        indicators["HTML_BOGUS_TAGS"] = len([name for name in names - _NOT_BOGUS if ":" not in name])
        for name, indicator in _COUNTED_TAGS.items():
            indicators[indicator] = name in names
        indicators["HTML_ONLY"] = "text/plain" not in message.outline
        indicators["PICTURES"] = len(message.pictures)
    indicators["LINKS"] = len(message.links)
    for attachment in message.attachments:
        kind = attachment.content_type
        name = "PICTURE" if kind.startswith("image/") else "SIGNATURE" if kind.endswith("-signature") else "FILE"
        indicators[f"ATTACHED_{name}"] = 1
