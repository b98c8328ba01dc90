"""Rewrites a sender's text so that mail clients detect no URL, host name, address or phone number in it."""

import re

# The separators of URLs, host names (IDNA treats four characters as a dot), addresses and UNC paths.
_SEPARATOR_RUN = re.compile(r"[.。．｡:@\\]++(?=\S)")
_WORD = re.compile(r"\S+")
_AMOUNT_OR_TIME = re.compile(r"[^\w\\@]?[\d,]+[.:]\d\d?[^\w/]?")
# Nine digits or more, so that dates stay readable.
_PHONE_NUMBER = re.compile(r"\d(?:[ ()/\u2010-\u2015-]{0,3}\d){8,}")
_PHONE_NUMBER_BREAK = re.compile(r"\D+|(?<=\d)(?=\d{4}(?:\d{4})?(?!\d))")


def defang_text(text: str) -> str:
    """Put brackets around separators: `x@www.example.org` becomes `x[@]www[.]example[.]org`."""
    return _PHONE_NUMBER.sub(_defang_phone_number, _WORD.sub(_defang_word, text))


def _defang_word(word: re.Match[str]) -> str:
    return word[0] if _AMOUNT_OR_TIME.fullmatch(word[0]) else _SEPARATOR_RUN.sub(r"[\g<0>]", word[0])


def _defang_phone_number(number: re.Match[str]) -> str:
    return _PHONE_NUMBER_BREAK.sub(r"[\g<0>]", number[0])
