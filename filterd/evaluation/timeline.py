"""The time-indexed protocol of Rios and Zha: train on one set, and test on each of the next five."""

from collections.abc import Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from filterd.common.errors import FilterdError
from filterd.evaluation.metrics import Mask, Rates, Scores, compute_rates, compute_recall_at, get_curve_rates
from filterd.evaluation.runner import EvaluationRunner, TrialResult
from filterd.training.build import MIN_EXAMPLES_PER_CLASS
from filterd.training.examples import Example, get_labels

LOOKAHEADS = 5
MIN_SETS = LOOKAHEADS + 1
# The paper's design: 30 sets, each with 500 ham.
_DEFAULT_SETS = 30
_HAM_PER_SET = 500
_SPAM_PER_SET = 100


class Span(msgspec.Struct, frozen=True):
    count: int
    first: int  # arrival, in seconds since 1970; 0 when unknown
    last: int


class TimedSet(msgspec.Struct, frozen=True):
    ham: Span
    spam: Span


class Lookahead(msgspec.Struct, frozen=True):
    """The share of spam caught at each of the timeline's `fpr`, over all pairs of sets that lie `k` apart."""

    k: int
    pairs: int
    median: list[float]
    pessimistic: list[float]  # the median minus the mean negative deviation
    minimum: list[float]
    at_threshold: Rates


class Timeline(msgspec.Struct, frozen=True):
    sets: list[TimedSet]
    fpr: list[float]
    algorithms: dict[str, list[Lookahead]]


def count_sets(labels: NDArray[np.bool_], requested_count: int | None) -> int:
    spam, ham = int(labels.sum()), int((~labels).sum())
    sets = requested_count or max(MIN_SETS, min(_DEFAULT_SETS, ham // _HAM_PER_SET, spam // _SPAM_PER_SET))
    for label, class_count in (("spam", spam), ("ham", ham)):
        if class_count < sets * MIN_EXAMPLES_PER_CLASS:
            raise FilterdError(
                f"found {class_count} distinct {label} messages, and {sets} sets need at least "
                f"{sets * MIN_EXAMPLES_PER_CLASS}: "
                f"give --{label} a directory with more mail" + (", or lower --sets" if sets > MIN_SETS else "")
            )
    return sets


def assign_time_sets(labels: NDArray[np.bool_], sets: int) -> NDArray[np.intp]:
    """Each class is cut by itself, as in the paper, so every set has the same mix however skewed the mail is."""
    set_ids = np.zeros(len(labels), np.intp)
    for mask in (labels, ~labels):
        set_ids[mask] = np.arange(mask.sum()) * sets // mask.sum()
    return set_ids


def summarise_recall(recalls: Scores) -> tuple[Scores, Scores, Scores]:
    """Each column's median, that minus the mean shortfall of the values below it, and its minimum."""
    median = np.median(recalls, axis=0)
    shortfall = np.maximum(median - recalls, 0)
    deviation = shortfall.sum(axis=0) / np.maximum(np.count_nonzero(shortfall, axis=0), 1)
    return median, median - deviation, recalls.min(axis=0)


def evaluate_time_indexed(runner: EvaluationRunner, examples: Sequence[Example], sets: int) -> Timeline:
    """`examples` are in order of arrival."""
    labels, arrivals = get_labels(examples), np.array([example.arrival for example in examples])
    set_ids = assign_time_sets(labels, sets)
    splits = [(set_ids == number, (set_ids > number) & (set_ids <= number + LOOKAHEADS)) for number in range(sets - 1)]
    rates = get_curve_rates(int(np.bincount(set_ids[~labels]).min()))

    def evaluate_lookahead(k: int, results: list[TrialResult]) -> Lookahead:
        recalls: list[Scores] = []
        flagged: list[Mask] = []
        truths: list[Mask] = []
        for number, (result, (_, test_mask)) in enumerate(zip(results[: sets - k], splits, strict=False)):
            scores, is_spam = (result.confidences[set_ids[test_mask] == number + k], labels[set_ids == number + k])
            recalls.append(compute_recall_at(rates, scores[~is_spam], scores[is_spam]))
            flagged.append(scores >= result.tag_threshold)
            truths.append(is_spam)
        median, pessimistic, minimum = (curve.tolist() for curve in summarise_recall(np.array(recalls)))
        at_threshold = compute_rates(np.concatenate(flagged), np.concatenate(truths))
        return Lookahead(k, len(recalls), median, pessimistic, minimum, at_threshold)

    def summarise_span(mask: Mask) -> Span:
        return Span(int(mask.sum()), int(arrivals[mask].min()), int(arrivals[mask].max()))

    return Timeline(
        [
            TimedSet(summarise_span((set_ids == number) & ~labels), summarise_span((set_ids == number) & labels))
            for number in range(sets)
        ],
        rates.tolist(),
        {
            name: [evaluate_lookahead(k, results) for k in range(1, LOOKAHEADS + 1)]
            for name, results in runner.run_trials(examples, splits).items()
        },
    )
