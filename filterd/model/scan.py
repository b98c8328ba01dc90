"""Scoring one message with a model, without side effects."""

import math
from dataclasses import dataclass, field

from filterd.common.signals import Signals
from filterd.common.trust import NO_TRUST, TrustBoundary
from filterd.features.gtube import has_gtube
from filterd.features.indicators import Indicators, extract_indicators
from filterd.features.phishing import INDICATOR_DESCRIPTIONS
from filterd.mail.message import Message, parse_message
from filterd.model.file_format import Model, ModelError
from filterd.model.scorers.protocol import Reasons

SPAM_SCORE = 5.0
LEARNED_REASON = "reports"
_MAX_LISTED_RULES = 6  # so that X-Spam-Status stays within the length of a line
_TEST_ORDER = {name: index for index, name in enumerate(INDICATOR_DESCRIPTIONS)}
_MAX_CONFIDENCE = 1e15
_GTUBE_MARGIN = 995.0  # for a score of 1000, as in SpamAssassin


@dataclass(slots=True)
class Scan:
    message: Message
    model: str
    confidence: float  # log-odds of spam
    tag_threshold: float  # both on the scale of the confidence
    quarantine_threshold: float  # infinite when the model only tags
    tests: tuple[str, ...]  # the listed indicators, such as HIDDEN_TEXT, and the model's rules that hit
    reasons: Reasons  # the largest contributions to the confidence
    is_outdated: bool = False  # the model's feature version is incompatible, so it must not quarantine
    indicators: Indicators = field(default_factory=dict)
    rule_hits: tuple[str, ...] = ()
    signals: Signals = field(default_factory=Signals)
    learned: float = 0.0  # the online learner's part of the confidence
    correction: float = 0.0  # the part that a report on the message, a copy or its sender added
    provisional: float = 0.0  # the part of `learned` that may tag, but has too little evidence to hold or reject

    @property
    def score(self) -> float:
        """The confidence for mail rules: never negative, and 5.0 or more exactly when the message is spam."""
        return max(0, math.floor((self.confidence - self.tag_threshold) * 10) + SPAM_SCORE * 10) / 10

    @property
    def model_confidence(self) -> float:
        """The confidence without what reports added."""
        return self.confidence - self.learned - self.correction

    @property
    def probability(self) -> float:
        return 0.5 + 0.5 * math.tanh(self.confidence / 2)


def scan_message(raw: bytes, model: Model, trust: TrustBoundary = NO_TRUST) -> Scan:
    message = parse_message(raw, trust)
    return score_message(message, extract_indicators(message), model)


def score_message(message: Message, indicators: Indicators, model: Model) -> Scan:
    tests = tuple(sorted(filter(indicators.get, indicators.keys() & _TEST_ORDER), key=_TEST_ORDER.__getitem__))
    tag_threshold = model.metadata.tag_threshold
    rule_hits: tuple[str, ...] = ()
    if has_gtube(message):
        confidence, tests = tag_threshold + _GTUBE_MARGIN, ("GTUBE", *tests)
        reasons: Reasons = (("GTUBE", confidence),)
    else:
        confidence, reasons, rule_hits = model.scorer.score_message(message, indicators)
        if not abs(confidence) < _MAX_CONFIDENCE:
            raise ModelError(f"model {model.id} is damaged: it gave a message the confidence {confidence}")
        tests += rule_hits[:_MAX_LISTED_RULES]
    return Scan(
        message,
        model.id,
        confidence,
        tag_threshold,
        model.quarantine_threshold,
        tests,
        reasons,
        model.is_outdated,
        indicators,
        rule_hits,
    )
