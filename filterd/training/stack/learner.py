"""Training the default model."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from filterd.features.buckets import HASH_BITS, hash_views
from filterd.features.descriptions import INDICATOR_DESCRIPTIONS
from filterd.features.indicators import Indicators, extract_indicators
from filterd.features.rules import RULE_PREFIX as RULE_PREFIX
from filterd.features.views import VIEWS, build_view_sources
from filterd.mail.message import Message
from filterd.model.scorers.fallback import Novelty
from filterd.model.scorers.kernels import fill_indicator_row
from filterd.model.scorers.protocol import Parameters
from filterd.model.scorers.signals import SIGNAL_WEIGHTS
from filterd.model.scorers.view_table import quantize_weights
from filterd.training.examples import Example, get_labels
from filterd.training.flat_trees import flatten_trees
from filterd.training.label_noise import estimate_label_probabilities
from filterd.training.learner import FOLD_COUNT, FitResult, assign_folds
from filterd.training.parallel import map_parallel
from filterd.training.stack import blend
from filterd.training.stack.blend import Floats, LinearModel, Priors
from filterd.training.stack.fallback import FallbackFit, fit_fallback, load_starter
from filterd.training.stack.padding import PADDED_SOURCES, Row, create_padded_copies
from filterd.training.stack.view_svm import TrainingTargets, ViewFit, fit_view

# Each view starts with a share of the weight that it would have alone, and keeps near it: the one that leads today
# may fail when relays or campaigns change.
VIEW_SHARE = 0.3
VIEW_PRECISION = 15.0
# The mean and precision of each indicator's prior. A site's mail may have no example of an indicator, so the starter's
# indicators start from a fraction of its points.
STARTER_POINTS_FRACTION = 0.3
STARTER_PRECISION = 10.0
SIGNAL_PRECISION = 20.0
LISTED_INDICATOR_PRIOR = (0.7, 10.0)
LIMIT_PRIOR = (7.0, 2.0)  # real mail never reaches a scanning limit, and spam might in order to go unread
RULE_PRIOR = (0.0, 0.5)
INDICATOR_PRIOR = (0.0, 10.0)

# A padded copy's weight. More of it in the SVMs costs accuracy on ordinary mail.
PADDED_IN_VIEWS = 0.12
PADDED_IN_BLEND = 0.2
_STARTER_MARGIN = "starter:margin"  # stored among a row's indicators, but not an input
_REWEIGHTING_ROUNDS = 3
_MIN_LABEL_PROBABILITY = 0.1  # a label that is believed less than this is not learnt from
_MIN_REFIT_FRACTION = 0.001  # the share of such labels


@dataclass(frozen=True)
class StackLearner:
    measure: Callable[[Message], Indicators] = extract_indicators

    def extract_row(self, message: Message, is_spam: bool) -> Row:
        sources = build_view_sources(message)
        indicators = {name: value for name, value in self.measure(message).items() if value}
        _, starter = load_starter()
        starter_margin = starter.score_features(hash_views(sources), indicators).confidence - starter.tag_threshold
        return Row(sources, indicators | {_STARTER_MARGIN: starter_margin})

    def fit(self, examples: Sequence[Example]) -> FitResult:
        rows: list[Row] = [example.row for example in examples]
        labels, weights = get_labels(examples), np.array([example.weight for example in examples])
        folds = assign_folds(labels)
        names = sorted(
            {name for row in rows for name in row.indicators} - {_STARTER_MARGIN} | _get_known_priors().keys()
        )
        copied, copies = create_padded_copies(rows, labels, folds)
        origin = np.append(np.arange(len(rows)), copied)
        targets = TrainingTargets(labels[origin], np.append(weights, PADDED_IN_VIEWS * weights[copied]), folds[origin])
        indicators = _build_indicator_matrix(rows + copies, names)
        # A flag is centered on zero and a measurement on its mean, which keeps explanations short.
        center = np.where(np.median(indicators, axis=0) > 0, indicators.mean(axis=0), 0)
        center = np.append(np.zeros(len(VIEWS)), center)

        is_credible = np.ones(len(rows), np.bool_)
        for is_last_attempt in (False, True):
            credible_targets = targets._replace(weights=targets.weights * is_credible[origin])
            views, margins = _fit_views(rows + copies, credible_targets, origin)
            inputs = np.hstack((margins, indicators))
            priors = _build_priors(margins[: len(rows)], labels, weights * is_credible, names)
            linear_model, label_probabilities = _fit_robust_model(inputs - center, targets, priors, origin)
            is_credible = label_probabilities >= _MIN_LABEL_PROBABILITY
            if is_last_attempt or (~is_credible).mean() < _MIN_REFIT_FRACTION:
                break

        targets.weights[len(rows) :] *= PADDED_IN_BLEND / PADDED_IN_VIEWS
        targets = targets._replace(weights=targets.weights * label_probabilities[origin])
        jobs = [(inputs, center, targets, priors, linear_model, fold) for fold in range(-1, FOLD_COUNT)]
        (linear_model, trees, _), *fold_fits = map_parallel(_fit_blend, jobs)
        held_out = np.choose(folds, [confidences[: len(rows)] for _, _, confidences in fold_fits])
        settings = {
            "views": {view.name: view.length for view in VIEWS},
            "bits": HASH_BITS,
            "indicators": names,
            "bias": linear_model.bias,
        }
        arrays: dict[str, NDArray[Any]] = {
            **quantize_weights(
                np.array([view.weights for view in views]), np.array([view.squared_idf for view in views])
            ),
            "intercepts": np.array([view.intercept for view in views]),
            "centre": center,
            "blend": linear_model.weights,
        }
        max_squared_idf = views[0].max_squared_idf
        view_novelties = np.column_stack([view.mean_squared_idf for view in views]) / max_squared_idf
        novelties = list(map(Novelty.from_views, view_novelties.tolist()))
        starter_margins = np.array([row.indicators.get(_STARTER_MARGIN, -1.0) for row in rows])
        is_credible_ham = ~labels & (label_probabilities > 0.5) & [example.trusted for example in examples]
        fallback = fit_fallback(novelties, max_squared_idf, starter_margins, is_credible_ham)
        return FallbackFit(
            Parameters("stack", settings, arrays | trees), held_out, fallback, starter_margins, novelties
        )


def _build_indicator_matrix(rows: Sequence[Row], names: Sequence[str]) -> Floats:
    matrix, indices = np.zeros((len(rows), len(names))), {name: index for index, name in enumerate(names)}
    for matrix_row, row in zip(matrix, rows, strict=True):
        fill_indicator_row(matrix_row.data, row.indicators, indices)
    return matrix


def _get_known_priors() -> dict[str, tuple[float, float]]:
    """An input is log(1 + value), so a flag contributes its weight times log 2."""
    priors = dict.fromkeys(INDICATOR_DESCRIPTIONS, LISTED_INDICATOR_PRIOR)
    for name, points in load_starter()[1].weights.items():
        priors[name] = (STARTER_POINTS_FRACTION * points / math.log(2), STARTER_PRECISION)
    priors |= {name: (weight / math.log(2), SIGNAL_PRECISION) for name, weight in SIGNAL_WEIGHTS.items()}
    priors["REPLY_TO_OUTBOUND"] = INDICATOR_PRIOR  # listed, but no evidence of spam
    return priors | {"LIMIT_REACHED": LIMIT_PRIOR}


def _build_priors(margins: Floats, labels: NDArray[np.bool_], weights: Floats, names: Sequence[str]) -> Priors:
    weak_priors = Priors(np.zeros(1), np.ones(1), np.ones(1, np.bool_))
    single_view_weights = [
        blend.fit_logistic_model(margin[:, None], labels, weights, weak_priors, None).weights[0] for margin in margins.T
    ]
    known = _get_known_priors()
    kinds = [(VIEW_SHARE * weight, VIEW_PRECISION) for weight in single_view_weights]
    kinds += (known.get(name, RULE_PRIOR if name.startswith(RULE_PREFIX) else INDICATOR_PRIOR) for name in names)
    mean, precision = np.array(kinds).T
    return Priors(mean, precision, (mean > 0) | (np.arange(len(mean)) < len(VIEWS)))


def _fit_views(rows: Sequence[Row], targets: TrainingTargets, origin: NDArray[np.intp]) -> tuple[list[ViewFit], Floats]:
    """Each view's SVM, and every row's held-out margins. Where copies equal their originals, they are left out."""
    originals = int(origin.max()) + 1
    counts = [len(rows) if view.source in PADDED_SOURCES else originals for view in VIEWS]
    jobs = (
        (
            view,
            [row.buckets[index] if row.buckets else row.sources[view.source] for row in rows[:count]],
            targets.select_rows(slice(count)),
            originals,
        )
        for index, (view, count) in enumerate(zip(VIEWS, counts, strict=True))
    )
    views = list(map_parallel(fit_view, jobs))
    return views, np.column_stack([np.append(fit.held_out, fit.held_out[origin[len(fit.held_out) :]]) for fit in views])


def _fit_robust_model(
    inputs: Floats, targets: TrainingTargets, priors: Priors, origin: NDArray[np.intp]
) -> tuple[LinearModel, Floats]:
    """Wrong labels flatten a logistic curve. Fit it several times, each with less weight on the unlikely ones."""
    count = origin.max() + 1
    linear_model, label_probabilities = None, np.ones(count)
    for _ in range(_REWEIGHTING_ROUNDS):
        linear_model = blend.fit_logistic_model(
            inputs, targets.labels, targets.weights * label_probabilities[origin], priors, linear_model
        )
        label_probabilities = estimate_label_probabilities(linear_model(inputs[:count]), targets.labels[:count])
    assert linear_model
    return linear_model, label_probabilities


def _fit_blend(
    inputs: Floats, center: Floats, targets: TrainingTargets, priors: Priors, start: LinearModel, excluded_fold: int
) -> tuple[LinearModel, dict[str, NDArray[Any]], Floats]:
    weights = targets.weights * (targets.folds != excluded_fold)
    centered = inputs - center
    linear_model = blend.fit_logistic_model(centered, targets.labels, weights, priors, start)
    trees, confidences = blend.fit_boosted_trees(
        inputs, targets.labels, weights, linear_model(centered), priors.is_monotonic
    )
    return linear_model, flatten_trees(trees, blend.LEARNING_RATE), confidences
