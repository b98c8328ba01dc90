"""Messages that users forward as attachments, to report them."""

import re
from collections.abc import Iterator
lazy from email.parser import BytesHeaderParser

from filterd.mail.encoding.charsets import encode_header_bytes
from filterd.mail.encoding.lines import convert_to_lf
from filterd.mail.encoding.transfer import decode_transfer_encoding
from filterd.mail.findings import create_findings
from filterd.mail.headers.fields import HeaderBlock, parse_parameters
from filterd.mail.headers.received import is_authenticated_submission
from filterd.mail.limits import HEADER_BYTES
from filterd.mail.message import Message
from filterd.sources.formats import is_message

_HINT = re.compile(rb"message/(?:rfc822|global)|\.eml\b", re.IGNORECASE)
_CONTAINER_TYPES = ("multipart/mixed", "multipart/signed", "multipart/digest")
_MAX_DEPTH = 3  # a signature around the attachments, inside a list's footer
_MAX_PARTS = 1000


def extract_attached_messages(raw: bytes) -> list[bytes]:
    """Return the messages that are attached to `raw`, byte for byte. A bounce (multipart/report) has none."""
    return list(filter(is_message, _find_attachments(convert_to_lf(raw), 0))) if _HINT.search(raw) else []


def is_from_site_user(raw: bytes, message: Message) -> bool:
    """Whether `message` crossed no public hop, or was submitted there with a password."""
    if message.client is None:
        return True
    fields = map(str, BytesHeaderParser().parsebytes(raw[:HEADER_BYTES]).get_all("Received", []))
    return is_authenticated_submission(next((field for field in fields if message.client.address in field.lower()), ""))


def _find_attachments(entity: bytes, depth: int) -> Iterator[bytes]:
    findings = create_findings()
    header = HeaderBlock(entity, 0, len(entity), findings)
    content_type, body = header.fields.get("content-type", ""), entity[header.body_start :]
    parameters = parse_parameters(content_type) | parse_parameters(header.fields.get("content-disposition", ""))
    file_name = parameters.get("filename") or parameters.get("name", "")
    if content_type.lower().startswith(("message/rfc822", "message/global")) or file_name.lower().endswith(".eml"):
        yield decode_transfer_encoding(body, header.fields.get("content-transfer-encoding", "").lower(), findings)
    elif content_type.lower().startswith(_CONTAINER_TYPES) and parameters.get("boundary") and depth < _MAX_DEPTH:
        delimiter = re.compile(
            rb"\n--%b(?:--)?[ \t]*+(?:\n|\Z)" % re.escape(encode_header_bytes(parameters["boundary"]))
        )
        for part in delimiter.split(b"\n" + body, _MAX_PARTS)[1:]:
            is_digest_item = content_type.lower().startswith("multipart/digest") and part.startswith(b"\n")
            yield from [part[1:]] if is_digest_item else _find_attachments(part, depth + 1)
