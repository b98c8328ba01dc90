"""The papers' methods that scikit-learn trains, each exported to the arrays of a decision function."""

import warnings
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.naive_bayes import MultinomialNB
from sklearn.svm import SVC, LinearSVC

from filterd.model.scorers.decision_functions import Arrays
from filterd.training.flat_trees import flatten_trees

Rows = NDArray[np.float32]
Labels = NDArray[np.bool_]
Weights = NDArray[np.float64]


class Method(Protocol):
    @property
    def decision_function(self) -> str:
        """A key of DECISION_FUNCTIONS."""

    @property
    def link(self) -> str:
        """A key of LINKS."""

    def fit(self, rows: Rows, labels: Labels, weights: Weights) -> Arrays: ...


@dataclass(frozen=True)
class LinearSvm:
    cost: float

    decision_function = "linear"
    link = "margin"

    def train(self, rows: Rows, labels: Labels, weights: Weights) -> Any:
        # Wrong labels slow the last digits of the solution, on which no verdict depends.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return LinearSVC(C=self.cost, loss="hinge", tol=0.1, random_state=0).fit(rows, labels, weights)

    def fit(self, rows: Rows, labels: Labels, weights: Weights) -> Arrays:
        svm = self.train(rows, labels, weights)
        return {"weights": svm.coef_[0], "bias": svm.intercept_}


@dataclass(frozen=True)
class GaussianSvm:
    cost: float

    decision_function = "gaussian"
    link = "margin"

    def train(self, rows: Rows, labels: Labels, weights: Weights) -> Any:
        gamma = 1 / (float(rows.var(axis=0).sum()) or 1)
        return SVC(C=self.cost, gamma=gamma).fit(rows, labels, weights)

    def fit(self, rows: Rows, labels: Labels, weights: Weights) -> Arrays:
        svm = self.train(rows, labels, weights)
        return {
            "vectors": svm.support_vectors_.astype(np.float32),
            "weights": svm.dual_coef_[0],
            "gamma": np.array(svm.gamma),
            "bias": svm.intercept_,
        }


@dataclass(frozen=True)
class Forest:
    trees: int

    decision_function = "trees"
    link = "votes"

    def train(self, rows: Rows, labels: Labels, weights: Weights) -> Any:
        return RandomForestClassifier(self.trees, random_state=0).fit(rows, labels, weights)

    def fit(self, rows: Rows, labels: Labels, weights: Weights) -> Arrays:
        return flatten_trees(self.train(rows, labels, weights).estimators_, 1 / self.trees)


class Bayes:
    """Multinomial, over whether each feature is above its median: for nearly every word, whether it is there."""

    decision_function = "stumps"
    link = "margin"

    def train(self, rows: Rows, labels: Labels, weights: Weights) -> Any:
        return MultinomialNB().fit(rows > np.median(rows, axis=0), labels, weights)

    def fit(self, rows: Rows, labels: Labels, weights: Weights) -> Arrays:
        bayes = self.train(rows, labels, weights)
        return {
            "feature": np.arange(rows.shape[1]),
            "threshold": np.median(rows, axis=0),
            "weights": bayes.feature_log_prob_[1] - bayes.feature_log_prob_[0],
            "bias": np.diff(bayes.class_log_prior_),
        }
