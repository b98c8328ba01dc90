import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from filterd.features.buckets import find_view_bounds
from filterd.features.indicators import extract_indicators
from filterd.features.views import VIEWS
from filterd.mail.message import parse_message
from filterd.model.scorers.factory import create_scorer
from filterd.model.scorers.stack import NORM_FLOOR
from filterd.model.scorers.trees import TreeEnsemble
from filterd.model.scorers.view_table import ViewTable, quantize_weights
from filterd.training.examples import LabelledMessage, read_examples
from filterd.training.flat_trees import flatten_trees
from filterd.training.learner import FOLD_COUNT, assign_folds
from filterd.training.stack import blend, view_svm
from filterd.training.stack.learner import StackLearner
from testkit.samples import build_ham, build_message, build_spam


def build_examples(count, mislabelled=()):
    mail = [LabelledMessage(f"ham {n}", build_ham(n), False) for n in range(count)]
    mail += [LabelledMessage(f"spam {n}", build_spam(n), n not in mislabelled) for n in range(count)]
    return read_examples(mail, StackLearner().extract_row).examples


def score_raw(scorer, raw):
    message = parse_message(raw)
    return scorer.score_message(message, extract_indicators(message))[0]


@pytest.fixture(scope="module")
def scorer():
    return create_scorer(StackLearner().fit(build_examples(100)).parameters)


def test_quantized_table_gives_the_margins_of_the_trained_svms():
    sample = build_examples(30)
    labels = np.array([example.is_spam for example in sample])
    targets = view_svm.TrainingTargets(labels, np.ones(len(sample)), assign_folds(labels))
    fits = [
        view_svm.fit_view(view, [example.row.sources[view.source] for example in sample], targets, len(sample))
        for view in VIEWS
    ]
    weights, squared_idf = np.array([fit.weights for fit in fits]), np.array([fit.squared_idf for fit in fits])
    table = ViewTable(quantize_weights(weights, squared_idf), 0, NORM_FLOOR)
    buckets = sample[0].row.hash_views()
    expected = [
        weights.ravel()[part].sum() / np.sqrt(squared_idf.ravel()[part].sum() + NORM_FLOOR)
        for part in np.split(buckets, find_view_bounds(buckets)[1:-1])
    ]
    assert table.compute_margins(table.sum_views(buckets)) == pytest.approx(expected, abs=0.06)


def test_the_exported_trees_match_scikit_learn_and_only_rise_with_a_margin():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(600, 3))
    labels = np.sin(3 * inputs[:, 0]) + inputs[:, 1] * inputs[:, 2] > 0
    estimators, expected = blend.fit_boosted_trees(
        inputs, labels, np.ones(600), np.zeros(600), np.array([True, False, False])
    )
    trees = TreeEnsemble(flatten_trees(estimators, blend.LEARNING_RATE), 3)
    assert [trees.baseline + trees.compute_contributions(row).sum() for row in inputs] == pytest.approx(expected)
    assert np.mean((expected > 0) == labels) > 0.6
    assert all(
        trees.compute_contributions(row + np.eye(3)[0]).sum() >= trees.compute_contributions(row).sum() - 1e-9
        for row in inputs
    )


@given(st.text(), st.text(max_size=40), st.sampled_from(["text/plain", "text/html"]))
def test_contributions_add_up_to_the_confidence(scorer, body, subject, kind):
    message = parse_message(build_message(body, f"{kind}; charset=utf-8", subject=subject))
    indicators = extract_indicators(message)
    total = sum(item.value for item in scorer.compute_contributions(message, indicators))
    assert total == pytest.approx(scorer.score_message(message, indicators)[0], abs=1e-3)


def test_appended_ham_does_not_excuse_spam(scorer):
    filler = b"".join(build_ham(number).partition(b"\r\n\r\n")[2] for number in range(500, 510))
    assert all(score_raw(scorer, build_spam(number) + filler) > 2 for number in range(500, 520))


def test_indicator_keeps_its_prior_without_training_examples(scorer):
    headers, _, body = build_ham(500).partition(b"\r\n\r\n")
    padded = headers + b"\r\n" + b"X-Padding: x\r\n" * 6000 + b"\r\n" + body
    assert score_raw(scorer, padded) > score_raw(scorer, build_ham(500)) + 3


def test_mislabelled_spam_is_not_learnt_as_ham():
    scorer = create_scorer(StackLearner().fit(build_examples(100, mislabelled=(7, 50))).parameters)
    assert min(score_raw(scorer, build_spam(7)), score_raw(scorer, build_spam(50))) > 4


def test_a_working_set_keeps_the_accuracy(monkeypatch):
    monkeypatch.setattr(view_svm, "WORKING_SET", 60)
    mail = build_examples(100)
    assert ((StackLearner().fit(mail).held_out > 0) == [example.is_spam for example in mail]).all()


@given(st.lists(st.booleans(), max_size=2000))
def test_folds_split_each_class_evenly_in_runs(labels):
    labels = np.array(labels + [True, False] * FOLD_COUNT)
    folds = assign_folds(labels)
    for members in (folds[labels], folds[~labels]):
        assert set(members) == set(range(FOLD_COUNT))
        assert np.count_nonzero(np.diff(members)) < max(FOLD_COUNT, len(members) / 10)
