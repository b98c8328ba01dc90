"""From a message's parts to the text that its reader is shown."""

import re

from msgspec import Struct

from filterd.common.stages import Stages
from filterd.mail import limits
from filterd.mail.encoding.charsets import convert_to_utf_8
from filterd.mail.encoding.transfer import BASE64_DIGITS, decode_transfer_encoding
from filterd.mail.findings import Findings, create_findings
from filterd.mail.html.reader import HtmlReader
from filterd.mail.mime.parts import Part
from filterd.mail.text.buffer import TextBuffer

_META_CHARSET = re.compile(rb"""<meta[^>]{0,200}?charset=["']?([\w-]++)""", re.IGNORECASE)
TEXT_TYPES = ("text/plain", "text/html", "text/enriched")
_SOURCE_BYTES = 4 * limits.RAW_CHARACTERS
_SEGMENT_BYTES = 8192
_MIN_ENCODED_LINE_LENGTH = 50
_ALTERNATIVE_BYTES = 800
_ALTERNATIVE_WORDS = 12


class Body(Struct):
    source: bytes  # the start of the parts in UTF-8, with their tags
    visible: TextBuffer
    html: HtmlReader | None
    is_truncated: bool


def select_displayed_parts(parts: list[Part]) -> list[Part]:
    """The text parts on the reader's screen: of alternatives, the last with HTML, or else the last with text."""
    texts = [part for part in parts if part.content_type in TEXT_TYPES and not part.is_resource]
    if len(texts) == 1:
        return texts
    texts = texts or [part for part in parts if part.content_type.startswith("text/")]
    texts = [part for part in texts if part.is_inline] or texts
    chosen: dict[int, int] = {}
    for part in sorted(texts, key=lambda part: (len(part.content) > 2, part.content_type == "text/html")):
        chosen.update(part.branches)
    # Text beside a chosen branch may lie in an alternative of its own, which is why every level is checked.
    return [part for part in texts if chosen.items() >= set(part.branches)]


def read_body(parts: list[Part], findings: Findings, skip_quotes: bool = False) -> Stages[Body]:
    sources, is_cut = _decode_parts(parts, findings)
    yield

    html = HtmlReader(findings, skip_quotes) if any(is_html for _, is_html in sources) else None
    texts = [
        (html.read_document(source) if html and is_html else source.decode(), is_html) for source, is_html in sources
    ]
    yield

    visible = TextBuffer(findings, is_visible=True)
    for text, is_html in texts:
        visible.add_text(text, is_html)
    is_truncated = is_cut or visible.is_truncated
    if is_truncated and not visible.is_full:
        findings["LIMIT_REACHED"] = 1
    return Body(b"\n".join([source for source, _ in sources])[:_SOURCE_BYTES], visible, html, is_truncated)


def _decode_parts(parts: list[Part], findings: Findings) -> tuple[list[tuple[bytes, bool]], bool]:
    """Each part in UTF-8 with whether it is HTML, and whether `limits.BODY_BYTES` cut them short."""
    sources = []
    remaining_bytes, remaining_image_bytes = limits.BODY_BYTES, limits.INLINE_PICTURE_BYTES
    for part in parts:
        content, is_html = part.content, part.content_type == "text/html"
        if len(content) > remaining_bytes and is_html:
            content = _remove_inline_images(part, remaining_bytes, remaining_image_bytes)
            remaining_image_bytes -= len(part.content) - len(content)
        sources.append((decode_part_text(content[:remaining_bytes], part, findings), is_html))
        remaining_bytes -= len(content)
        if remaining_bytes < 0:
            break
    return sources, remaining_bytes < 0


def has_differing_alternative(parts: list[Part], displayed: list[Part], words: bytes) -> bool:
    """Whether the plain text that the reader is not shown says something else than `words` do."""
    undisplayed = (part for part in parts if part.branches and part.content_type == "text/plain" and part.is_inline)
    plain = next(undisplayed, None)
    if plain is None or any(part is plain for part in displayed):
        return False
    start = decode_transfer_encoding(plain.content[:_ALTERNATIVE_BYTES], plain.encoding, create_findings())
    sample = [word for word in dict.fromkeys(start.lower().split()) if len(word) > 3 and word.isalpha()]
    if len(sample) < _ALTERNATIVE_WORDS:
        return False
    shared = 0
    for word in sample[:_ALTERNATIVE_WORDS]:
        shared += words.find(word) >= 0
        if shared > _ALTERNATIVE_WORDS // 3:
            return False
    return True


def _remove_inline_images(part: Part, remaining_bytes: int, remaining_image_bytes: int) -> bytes:
    """A photograph pasted into HTML is megabytes of base64 without a space, which must not use up `remaining_bytes`."""
    content = part.content[: remaining_bytes + remaining_image_bytes + 1]
    kept = bytearray()
    start = 0
    while start < len(content) and len(kept) <= remaining_bytes and start - len(kept) < remaining_image_bytes:
        end = content.find(b"\n", start + _SEGMENT_BYTES, start + 2 * _SEGMENT_BYTES) + 1 or start + _SEGMENT_BYTES
        if not _is_image(content[start:end], part.encoding):
            kept += content[start:end]
        start = end
    return bytes(kept + content[start : start + remaining_bytes + 1])


def _is_image(segment: bytes, encoding: str) -> bool:
    if segment.count(b"\n") > len(segment) // _MIN_ENCODED_LINE_LENGTH:
        return False
    errors = create_findings()
    return not decode_transfer_encoding(segment, encoding, errors).translate(None, BASE64_DIGITS) and not errors


def decode_part_text(content: bytes, part: Part, findings: Findings) -> bytes:
    """`content`, which is from `part`, in UTF-8 with LF line ends."""
    data = decode_transfer_encoding(content, part.encoding, findings)
    charset = part.charset
    if not charset and part.content_type == "text/html" and (declared := _META_CHARSET.search(data, 0, 2000)):
        charset = declared[1].decode()
    text = convert_to_utf_8(data, charset, findings)
    return text.replace(b"\r\n", b"\n") if ord("\r") in text else text
