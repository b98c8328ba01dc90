"""Microsoft Office and OpenDocument files, Outlook messages and TNEF (`winmail.dat`)."""

import html
import io
import re
import struct
from collections.abc import Iterable, Iterator
from typing import IO

lazy import olefile

from filterd.signals.attachments import limits
from filterd.signals.attachments.results import Finding, Indicator, Item, Member, Text, Url

_MACRO_FINDINGS = (
    Finding(Indicator.ATTACHMENT_MACRO, "contains a macro"),
    Finding(Indicator.RISKY_ATTACHMENT, "contains a macro"),
)
# Excel 4 macro sheets and OpenDocument's Basic. A VBA project is an OLE file, which is recognized under any name.
_MACRO_PART = re.compile(r"(?i)(?:.*/)?vbaProject\.bin|xl/macrosheets/.+|Basic/[^/]+/(?!script-lb)[^/]+\.xml")
_TEXT_PART = re.compile(r"word/document\d*\.xml|xl/sharedStrings\.xml|ppt/slides/slide\d+\.xml|content\.xml")
_MAX_PART_BYTES = 1 << 20
_PARAGRAPH_END = re.compile(r"</(?:\w+:p|si)>")
_XML_TAG = re.compile(r"<[^<>]*+>")
_EXTERNAL_TARGET = re.compile(r"""(?:Target|xlink:href)=["'](https?://[^"']++)""")

# MAPI properties of an Outlook message ([MS-OXMSG]), as stream names.
_BODY_STREAM = "__substg1.0_1000001F"
_ATTACHMENT_NAME_STREAMS = ("__substg1.0_3707001F", "__substg1.0_3704001F")
_ATTACHMENT_DATA_STREAM = "__substg1.0_37010102"
# An embedded file: size, type, label, source path, 8 bytes of flags and length, temporary path, content size.
_OLE_PACKAGE_HEADER = re.compile(rb".{6}([^\0]*+)\0([^\0]*+)\0.{8}[^\0]*+\0.{4}", re.DOTALL)

# [MS-OXTNEF]
_TNEF_HEADER_BYTES, _TNEF_CHECKSUM_BYTES = 6, 2
_TNEF_ATTRIBUTE = struct.Struct("<xHxxI")
_TNEF_ATTACHMENT_TITLE, _TNEF_ATTACHMENT_DATA = 0x8010, 0x800F


def check_package_names(names: Iterable[str]) -> Iterator[Finding]:
    if any(map(_MACRO_PART.fullmatch, names)):
        yield from _MACRO_FINDINGS


def read_package_part(name: str, stream: IO[bytes]) -> Iterator[Item]:
    """The text and external links in one member of a ZIP-based document."""
    is_text = _TEXT_PART.fullmatch(name)
    if is_text or name.endswith(".rels"):
        stream.seek(0)
        source = stream.read(_MAX_PART_BYTES).decode(errors="replace")
        yield from (Url(html.unescape(url)) for url in _EXTERNAL_TARGET.findall(source)[: limits.LINKS])
        if is_text:
            yield Text(html.unescape(_XML_TAG.sub("", _PARAGRAPH_END.sub("\n", source))))


def read_ole_file(content: bytes) -> Iterator[Item]:
    with olefile.OleFileIO(io.BytesIO(content)) as document:

        def read_string(path: list[str]) -> str:
            encoded = document.openstream(path).read() if document.exists(path) else b""
            return encoded.decode("utf-16-le", "replace").rstrip("\0")

        for path in document.listdir():
            *storages, name = path
            if name.upper() == "_VBA_PROJECT":
                yield from _MACRO_FINDINGS
            elif name == "EncryptedPackage":
                yield Finding(Indicator.ARCHIVE_ENCRYPTED, "is password-protected")
            elif name == _BODY_STREAM:
                yield Text(read_string(path))
            elif name == _ATTACHMENT_DATA_STREAM:
                names = (read_string([*storages, stream_name]) for stream_name in _ATTACHMENT_NAME_STREAMS)
                yield Member(next(filter(None, names), ""), document.openstream(path).read)
            elif name.lower() == "\x01ole10native":
                package = document.openstream(path).read()
                if header := _OLE_PACKAGE_HEADER.match(package):
                    file_name = (header[2] or header[1]).decode("latin-1").rpartition("\\")[2]
                    yield Member(file_name, io.BytesIO(package[header.end() :]).read)


def read_tnef(content: bytes) -> Iterator[Item]:
    offset = _TNEF_HEADER_BYTES
    while offset + _TNEF_ATTRIBUTE.size <= len(content):
        attribute, size = _TNEF_ATTRIBUTE.unpack_from(content, offset)
        offset += _TNEF_ATTRIBUTE.size
        if attribute == _TNEF_ATTACHMENT_TITLE:
            yield Member(content[offset : offset + size].decode("latin-1").rstrip("\0"))
        elif attribute == _TNEF_ATTACHMENT_DATA:
            yield Member("", io.BytesIO(content[offset : offset + size]).read)
        offset += size + _TNEF_CHECKSUM_BYTES
