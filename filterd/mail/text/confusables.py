"""Normalizes confusable and invisible characters, without changing text in non-Latin scripts."""

import re
import unicodedata

import cython
from anyascii import anyascii
from cython import Py_ssize_t

from filterd.mail.findings import Findings
from filterd.mail.memo import BoundedCache

# What is put between the letters of a word.
SEPARATORS = b".-_*~^'`+/|"
# Fillers that count as letters or symbols, but show nothing. Format characters are found by category.
_FILLERS = "\u034f\u115f\u1160\u17b4\u17b5\u180b\u180c\u180d\u3164\uffa0"
_CYRILLIC, _CYRILLIC_AS_LATIN = "аеорсухкАВЕКМНОРСТХУ", "aeopcyxkABEKMHOPCTXY"
_TO_CYRILLIC = str.maketrans(_CYRILLIC_AS_LATIN, _CYRILLIC)
_TO_LATIN = str.maketrans(
    _CYRILLIC + "іјѕԁһӏԛԝѵпгтмвньёїІЈЅԌӀԚԜ" + "αβεικνορτυχγωηςϲϳΑΒΕΖΗΙΚΜΝΟΡΤΥΧϹ" + "օսոհցզ" + "ᎪᏴᏟᎠᎬᏀᎻᎫᏦᏞᎷᏢᏒᏚᎢᏙᎳᏃ",
    _CYRILLIC_AS_LATIN
    + "ijsdhlqwvnrtmbhbeiIJSGIQW"
    + "abeikvoptuxywnccjABEZHIKMNOPTYXC"
    + "ounhgq"
    + "ABCDEGHJKLMPRSTVWZ",
)
_NON_LATIN_LETTERS = "\u0370-\u058f\u13a0-\u13ff"
_NON_LATIN = re.compile(f"[{_NON_LATIN_LETTERS}]")
_WORD_WITH_NON_LATIN = re.compile(
    f"(?<![a-zA-Z])[a-zA-Z]{{0,30}}+[{_NON_LATIN_LETTERS}][a-zA-Z{_NON_LATIN_LETTERS}]{{0,30}}"
)
_LATIN = re.compile("[a-zA-Z]")
_MIXED = re.compile(f"[a-zA-Z](?:[{_NON_LATIN_LETTERS}]|(?<=[{_NON_LATIN_LETTERS}].))")
_ASCII = bytes(range(128))
_COMBINING = re.compile("[\u0300-\u036f\u1100-\u11ff\u3099\u309a]")
_LONG_MARK_RUN = re.compile(r"([^\w\0-\x7f]{30})[^\w\0-\x7f]++")
# Styled letters: mathematical, squared, circled, small capitals and full width. Accented letters are not.
_STYLED = re.compile("[\U0001d400-\U0001d7ff\U0001f130-\U0001f189\u24b6-\u24e9\u1d00-\u1d22\uff41-\uff5a]")
_GAP = "\u200b"
# Other scripts need joiners between their letters.
_GAP_IN_WORD = re.compile(f"{_GAP}(?<=[a-zA-Z]{_GAP}){_GAP}*+(?=[a-zA-Z])")


def _compute_replacement(character: str) -> str:
    category = unicodedata.category(character)
    if (
        category == "Cf"
        or character in _FILLERS
        or "\ufe00" <= character <= "\ufe0f"
        or "\u0300" <= character <= "\u036f"
    ):
        return ""
    if category[0] == "Z" or character == "\u2800":
        return " "
    name = unicodedata.name(character, "")
    if "LATIN" in name or name.startswith("MATHEMATICAL") or "\u2010" <= character <= "\u2026":
        return anyascii(character)
    compatible = unicodedata.normalize("NFKC", character)
    return compatible if len(compatible) == 1 else character


_REPLACEMENTS = BoundedCache(_compute_replacement, max_size=16384, max_key_length=1)
_KNOWN = cython.declare(cython.int, 1)
_IS_REPLACED = cython.declare(cython.int, 2)
_IS_INVISIBLE = cython.declare(cython.int, 4)
_IS_STYLED = cython.declare(cython.int, 8)
_IS_COMBINING = cython.declare(cython.int, 16)
_IS_NON_LATIN = cython.declare(cython.int, 32)
_FLAGS = cython.declare(bytearray, bytearray(0x20000))  # by code point, filled on first use


def normalize_confusables(text: str, findings: Findings) -> str:
    """Remove invisible characters and the accents of Latin letters, and convert mixed-script words to one script."""
    if text.isascii():
        return text
    flags = _get_text_flags(text)
    if flags & _IS_COMBINING:
        # Normalization takes quadratic time on a long run of combining marks.
        text = unicodedata.normalize("NFC", _LONG_MARK_RUN.sub(r"\1", text))
        flags = _get_text_flags(text)
    result = _replace_characters(text, findings) if flags & (_IS_REPLACED | _IS_STYLED) else text
    return _unify_scripts(result, text, findings) if flags & _IS_NON_LATIN else result


@cython.cfunc
def _get_text_flags(text: str) -> cython.int:
    flags: cython.int = 0
    for character in text:
        if character > "\x7f":
            flags |= _get_flags(ord(character))
    return flags


@cython.cfunc
def _get_flags(code_point: cython.int) -> cython.int:
    if code_point < len(_FLAGS) and _FLAGS[code_point]:
        return _FLAGS[code_point]
    character = chr(code_point)
    replacement = _REPLACEMENTS[character]
    flags: cython.int = _KNOWN
    flags |= _IS_REPLACED if replacement != character else 0
    flags |= _IS_INVISIBLE if not replacement and character != "\xad" else 0  # a soft hyphen belongs inside a word
    flags |= _IS_STYLED if _STYLED.match(character) else 0
    flags |= _IS_COMBINING if _COMBINING.match(character) else 0
    flags |= _IS_NON_LATIN if _NON_LATIN.match(character) else 0
    if code_point < len(_FLAGS):
        _FLAGS[code_point] = flags
    return flags


@cython.cfunc
def _replace_characters(text: str, findings: Findings) -> str:
    pieces: list[str] = []
    start: Py_ssize_t = 0
    styled_count: Py_ssize_t = 0
    has_invisible = False
    position: Py_ssize_t = -1
    for character in text:
        position += 1  # with `enumerate`, Cython would create an object for each character
        if character <= "\x7f":
            continue
        flags = _get_flags(ord(character))
        styled_count += flags & _IS_STYLED != 0
        if flags & _IS_REPLACED:
            if position > start:
                pieces.append(text[start:position])
            pieces.append(_GAP if flags & _IS_INVISIBLE else _REPLACEMENTS[text[position : position + 1]])
            has_invisible = has_invisible or flags & _IS_INVISIBLE != 0
            start = position + 1
    pieces.append(text[start:])
    text = "".join(pieces)
    if styled_count:
        findings["STYLED_LETTERS"] += styled_count
    if has_invisible:
        findings["INVISIBLE_CHARACTERS"] += len(_GAP_IN_WORD.findall(text))
        text = text.replace(_GAP, "")
    return text


def _remove_ascii(text: str) -> str:
    return text.encode().translate(None, _ASCII).decode()


def _unify_scripts(text: str, original: str, findings: Findings) -> str:
    # The text is Latin when none of its non-Latin letters lacks a Latin homoglyph, within 10%.
    sample = "".join(_NON_LATIN.findall(_remove_ascii(original), 0, 1000))
    is_latin_text = len(_remove_ascii(sample.translate(_TO_LATIN))) * 10 < len(sample)
    if not (is_latin_text or _MIXED.search(text)):
        return text

    def convert_word(match: re.Match[str]) -> str:
        word = match[0]
        mixed = _LATIN.search(word)
        if not (mixed or is_latin_text):
            return word
        latin, cyrillic = word.translate(_TO_LATIN), word.translate(_TO_CYRILLIC)
        if not _LATIN.search(cyrillic) and not (is_latin_text and latin.isascii()):
            folded = cyrillic
        else:
            folded = latin if latin.isascii() else word
        if mixed and folded != word and len(word) > 2:
            findings["LOOK_ALIKE_LETTERS"] += 1
        return folded

    return _WORD_WITH_NON_LATIN.sub(convert_word, text)
