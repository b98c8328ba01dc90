"""Training any of the papers' methods on the feature vector, and calibrating its output to log-odds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

from filterd.common.errors import FilterdError
from filterd.features.indicators import Indicators, extract_indicators
from filterd.features.rules import RULE_PREFIX
from filterd.features.vectorizer import add_paper_indicators
from filterd.mail.message import Message
from filterd.model.scorers.decision_functions import DECISION_FUNCTIONS
from filterd.model.scorers.protocol import Parameters
from filterd.model.scorers.vector import LINKS, Calibration
from filterd.training.examples import Example, get_labels
from filterd.training.label_noise import estimate_label_probabilities
from filterd.training.learner import FOLD_COUNT, FitResult, assign_folds
from filterd.training.parallel import map_parallel
from filterd.training.vector.estimators import Forest, Method
from filterd.training.vector.vocabulary import Corpus, Counts

# A smaller forest votes like a large one with a little more noise, which errs towards a higher threshold.
_TREES_FOR_CALIBRATION = 100
_MIN_SLOPE = 1e-3
_REWEIGHTING_ROUNDS = 3


@dataclass(frozen=True)
class VectorLearner:
    method: Method
    words: int
    differential: bool
    words_only: bool = False
    measure: Callable[[Message], Indicators] = extract_indicators

    def extract_row(self, message: Message, is_spam: bool) -> Counts:
        indicators = add_paper_indicators(self.measure(message), message)
        if self.words_only:
            indicators = {name: value for name, value in indicators.items() if name.startswith(RULE_PREFIX)}
        return Counts.from_message(message, indicators)

    def fit(self, examples: Sequence[Example]) -> FitResult:
        labels, weights = get_labels(examples), np.array([example.weight for example in examples])
        corpus, folds = Corpus([example.row for example in examples], labels), assign_folds(labels)
        fold_learner = self
        if isinstance(self.method, Forest):
            fold_learner = replace(self, method=Forest(min(self.method.trees, _TREES_FOR_CALIBRATION)))
        jobs = [(self, corpus, labels, weights, np.ones_like(labels))]
        jobs += [(fold_learner, corpus, labels, weights, folds != fold) for fold in range(FOLD_COUNT)]
        results = map_parallel(VectorLearner.train, jobs)
        parameters, _ = next(results)
        held_out = np.zeros(len(labels))
        for fold, (_, outputs) in enumerate(results):
            held_out[folds == fold] = outputs
        calibration = fit_calibration(held_out, labels)
        settings = parameters.settings | {"calibration": calibration._asdict()}
        return FitResult(replace(parameters, settings=settings), calibration(held_out))

    def train(
        self, corpus: Corpus, labels: NDArray[np.bool_], weights: NDArray[np.float64], training: NDArray[np.bool_]
    ) -> tuple[Parameters, NDArray[np.float64]]:
        """An uncalibrated model of the `training` messages, and its output for the others: above zero means spam."""
        vectors = corpus.build_vectors(training, self.words, self.differential)
        if not len(vectors.scales):
            raise FilterdError("the training mail has no words to learn from; leave out --words-only")
        arrays = self.method.fit(vectors.rows[training], labels[training], weights[training])
        decision_function = DECISION_FUNCTIONS[self.method.decision_function](arrays, len(vectors.scales))
        outputs = np.array(
            [
                decision_function.baseline + decision_function.compute_contributions(row).sum()
                for row in vectors.rows[~training]
            ]
        )
        settings = {
            "indicators": vectors.indicators,
            "words": vectors.words,
            "machine": self.method.decision_function,
            "link": self.method.link,
            "calibration": Calibration()._asdict(),
        }
        return Parameters("vector", settings, {**arrays, "scales": vectors.scales}), LINKS[self.method.link](outputs)


def fit_calibration(outputs: NDArray[np.float64], labels: NDArray[np.bool_]) -> Calibration:
    """A logistic regression on held-out outputs. Misfiled mail would flatten it, so unlikely labels count for less."""
    deviation, label_probabilities = float(outputs.std()) or 1, np.ones(len(labels))
    inputs = np.column_stack((outputs, np.abs(outputs))) / deviation
    for _ in range(_REWEIGHTING_ROUNDS):
        # The light penalty keeps the slopes finite when no held-out message is misjudged.
        fitted = LogisticRegression(alpha=0.01, solver="newton-cholesky").fit(inputs, labels, label_probabilities)
        slope, slope_difference = (fitted.coef_[0] / deviation).tolist()
        # Where nothing was learnt, a negative slope would invert the ranking.
        calibration = Calibration(
            max(slope - slope_difference, _MIN_SLOPE),
            max(slope + slope_difference, _MIN_SLOPE),
            fitted.intercept_.item(),
        )
        label_probabilities = estimate_label_probabilities(calibration(outputs), labels)
    return calibration
