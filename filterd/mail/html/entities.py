"""HTML character references."""

from html import unescape
from html.entities import html5

import cython
from cython import Py_ssize_t

from filterd.mail.memo import store_bounded

_MAX_NAME_LENGTH = cython.declare(Py_ssize_t, 32)
_MAX_DIGITS = 16  # no code point has more, and `int` rejects thousands
_CHARACTERS = cython.declare(dict[str, str], {})


def resolve_entities(text: str, is_attribute: bool = False) -> str:
    """In an attribute, a name without its semicolon is literal before "=" or a letter, as in `?a=1&copy=2`."""
    position: Py_ssize_t = text.find("&")
    if position < 0:
        return text
    pieces: list[str] = []
    start: Py_ssize_t = 0
    while position >= 0:
        end = _find_reference_end(text, position + 1)
        reference = text[position:end]
        is_literal = is_attribute and not reference.startswith("&#") and reference[1:] not in html5
        if not (is_literal or (is_attribute and text.startswith("=", end) and reference[-1].isalpha())):
            if position > start:
                pieces.append(text[start:position])
            character = _CHARACTERS.get(reference)
            pieces.append(_resolve_reference(reference) if character is None else character)
            start = end
        position = text.find("&", end)
    pieces.append(text[start:])
    return "".join(pieces)


@cython.cfunc
def _find_reference_end(text: str, start: Py_ssize_t) -> Py_ssize_t:
    end = start
    limit = min(len(text), start + _MAX_NAME_LENGTH)
    if end < len(text) and text[end] == "#":
        end, limit = end + 1, len(text)
    while end < limit and ("a" <= text[end] <= "z" or "0" <= text[end] <= "9" or "A" <= text[end] <= "Z"):
        end += 1
    return end + 1 if end < len(text) and text[end] == ";" else end


@cython.cfunc
def _resolve_reference(reference: str) -> str:
    if len(reference) > _MAX_NAME_LENGTH + 2:
        prefix_length = 3 if reference[2] in "xX" else 2
        digits = reference[prefix_length:].lstrip("0")
        return unescape(f"{reference[:prefix_length]}0{digits[:_MAX_DIGITS]}") + digits[_MAX_DIGITS:]
    character = " " if reference == "&nbsp;" else unescape(reference)
    store_bounded(_CHARACTERS, reference, character, 2048)
    return character
