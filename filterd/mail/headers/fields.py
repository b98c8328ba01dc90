"""Header blocks, and the fields that filterd reads.

Until a value is decoded for display, it is a `str` (faster than `bytes`) in which each 8-bit byte is a surrogate.
"""

import re
from urllib.parse import unquote_to_bytes

import cython
from cython import Py_ssize_t

from filterd.common.buffers import build_byte_set
from filterd.mail import limits
from filterd.mail.encoding.charsets import decode_charset, encode_header_bytes
from filterd.mail.findings import Findings, create_findings
from filterd.mail.keywords import KeywordTable

if not cython.compiled:
    from filterd.common.buffers import copy_bytes, create_buffer, find_byte, find_bytes, finish_buffer, skip_bytes
    from filterd.mail.whitespace import unfold_field

# What the sender's side writes. A field added at or after delivery differs between training and serving, and
# may leak another filter's verdict. trace.py reads Received and Authentication-Results.
ALLOWLIST = frozenset(
    """from sender reply-to to cc subject date message-id in-reply-to references organization
    mime-version content-type content-transfer-encoding content-disposition content-language
    user-agent x-mailer x-mimeole x-priority x-msmail-priority importance thread-index
    list-id list-post list-unsubscribe list-unsubscribe-post mailing-list x-mailman-version precedence errors-to
    auto-submitted disposition-notification-to x-php-originating-script""".split()  # noqa: SIM905
)

_CONTENT_FIELD = re.compile(rb"\ncontent-t", re.IGNORECASE)
_PARAMETER = re.compile(
    r'(?<![\w*-])([\w-]++)(?:\*(\d{1,3}))?(\*?) ?= ?(?:"((?>[^"\\]++|\\.)*+)"?|([^; ]*+))', re.ASCII
)
_QUOTED_PAIR = re.compile(r"\\(.)")
_FILTER_TAG = re.compile(
    r"(?:[\[{(]|\*{1,9}) ?(?:possible |probable |suspected |likely )?(?:spam|junk)\b[-+ :=?!\d./*()]{0,16}[\]})*]:? ?",
    re.IGNORECASE,
)
_IS_IN_NAME = cython.declare(bytes, build_byte_set(bytes(range(ord("!"), ord("~") + 1)).replace(b":", b"")))
_MESSAGE_FIELDS = cython.declare(KeywordTable, KeywordTable({name: name for name in ALLOWLIST}))
_PART_FIELDS = cython.declare(KeywordTable, KeywordTable({name: name for name in (*ALLOWLIST, "content-id")}))


@cython.final
@cython.cclass
class HeaderBlock:
    """The allowlisted fields between `start` and `end`, unfolded, by lower-case name. `data` has LF line ends."""

    fields = cython.declare(dict[str, str], visibility="readonly")
    size = cython.declare(Py_ssize_t, visibility="readonly")
    body_start = cython.declare(Py_ssize_t, visibility="readonly")

    def __init__(
        self, data: bytes, start: Py_ssize_t, end: Py_ssize_t, findings: Findings, of_part: bool = False
    ) -> None:
        self.fields = {}
        self.size = 0  # the number of fields of any name
        if data.startswith(b"\n", start, end):
            self.body_start = start + 1
            return
        blank_line = find_bytes(data, b"\n\n", start, end)
        self.body_start = blank_line + 2 if blank_line >= 0 else end
        stop: Py_ssize_t = min(blank_line if blank_line >= 0 else end, start + limits.HEADER_BYTES)
        max_fields: Py_ssize_t = limits.FIELDS
        skips_invalid_lines = False
        names = _PART_FIELDS if of_part else _MESSAGE_FIELDS
        position = start
        while position <= stop:
            self.size += 1
            if self.size > max_fields:
                break
            field_end = _find_field_end(data, position, stop)
            name_end = _find_name_end(data, position, field_end)
            if name_end >= 0:
                key: str | None = names.get(data, position, name_end)
                if key is not None and key not in self.fields:
                    value = unfold_field(data, find_byte(data, ord(":"), name_end, field_end) + 1, field_end)
                    self.fields[key] = value.decode("ascii", "surrogateescape")
                elif key == "from" or key == "subject":
                    findings["HEADER_REPEATED"] = 1
            elif not (skips_invalid_lines or data.startswith((b"From ", b">From "), position, stop)):
                # Postfix starts the body at an invalid line. Inside a part it changes nothing, and clients read on.
                skips_invalid_lines = of_part and _CONTENT_FIELD.search(data, position, stop) is not None
                if not skips_invalid_lines:
                    self.size, self.body_start = self.size - 1, position
                    break
            position = field_end + 1
        if self.body_start - start > limits.FIELD_BYTES or self.size > max_fields:
            self._apply_limits(self.body_start - start, findings)

    def _apply_limits(self, length: int, findings: Findings) -> None:
        max_length = max(map(len, self.fields.values()), default=0)
        if length > limits.HEADER_BYTES or self.size > limits.FIELDS or max_length > limits.FIELD_BYTES:
            findings["LIMIT_REACHED"] = 1
            self.fields = {key: value[: limits.FIELD_BYTES] for key, value in self.fields.items()}


def read_raw_fields(raw: bytes, start: Py_ssize_t, names: KeywordTable) -> list[tuple[str, str]]:
    """The fields that are in `names`, still folded. Only LF ends a line, as for the MTA."""
    fields = []
    end: Py_ssize_t = min(len(raw), limits.HEADER_BYTES)
    while start < end:
        field_end = _find_field_end(raw, start, end)
        name_end = _find_name_end(raw, start, field_end)
        if name_end >= 0:
            if (name := names.get(raw, start, name_end)) is not None:
                value_start = find_byte(raw, ord(":"), name_end, field_end) + 1
                value_end = field_end - (raw[field_end - 1] == ord("\r"))
                fields.append((name, _decode_folded_value(raw, value_start, value_end)))
        elif not raw.startswith((b"From ", b">From "), start):
            break
        start = field_end + 1
    return fields


def remove_fields(raw: bytes, start: Py_ssize_t, end: Py_ssize_t, name_prefix: bytes) -> bytes:
    """`raw[start:end]` without the fields whose lower-case names start with `name_prefix`. Only LF ends a line."""
    result = create_buffer(end - start)
    length: Py_ssize_t = 0
    while start < end:
        field_end = min(_find_field_end(raw, start, end) + 1, end)
        if not (has_prefix(raw, start, field_end, name_prefix) and _find_name_end(raw, start, field_end) >= 0):
            length = copy_bytes(result, length, raw, start, field_end)
        start = field_end
    return finish_buffer(result, length)


@cython.ccall
def has_prefix(data: bytes, start: Py_ssize_t, end: Py_ssize_t, lower_case_prefix: bytes) -> cython.bint:
    """Whether `data[start:end]` starts with `lower_case_prefix`, in any case."""
    position = start
    while position < min(end, start + len(lower_case_prefix)):
        byte = data[position]
        if (byte | 0x20 if ord("A") <= byte <= ord("Z") else byte) != lower_case_prefix[position - start]:
            break
        position += 1
    return position - start == len(lower_case_prefix)


@cython.cfunc
def _find_field_end(data: bytes, position: Py_ssize_t, end: Py_ssize_t) -> Py_ssize_t:
    while (position := find_byte(data, ord("\n"), position, end)) >= 0:
        if position + 1 == end or data[position + 1] not in b" \t":
            return position
        position += 1
    return end


@cython.cfunc
def _find_name_end(data: bytes, start: Py_ssize_t, end: Py_ssize_t) -> Py_ssize_t:
    """The end of the field name at `start`, or -1 if the line is not a field."""
    name_end = position = skip_bytes(data, _IS_IN_NAME, start, end)
    while position < end and data[position] in b" \t":
        position += 1
    return name_end if start < name_end and position < end and data[position] == ord(":") else -1


@cython.cfunc
def _decode_folded_value(raw: bytes, start: Py_ssize_t, end: Py_ssize_t) -> str:
    """Each CRLF becomes LF."""
    result = create_buffer(max(end - start, 0))
    length: Py_ssize_t = 0
    while (position := find_bytes(raw, b"\r\n", start, end)) >= 0:
        length = copy_bytes(result, length, raw, start, position)
        start = position + 1
    return result[: copy_bytes(result, length, raw, start, end)].decode("ascii", "surrogateescape")


def parse_parameters(value: str) -> dict[str, str]:
    """The `name=value` pairs of a Content-* field, with RFC 2231 continuations joined and put into UTF-8."""
    parameters: dict[str, str] = {}
    extended: dict[str, list[tuple[int, str, str]]] = {}
    for name, index, is_encoded, quoted, bare in _PARAMETER.findall(value):
        text = _QUOTED_PAIR.sub(r"\1", quoted) if "\\" in quoted else quoted or bare
        if index or is_encoded:
            extended.setdefault(name.lower(), []).append((int(index or 0), is_encoded, text))
        else:
            parameters.setdefault(name.lower(), text)
    for name, segments in extended.items():
        segments.sort()
        index, is_encoded, first = segments[0]
        charset = ""
        if is_encoded and first.count("'") >= 2:
            charset, _, first = first.split("'", 2)
            segments[0] = (index, is_encoded, first)
        joined = b"".join(
            unquote_to_bytes(encode_header_bytes(text)) if is_encoded else encode_header_bytes(text)
            for _, is_encoded, text in segments
        )
        parameters[name] = (
            decode_charset(joined, charset, create_findings()).encode().decode("ascii", "surrogateescape")
        )
    return parameters


def strip_filter_tag(subject: str) -> str:
    """Drop `[SPAM]`, `***SPAM***` and their like, which another filter wrote."""
    lowered = subject.lower()
    return _FILTER_TAG.sub("", subject).strip() if "spam" in lowered or "junk" in lowered else subject
