"""Thinning rows that crowd along lines, so that validation has to cross the gaps between them.

On survey lines every left-out row has neighbours far closer than a typical query has, and
leave-one-out would be content with units that never reach the next line.
"""

from __future__ import annotations

import numpy as np
from scipy.spatial import KDTree

from sklearn_rbf._data import Array

# Queries are imagined part-way between near neighbours in a sample this small, which spans the
# gaps between lines but seldom those between clusters.
_SAMPLE, _NEIGHBOURS, _PART_WAY = 48, 6, 0.382
# Even random points have gaps of about 1.5 spacings; this many mean lines.
_UNEVEN = 4.0
_LEAST_ROWS, _MEASURED_ROWS = 100, 200


def rows_that_cover(points: Array) -> int:
    """How many of the shuffled points are about as far from each other as queries are from all."""
    count = len(points)
    if count < 2 * _LEAST_ROWS:
        return count
    sample = points[:_SAMPLE]
    near = KDTree(sample).query(sample, _NEIGHBOURS + 1)[1][:, 1:]
    queries = sample[:, None] + _PART_WAY * (sample[near] - sample[:, None])
    tree = _quick_tree(points)
    gap = np.quantile(tree.query(queries)[0], 0.7)
    if gap < _UNEVEN * _spacing(tree):
        return count
    while count >= 2 * _LEAST_ROWS and 2 * _spacing(tree) < gap:
        count //= 2
        tree = _quick_tree(points[:count])
    return count


def _quick_tree(points: Array) -> KDTree:
    return KDTree(points, leafsize=256, balanced_tree=False, compact_nodes=False)


def _spacing(tree: KDTree) -> float:
    return float(np.median(tree.query(tree.data[:_MEASURED_ROWS], [2])[0]))
