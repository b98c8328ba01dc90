"""scikit-learn's trees in the form that `filterd.model.scorers.trees` reads."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray


def flatten_trees(estimators: Sequence[Any], scale: float) -> dict[str, NDArray[Any]]:
    """A node's value is `scale` times a regressor's output, or times a classifier's probability of spam."""
    trees = [estimator.tree_ for estimator in estimators]
    roots = np.cumsum([0] + [tree.node_count for tree in trees[:-1]], dtype=np.int32)
    flat = [_flatten_tree(tree, root, scale) for tree, root in zip(trees, roots.tolist(), strict=True)]
    return {"roots": roots} | {name: np.concatenate([tree[name] for tree in flat]) for name in flat[0]}


def _flatten_tree(tree: Any, root: int, scale: float) -> dict[str, NDArray[Any]]:
    """Renumber the nodes so that siblings are neighbours."""
    inner = tree.children_left >= 0
    order = np.append(0, np.column_stack((tree.children_left[inner], tree.children_right[inner])))
    positions = order.argsort()
    return {
        "left": (root + np.where(inner, positions[tree.children_left], positions)[order]).astype(np.int32),
        "feature": np.where(inner, tree.feature, 0)[order].astype(np.int32),
        "threshold": np.where(inner, tree.threshold, np.inf)[order],
        "value": tree.value[order, 0, -1] * scale,
    }
