"""Lures: what a message asks for, promises or threatens.

Legitimate mail uses every phrase in the lexicon, so a lure needs several concepts within one window of text. Windows
cover the whole text, so padding neither hides a lure nor dilutes it.
"""

from bisect import bisect_left
from functools import cache
from typing import NamedTuple

import cython
from cython import Py_ssize_t, ulonglong

from filterd.features.phishing.domains import parse_word_set
from filterd.features.phishing.lexicon import Match, load_lexicon

_WINDOW_BYTES = 2000
# A long newsletter has many windows, and so many chances of an accidental match.
_LATER_WINDOW_FACTOR = 0.8
_MIN_STRENGTH = 0.4


class Lure(NamedTuple):
    required_concepts: tuple[str, ...]  # at least one must occur
    min_points: float  # gives _MIN_STRENGTH
    full_points: float  # gives strength 1
    points: dict[str, float]  # by concept, for its first phrase
    context_concepts: tuple[str, ...] = ()  # if any are given, one of these must occur as well


class LureMatch(NamedTuple):
    strength: float
    phrases: dict[str, list[str]]  # by concept: all that its window has


_PRESSURE = {"threat": 1.5, "urgency": 1.0, "click": 0.5, "greeting": 1.0, "credentials": 2.5}
_LETTER = {"letter": 0.7, "reply_request": 0.6, "greeting": 0.7, "urgency": 0.3}
_PROMOTION = {"hype": 0.7, "affiliate": 1.0, "click": 0.3}
LURES = {
    "LURE_ACCOUNT": Lure(
        ("verify", "threat", "credentials", "payment", "expiry", "alarm"),
        2.5,
        5.5,
        _PRESSURE | {"verify": 1.5, "payment": 1.5, "expiry": 1.0, "alarm": 1.0, "account": 0.6},
        ("account", "verify", "credentials", "payment", "expiry"),
    ),
    "LURE_MAILBOX": Lure(
        ("mailbox",), 2.6, 5.0, _PRESSURE | {"mailbox": 1.7, "verify": 1.2, "expiry": 1.0, "account": 0.4}
    ),
    "LURE_DOCUMENT": Lure(("document",), 1.9, 4.5, _PRESSURE | {"document": 1.5, "threat": 0.7, "expiry": 0.5}),
    "LURE_PARCEL": Lure(("parcel_problem",), 2.4, 4.5, _PRESSURE | {"parcel_problem": 1.6, "parcel": 0.8}, ("parcel",)),
    "LURE_CALLBACK": Lure(
        ("charge",),
        3.6,
        5.0,
        {"charge": 1.2, "dispute": 1.5, "call": 1.2, "urgency": 0.5, "greeting": 0.5},
        ("dispute",),
    ),
    "LURE_FORTUNE": Lure(("fortune",), 2.6, 6.5, _LETTER | {"fortune": 1.0}),
    "LURE_LOAN": Lure(("loan",), 2.5, 5.0, _LETTER | {"loan": 1.3, "outreach": 0.5}),
    "LURE_FAVOR": Lure(("transfer", "favor"), 3.0, 5.0, {"favor": 1.0, "transfer": 1.5, "urgency": 0.5}),
    "LURE_EXTORTION": Lure(("extortion",), 3.5, 6.5, {"extortion": 1.0, "ransom": 1.5, "urgency": 0.5}),
    "LURE_PRIZE": Lure(("prize",), 2.2, 5.5, _PROMOTION | {"prize": 1.0, "greeting": 0.7, "urgency": 0.4}),
    "LURE_CRYPTO": Lure(("crypto",), 2.6, 6.0, {"crypto": 0.9, "prize": 0.6, "income": 0.8, "greeting": 0.7}),
    "LURE_INCOME": Lure(("income",), 2.2, 5.0, _PROMOTION | {"income": 1.1, "crypto": 0.5, "reply_request": 0.4}),
    "LURE_PILLS": Lure(("pills",), 2.0, 4.0, _PROMOTION | {"pills": 1.0, "dating": 0.5, "hype": 0.4}),
    "LURE_DATING": Lure(("dating",), 2.0, 4.5, {"dating": 1.0, "affiliate": 0.7}),
    "LURE_HEALTH": Lure(("health",), 2.4, 5.5, _PROMOTION | {"health": 0.9}),
    "LURE_GAMBLING": Lure(("gambling",), 2.8, 5.0, {"gambling": 1.1, "prize": 0.4, "affiliate": 1.0}),
    "LURE_COUNTERFEIT": Lure(("counterfeit",), 2.4, 4.5, _PROMOTION | {"counterfeit": 1.2}),
    "LURE_SALES_PITCH": Lure(
        ("service", "outreach"), 2.5, 6.0, {"service": 0.9, "outreach": 0.75, "greeting": 0.7, "reply_request": 0.3}
    ),
    "LURE_GADGET": Lure(("hype",), 2.6, 5.5, {"hype": 0.9, "affiliate": 1.2}),
}
# Multipliers by the number of distinct phrases. Synonyms add little; more phrases on one topic add more.
_SYNONYM_MULTIPLIERS = (0.0, 1.0, 1.35, 1.6)
_TOPIC_MULTIPLIERS = (0.0, 1.0, 2.0, 3.0, 3.8, 4.5, 5.1, 5.6, 6.0)
_SYNONYM_CONCEPTS = parse_word_set(
    """account affiliate alarm call charge click credentials dispute expiry greeting parcel payment ransom threat
    transfer urgency verify"""
)


@cython.final
@cython.cclass
class _Concept:
    """A concept's part in each lure, in a form that compiled code reads without hashing."""

    multipliers: tuple[float, ...]
    points: list[tuple[int, float]]  # with the index of each lure that has any
    required_by: ulonglong  # a bit for each lure
    context_of: ulonglong

    def __init__(self, name: str) -> None:
        self.multipliers = _SYNONYM_MULTIPLIERS if name in _SYNONYM_CONCEPTS else _TOPIC_MULTIPLIERS
        lures = list(enumerate(LURES.values()))
        self.points = [(number, lure.points[name]) for number, lure in lures if name in lure.points]
        self.required_by = sum([1 << number for number, lure in lures if name in lure.required_concepts])
        self.context_of = sum(
            [1 << number for number, lure in lures if name in lure.context_concepts or not lure.context_concepts]
        )


_LURE_ITEMS = cython.declare(list[tuple[str, Lure]], list(LURES.items()))  # at most 31, as each has a bit
_MIN_POINTS = cython.declare(cython.double, min([lure.min_points for lure in LURES.values()]))


@cache
def _load_concepts() -> list[_Concept]:
    """By pattern index."""
    names = load_lexicon().concepts
    concepts = {name: _Concept(name) for name in set(names)}
    return [concepts[name] for name in names]


def find_lures(matches: list[Match]) -> dict[str, LureMatch]:
    """Return each lure that the phrases in `matches` make up, with its best window. Windows overlap by half."""
    lures: dict[str, LureMatch] = {}
    if len(matches) < 2:
        return lures
    end_offsets = [match[2] for match in matches]
    previous_end = 0
    for offset in range(0, max(end_offsets[-1] - _WINDOW_BYTES // 2, 1), _WINDOW_BYTES // 2):
        start, end = bisect_left(end_offsets, offset), bisect_left(end_offsets, offset + _WINDOW_BYTES + 1)
        if end > previous_end and end - start > 1:
            _score_window(matches[start:end], _LATER_WINDOW_FACTOR if offset else 1.0, lures)
        previous_end = end
    return lures


@cython.cfunc
def _score_window(matches: list[Match], factor: cython.double, lures: dict[str, LureMatch]) -> cython.int:
    """Add to `lures` those that are stronger in this window."""
    concepts: list[_Concept] = _load_concepts()
    pattern_indices = {match[0]: None for match in matches}
    phrase_counts: dict[_Concept, int] = {}
    concept: _Concept
    for pattern_index in pattern_indices:
        concept = concepts[pattern_index]
        phrase_counts[concept] = phrase_counts.get(concept, 0) + 1
    totals = cython.declare("double[64]", [0.0] * 64)  # by lure, as are the bits below
    has_required: ulonglong = 0
    has_context: ulonglong = 0
    number: Py_ssize_t
    points: cython.double
    phrase_count: Py_ssize_t
    for concept, phrase_count in phrase_counts.items():
        multiplier: cython.double = concept.multipliers[min(phrase_count, len(concept.multipliers) - 1)]
        has_required |= concept.required_by
        has_context |= concept.context_of
        for number, points in concept.points:
            totals[number] += points * (factor * multiplier)
    phrases: dict[str, list[str]] = {}
    for number in range(len(_LURE_ITEMS)):
        if totals[number] < _MIN_POINTS or not (has_required & has_context) >> number & 1:
            continue
        name, lure = _LURE_ITEMS[number]
        fraction: cython.double = (totals[number] - lure.min_points) / (lure.full_points - lure.min_points)
        strength = _MIN_STRENGTH + (1 - _MIN_STRENGTH) * min(fraction, 1)
        if fraction >= 0 and (name not in lures or strength > lures[name].strength):
            phrases = phrases or _group_phrases(list(pattern_indices))
            lures[name] = LureMatch(strength, phrases)
    return 0


@cython.cfunc
def _group_phrases(pattern_indices: list[int]) -> dict[str, list[str]]:
    lexicon = load_lexicon()
    phrases: dict[str, list[str]] = {}
    for index in pattern_indices:
        phrases.setdefault(lexicon.concepts[index], []).append(lexicon.phrases[index])
    return phrases
