"""Base64, quoted-printable, uuencoding and RFC 2047 encoded words, decoded as leniently as a mail client does."""

import binascii
import re
import string

import cython
from cython import Py_ssize_t

from filterd.mail import limits
from filterd.mail.encoding.charsets import decode_charset, encode_header_bytes
from filterd.mail.findings import Findings

if not cython.compiled:
    from filterd.common.buffers import copy_bytes, create_buffer, find_byte, finish_buffer

BASE64_DIGITS = f"{string.ascii_letters}{string.digits}+/".encode()
_NOT_BASE64 = bytes(set(range(256)) - set(BASE64_DIGITS + b"="))
_HEX_VALUES = cython.declare(bytes, bytes([int(chr(b), 16) if chr(b) in string.hexdigits else 16 for b in range(256)]))
_UUENCODED_LINE = re.compile(rb"(?m)^[!-M][ -`]{2,}+$")
_ENCODED_WORD = re.compile(r"=\?([^?\s]{0,60}+)\?([bBqQ])\?([^?]*+)\?=(?: (?==\?))?")


def decode_transfer_encoding(data: bytes, encoding: str, findings: Findings) -> bytes:
    """`data` has LF line ends."""
    if "base64" in encoding:
        return _decode_base64(data, findings)
    if "quoted-printable" in encoding:
        return _decode_quoted_printable(data)
    if "uue" in encoding and (lines := _UUENCODED_LINE.findall(data)):
        # The first character gives the length, and `a2b_uu` rejects a line with more. "M" is the maximum.
        return b"".join([binascii.a2b_uu(b"M" + line[1:61])[: line[0] - 32] for line in lines])
    return data


@cython.cfunc
def _decode_quoted_printable(data: bytes) -> bytes:
    """Unlike `binascii.a2b_qp`, this accepts whitespace after a soft line break's "=", as RFC 2045 requires."""
    result = create_buffer(len(data))
    length: Py_ssize_t = 0
    start: Py_ssize_t = 0
    while (position := find_byte(data, ord("="), start, len(data))) >= 0:
        length = copy_bytes(result, length, data, start, position)
        start = end = position + 1
        if start + 1 < len(data) and (_HEX_VALUES[data[start]] | _HEX_VALUES[data[start + 1]]) < 16:
            result[length] = _HEX_VALUES[data[start]] * 16 + _HEX_VALUES[data[start + 1]]
            length, start = length + 1, start + 2
            continue
        while end < len(data) and data[end] in b" \t":
            end += 1
        if end < len(data) and data[end] == ord("\n"):
            start = end + 1
        elif start < len(data):
            result[length] = ord("=")
            length += 1
            start += data[start] == ord("=")
    return finish_buffer(result, copy_bytes(result, length, data, start, len(data)))


@cython.cfunc
def _decode_base64(data: bytes, findings: Findings) -> bytes:
    try:
        return binascii.a2b_base64(data, ignorechars=b" \t\n")
    except binascii.Error:
        findings["BASE64_BROKEN"] = 1
    pieces = data.translate(None, _NOT_BASE64).split(b"=", limits.BASE64_PIECES)
    if len(pieces) > limits.BASE64_PIECES:
        findings["LIMIT_REACHED"] = 1
        pieces.pop()
    # A single character encodes no whole byte.
    return b"".join([binascii.a2b_base64((piece[:-1] if len(piece) % 4 == 1 else piece) + b"==") for piece in pieces])


def decode_header_value(value: str, charset: str, findings: Findings) -> str:
    """A header's value as it is displayed. `charset` is assumed for 8-bit bytes outside encoded words."""
    if "=?" not in value:
        return value if value.isascii() else decode_charset(encode_header_bytes(value), charset, findings)
    runs: list[tuple[str, list[bytes]]] = []
    pieces = _ENCODED_WORD.split(value)  # text, then the charset, encoding and content of each word and the text after
    for index in range(0, len(pieces), 4):
        if index:
            label, encoding, data = pieces[index - 3], pieces[index - 2], encode_header_bytes(pieces[index - 1])
            decoded = _decode_base64(data, findings) if encoding in "bB" else binascii.a2b_qp(data, header=True)
            _extend_runs(runs, label.partition("*")[0].lower(), decoded)
        if pieces[index]:
            _extend_runs(runs, "", encode_header_bytes(pieces[index]))
    return "".join([decode_charset(b"".join(run), label, findings) for label, run in runs])


@cython.cfunc
def _extend_runs(runs: list[tuple[str, list[bytes]]], label: str, data: bytes) -> None:
    # Adjacent words in one charset are decoded together, since senders split characters between them.
    if not runs or runs[-1][0] != label:
        runs.append((label, []))
    runs[-1][1].append(data)
