"""A site's model as a correction to the starter model, whose parameters it stores.

Margins here are confidences minus the model's own tag threshold, so a message is tagged from margin 0.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import msgspec

from filterd.features.buckets import Buckets, get_view_buckets
from filterd.features.indicators import Indicators
from filterd.features.views import MARKUP_VIEW, ROUTE_VIEW, WORDS_VIEW
from filterd.mail.message import Message
from filterd.model.scorers.protocol import Contribution, Parameters, ScoreResult
from filterd.model.scorers.stack import StackScorer
from filterd.model.scorers.starter import StarterScorer
from filterd.model.scorers.view_table import ViewSums

STARTER_PREFIX = "starter_"  # of the starter's arrays in the model file

# The starter's spam verdict stands, at a margin below any quarantine threshold and below the site's clear spam.
_STARTER_MARGIN_SCALE = 1 / 3
_MAX_STARTER_MARGIN = 1.5
_MAX_OVERRULING_MARGIN = -3.0
# How far a margin is pulled down when the starter finds nothing, for an unfamiliar structure and an unfamiliar text.
_STRUCTURE_PULL = 3.5
_TEXT_PULL = 1.2
_MIN_PULLED_MARGIN = -0.2
# The pull grows from nothing to its full size as the starter's margin falls through this range.
_PULL_START, _PULL_END = -2.5, -4.5
_MAX_FAMILIAR_RATING = 0.3


class Novelty(NamedTuple):
    """The mean squared IDF of a message's buckets, as a fraction of that of a bucket which training never saw."""

    structure: float  # in the route and markup views
    text: float  # in the words view

    @classmethod
    def from_views(cls, novelties: Sequence[float]) -> Self:
        return cls((novelties[ROUTE_VIEW] + novelties[MARKUP_VIEW]) / 2, novelties[WORDS_VIEW])


class Fallback(msgspec.Struct, frozen=True, kw_only=True):
    max_squared_idf: float
    familiar: Novelty  # up to here, a message is like the training mail
    unfamiliar: Novelty  # from here, it is not
    max_ham_starter_margin: float  # the starter was wrong about the site's ham up to here

    def rate_unfamiliarity(self, novelty: Novelty) -> tuple[float, float]:
        """Return a rating from 0 to 1 for the structure, and one for the text."""
        return (
            _interpolate(novelty.structure, self.familiar.structure, self.unfamiliar.structure),
            _interpolate(novelty.text, self.familiar.text, self.unfamiliar.text),
        )

    def combine_margins(self, margin: float, starter_margin: float, novelty: Novelty) -> float:
        structure_rating, text_rating = self.rate_unfamiliarity(novelty)
        if starter_margin >= 0:
            if margin < _MAX_OVERRULING_MARGIN and starter_margin < self.max_ham_starter_margin and text_rating < 1:
                return margin
            return max(margin, min(starter_margin * _STARTER_MARGIN_SCALE, _MAX_STARTER_MARGIN))
        pull = max(_STRUCTURE_PULL * structure_rating, _TEXT_PULL * text_rating)
        pull *= _interpolate(starter_margin, _PULL_START, _PULL_END)
        return max(margin - pull, min(margin, _MIN_PULLED_MARGIN))


def _interpolate(value: float, start: float, end: float) -> float:
    return min(max((value - start) / (end - start), 0.0), 1.0)


class FallbackScorer:
    def __init__(self, parameters: Parameters) -> None:
        settings = parameters.settings
        starter_arrays = {
            name.removeprefix(STARTER_PREFIX): array
            for name, array in parameters.arrays.items()
            if name.startswith(STARTER_PREFIX)
        }
        self._starter = StarterScorer(Parameters("starter", settings["starter"], starter_arrays))
        self._stack = StackScorer(parameters)
        self._fallback = msgspec.convert(settings["fallback"], Fallback)
        self.table, self.max_text_gain = self._stack.table, self._stack.max_text_gain
        self.tag_threshold = float(settings["tag_threshold"])

    def score_message(self, message: Message, indicators: Indicators) -> ScoreResult:
        return self.score_features(get_view_buckets(message), indicators)

    def score_features(self, buckets: Buckets, indicators: Indicators) -> ScoreResult:
        sums = self.table.sum_views(buckets)
        result = self._stack.score_sums(sums, indicators)
        margin = result.confidence - self.tag_threshold
        if margin <= _MIN_PULLED_MARGIN and not self._starter.could_tag(indicators):
            return result
        starter_result = self._starter.score_features(buckets, indicators)
        starter_margin = starter_result.confidence - self._starter.tag_threshold
        combined = self._fallback.combine_margins(margin, starter_margin, self._compute_novelty(sums))
        reasons = (starter_result if combined > margin else result).reasons
        return ScoreResult(result.confidence + combined - margin, reasons)

    def is_familiar(self, buckets: Buckets) -> bool:
        novelty = self._compute_novelty(self.table.sum_views(buckets))
        return self._fallback.rate_unfamiliarity(novelty)[0] < _MAX_FAMILIAR_RATING

    def _compute_novelty(self, sums: ViewSums) -> Novelty:
        scale = self._fallback.max_squared_idf
        return Novelty.from_views([idf_sum / bucket_count / scale for _, idf_sum, bucket_count in sums])

    def compute_contributions(self, message: Message, indicators: Indicators) -> list[Contribution]:
        """Explain with the model that decided, and attribute the rest to the fallback."""
        confidence = self.score_message(message, indicators).confidence
        is_raised = confidence > self._stack.score_message(message, indicators).confidence + 1e-9
        contributions = (self._starter if is_raised else self._stack).compute_contributions(message, indicators)
        remainder = confidence - sum(contribution.value for contribution in contributions)
        return (
            [*contributions, Contribution("starter", "fallback", remainder)] if abs(remainder) > 1e-6 else contributions
        )
