"""Each exported scorer gives what its trainer gives."""

import math

import numpy as np
import pytest

from filterd.model.scorers.decision_functions import DECISION_FUNCTIONS
from filterd.model.scorers.factory import create_scorer
from filterd.model.scorers.vector import LINKS
from filterd.training.algorithms import TrainingOptions, create_learner
from filterd.training.examples import get_labels, read_examples
from filterd.training.vector.boosting import Boosting, compute_thresholds
from filterd.training.vector.learner import fit_calibration
from filterd.training.vector.vocabulary import Corpus
from testkit.mixed_mail import build_labelled_messages, parse_sample


def compute_bayes_log_odds(bayes, rows, training_rows):
    return np.diff(bayes.predict_joint_log_proba(rows > np.median(training_rows, axis=0)))[:, 0]


@pytest.mark.parametrize(
    ("algorithm", "library_output"),
    [
        ("svm", lambda svm, rows, _: svm.decision_function(rows)),
        ("svm-rbf", lambda svm, rows, _: svm.decision_function(rows)),
        ("forest", lambda forest, rows, _: forest.predict_proba(rows)[:, 1]),
        ("bayes", compute_bayes_log_odds),
    ],
)
def test_scorer_matches_scikit_learn_on_unseen_mail(algorithm, library_output):
    learner = create_learner(algorithm, TrainingOptions(trees=30))
    mail = build_labelled_messages(100)
    examples = read_examples(mail, learner.extract_row).examples
    labels, weights = get_labels(examples), np.linspace(0.5, 2, len(examples))
    corpus, training = Corpus([example.row for example in examples], labels), np.arange(len(labels)) < 140
    rows = corpus.build_vectors(training, learner.words, learner.differential).rows
    library = learner.method.train(rows[training], labels[training], weights[training])
    expected = LINKS[learner.method.link](library_output(library, rows[~training], rows[training]))

    parameters, held_out = learner.train(corpus, labels, weights, training)
    scorer, raw = create_scorer(parameters), {item.name: item.raw for item in mail}
    served = [scorer.score_message(*parse_sample(raw[example.name]))[0] for example in examples[140:]]
    assert served == pytest.approx(expected, abs=1e-4)
    assert held_out == pytest.approx(expected, abs=1e-4)
    assert np.std(expected) > 0.1


def fit_reference_boosting(rows, signs, rounds):
    """Section 2.3.2 of Akehurst et al., a message at a time."""
    predicates = [(feature, cut) for feature in range(rows.shape[1]) for cut in compute_thresholds(rows[:, feature])]
    weights, hypotheses = [1 / len(rows)] * len(rows), []

    def compute_masses(feature, cut):
        mass = {(true_output, sign): 0.0 for true_output in (True, False) for sign in (1, -1)}
        for row, sign, weight in zip(rows, signs, weights, strict=True):
            mass[bool(row[feature] > cut), sign] += weight
        return mass

    def compute_normalizer(predicate):
        mass = compute_masses(*predicate)
        return 2 * sum(math.sqrt(mass[true_output, 1] * mass[true_output, -1]) for true_output in (True, False))

    for _ in range(rounds):
        feature, cut = min(predicates, key=compute_normalizer)
        mass, smoothing = compute_masses(feature, cut), 1 / len(rows)
        c = {
            true_output: math.log((mass[true_output, 1] + smoothing) / (mass[true_output, -1] + smoothing)) / 2
            for true_output in (True, False)
        }
        hypotheses.append((feature, cut, c))
        weights = [
            weight * math.exp(-sign * c[bool(row[feature] > cut)])
            for row, sign, weight in zip(rows, signs, weights, strict=True)
        ]
        weights = [weight / sum(weights) for weight in weights]
    return lambda row: sum(c[bool(row[feature] > cut)] for feature, cut, c in hypotheses)


def test_boosting_matches_the_papers_formulas():
    rng = np.random.default_rng(1)
    rows = (rng.random((160, 5)) * (rng.random((160, 5)) < 0.6)).astype(np.float32)
    labels = rows[:, 0] - rows[:, 1] + (rows[:, 2] > 0.5) + rng.normal(0, 0.3, 160) > 0.3
    expected = fit_reference_boosting(rows[:120], np.where(labels[:120], 1, -1).tolist(), 25)
    stumps = DECISION_FUNCTIONS["stumps"](Boosting(25).fit(rows[:120], labels[:120], np.ones(120)), 5)
    outputs = [stumps.baseline + stumps.compute_contributions(row).sum() for row in rows]
    assert outputs == pytest.approx([expected(row) for row in rows])


def test_defaults_are_the_papers():
    learners = {name: create_learner(name, TrainingOptions()) for name in ("boosting", "svm-rbf", "forest")}
    assert learners["boosting"].method.rounds == 150
    assert learners["svm-rbf"].method.cost == 7
    assert learners["forest"].method.trees == 500
    assert learners["forest"].words == 500


def test_calibration_recovers_log_odds():
    rng = np.random.default_rng(0)
    outputs = rng.normal(0, 1, 20_000)
    labels = rng.random(len(outputs)) < 1 / (1 + np.exp(1 - np.where(outputs > 0, 2, 3) * outputs))
    assert fit_calibration(outputs, labels) == pytest.approx((3, 2, -1), rel=0.15)
    mislabelled = labels ^ (rng.random(len(labels)) < 0.01)
    assert fit_calibration(outputs, mislabelled) == pytest.approx((3, 2, -1), rel=0.15)


def test_calibration_stays_finite_on_a_perfect_split_and_never_inverts():
    labels = np.arange(200) % 2 == 0
    outputs = np.where(labels, 1.0, -1.0)
    assert 5 < fit_calibration(outputs, labels)[0] < 12
    assert min(fit_calibration(-outputs, labels)[:2]) > 0
