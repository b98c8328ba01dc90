"""The messages in one file, whichever program stored them."""

import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import BinaryIO

from filterd.common.errors import FilterdError
from filterd.sources.decompression import CHUNK_SIZE, decompress_chunks, detect_codec
from filterd.sources.flags import apply_client_headers, apply_mbox_status
from filterd.sources.mailboxes import StoredMessage, check_message_size
from filterd.sources.mbox import FIELD_NAME, MMDF_DELIMITER, split_mbox, split_mmdf
from filterd.sources.wrappers import unwrap_spamassassin_report

DOVEADM_ADVICE = "read it through Dovecot, with `filterd train --mail-root doveadm:`"

_HEAD_SIZE = 1 << 16
_UTF_16_MARKS = (b"\xff\xfe", b"\xfe\xff")
# Blank lines before a header belong to the file. Before anything else they start a message that has no header.
_PREAMBLE = re.compile(
    rb"(?:\xef\xbb\xbf)?(?:\s*+Microsoft Mail Internet Headers Version [\d.]++)?(?:\s++(?=From |%b))?" % FIELD_NAME
)
_EMLX_HEADER = re.compile(rb"(\d{1,10}) *+\r?\n(?=From |%b)" % FIELD_NAME)
_EMLX_FLAGS = re.compile(rb"<key>flags</key>\s*+<integer>(\d{1,20})<")
_EMLX_READ, _EMLX_DELETED = 0x1, 0x2
_DBOX_HEADER = re.compile(rb"[12] [^\n]{0,100}+\n\x01\x02N[ 0-9a-fA-F]{10}([0-9a-fA-F]{16})[^\n]{0,100}+\n")
_MDBOX_METADATA = re.compile(rb"\n\x01\x03\n(?:[^\n]++\n)*?B")
_HEADER_END = re.compile(rb"\n\r?\n|\r\r")
_STANDARD_FIELD = re.compile(
    rb"(?:^|[\r\n])(?:from|to|subject|date|message-id|received|return-path|mime-version)[ \t]?:", re.IGNORECASE
)
_FIRST_LINE = re.compile(rb">?From |%b" % FIELD_NAME)
_UNSUPPORTED_FORMATS = {
    rb"PK\x03\x04": "a zip archive: unpack it first",
    rb"7z\xbc\xaf|Rar!\x1a": "a 7z or RAR archive: unpack it first",
    rb"(?s:.{257})ustar(?:\x0000|  \x00)": "a tar archive: unpack it first",
    rb"\x04\x22\x4d\x18": "compressed with LZ4: unpack it first",
    rb"\xd0\xcf\x11\xe0": "an Outlook message: save it as .eml first",
    rb"!BDN": "an Outlook mailbox: export it as an mbox first, as `readpst` does",
    rb"\xcf\xad\x12\xfe": "an Outlook Express mailbox: export it as an mbox first",
    rb"\x78\x9f\x3e\x22": "a TNEF (winmail.dat) file: save the message as .eml first",
    rb"BABYL OPTIONS:": "an Rmail Babyl file: convert it to an mbox with `M-x unrmail`",
    rb"\*mbx\*\r\n": "a UW IMAP mbx file: convert it with `mailutil`, or read it from an imaps:// URL",
    rb"CRYPTED\x03\x07": f"encrypted by Dovecot's mail_crypt: {DOVEADM_ADVICE}",
}
_UNSUPPORTED_MAGIC = re.compile(b"|".join(b"(%b)" % pattern for pattern in _UNSUPPORTED_FORMATS))


def read_file(name: str, file: BinaryIO, may_be_mbox: bool = True) -> Iterator[StoredMessage]:
    """Yield one message, or those of an mbox as `name`:N. `file` must return short reads only at its end."""
    head = file.read(_HEAD_SIZE)
    chunks = iter(()) if len(head) < _HEAD_SIZE else iter(lambda: file.read(CHUNK_SIZE), b"")
    if dbox := _DBOX_HEADER.match(head):
        content, end = _join_chunks(name, head, chunks), dbox.end() + int(dbox[1], 16)
        if _MDBOX_METADATA.match(content, end):
            raise FilterdError(f"{name} is an mdbox file, which does not say where its messages are: {DOVEADM_ADVICE}")
        head, may_be_mbox = content[dbox.end() : end], False
    if codec := detect_codec(head):
        chunks = decompress_chunks(name, codec, chain((head,), chunks))
        head = next(chunks, b"")
        if codec := detect_codec(head):
            raise FilterdError(f"{name} is compressed with {codec.name} a second time: unpack it first")
    if magic := _UNSUPPORTED_MAGIC.match(head):
        raise FilterdError(f"{name} is {list(_UNSUPPORTED_FORMATS.values())[(magic.lastindex or 1) - 1]}")
    if head.startswith(_UTF_16_MARKS):
        head = _join_chunks(name, head, chunks).decode("utf-16", "replace").encode()
    if preamble := _PREAMBLE.match(head):
        head = head[preamble.end() :]
    if emlx := _EMLX_HEADER.match(head):
        yield _parse_emlx(name, _join_chunks(name, head, chunks), emlx.end(), int(emlx[1]))
    elif head.startswith(MMDF_DELIMITER):
        yield from _number_messages(name, split_mmdf(name, chain((head,), chunks)))
    elif may_be_mbox and head.startswith(b"From "):
        chunks = chain((head,), chunks)
        if b"\n" not in head:
            chunks = (chunk.replace(b"\r", b"\n") for chunk in chunks)
        yield from _number_messages(name, split_mbox(name, chunks))
    else:
        yield _unwrap_message(StoredMessage(name, _join_chunks(name, head, chunks)))


def is_message(raw: bytes) -> bool:
    """Whether `raw` starts with a header that has one of RFC 5322's main fields."""
    end = _HEADER_END.search(raw, 0, _HEAD_SIZE)
    return bool(_FIRST_LINE.match(raw) and _STANDARD_FIELD.search(raw, 0, end.start() if end else _HEAD_SIZE))


def _unwrap_message(message: StoredMessage) -> StoredMessage:
    return apply_client_headers(message)._replace(raw=unwrap_spamassassin_report(message.raw))


def _parse_emlx(name: str, content: bytes, start: int, length: int) -> StoredMessage:
    """Apple Mail stores the message's length, the message, and a property list."""
    found = _EMLX_FLAGS.search(content, start + length)
    flags = int(found[1]) if found else _EMLX_READ
    raw = unwrap_spamassassin_report(content[start : start + length])
    return StoredMessage(name, raw, is_unread=not flags & _EMLX_READ, is_deleted=bool(flags & _EMLX_DELETED))


def _number_messages(name: str, raws: Iterator[bytes]) -> Iterator[StoredMessage]:
    first_raws = list(islice(raws, 2))
    for number, raw in enumerate(chain(first_raws, raws), 1):
        message = _unwrap_message(apply_mbox_status(StoredMessage(name, raw)))
        yield message._replace(name=f"{name}:{number}") if len(first_raws) > 1 else message


def _join_chunks(name: str, head: bytes, chunks: Iterable[bytes]) -> bytes:
    buffer = io.BytesIO(head)
    buffer.seek(0, io.SEEK_END)
    for chunk in chunks:
        buffer.write(chunk)
        check_message_size(name, buffer.tell())
    return buffer.getvalue()
