"""Error rates with 95% intervals. Spam is the positive class, and every rate is a fraction of one."""

import math

import msgspec
import numpy as np
from numpy.typing import NDArray

Scores = NDArray[np.float64]
Mask = NDArray[np.bool_]

LOW_RATES = (0.001, 0.0025)
_Z = 1.959964
_TAILS = (0.025, 0.975)
_RESAMPLES = 1000
_CURVE_POINTS = 200


class Estimate(msgspec.Struct, frozen=True):
    value: float
    low: float
    high: float


class Rates(msgspec.Struct, frozen=True):
    """At one threshold. A rate is None when nothing counts towards it."""

    false_positives: int
    false_negatives: int
    fnr: Estimate | None
    fpr: Estimate | None
    precision: Estimate | None
    recall: Estimate | None
    accuracy: Estimate | None


class OperatingPoint(msgspec.Struct, frozen=True):
    fpr: float
    fnr: Estimate


class Ranking(msgspec.Struct, frozen=True):
    """How well the scores separate the classes, whatever the threshold."""

    one_minus_auc: Estimate
    misses: list[OperatingPoint]
    roc_fpr: list[float]
    roc_tpr: list[float]


def estimate_proportion(count: int, total: int) -> Estimate | None:
    return Estimate(count / total, *_compute_wilson_interval(count / total, total)) if total else None


def _compute_wilson_interval(proportion: float, total: int) -> tuple[float, float]:
    correction = _Z**2 / total
    half_width = math.sqrt(correction * proportion * (1 - proportion) + correction**2 / 4)
    low, high = ((proportion + correction / 2 + side * half_width) / (1 + correction) for side in (-1, 1))
    return min(max(low, 0.0), proportion), max(min(high, 1.0), proportion)


def compute_rates(flagged: Mask, labels: Mask) -> Rates:
    spam, ham = int(labels.sum()), int((~labels).sum())
    true_positives, false_positives = int((flagged & labels).sum()), int((flagged & ~labels).sum())
    has_both_classes = bool(spam and ham)
    return Rates(
        false_positives=false_positives,
        false_negatives=spam - true_positives,
        fnr=estimate_proportion(spam - true_positives, spam),
        fpr=estimate_proportion(false_positives, ham),
        precision=estimate_proportion(true_positives, true_positives + false_positives) if has_both_classes else None,
        recall=estimate_proportion(true_positives, spam),
        accuracy=estimate_proportion(true_positives + ham - false_positives, spam + ham),
    )


def compute_recall_at(rates: Scores, ham: Scores, spam: Scores) -> Scores:
    """The share of spam above the lowest threshold that flags at most each of `rates` of the ham."""
    thresholds = np.append(np.sort(ham)[::-1], -np.inf)[_count_allowed_errors(rates, len(ham))]
    recall: Scores = 1 - np.sort(spam).searchsorted(thresholds, "right") / len(spam)
    return recall


def _count_allowed_errors(rates: Scores, ham_count: int) -> NDArray[np.intp]:
    return np.floor(rates * ham_count + 1e-9).astype(np.intp)


def get_curve_rates(ham_count: int) -> Scores:
    """The false-positive rates that `ham_count` messages can measure, spaced geometrically."""
    counts = np.unique(np.geomspace(1, ham_count, _CURVE_POINTS).round())
    return np.append(0, counts / ham_count)


def compute_ranking(scores: Scores, labels: Mask) -> Ranking:
    ham, spam = np.sort(scores[~labels]), np.sort(scores[labels])
    rates = get_curve_rates(len(ham))
    misses = [OperatingPoint(rate, _estimate_fnr_at(rate, ham, spam)) for rate in LOW_RATES]
    return Ranking(
        _estimate_one_minus_auc(ham, spam), misses, rates.tolist(), compute_recall_at(rates, ham, spam).tolist()
    )


def _estimate_one_minus_auc(ham: Scores, spam: Scores) -> Estimate:
    """1-AUC, in which a tie is half an error, with a bootstrap interval. Both classes are sorted."""
    below, up_to = spam.searchsorted(ham, "left"), spam.searchsorted(ham, "right")
    pairs = len(ham) * len(spam)

    def compute_weighted_error(ham_weights: NDArray[np.intp], spam_weights: NDArray[np.intp]) -> float:
        cumulative = np.append(0, spam_weights.cumsum())
        return float(ham_weights @ (cumulative[below] + cumulative[up_to]) / (2 * pairs))

    rng, sizes = np.random.default_rng(0), (len(ham), len(spam))
    value = compute_weighted_error(*(np.ones(size, np.intp) for size in sizes))
    resampled = [
        compute_weighted_error(*(np.bincount(rng.integers(size, size=size), minlength=size) for size in sizes))
        for _ in range(_RESAMPLES)
    ]
    # Resampling cannot find errors in a sample that has none.
    bounds = (*np.quantile(resampled, _TAILS).tolist(), *_compute_wilson_interval(value, pairs))
    return Estimate(value, min(bounds), max(bounds))


def _estimate_fnr_at(rate: float, ham: Scores, spam: Scores) -> Estimate:
    """Both classes are sorted. The interval covers sampling error in the spam and in the threshold.

    How many ham are above the true threshold is binomial, which puts it between two known scores. It may be above
    them all, so with little ham the interval reaches 100%. A bootstrap would hide that.
    """
    missed = np.concatenate(([len(spam)], spam.searchsorted(ham[::-1], "right"), [0]))
    value = float(missed[_count_allowed_errors(np.array(rate), len(ham)) + 1] / len(spam))
    rng = np.random.default_rng(0)
    above = rng.binomial(len(ham), rate, 20 * _RESAMPLES)
    low, high = (
        float(np.quantile(rng.binomial(len(spam), missed[rank] / len(spam)), tail) / len(spam))
        for rank, tail in zip((above + 1, above), _TAILS, strict=True)
    )
    bounds = (low, high, *_compute_wilson_interval(value, len(spam)))
    return Estimate(value, min(bounds), max(bounds))
