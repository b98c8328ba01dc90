import numpy as np
import pytest

from filterd.feedback.online.thresholds import compute_quarantine_margin, compute_threshold_offset


@pytest.mark.parametrize("mean", [-7.5, -5.0, -3.5])
def test_the_threshold_approaches_the_false_positive_budget(mean):
    sample, future = np.random.default_rng(0).normal(mean, 1.8, (2, 20_000))
    assert 0.001 < (future >= compute_threshold_offset(sample.tolist(), 0.0025)).mean() <= 0.0025


def test_little_evidence_lowers_no_threshold():
    assert compute_threshold_offset([-20.0] * 100, 0.0025) >= 0
    assert compute_quarantine_margin([-20.0] * 100, 100) is compute_quarantine_margin([-20.0] * 1000, 1) is None


def test_the_quarantine_threshold_is_above_the_known_ham_except_for_an_outlier():
    assert compute_quarantine_margin([-20.0] * 1000 + [30.0] * 5, 100) > 30
    assert compute_quarantine_margin([-20.0] * 1000 + [30.0], 100) < 30
