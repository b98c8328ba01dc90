"""The thresholds that follow from the scores of real traffic. All values are margins over the model's tag threshold."""

import math
from collections.abc import Sequence

import numpy as np

_BUDGET_SHARE = 0.7  # some false positives are never reported
_HALF_EVIDENCE_HAM = 300
_OFFSET_RANGE = (-3.0, 3.0)
_TAIL_SHARE = 0.02
_MIN_TAIL_SIZE = 5

MIN_HAM_TO_QUARANTINE = 500
MIN_SPAM_TO_QUARANTINE = 20
_MIN_QUARANTINE_MARGIN = 12.0
_QUARANTINE_GAP = 6.0
_QUARANTINE_QUANTILE = 0.998  # not the maximum, which one mistaken report would set for good


def compute_threshold_offset(ham_margins: Sequence[float], budget: float) -> float:
    """How far to move the tag threshold so that `budget` of the ham is above it.

    The highest scores vary from sample to sample, so the estimate is from an exponential fit to the upper tail.
    With few margins it stays near zero, which is the model's own threshold.
    """
    tail_size = int(len(ham_margins) * _TAIL_SHARE)
    if tail_size < _MIN_TAIL_SIZE:
        return 0.0
    tail_start, *tail = np.sort(ham_margins)[-tail_size - 1 :].tolist()
    tail_scale = sum(tail) / tail_size - tail_start
    estimate = tail_start + tail_scale * math.log(_TAIL_SHARE / (_BUDGET_SHARE * budget))
    evidence = len(ham_margins) / (len(ham_margins) + _HALF_EVIDENCE_HAM)
    return float(evidence * np.clip(estimate, *_OFFSET_RANGE))


def compute_quarantine_margin(ham_margins: Sequence[float], reported_spam_count: int) -> float | None:
    """Well above the known ham. None until there is enough evidence."""
    if len(ham_margins) < MIN_HAM_TO_QUARANTINE or reported_spam_count < MIN_SPAM_TO_QUARANTINE:
        return None
    return max(
        _MIN_QUARANTINE_MARGIN, float(np.quantile(ham_margins, _QUARANTINE_QUANTILE, method="higher")) + _QUARANTINE_GAP
    )
