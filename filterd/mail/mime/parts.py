"""A message's parts, found in one pass without recursion."""

import re

import cython
from cython import Py_ssize_t
from msgspec import Struct

from filterd.mail import limits
from filterd.mail.encoding.charsets import encode_header_bytes
from filterd.mail.encoding.lines import convert_to_lf
from filterd.mail.encoding.transfer import decode_header_value, decode_transfer_encoding
from filterd.mail.findings import Findings, create_findings
from filterd.mail.headers.fields import HeaderBlock, parse_parameters
from filterd.mail.memo import BoundedCache

if not cython.compiled:
    from filterd.common.buffers import find_byte, find_bytes

_MEDIA_TYPE = re.compile(r"(?<![\w.+-])([\w.+-]{1,40}) ?/ ?([\w.+-]{1,100})", re.ASCII)
_ENCLOSED_MESSAGES = ("message/rfc822", "message/global")
_MAX_NAME_LENGTH = 1000  # its end is kept, which says what kind of file it is
_MAX_ENCODING_RATIO = 4  # quoted-printable takes three bytes for one, and more for its line breaks


class Part(Struct):
    """A leaf of the MIME tree."""

    content_type: str
    charset: str
    encoding: str
    name: str
    is_inline: bool  # its disposition is not `attachment`
    branches: tuple[tuple[int, int], ...]  # each enclosing multipart/alternative's number, and its child's
    is_enclosed: bool  # inside an attached message
    content: bytes = b""  # in its transfer encoding
    is_resource: bool = False  # inside a multipart/related, but outside the root that its `start` parameter names
    is_displayed: bool = False  # as the message's body

    @property
    def encoded_size(self) -> int:
        return len(self.content)

    def read_content(self, max_bytes: int) -> bytes:
        """Up to `max_bytes` from the start of the content, without the transfer encoding."""
        encoded = self.content[: _MAX_ENCODING_RATIO * max_bytes + 100]
        return decode_transfer_encoding(encoded, self.encoding, create_findings())[:max_bytes]


@cython.final
@cython.cclass
class _Multipart:
    boundary: bytes
    part: Part
    depth: Py_ssize_t
    number: Py_ssize_t  # unique in the message
    child_starts: list[int]  # for each child so far, the number of leaves before it
    root_id: str  # the `start` parameter of multipart/related
    root_index: Py_ssize_t  # of the child that has that Content-ID, or -1

    def __init__(self, part: Part, options: dict[str, str], depth: Py_ssize_t, number: Py_ssize_t) -> None:
        self.boundary = encode_header_bytes(options.get("boundary", "")).rstrip()
        self.part, self.depth, self.number = part, depth, number
        self.child_starts = []
        self.root_id, self.root_index = options.get("start", "").strip("<> "), -1


@cython.final
@cython.cclass
class _Delimiter:
    start: Py_ssize_t
    end: Py_ssize_t
    multipart: _Multipart
    is_closing: cython.bint

    def __init__(self, start: Py_ssize_t, end: Py_ssize_t, multipart: _Multipart, is_closing: cython.bint) -> None:
        self.start, self.end, self.multipart, self.is_closing = start, end, multipart, is_closing


@cython.final
@cython.cclass
class PartParser:
    parts = cython.declare(list[Part], visibility="readonly")
    outline = cython.declare(list[str], visibility="readonly")
    _findings: Findings
    _remaining_fields: Py_ssize_t
    _remaining_header_bytes: Py_ssize_t
    _remaining_dashed_lines: Py_ssize_t
    _remaining_encoded_messages: Py_ssize_t

    def __init__(self, findings: Findings) -> None:
        self.parts = []
        self.outline = []  # every media type in order, containers too
        self._findings = findings
        self._remaining_fields = limits.FIELDS
        self._remaining_header_bytes = limits.HEADER_BYTES
        self._remaining_dashed_lines = limits.DASHED_LINES
        self._remaining_encoded_messages = limits.ENCODED_MESSAGES

    def parse_parts(self, data: bytes, block: HeaderBlock, is_enclosed: bool = False) -> None:
        """Collect the parts below `block`, the header block at the top of `data`."""
        stack: list[_Multipart] = []
        default_type = "text/plain"
        while len(self.outline) < limits.PARTS and len(stack) < limits.MIME_DEPTH:
            start: Py_ssize_t = block.body_start
            part, options = self._create_part(block.fields, default_type, _get_branches(stack), is_enclosed)
            content_type: str = part.content_type
            self.outline.append(content_type)
            default_type = "text/plain"
            if content_type in _ENCLOSED_MESSAGES and "base64" not in part.encoding and "quoted" not in part.encoding:
                is_enclosed = True
                block = self._read_part_headers(data, start, stack)
                continue
            opened: _Multipart | None = None
            if content_type.startswith("multipart/"):
                opened = _Multipart(part, options, len(stack), len(self.outline))
                stack.append(opened)
            delimiter = self._find_delimiter(data, start, len(data), stack)
            if delimiter is None or delimiter.multipart is not opened or delimiter.is_closing:
                part.content = data[start : len(data) if delimiter is None else delimiter.start]
                self._add_part(part)

            while delimiter is not None and delimiter.is_closing:
                self._close_multiparts(stack, delimiter.multipart.depth)
                delimiter = self._find_delimiter(data, delimiter.end, len(data), stack)
            if delimiter is None:
                if stack:
                    self._findings["MULTIPART_UNCLOSED"] = 1
                self._close_multiparts(stack, 0)
                return
            parent = delimiter.multipart
            self._close_multiparts(stack, parent.depth + 1)
            is_enclosed = parent.part.is_enclosed
            if parent.part.content_type == "multipart/digest":
                default_type = "message/rfc822"
            block = self._read_part_headers(data, delimiter.end, stack)
            if parent.root_id and block.fields.get("content-id", "").strip("<> ") == parent.root_id:
                parent.root_id, parent.root_index = "", len(parent.child_starts)
            parent.child_starts.append(len(self.parts))
        self._findings["LIMIT_REACHED"] = 1

    @cython.cfunc
    def _close_multiparts(self, stack: list[_Multipart], depth: Py_ssize_t) -> None:
        while len(stack) > depth:
            multipart: _Multipart = stack.pop()
            if multipart.root_index >= 0 and multipart.part.content_type == "multipart/related":
                starts = [*multipart.child_starts, len(self.parts)]
                root_start, root_end = starts[multipart.root_index], starts[multipart.root_index + 1]
                root_texts = [part for part in self.parts[root_start:root_end] if part.content_type.startswith("text/")]
                if sum([len(part.content) for part in root_texts]) > 2:
                    for part in self.parts[starts[0] : root_start] + self.parts[root_end:]:
                        part.is_resource = True

    @cython.cfunc
    def _read_part_headers(self, data: bytes, start: Py_ssize_t, stack: list[_Multipart]) -> HeaderBlock:
        end = min(len(data), start + self._remaining_header_bytes) if self._remaining_fields > 0 else start
        stop = end
        position = max(start - 1, 0)
        while (position := find_byte(data, ord("\n"), position, end) + 1) > 0:
            if data.startswith(b"\n", position, end):
                stop = position + 1
                break
            # A part may end before any blank line, and a boundary with a colon in it looks like one more field.
            if data.startswith(b"--", position, end):
                delimiter = self._find_delimiter(data, start, end, stack)
                stop = end if delimiter is None else max(start, delimiter.start + 1)
                break
        block = HeaderBlock(data, start, stop, self._findings, True)
        self._remaining_fields -= block.size
        self._remaining_header_bytes -= stop - start
        if stop == end < len(data):
            self._findings["LIMIT_REACHED"] = 1
        return block

    @cython.cfunc
    def _create_part(
        self, fields: dict[str, str], default_type: str, branches: tuple[tuple[int, int], ...], is_enclosed: bool
    ) -> tuple[Part, dict[str, str]]:
        content_type, options = _CONTENT_TYPES[fields.get("content-type", "")]
        disposition = fields.get("content-disposition", "")
        if "=" in disposition:
            options = parse_parameters(disposition) | options
        charset = options.get("charset", "")
        name = options.get("filename") or options.get("name")
        name = decode_header_value(name, charset, self._findings)[-_MAX_NAME_LENGTH:] if name else ""
        encoding = fields.get("content-transfer-encoding", "").lower()
        is_inline = disposition[:10].lower() != "attachment"
        return Part(content_type or default_type, charset, encoding, name, is_inline, branches, is_enclosed), options

    @cython.cfunc
    def _add_part(self, part: Part) -> None:
        if part.content_type.startswith("multipart/"):
            self._findings["BOUNDARY_MISSING"] = 1
            part.content_type = "text/plain"
        if part.content_type not in _ENCLOSED_MESSAGES:
            self.parts.append(part)
        elif self._remaining_encoded_messages:
            self._remaining_encoded_messages -= 1
            enclosed = decode_transfer_encoding(part.content[: limits.BODY_BYTES], part.encoding, self._findings)
            enclosed = convert_to_lf(enclosed)
            self.parse_parts(enclosed, self._read_part_headers(enclosed, 0, []), True)
        else:
            self._findings["LIMIT_REACHED"] = 1

    @cython.cfunc
    def _find_delimiter(
        self, data: bytes, start: Py_ssize_t, end: Py_ssize_t, stack: list[_Multipart]
    ) -> _Delimiter | None:
        position = max(start - 1, 0)
        while stack and (line_start := find_bytes(data, b"\n--", position, end)) >= 0:
            self._remaining_dashed_lines -= 1
            if self._remaining_dashed_lines < 0:
                self._findings["LIMIT_REACHED"] = 1
                break
            position = find_byte(data, ord("\n"), line_start + 3, end)
            position = end if position < 0 else position
            line = data[line_start + 3 : position].rstrip()
            multipart = _find_multipart(stack, line)
            is_closing = multipart is None and line.endswith(b"--")
            if is_closing:
                multipart = _find_multipart(stack, line[:-2])
            if multipart is not None and multipart.boundary:
                return _Delimiter(line_start, min(position + 1, len(data)), multipart, is_closing)
        return None


def _parse_content_type(value: str) -> tuple[str, dict[str, str]]:
    media_type = _MEDIA_TYPE.search(value.partition(";")[0])
    return "/".join(media_type.groups()).lower() if media_type else "", parse_parameters(value)


_CONTENT_TYPES = BoundedCache(_parse_content_type, max_size=512, max_key_length=200)


@cython.cfunc
def _find_multipart(stack: list[_Multipart], boundary: bytes) -> _Multipart | None:
    multipart: _Multipart
    for multipart in reversed(stack):
        if multipart.boundary == boundary:
            return multipart
    return None


@cython.cfunc
def _get_branches(stack: list[_Multipart]) -> tuple[tuple[int, int], ...]:
    if not stack:
        return ()
    parent: _Multipart = stack[-1]
    if parent.part.content_type == "multipart/alternative":
        return (*parent.part.branches, (parent.number, len(parent.child_starts)))
    return parent.part.branches
