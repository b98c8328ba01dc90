"""Fixed weights for the indicators that come from outside the message."""

from collections.abc import Mapping

from filterd.features.indicators import Indicators
from filterd.mail.message import Message
from filterd.model.scorers.protocol import MAX_REASONS, Contribution, Scorer, ScoreResult

# In log-odds. Mail in a directory has no signals, so training cannot be relied on to learn these.
SIGNAL_WEIGHTS = {
    "IP_BLOCKLISTED": 3.5,
    "DOMAIN_BLOCKLISTED": 4.0,
    "KNOWN_CORRESPONDENT": -3.0,
    "SENDER_REPUTATION_GOOD": -2.0,
    "SENDER_REPUTATION_BAD": 2.0,
}


class SignalScorer:
    """Adds `weights` to the confidence of a scorer that does not use those indicators itself."""

    def __init__(self, scorer: Scorer, weights: Mapping[str, float]) -> None:
        self._scorer = scorer
        self._weights = weights

    def score_message(self, message: Message, indicators: Indicators) -> ScoreResult:
        result = self._scorer.score_message(message, indicators)
        if not (signals := self._weigh_signals(indicators)):
            return result
        reasons = sorted((*result.reasons, *signals.items()), key=lambda reason: -abs(reason[1]))
        return ScoreResult(result.confidence + sum(signals.values()), tuple(reasons[:MAX_REASONS]))

    def compute_contributions(self, message: Message, indicators: Indicators) -> list[Contribution]:
        signals = [Contribution("indicator", *item) for item in self._weigh_signals(indicators).items()]
        return self._scorer.compute_contributions(message, indicators) + signals

    def _weigh_signals(self, indicators: Indicators) -> dict[str, float]:
        return {name: self._weights[name] * min(indicators[name], 1) for name in filter(indicators.get, self._weights)}
