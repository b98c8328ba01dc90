"""The second layer of the default model: a logistic blend of margins and indicators, then boosting on the rest."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit
from sklearn import config_context
from sklearn.tree import DecisionTreeRegressor

Floats = NDArray[np.float64]

ROUNDS = 40
LEARNING_RATE = 0.075
DEPTH = 2
MIN_LEAF_HESSIAN = 6.0  # the sum of p(1 - p): a leaf needs about two dozen uncertain messages
_MIN_RESIDUAL = 1e-4  # a message with a smaller residual does not affect a tree
_MAX_ROWS = 8000


class Priors(NamedTuple):
    """For each input: the mean and precision of its Gaussian prior, and whether its weight is non-negative."""

    mean: Floats
    precision: Floats
    is_monotonic: NDArray[np.bool_]


class LinearModel(NamedTuple):
    weights: Floats
    bias: float

    def __call__(self, inputs: Floats) -> Floats:
        outputs: Floats = inputs @ self.weights + self.bias
        return outputs


def fit_logistic_model(
    inputs: Floats, labels: NDArray[np.bool_], weights: Floats, priors: Priors, start: LinearModel | None
) -> LinearModel:
    mean, precision = np.append(priors.mean, 0), np.append(priors.precision, 0.1)

    def compute_loss(point: Floats) -> tuple[float, Floats]:
        outputs, offset = inputs @ point[:-1] + point[-1], point - mean
        errors = weights * (expit(outputs) - labels)
        value = weights @ (np.logaddexp(0, outputs) - labels * outputs) + precision @ offset**2 / 2
        return value, np.append(errors @ inputs, errors.sum()) + precision * offset

    bounds = [(0 if is_monotonic else None, None) for is_monotonic in (*priors.is_monotonic, False)]
    first = mean if start is None else np.append(*start)
    point = minimize(compute_loss, first, jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-6}).x
    return LinearModel(point[:-1], float(point[-1]))


def fit_boosted_trees(
    inputs: Floats, labels: NDArray[np.bool_], weights: Floats, start: Floats, is_monotonic: NDArray[np.bool_]
) -> tuple[list[Any], Floats]:
    """Newton boosting from the confidences `start`. Gives the trees, and every row's confidence with them added."""
    rows = inputs.astype(np.float32)
    errors = weights * np.abs(labels - expit(start))
    hard = np.sort((-errors).argsort(kind="stable")[: min(max(int((errors > _MIN_RESIDUAL).sum()), 2), _MAX_ROWS)])
    hard_rows, confidences, trees = np.asfortranarray(rows[hard]), start.copy(), []
    rng = np.random.RandomState(0)
    with config_context(skip_parameter_validation=True):
        for _ in range(ROUNDS):
            probabilities = expit(confidences[hard])
            # The floor keeps one confident error from asking for a huge step.
            hessian = np.maximum(probabilities * (1 - probabilities), np.abs(labels[hard] - probabilities) / 8) + 1e-9
            sample_weights = weights[hard] * hessian + 1e-12
            tree = DecisionTreeRegressor(
                max_depth=DEPTH,
                max_features=0.4,
                min_weight_fraction_leaf=min(MIN_LEAF_HESSIAN / sample_weights.sum(), 0.5),
                monotonic_cst=is_monotonic.astype(int),
                random_state=rng,
            ).fit(hard_rows, (labels[hard] - probabilities) / hessian, sample_weights, check_input=False)
            confidences += LEARNING_RATE * tree.predict(rows, check_input=False)
            trees.append(tree)
    return trees, confidences
