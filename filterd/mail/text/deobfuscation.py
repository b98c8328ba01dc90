"""Obfuscated words: `v1agr@`, `v-i-a-g-r-a` and `v i a g r a` all become `viagra`."""

import re
import string

import cython
from cython import Py_ssize_t, ulonglong

from filterd.mail.findings import Findings
from filterd.mail.text.confusables import SEPARATORS

if not cython.compiled:
    from filterd.common.buffers import create_buffer, find_byte, finish_buffer

LEET, LEET_LETTERS = b"@$013457", b"asoieast"
_FROM_LEET = bytes.maketrans(LEET, LEET_LETTERS)
# A text's shape has `a` for a letter, `*` for a substitute for one, `.` for a separator and `#` for anything else.
_SHAPES = {
    **dict.fromkeys(string.ascii_letters.encode(), b"a"),
    **dict.fromkeys(LEET, b"*"),
    **dict.fromkeys(SEPARATORS, b"."),
    ord(" "): b" ",
}
_SPACED_SHAPE = b" a a a a "
_OBFUSCATED_SHAPES = b"a*a|a**a|aaa* |aaa*#|a.a.a|a.aa.a"
_LEET_WORD = re.compile(rb'["(]?[a-z]++(?:[@$013457]{1,2}[a-z]++){0,3}[@$]?[.,!?:;)"]*+')
_SEPARATED_WORD = re.compile(rb'(["(]?)([a-z@$013]{1,3}(?:[-._*~^`+/|][a-z@$013]{1,3}){2,})([.,!?:;)"]*+)')
_MARKED_WORD = re.compile(rb'(?<![^ "(])(?!www\.)[a-z]++(?>[-._*~^`+/|][a-z]++)++(?=[.,!?:;)"]*+(?: |$))')
_SPACED_WORD = re.compile(rb'(?<![^ "(])[a-z](?> [a-z](?![^ .,!?:;)"])){3,}+')
_MIN_SPLIT_WORDS = 3  # from which on a single separator in a word is removed too

# The shapes are found by the shift-and algorithm, with one bit of state for each of their positions.
_PATTERNS = b"|" + _SPACED_SHAPE + b"|" + _OBFUSCATED_SHAPES + b"|"


def _find_pattern_bits(shape: bytes) -> int:
    one: int = 1  # not a C integer, which the shift would overflow
    return sum([one << index for index, byte in enumerate(_PATTERNS) if byte == shape[0]])


_FIRST_BITS = cython.declare(ulonglong, _find_pattern_bits(b"|") << 1)
_LAST_BITS = cython.declare(ulonglong, _find_pattern_bits(b"|") >> 1)
_SPACED_BIT = cython.declare(ulonglong, 1 << len(_SPACED_SHAPE))
_BITS_BY_SHAPE = {shape: _find_pattern_bits(shape) for shape in (b"a", b"*", b".", b" ", b"#")}
_BITS_BY_BYTE = cython.declare(
    "unsigned long long[256]", [_BITS_BY_SHAPE[_SHAPES.get(byte, b"#")] for byte in range(256)]
)


def convert_to_lower_case(text: bytes) -> bytes:
    """`text` is UTF-8, and a character that is cut off at its end is dropped."""
    if not text.isascii():
        # Most such text has no letters beyond ASCII, and converting it as `str` is ten times slower.
        buffer = create_buffer(len(text))
        source: cython.p_const_uchar = text
        target: cython.p_uchar = buffer
        length: Py_ssize_t = 0
        for position in range(len(text)):
            target[length] = source[position]
            length += source[position] >> 7
        non_ascii = finish_buffer(buffer, length)
        if non_ascii.decode("utf-8", "ignore").lower().encode() != non_ascii:
            return text.decode("utf-8", "ignore").lower().encode()
    return text.lower()


def deobfuscate_words(words: bytes, findings: Findings) -> bytes:
    """`words` is in lower case, with single spaces."""
    text: cython.p_const_uchar = words
    pieces: list[bytes] = []
    piece_start: Py_ssize_t = 0
    word_end: Py_ssize_t = -1  # of the last candidate
    has_spaced_word = False
    first_bits, last_bits = _FIRST_BITS, _LAST_BITS
    state: ulonglong = first_bits & _BITS_BY_BYTE[ord(" ")]
    for position in range(len(words) + 1):
        state = (state << 1 | first_bits) & _BITS_BY_BYTE[text[position] if position < len(words) else ord(" ")]
        if not state & last_bits:
            continue
        if state & _SPACED_BIT:
            has_spaced_word = True
        elif position > word_end:
            word_start: Py_ssize_t = words.rfind(b" ", 0, position) + 1
            word_end = find_byte(words, ord(" "), position, len(words))
            word_end = len(words) if word_end < 0 else word_end
            if 5 <= word_end - word_start <= 40 and (word := _deobfuscate_word(words[word_start:word_end], findings)):
                pieces += [words[piece_start:word_start], word]
                piece_start = word_end
    if pieces:
        words = b"".join([*pieces, words[piece_start:]])
        # Alone, `t.h.e` or `li.fe` could be an abbreviation or a domain.
        if findings.get("WORDS_SPLIT_BY_MARKS", 0) >= _MIN_SPLIT_WORDS:
            words = _MARKED_WORD.sub(lambda match: match[0].translate(None, SEPARATORS), words)
    if has_spaced_word:
        words, count = _SPACED_WORD.subn(lambda match: match[0][::2], words)
        findings["WORDS_SPLIT_BY_MARKS"] += count
    return words


@cython.cfunc
def _deobfuscate_word(word: bytes, findings: Findings) -> bytes:
    """The plain word, or nothing if `word` is not obfuscated."""
    if len(word) <= 14 and _LEET_WORD.fullmatch(word):
        findings["LEET_WORDS"] += 1
        return word.translate(_FROM_LEET)
    if match := _SEPARATED_WORD.fullmatch(word):
        prefix, separated, suffix = match.groups()
        letters = separated.translate(_FROM_LEET, SEPARATORS)
        if 4 <= len(letters) <= 0.67 * len(separated):
            findings["WORDS_SPLIT_BY_MARKS"] += 1
            return prefix + letters + suffix
    return b""
