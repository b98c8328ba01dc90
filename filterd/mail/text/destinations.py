"""URLs and phone numbers in running text."""

import re

import cython
from cython import Py_ssize_t

from filterd.mail import limits

_URL = re.compile(
    r"(?ai:https?://|ftp://|(?<![/\w.@])www\.)(?:\[[0-9a-fA-F:.]++\])?"
    r"""[^\s<>"')\]«»‘-‟…、「-』（），]{0,2000}+"""
)
_NOT_PHONE_NUMBER = re.compile(
    r"\d{4}([-./])\d\d?\1\d\d?\b|\d\d?([-./])\d\d?\2\d{4}\b"  # a date
    r"|\d{1,3}(?:\.\d{1,3}){3}$|\d{1,3}(?:\.\d{3})++$|\d++\.\d++$"  # an IPv4 address or an amount
)
_DIGIT_GROUP = re.compile(r"[0-9]++")
_FROM_LOOKALIKE_LETTERS = str.maketrans("OoIl", "0011")
_CALL_WORD = re.compile(r"(?i)\b(?:call|tel|phone|dial|whatsapp|helpline|hotline|mobile|toll|sms|fax)")
_MAX_PHONE_NUMBERS = 20
_MAX_PHONE_CANDIDATES = 1000


def find_urls(text: str) -> list[str]:
    """The first `limits.LINKS` distinct URLs that a mail client makes clickable, without trailing punctuation."""
    urls: dict[str, bool] = {}
    url_end: Py_ssize_t = 0
    position: Py_ssize_t = -1
    for character in text:
        position += 1  # with `enumerate`, Cython would create an object for each character
        if character not in ":." or not 3 <= position < len(text) - 1:
            continue
        if character == ":" and text[position + 1] == "/":
            start = position - (5 if text[position - 1] in "sS" else 3 if text[position - 3] in "fF" else 4)
        elif character == "." and text[position - 1] in "wW" and text[position - 2] in "wW":
            start = position - 3
        else:
            continue
        if start >= url_end and (match := _URL.match(text, start)):
            url_end = match.end()
            url: str = match[0].rstrip(".,;:!?")
            if len(url) > 3 and not url.endswith("://"):
                urls["http://" + url if url[0] in "wW" else url] = True
            if len(urls) >= limits.LINKS:
                break
    return list(urls)


def find_phone_numbers(text: str) -> list[str]:
    """The distinct phone numbers in `text`, as digits. `O` and `l` among digits are read as 0 and 1."""
    numbers: dict[str, bool] = {}
    remaining_candidates: Py_ssize_t = _MAX_PHONE_CANDIDATES
    position: Py_ssize_t = 0
    while position < len(text) and remaining_candidates:
        if not "0" <= text[position] <= "9":
            position += 1
            continue
        start = end = position
        digit_count = 0
        while position < len(text) and position - end <= 3:
            character = text[position]
            is_lookalike: cython.bint = character in "OoIl" and (
                position == end or (position + 1 < len(text) and text[position + 1] in "0123456789O")
            )
            if "0" <= character <= "9" or is_lookalike:
                digit_count += 1
                end = position + 1
            elif character not in " -.()[]{}_~*/":
                break
            position += 1
        if 9 <= digit_count <= 15:
            remaining_candidates -= 1
            if number := _parse_phone_number(text, start, end):
                numbers[number] = True
    return list(numbers)[:_MAX_PHONE_NUMBERS]


@cython.cfunc
def _parse_phone_number(text: str, start: Py_ssize_t, end: Py_ssize_t) -> str:
    before, after = text[max(start - 40, 0) : start], text[end : end + 2]
    previous = before[-1:]
    if previous.isalnum() or previous in ("#", "$", "=", "/", "_", "%") or after[:1].isalnum() or after[:1] == "@":
        return ""
    if (previous in ("-", ".") and before[-2:-1].isalnum()) or (after[:1] in "-:," and after[1:].isalnum()):
        return ""  # part of a longer identifier
    candidate = text[start:end].translate(_FROM_LOOKALIKE_LETTERS)
    groups = _DIGIT_GROUP.findall(candidate)
    digits = "".join(groups)
    if _NOT_PHONE_NUMBER.match(candidate):
        return ""
    is_international = before.rstrip(" ([{").endswith("+")
    is_north_american = [len(group) for group in groups] in ([3, 3, 4], [1, 3, 3, 4]) and digits[:-10] in ("", "1")
    is_national = digits[0] == "0" and digits[1:3] != "00" and 2 <= len(groups) <= 5 and len(digits) <= 12
    return digits if is_international or is_north_american or is_national or _CALL_WORD.search(before) else ""
