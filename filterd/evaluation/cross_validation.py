"""Stratified cross-validation, the protocol of Akehurst, Phillips and Withall."""

from collections.abc import Sequence
from itertools import count

import msgspec
import numpy as np
from numpy.typing import NDArray

from filterd.common.errors import FilterdError
from filterd.evaluation.metrics import Ranking, Rates, Scores, compute_ranking, compute_rates
from filterd.evaluation.runner import EvaluationRunner, load_message
from filterd.training.build import MIN_EXAMPLES_PER_CLASS
from filterd.training.examples import Example, get_labels
from filterd.training.label_noise import estimate_label_probabilities


class AlgorithmMetrics(msgspec.Struct, frozen=True):
    at_threshold: Rates  # each fold's own tag threshold, chosen from its training mail
    at_even_odds: Rates
    ranking: Ranking


class Suspect(msgspec.Struct, frozen=True):
    path: str
    label: str
    confidence: float
    doubt: float  # the probability that the label is wrong
    sender: str
    subject: str


class CrossValidation(msgspec.Struct, frozen=True):
    folds: int
    algorithms: dict[str, AlgorithmMetrics]
    likely_mislabelled: list[Suspect]


def assign_stratified_folds(labels: NDArray[np.bool_], folds: int) -> NDArray[np.intp]:
    """Each message's fold. Each class is shuffled with a fixed seed and assigned round-robin."""
    order = np.random.default_rng(0).permutation(len(labels))
    order = order[labels[order].argsort(kind="stable")]
    return order.argsort() % folds


def check_folds(labels: NDArray[np.bool_], folds: int) -> None:
    min_count = next(size for size in count(folds) if size * (folds - 1) // folds >= MIN_EXAMPLES_PER_CLASS)
    for label, class_count in (("spam", labels.sum()), ("ham", (~labels).sum())):
        if class_count < min_count:
            raise FilterdError(
                f"found {class_count} distinct {label} messages, and {folds} folds need at least {min_count}: "
                f"give --{label} a directory with more mail, or repeat it to add another"
            )


def cross_validate(
    runner: EvaluationRunner, examples: Sequence[Example], folds: int, max_suspects: int
) -> CrossValidation:
    labels = get_labels(examples)
    fold_indexes = assign_stratified_folds(labels, folds)
    splits = [(fold_indexes != fold, fold_indexes == fold) for fold in range(folds)]
    metrics, all_confidences = {}, []
    for name, results in runner.run_trials(examples, splits).items():
        confidences, thresholds = np.zeros((2, len(labels)))
        for (_, test_mask), result in zip(splits, results, strict=True):
            confidences[test_mask], thresholds[test_mask] = result
        at_threshold, at_even_odds = (
            compute_rates(confidences >= thresholds, labels),
            compute_rates(confidences > 0, labels),
        )
        metrics[name] = AlgorithmMetrics(at_threshold, at_even_odds, compute_ranking(confidences, labels))
        all_confidences.append(confidences)
    return CrossValidation(folds, metrics, _find_suspects(examples, np.mean(all_confidences, axis=0), max_suspects))


def _find_suspects(examples: Sequence[Example], confidences: Scores, max_count: int) -> list[Suspect]:
    """The messages whose label the held-out confidence contradicts most strongly."""
    labels = get_labels(examples)
    doubts = 1 - estimate_label_probabilities(confidences, labels)
    misclassified = np.flatnonzero((confidences > 0) != labels)
    suspects = []
    for index in sorted(misclassified.tolist(), key=lambda index: -doubts[index])[:max_count]:
        example = examples[index]
        message, label = load_message(example), "spam" if example.is_spam else "ham"
        confidence, doubt = float(confidences[index]), float(doubts[index])
        suspects.append(Suspect(example.name, label, confidence, doubt, message.sender, message.subject))
    return suspects
