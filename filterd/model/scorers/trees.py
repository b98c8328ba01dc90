"""Decision trees as flat arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from filterd.model.scorers.kernels import TreeNodes


class TreeEnsemble:
    """Arrays with an entry for each node, and `roots`.

    A row goes to node `left` when its `feature` is at most `threshold`, else to `left + 1`. A leaf has itself as `left`
    and an infinite threshold. `value` is a leaf's output, and for an inner node the mean output below it.
    """

    def __init__(self, arrays: Mapping[str, NDArray[Any]], feature_count: int) -> None:
        roots, left, feature = (arrays[name].astype(np.intp) for name in ("roots", "left", "feature"))
        threshold, value = (arrays[name].astype(np.float64) for name in ("threshold", "value"))
        self._feature_count = feature_count
        nodes = np.arange(len(left))
        leaves = left == nodes
        if not (
            left.shape == feature.shape == threshold.shape == value.shape == nodes.shape
            and np.all(np.where(leaves, threshold == np.inf, (left > nodes) & (left < len(nodes) - 1)))
            and np.all((feature >= 0) & (feature < feature_count))
            and np.all((roots >= 0) & (roots < len(nodes)))
        ):
            raise ValueError("its trees are inconsistent")
        self.baseline = float(value[roots].sum())
        self.nodes = TreeNodes(*[array.data for array in (roots, left, feature, threshold, value)])

    def compute_contributions(self, row: NDArray[np.floating[Any]]) -> NDArray[np.float64]:
        """What the splits on each feature add to `baseline`, summed over all trees."""
        contributions = np.zeros(self._feature_count)
        self.nodes.add_contributions(contributions.data, np.ascontiguousarray(row, np.float64).data)
        return contributions
