import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest, norm
from sklearn.metrics import roc_auc_score, roc_curve

from filterd.evaluation.cross_validation import assign_stratified_folds
from filterd.evaluation.metrics import compute_ranking, compute_rates, compute_recall_at, estimate_proportion
from filterd.evaluation.timeline import assign_time_sets, count_sets, summarise_recall

scores = st.lists(st.integers(-5, 5).map(float), min_size=1, max_size=30)


def test_rates_follow_the_papers_definitions():
    labels = np.array([True] * 10 + [False] * 20)
    rates = compute_rates(np.array([True] * 8 + [False] * 21 + [True]), labels)
    values = [getattr(rates, name).value for name in ("fnr", "fpr", "precision", "recall", "accuracy")]
    assert values == [2 / 10, 1 / 20, 8 / 9, 8 / 10, 27 / 30]
    assert compute_rates(np.zeros(30, bool), labels).precision is None


@pytest.mark.parametrize(("count", "total"), [(0, 200), (3, 4150), (50, 100), (7, 7)])
def test_intervals_are_wilsons(count, total):
    estimate = estimate_proportion(count, total)
    expected = binomtest(count, total).proportion_ci(method="wilson")
    assert (estimate.low, estimate.high) == pytest.approx(tuple(expected), abs=1e-6)


@settings(max_examples=20)
@given(scores, scores)
def test_ranking_agrees_with_scikit_learn_ties_included(ham, spam):
    labels = np.arange(len(ham + spam)) >= len(ham)
    ranking = compute_ranking(np.array(ham + spam), labels)
    area = ranking.one_minus_auc
    assert area.value == pytest.approx(1 - roc_auc_score(labels, ham + spam))
    assert area.low <= area.value <= area.high > area.low
    fpr, tpr, _ = roc_curve(labels, ham + spam, drop_intermediate=False)
    assert ranking.roc_tpr == pytest.approx([tpr[fpr <= rate + 1e-9].max() for rate in ranking.roc_fpr])


def test_intervals_cover_the_truth_of_known_distributions():
    chance, covered = np.random.default_rng(0), []
    for _ in range(20):
        ham, spam = chance.normal(0, 1, 4000), chance.normal(4, 1, 1000)
        ranking = compute_ranking(np.append(ham, spam), np.arange(5000) >= 4000)
        for miss, flagged in zip(ranking.misses, (4, 10), strict=True):
            assert miss.fnr.value == pytest.approx((spam <= np.sort(ham)[-1 - flagged]).mean())
            assert miss.fnr.value == pytest.approx(1 - compute_recall_at(np.array([miss.fpr]), ham, spam)[0])
        truths = [norm.cdf(-4 / 2**0.5), *(norm.cdf(norm.isf(miss.fpr) - 4) for miss in ranking.misses)]
        estimates = [ranking.one_minus_auc, *(miss.fnr for miss in ranking.misses)]
        covered.append([each.low < truth < each.high < 0.9 for each, truth in zip(estimates, truths, strict=True)])
    assert (np.mean(covered, axis=0) >= 0.85).all()


def test_a_little_ham_proves_nothing_about_a_low_rate():
    miss = compute_ranking(np.arange(400.0), np.arange(400) >= 200).misses[0].fnr
    assert (miss.value, miss.high) == (0, 1)


@given(st.lists(st.booleans(), min_size=40, max_size=200), st.integers(2, 10))
def test_folds_have_the_same_mix(labels, folds):
    labels = np.array(labels)
    fold_of = assign_stratified_folds(labels, folds)
    for members in (labels, ~labels):
        assert np.ptp(np.bincount(fold_of[members], minlength=folds)) <= 1


def test_sets_are_runs_in_time_with_the_same_mix():
    labels = np.random.default_rng(0).permutation(np.arange(75_000) < 60_000)
    set_of = assign_time_sets(labels, count_sets(labels, None))
    for members, size in ((labels, 2000), (~labels, 500)):
        assert set_of[members].tolist() == np.repeat(range(30), size).tolist()


def test_pessimistic_curves():
    median, pessimistic, minimum = summarise_recall(np.array([[0.5, 1], [0.7, 1], [0.8, 1], [0.9, 1], [1.0, 1]]))
    assert np.array([median, pessimistic, minimum]) == pytest.approx(np.array([[0.8, 1], [0.6, 1], [0.5, 1]]))
