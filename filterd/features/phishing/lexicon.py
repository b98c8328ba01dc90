"""The phrase lists in `phrases/`, matched in one pass by an Aho-Corasick automaton.

A list has `[concept]` headings, each followed by lines of comma-separated phrases in any language. Phrases are written
as `normalize_text` returns them: lower case, without accents or punctuation, and with 0 for every digit. `{a/b}`
expands to alternatives. A phrase matches whole words, or a word prefix if it ends in `*`. A phrase in a non-Latin
script matches anywhere.
"""

import re
import string
from functools import cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

from ahocorasick_rs import BytesAhoCorasick, Implementation

from filterd.features.phishing.brands import BRAND_PHRASES

Match = tuple[int, int, int]  # pattern index, start offset, end offset

BRAND_CONCEPT = "brand"

_ALTERNATIVES = re.compile(r"\{([^}]*)\}")
_NORMALIZATION_TABLE = bytes(
    byte if byte > 127 or chr(byte) in string.ascii_lowercase else ord("0" if chr(byte).isdigit() else " ")
    for byte in range(256)
)
_TYPOGRAPHIC_APOSTROPHE = "\u2019".encode()


class Lexicon(NamedTuple):
    automaton: BytesAhoCorasick
    phrases: list[str]  # by pattern index
    concepts: list[str]  # by pattern index


def normalize_text(folded_text: bytes) -> bytes:
    text = folded_text if folded_text.isascii() else folded_text.replace(_TYPOGRAPHIC_APOSTROPHE, b"")
    return b" %b " % text.replace(b"'", b"").translate(_NORMALIZATION_TABLE)


@cache
def load_lexicon() -> Lexicon:
    phrases, concepts = list(BRAND_PHRASES), [BRAND_CONCEPT] * len(BRAND_PHRASES)
    for path in sorted(Path(__file__).with_name("phrases").glob("*.txt")):
        for section in path.read_text(encoding="utf-8").split("\n[")[1:]:
            concept, _, lines = section.strip().partition("]\n")
            templates = lines.replace("\n", ", ").split(", ")
            expanded = dict.fromkeys(phrase for template in templates for phrase in _expand_template(template))
            phrases += expanded
            concepts += [concept] * len(expanded)
    patterns = [
        (f" {phrase[:-1]}" if phrase[-1] == "*" else f" {phrase} " if phrase.isascii() else phrase).encode()
        for phrase in phrases
    ]
    return Lexicon(BytesAhoCorasick(patterns, implementation=Implementation.ContiguousNFA), phrases, concepts)


def find_phrases(folded_text: bytes) -> list[Match]:
    """Return every occurrence of a phrase in `folded_text`, in order of its end offset."""
    return load_lexicon().automaton.find_matches_as_indexes(normalize_text(folded_text), overlapping=True)


def _expand_template(template: str) -> list[str]:
    if "{" not in template:
        return [template]
    choices = product(*[piece.split("/") for piece in _ALTERNATIVES.split(template)])
    return ["".join(choice).replace("  ", " ") for choice in choices]
