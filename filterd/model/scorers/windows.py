"""Finding spam behind padding. The text views read only the start of a text, and ham-like text dilutes them."""

import math
from typing import Protocol

import numpy as np

from filterd.features.buckets import Buckets, get_view_buckets, hash_views
from filterd.features.indicators import Indicators
from filterd.features.views import TEXT, VIEWS, WORDS_VIEW, build_text_source, build_view_sources
from filterd.mail.message import Message
from filterd.model.scorers.protocol import Contribution, Scorer, ScoreResult
from filterd.model.scorers.view_table import ViewTable

_MIN_PADDING_BYTES = 1500
_MIN_WINDOW_WORDS = 15
_MAX_WINDOW_WORDS = 700
_MIN_WORDS_MARGIN = 0.3
_MAX_WINDOW_MARGIN = 4.0  # part of a text is not enough to quarantine a message
_FULL_WINDOW_BYTES = 1000  # a shorter window is weaker evidence: long legitimate texts have short advertisements
_SHORT_WINDOW_PENALTY = 0.7  # per unit of log length
_WHOLE_TEXT_WEIGHT = 0.5  # of the whole text's margin, beside the window's
# Padding also lowers the margin through its links and layout, which scoring a window does not undo.
_PADDING_ALLOWANCE = 3.0
_FULL_PADDING_BYTES = 8000


class TextScorer(Scorer, Protocol):
    table: ViewTable  # includes the words view
    tag_threshold: float
    max_text_gain: float  # about how far another text could raise a confidence

    def score_features(self, buckets: Buckets, indicators: Indicators) -> ScoreResult: ...

    def is_familiar(self, buckets: Buckets) -> bool:
        """Whether the model was trained on mail with a route and markup like this message's."""


class WindowScorer:
    """Scores a long, untagged message again with its worst run of words as its text. That can only tag it."""

    def __init__(self, scorer: TextScorer) -> None:
        self._scorer = scorer
        self._words_index = scorer.table.views.index(VIEWS[WORDS_VIEW])

    def score_message(self, message: Message, indicators: Indicators) -> ScoreResult:
        result = self._scorer.score_message(message, indicators)
        threshold = self._scorer.tag_threshold
        margin = result.confidence - threshold
        is_within_reach = 0 < -margin * (1 + _WHOLE_TEXT_WEIGHT) < self._scorer.max_text_gain
        if not is_within_reach or len(message.folded) < _MIN_PADDING_BYTES:
            return result
        offset, window = self._find_worst_window(message)
        if window:
            sources = list(build_view_sources(message))
            sources[TEXT] = build_text_source(message.subject, window)
            confidence, reasons, _ = self._scorer.score_features(hash_views(sources), indicators | {"QUOTE_MARKS": 0})
            confidence += _SHORT_WINDOW_PENALTY * math.log(min(len(window) / _FULL_WINDOW_BYTES, 1))
        elif len(message.folded) >= _FULL_PADDING_BYTES:
            offset, confidence, reasons = _FULL_PADDING_BYTES, result.confidence, result.reasons
        else:
            return result
        total = confidence - threshold + _WHOLE_TEXT_WEIGHT * margin
        if total > -_PADDING_ALLOWANCE and self._scorer.is_familiar(get_view_buckets(message)):
            total += _PADDING_ALLOWANCE * min(offset / _FULL_PADDING_BYTES, 1)
        return ScoreResult(threshold + min(total / 2, _MAX_WINDOW_MARGIN), reasons) if total >= 0 else result

    def compute_contributions(self, message: Message, indicators: Indicators) -> list[Contribution]:
        contributions = self._scorer.compute_contributions(message, indicators)
        confidence = self.score_message(message, indicators).confidence
        if increase := confidence - self._scorer.score_message(message, indicators).confidence:
            excerpt = b" ".join(self._find_worst_window(message)[1].split()[:10]).decode(errors="replace")
            contributions.append(Contribution("window", excerpt, increase))
        return contributions

    def _find_worst_window(self, message: Message) -> tuple[int, bytes]:
        """Return the offset and text of the run of words with the largest weight sum, if it follows padding."""
        view, table = VIEWS[WORDS_VIEW], self._scorer.table
        text = (message.folded + message.folded_remainder).translate(None, view.dropped)
        tokens = text.translate(view.table)
        weights, squared_idf = table.look_up_tokens(self._words_index, tokens)
        spaces = np.flatnonzero(np.frombuffer(tokens + b" ", np.uint8) == ord(" "))
        # Punctuation leaves empty tokens, which would add one bucket's weight again and again.
        is_word = np.append(True, spaces[1:] - spaces[:-1] > 1)
        prefix_sums = (weights * is_word).cumsum(dtype=np.int32)
        end = int((prefix_sums - np.minimum.accumulate(prefix_sums)).argmax())
        start = int(prefix_sums[: end + 1].argmin())
        if end - start < _MIN_WINDOW_WORDS or spaces[start] < _MIN_PADDING_BYTES:
            return 0, b""
        idf_sum = int((squared_idf * is_word)[start + 1 : end + 1].sum())
        margin = table.compute_margin(self._words_index, int(prefix_sums[end] - prefix_sums[start]), idf_sum)
        if margin < _MIN_WORDS_MARGIN:
            return 0, b""
        return int(spaces[start]), text[spaces[start] + 1 : spaces[min(end, start + _MAX_WINDOW_WORDS)]]
