"""Attached web pages, SVG images, calendar invitations and messages."""

import binascii
import codecs
import contextlib
import io
import re
from collections.abc import Iterator
from urllib.parse import unquote

lazy from icalendar.parser import Contentlines

from filterd.mail.encoding.charsets import decode_charset
from filterd.mail.findings import create_findings
from filterd.mail.message import Message, parse_html_document, parse_message
from filterd.mail.text.destinations import find_urls
from filterd.signals.attachments.file_types import FileType, detect_content_type
from filterd.signals.attachments.results import Finding, Indicator, Item, Member, Text, Url

_SCRIPT_ELEMENT = re.compile(r"(?is)<(?:\w+:)?script(?=[\s/>])([^>]*+)>?(.*?)(?:</(?:\w+:)?script|\Z)")
_DATA_BLOCK_TYPE = re.compile(r"""(?i)\s++type=["']?application/(?:ld\+)?json["']?\s*+""")
_ACTIVE_MARKUP = re.compile(
    r"""(?i)<[a-z][^<>]*?(?:[\s/"']on[a-z]{4,}\s*+=|=\s*+["']?\s*+javascript:|http-equiv\s*+=\s*+["']?\s*+refresh)"""
)
_PASSWORD_INPUT = re.compile(r"""(?i)<(?:\w+:)?input\b[^<>]*?\btype\s*+=\s*+["']?password|-webkit-text-security""")
_BASE64_STRING = re.compile(r"""["'`,]([A-Za-z0-9+/][A-Za-z0-9+/\n]{23,}+)={0,2}["'`)]""")
_PERCENT_ENCODED_STRING = re.compile(r"""(?i)["'`](\s*+%3c[^"'`]++)""")
_NAMESPACE_URL = re.compile(r"https?://(?:www\.w3\.org|schema\.org)(?:/|$)")
# Mail clients give these names to the pieces of a body that has attachments in its middle.
_BODY_FRAGMENT_NAME = re.compile(r"(?i)att\d+\.|attachment|untitled|part|$")
_CALENDAR_TEXT_PROPERTIES = ("SUMMARY", "DESCRIPTION", "LOCATION", "COMMENT")


def read_web_page(content: bytes, charset: str, name: str, file_type: FileType) -> Iterator[Item]:
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        content, charset = content.decode("utf-16", "replace").encode(), "utf-8"
    source = content.decode("latin-1")
    scripts = [
        attributes + " " + code
        for attributes, code in _SCRIPT_ELEMENT.findall(source)
        if not _DATA_BLOCK_TYPE.fullmatch(attributes)
    ]
    has_script = bool(scripts or _ACTIVE_MARKUP.search(source))
    has_password_input = bool(_PASSWORD_INPUT.search(source))
    if has_script:
        yield Finding(Indicator.ATTACHMENT_SCRIPT, "contains a script or a redirect")
    if has_password_input:
        yield Finding(Indicator.ATTACHMENT_PASSWORD_FORM, "asks for a password")
    page = parse_html_document(content, charset)
    # A name excuses only a file that has nothing to click or run: a logo, or the rest of a message's text.
    is_passive = not (has_script or has_password_input or page.links or page.is_truncated)
    if not (is_passive and (file_type is FileType.SVG or _BODY_FRAGMENT_NAME.match(name))):
        yield Finding(Indicator.WEB_PAGE_ATTACHED, f"is {file_type}")
    yield from _get_content(page)
    for script in scripts:
        yield from (Url(url) for url in find_urls(script) if not _NAMESPACE_URL.match(url))
    yield from _read_encoded_strings(source)


def _read_encoded_strings(source: str) -> Iterator[Item]:
    """Data URIs, and the pages, files and URLs that a script decodes when it runs (HTML smuggling)."""
    for match in _BASE64_STRING.finditer(source):
        with contextlib.suppress(binascii.Error):
            decoded = binascii.a2b_base64(match[1] + "==")
            if decoded.startswith((b"http://", b"https://")):
                yield Url(decoded.decode(errors="replace"))
            elif detect_content_type(decoded) is not FileType.UNKNOWN:
                yield Member("", io.BytesIO(decoded).read)
    for match in _PERCENT_ENCODED_STRING.finditer(source):
        yield Member("", io.BytesIO(unquote(match[1]).encode()).read)


def read_calendar(content: bytes, charset: str) -> Iterator[Item]:
    # Line by line, because the parser of whole calendars rejects a file for one malformed line.
    text = decode_charset(content, charset, create_findings())
    for line in filter(None, Contentlines.from_ical(text)):  # type: ignore[no-untyped-call]
        try:
            name, parameters, value = line.parts()
        except ValueError:
            continue
        name = name.upper()
        if name in _CALENDAR_TEXT_PROPERTIES:
            yield Text(value)
        if name == "X-ALT-DESC" or (name == "DESCRIPTION" and "</" in value):
            page = parse_html_document(value.encode(), "utf-8")
            yield from (Url(link.url, link.label) for link in page.links)
            if name == "X-ALT-DESC":
                yield Text(page.text)
        elif name == "ATTACH" and str(parameters.get("ENCODING")).upper() == "BASE64":
            file_name = next((str(item) for key, item in parameters.items() if key.endswith("FILENAME")), "")
            yield Member(file_name, io.BytesIO(binascii.a2b_base64(value + "==")).read)
        elif name in ("URL", "ATTACH"):
            yield Url(value)


def read_message(content: bytes) -> Iterator[Item]:
    message = parse_message(content)
    yield Text(message.subject)
    yield from _get_content(message)
    for attachment in message.attachments:
        stream = io.BytesIO(attachment.read_content(len(content)))
        yield Member(attachment.name, stream.read, attachment.content_type)


def _get_content(message: Message) -> Iterator[Item]:
    yield from (Url(link.url, link.label) for link in message.links)
    yield Text(message.text)
