import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from filterd.training.label_noise import estimate_label_probabilities
from filterd.training.thresholds import choose_thresholds

# With these means and this spread, a draw is its own log-odds.
MEAN, SPREAD = 8.0, 4.0


def sample_confidences(ham, spam, seed=0):
    rng, prior = np.random.default_rng(seed), np.log(spam / ham)
    return rng.normal(prior - MEAN, SPREAD, ham), rng.normal(prior + MEAN, SPREAD, spam), prior


@pytest.mark.parametrize(("ham_count", "spam_count"), [(200, 200), (400, 1600), (5000, 2000), (50_000, 50_000)])
def test_the_true_rate_stays_near_the_budget(ham_count, spam_count):
    rates = []
    for seed in range(20):
        ham, spam, prior = sample_confidences(ham_count, spam_count, seed)
        rates.append(norm.sf(choose_thresholds(ham, spam, 0.001).tag, prior - MEAN, SPREAD))
    assert 0.0004 < np.median(rates) < 0.001
    assert max(rates) < 0.002


def test_label_noise_does_not_move_the_threshold():
    ham, spam, _ = sample_confidences(5000, 2050)
    clean = choose_thresholds(ham, spam, 0.001).tag
    assert choose_thresholds(np.append(ham, spam[:50]), spam[50:], 0.001).tag == pytest.approx(clean, abs=0.7)


def test_observed_ham_bounds_the_threshold_of_an_overconfident_model():
    ham, spam = np.append(np.full(4950, -20.0), np.linspace(8, 12, 50)), np.full(2000, 25.0)
    assert (ham >= choose_thresholds(ham, spam, 0.001).tag).mean() <= 0.002


def test_untrusted_labels_cannot_lower_the_threshold():
    ham, spam, _ = sample_confidences(2000, 2000)
    assert choose_thresholds(ham, spam[:200], 0.001, spam[200:]).tag > choose_thresholds(ham, spam[:200], 0.001).tag


def test_quarantine_requires_1000_ham():
    assert choose_thresholds(*sample_confidences(999, 500)[:2], 0.001).quarantine is None


scores = st.lists(st.floats(-60, 60), min_size=1, max_size=40).map(np.array)


@given(scores, scores, st.floats(0.0001, 0.05))
def test_thresholds_are_monotonic_in_the_budget(ham, spam, budget):
    ham = np.append(ham, np.full(1000, -10.0))
    weak_priors, strict = choose_thresholds(ham, spam, 2 * budget), choose_thresholds(ham, spam, budget)
    assert 0 <= weak_priors.tag <= strict.tag < strict.quarantine


def test_label_probability_separates_mislabelled_from_hard_examples():
    ham, spam, _ = sample_confidences(2000, 2000)
    confidences = np.concatenate(([3.0, 14.0], ham, spam))
    hard, mislabelled = estimate_label_probabilities(confidences, np.arange(len(confidences)) >= 2002)[:2]
    assert hard > 0.9
    assert mislabelled < 0.1
