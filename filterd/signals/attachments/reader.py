"""Adds the content of a message's attachments, and the indicators that they raise, to the message."""

import time
from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

from filterd.mail.links import parse_link
from filterd.mail.message import Message
from filterd.mail.mime.parts import Part
from filterd.mail.redirects import find_redirect_targets
from filterd.mail.text.destinations import find_urls
from filterd.monitoring.log import log_failure
from filterd.signals.attachments.file_types import (
    DISK_IMAGE_SIGNATURE_BYTES,
    SIGNATURE_BYTES,
    FileType,
    check_file,
    detect_content_type,
    get_declared_type,
    select_reader_types,
)
from filterd.signals.attachments.results import Done, Finding, Indicator, Request, Text, Url
lazy from filterd.signals.attachments import limits, process

_MAX_NAME_CHARACTERS = 80
_BODY_TYPES = ("text/plain", "text/html", "text/enriched")
# Reading these in full takes tens of milliseconds.
_DEEP_TYPES = frozenset({FileType.PDF, FileType.IMAGE})


class PendingAttachment(NamedTuple):
    attachment: Part
    reader_types: list[FileType]


def read_attachments(message: Message) -> Message:
    """Read all attachments in full, and return `message`. This blocks; the pipeline calls the two steps itself."""
    if pending := check_attachments(message):
        extract_attachments(message, pending, is_deep=True)
    return message


def check_attachments(message: Message) -> list[PendingAttachment]:
    """Apply the checks that need only a name and the first bytes. Return the attachments that have a reader."""
    pending = []
    for attachment in message.parts:
        if attachment.content_type in _BODY_TYPES and attachment.is_inline and not attachment.name:
            continue
        content_type = detect_content_type(_read_prefix(attachment, SIGNATURE_BYTES))
        if content_type is FileType.UNKNOWN and attachment.encoded_size >= DISK_IMAGE_SIGNATURE_BYTES:
            content_type = detect_content_type(_read_prefix(attachment, DISK_IMAGE_SIGNATURE_BYTES))
        for indicator, predicate in check_file(attachment.name, content_type):
            _add_finding(message, Finding(indicator, predicate, (attachment.name,)))
        declared_type = get_declared_type(attachment.name, attachment.content_type)
        if reader_types := select_reader_types(content_type, declared_type):
            pending.append(PendingAttachment(attachment, reader_types))
    # The cheap types come first, so that images cannot use up the time limit before them.
    return sorted(pending, key=lambda item: _DEEP_TYPES.issuperset(item.reader_types)) if pending else pending


def _read_prefix(attachment: Part, size: int) -> bytes:
    prefix = attachment.read_content(size)
    # Base64 can be padded with any amount of white space.
    return (
        prefix
        if len(prefix) >= min(size, attachment.encoded_size)
        else attachment.read_content(attachment.encoded_size)
    )


def needs_extraction(item: PendingAttachment, is_deep: bool) -> bool:
    return is_deep or item.reader_types != [FileType.IMAGE]


def extract_attachments(message: Message, pending: Sequence[PendingAttachment], is_deep: bool) -> None:
    """Blocks until the subprocess has answered. It may be called from several threads."""
    try:
        with process.acquire_process() as extractor:
            deadline = time.monotonic() + limits.MESSAGE_WALL_SECONDS
            remaining_seconds = limits.MESSAGE_CPU_SECONDS
            for attachment in (item.attachment for item in pending if needs_extraction(item, is_deep)):
                if remaining_seconds <= 0:
                    predicate = "was not read, because the message exceeded its time limit"
                    _add_finding(message, Finding(Indicator.ATTACHMENT_UNREADABLE, predicate, (attachment.name,)))
                    break
                request = _build_request(attachment, is_deep, remaining_seconds)
                remaining_seconds -= _run_request(extractor, request, deadline, message)
    except process.ExtractionUnavailableError as error:
        log_failure("attachments were not read", error)
    for url in find_urls(message.attachment_text):
        _add_link(message, Url(url))


def _build_request(attachment: Part, is_deep: bool, remaining_seconds: float) -> Request:
    content = attachment.read_content(limits.EXPANDED_BYTES)
    cpu_timeout = min(limits.ATTACHMENT_CPU_SECONDS, remaining_seconds)
    return Request(attachment.name, attachment.content_type, attachment.charset, content, is_deep, cpu_timeout)


def _run_request(extractor: process.ExtractionProcess, request: Request, deadline: float, message: Message) -> float:
    """Add the results to `message`, and return the CPU seconds that they cost."""
    try:
        with closing(extractor.extract_results(request, deadline)) as results:
            for result in results:
                match result:
                    case Finding():
                        _add_finding(message, result)
                    case Text(text):
                        text = f"{message.attachment_text}\n{text}".lstrip()
                        message.attachment_text = text[: limits.TEXT_CHARACTERS]
                    case Url():
                        _add_link(message, result)
                    case Done(cpu_seconds, error):
                        if error:
                            log_failure("an attachment was not read", process.ExtractionUnavailableError(error))
                        return cpu_seconds
    except process.ExtractionCrashError:
        predicate = "crashed the reader, or exceeded its time or memory limit"
        _add_finding(message, Finding(Indicator.ATTACHMENT_UNREADABLE, predicate, (request.name,)))
    return request.cpu_timeout


def _add_link(message: Message, url: Url) -> None:
    links = message.attachment_links
    is_new = len(links) < limits.LINKS and all(link.url != url.url for link in links)
    if is_new and (link := parse_link(url.url, url.label)):
        links += [link, *find_redirect_targets(link)][: limits.LINKS - len(links)]


def _add_finding(message: Message, finding: Finding) -> None:
    """The first finding of each indicator is kept as its evidence, such as "run.js in order.zip is a .js file"."""
    names = [name[-_MAX_NAME_CHARACTERS:] or "an unnamed file" for name in reversed(finding.path)]
    evidence = f"{' in '.join(names)} {finding.predicate}"
    message.findings[finding.indicator.value] = 1
    message.attachment_evidence.setdefault(
        finding.indicator.value, "".join(char if char.isprintable() else "\ufffd" for char in evidence)
    )
