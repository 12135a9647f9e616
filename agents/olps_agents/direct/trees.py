"""Regression trees as plain arrays, which are stored without a pickle and are quick to evaluate."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from olps_gym.arrays import Floats, Ints, Singles
from olps_gym.compiling import kernel


class Trees(NamedTuple):
    """A sum of trees, with the nodes of all in one table.

    Attributes:
        roots: The node at which each tree begins.
        branches: (nodes, 3): the column that a node reads, and its two children; −1 in a leaf.
        values: Each node's threshold, up to which the first child follows, or a leaf's forecast.
    """

    roots: Ints
    branches: Ints
    values: Floats

    @classmethod
    def of(cls, model: Any, count: int) -> Trees:
        """Return the first trees of scikit-learn's histogram boosting, without its intercept."""
        trees = []
        # scikit-learn has no public view of these nodes, so a test compares the two forecasts.
        for nodes in (tree.nodes for (tree,) in model._predictors[:count]):
            is_leaf = nodes["is_leaf"] > 0
            branches = np.c_[nodes["feature_idx"], nodes["left"], nodes["right"]].astype(np.int64)
            values = np.where(is_leaf, nodes["value"], nodes["num_threshold"])
            trees.append(
                cls(np.zeros(1, np.int64), np.where(is_leaf[:, None], -1, branches), values)
            )
        return cls.joined(trees)

    @classmethod
    def joined(cls, parts: Sequence[Trees]) -> Trees:
        """Return their sum."""
        found, first = [cls(np.zeros(0, np.int64), np.zeros((0, 3), np.int64), np.zeros(0))], 0
        for roots, branches, values in parts:
            moved = np.where(branches < 0, -1, branches + np.array([0, first, first]))
            found.append(cls(roots + first, moved, values))
            first += len(values)
        return cls(*map(np.concatenate, zip(*found, strict=True)))

    def times(self, weight: float) -> Trees:
        return self._replace(values=self.values * np.where(self.branches[:, 0] < 0, weight, 1))

    def reading(self, columns: Ints) -> Trees:
        """Return them for a wider table, in which their inputs are these columns."""
        branches = self.branches.copy()
        branches[:, 0] = np.append(columns, -1)[branches[:, 0]]
        return self._replace(branches=branches)

    def __call__(self, inputs: Singles) -> Singles:
        """Return the forecast for each row along the last axis."""
        forecasts = np.empty(inputs.shape[:-1], np.float32)
        rows = np.ascontiguousarray(inputs, np.float32).reshape(forecasts.size, -1)
        _evaluate.run(*self, rows, forecasts.reshape(-1))
        return forecasts


@kernel
def _evaluate(roots: Ints, branches: Ints, values: Floats, rows: Singles, out: Singles) -> None:
    for k in range(len(rows)):
        total = 0.0
        for node in roots:
            while branches[node, 0] >= 0:
                node = branches[node, 1 + (rows[k, branches[node, 0]] > values[node])]
            total += values[node]
        out[k] = total
