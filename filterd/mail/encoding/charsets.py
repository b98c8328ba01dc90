"""Bytes to text, whatever the message claims about its charset."""

import codecs
import re
from encodings.aliases import aliases
from functools import cache

from filterd.mail.findings import Findings
from filterd.mail.memo import BoundedCache

# Python also has codecs that are no charsets, such as punycode, which takes quadratic time.
_CHARSET_CODECS = re.compile(r"utf_|iso|cp\d|mac_|koi8|euc_|gb|big5|shift_jis|hz|tis_|latin_1|ascii|johab")
# Mail clients read these labels as the larger charset that senders really use.
_SUPERSETS = {
    "ascii": "cp1252",
    "latin_1": "cp1252",
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "euc_kr": "cp949",
    "shift_jis": "cp932",
    "big5": "cp950",
    "tis_620": "cp874",
    "iso2022_jp": "iso2022_jp_ext",
}
_LABELS = {
    label.replace("_", "").replace(".", "").lower(): _SUPERSETS.get(codec, codec)
    for label, codec in [
        *aliases.items(),
        *((codec, codec) for codec in aliases.values()),
        ("koi8u", "koi8_u"),
        ("windows874", "cp874"),
        ("iso88598i", "iso8859_8"),
    ]
    if _CHARSET_CODECS.match(codec)
}
_SINGLE_BYTE = ("iso8859", "cp125", "cp8", "cp4")
_WIDE = ("utf_16", "utf_32")
_ASCII_INCOMPATIBLE = (*_WIDE, "iso2022", "utf_7", "hz")
_CODECS = BoundedCache(
    lambda label: _LABELS.get(re.sub(r"^x-|[\W_]", "", label[:40].lower())), max_size=256, max_key_length=40
)


def encode_header_bytes(value: str) -> bytes:
    """The bytes of a header's value."""
    return value.encode("ascii", "surrogateescape")


def decode_charset(data: bytes, label: str, findings: Findings) -> str:
    return convert_to_utf_8(data, label, findings).decode()


def convert_to_utf_8(data: bytes, label: str, findings: Findings) -> bytes:
    """The result is valid UTF-8, whatever `data` is and whichever charset `label` names."""
    codec = _CODECS[label]
    if codec is None:
        if label:
            findings["CHARSET_UNKNOWN"] = 1
    elif codec.startswith(_ASCII_INCOMPATIBLE):
        if not (codec.startswith(_WIDE) and data.isascii() and data.find(0) < 0):
            if codec == "utf_16" and not data.startswith((b"\xff\xfe", b"\xfe\xff")):
                codec = "utf_16_be" if data.startswith(b"\0") else "utf_16_le"
            # UTF-7 can spell lone surrogates.
            return data.decode(codec, "replace").encode(errors="replace")
        findings["CHARSET_WRONG"] = 1
    # Text in another charset is almost never valid UTF-8 by chance.
    if data.isascii() or _is_utf_8(data):
        return data
    if codec in (None, "utf_8"):
        findings["CHARSET_WRONG"] = 1
        codec = "utf_8" if _is_damaged_utf_8(data, is_declared=codec is not None) else None
    codec = codec or "cp1252"
    if codec.startswith(_SINGLE_BYTE):
        return codecs.charmap_decode(data, "strict", _build_decoding_table(codec))[0].encode()
    return data.decode(codec, "replace").encode()


@cache
def _build_decoding_table(codec: str) -> str:
    """With a table that has no gaps, a million unassigned bytes are not a million errors to handle."""
    return bytes(range(256)).decode(codec, "replace")


def _is_utf_8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True


def _is_damaged_utf_8(data: bytes, is_declared: bool) -> bool:
    valid = data.decode(errors="ignore")
    valid_bytes = len(valid.encode())
    return valid_bytes - len(valid) >= (1 if is_declared else len(data) - valid_bytes)
