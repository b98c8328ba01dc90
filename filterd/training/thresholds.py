"""The tag and quarantine thresholds, from held-out confidences.

The few highest-scoring ham are a poor guide: they change with every sample, and may be misfiled spam. But confidences
are log-odds, so each held-out message, ham or spam, has a known chance of being ham. Those chances add up to the ham
that is expected above any threshold: a smooth curve, drawn by hundreds of messages. The ham that is really there only
serves as a check on it.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from filterd.training.label_noise import estimate_label_probabilities

MIN_HAM_FOR_QUARANTINE = 1000
QUARANTINE_BUDGET = 0.0001
_MIN_QUARANTINE_GAP = 6.0  # the odds on held mail are at least 400 times those at the tag threshold
_MIN_EXTRAPOLATED_THRESHOLD = 3.0
_CANDIDATES = np.arange(0, 40, 0.05)  # from even odds up: mail that is more likely good is never tagged
_BUDGET_FRACTION = 0.7  # of the budget: tomorrow's mail is less like the training mail than the held-out mail is
_CHECK_DEVIATIONS = 2.0
_TAIL_FRACTION = 0.1


class Thresholds(NamedTuple):
    tag: float
    quarantine: float | None


def choose_thresholds(
    ham: NDArray[np.float64], spam: NDArray[np.float64], budget: float, unlabelled: NDArray[np.float64] | None = None
) -> Thresholds:
    """`unlabelled` is mail whose labels are not trusted. Leaving it out would hide the very mail near the threshold."""
    labelled = np.append(ham, spam)
    all_confidences = labelled if unlabelled is None else np.append(labelled, unlabelled)
    expected = _sum_above_candidates(all_confidences, expit(-all_confidences))
    found = _sum_above_candidates(
        ham, estimate_label_probabilities(labelled, np.arange(len(labelled)) >= len(ham))[: len(ham)]
    )

    def find_threshold(rate: float, deviations: float) -> float:
        allowed = rate * len(ham)
        plausible = (expected <= _BUDGET_FRACTION * allowed) | (_extrapolate_ham_tail(ham, rate) <= _CANDIDATES)
        within = plausible & (found <= allowed + deviations * np.sqrt(allowed))
        return float(_CANDIDATES[within.argmax()] if within.any() else all_confidences.max() + 1)

    tag = find_threshold(budget, _CHECK_DEVIATIONS)
    if len(ham) < MIN_HAM_FOR_QUARANTINE:
        return Thresholds(tag, None)
    return Thresholds(tag, max(find_threshold(min(budget / 10, QUARANTINE_BUDGET), 0), tag + _MIN_QUARANTINE_GAP))


def _extrapolate_ham_tail(ham: NDArray[np.float64], rate: float) -> float:
    """Where the tail of the ham would thin out to `rate` if it were twice as wide as it is.

    A model with few messages stays modest however wide the gap between ham and spam, and the curve alone would then
    put the threshold among the spam.
    """
    start = np.quantile(ham, 1 - _TAIL_FRACTION)
    width = max(2 * float((ham[ham >= start] - start).mean()), 1.0)
    return max(float(start + width * np.log(_TAIL_FRACTION / rate)), _MIN_EXTRAPOLATED_THRESHOLD)


def _sum_above_candidates(confidences: NDArray[np.float64], amounts: NDArray[np.float64]) -> NDArray[np.float64]:
    order = confidences.argsort()
    suffix_sums: NDArray[np.float64] = np.append(amounts[order][::-1].cumsum()[::-1], 0)
    return suffix_sums[confidences[order].searchsorted(_CANDIDATES)]
