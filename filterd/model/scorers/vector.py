"""The scorer of all the papers' methods: the feature vector, a decision function, and its calibration to log-odds."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from filterd.features.indicators import Indicators
from filterd.features.vectorizer import Vectorizer
from filterd.mail.message import Message
from filterd.model.scorers.decision_functions import DECISION_FUNCTIONS, Contributions, Row
from filterd.model.scorers.protocol import BASELINE, MAX_REASONS, Contribution, Parameters, ScoreResult

_VOTE_SMOOTHING = 0.002

# Monotonic functions from an output to roughly a multiple of the log-odds. Each is zero at the decision boundary.
LINKS: dict[str, Callable[[Any], Any]] = {
    "margin": lambda output: output,
    "votes": lambda share: (
        np.log(np.maximum(share, 0) + _VOTE_SMOOTHING) - np.log(np.maximum(1 - share, 0) + _VOTE_SMOOTHING)
    ),
}


class Calibration(NamedTuple):
    """From a linked output to log-odds. Each side of zero has its own slope.

    Ham has the heavier tail, so a single slope exceeds the false-positive budget.
    """

    below: float = 1.0
    above: float = 1.0
    offset: float = 0.0

    def __call__(self, output: Any) -> Any:
        return output * np.where(output > 0, self.above, self.below) + self.offset


class VectorScorer:
    def __init__(self, parameters: Parameters) -> None:
        settings = parameters.settings
        self._vectorizer = Vectorizer(settings["indicators"], settings["words"], parameters.arrays["scales"])
        features = self._vectorizer.features
        self._decision_function = DECISION_FUNCTIONS[settings["machine"]](parameters.arrays, len(features))
        self._link, self._calibration = LINKS[settings["link"]], Calibration(**settings["calibration"])
        self._baseline = self._calibrate_output(self._decision_function.baseline)
        # History must not quote the message, so there all words of a kind count as one reason.
        groups = [name if kind == "indicator" else kind for kind, name in features]
        reasons, self._reason_indices = np.unique(groups, return_inverse=True)
        self._reasons: list[str] = reasons.tolist()

    def score_message(self, message: Message, indicators: Indicators) -> ScoreResult:
        confidence, contributions = self._score_row(self._vectorizer.transform_message(message, indicators))
        totals = np.bincount(self._reason_indices, contributions)
        largest = (-np.abs(totals)).argsort()[:MAX_REASONS].tolist()
        reasons = tuple((self._reasons[index], float(totals[index])) for index in largest if totals[index])
        return ScoreResult(confidence, reasons)

    def compute_contributions(self, message: Message, indicators: Indicators) -> list[Contribution]:
        row = self._vectorizer.transform_message(message, indicators)
        contributions = zip(self._vectorizer.features, row.tolist(), self._score_row(row)[1].tolist(), strict=True)
        # In a tree, what a message lacks moves its score too.
        found = [
            Contribution(kind, name if value else f"{name} (absent)", share)
            for (kind, name), value, share in contributions
            if share
        ]
        return [Contribution(BASELINE, BASELINE, self._baseline), *found]

    def _calibrate_output(self, output: float) -> float:
        return float(self._calibration(self._link(output)))

    def _score_row(self, row: Row) -> tuple[float, Contributions]:
        contributions = self._decision_function.compute_contributions(row)
        output_change = float(contributions.sum())
        confidence = self._calibrate_output(self._decision_function.baseline + output_change)
        return confidence, contributions * ((confidence - self._baseline) / output_change if output_change else 1)
