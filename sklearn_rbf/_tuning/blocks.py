"""Neighbourhoods of rows, on which a full network can be validated cheaply.

A block keeps the density of the whole data, which a random subsample does not, so the spread and
the penalty that suit the blocks also suit the whole.
"""

from __future__ import annotations

import numpy as np

from sklearn_rbf._data import Array

_DIRECTION_SAMPLE = 256


def local_blocks(Z: Array, size: int, max_rows: int) -> list[Array]:
    """Disjoint compact groups of at most `size` rows from all over, about `max_rows` in all."""
    n_leaves = -(-len(Z) // size)
    return _split(Z, np.arange(len(Z)), n_leaves, min(n_leaves, max(1, max_rows // size)))


def _split(Z: Array, index: Array, n_leaves: int, n_wanted: int) -> list[Array]:
    """Halve across the longest direction, and descend only where a leaf is wanted."""
    if not n_wanted:
        return []
    if n_leaves == 1:
        return [index]
    sample = Z[index[:_DIRECTION_SAMPLE]]
    sample = sample - sample.mean(axis=0)
    sample /= np.abs(sample).max() or 1.0
    # Power steps from an oblique start, so that symmetric data leave nothing to rounding.
    direction = np.sqrt(np.arange(2.0, Z.shape[1] + 2))
    for _ in range(6):
        step = sample.T @ (sample @ direction)
        direction = step / (np.linalg.norm(step) or 1.0) + 1e-2 * direction
    n_low = n_leaves // 2
    count = len(index) * n_low // n_leaves
    is_low = np.zeros(len(index), dtype=bool)
    is_low[np.argpartition(Z.take(index, axis=0) @ direction, count)[:count]] = True
    # The rows are shuffled, so the first one's side is a fair coin for an odd block.
    wanted_low = min(n_low, max((n_wanted + int(is_low[0])) // 2, n_wanted - n_leaves + n_low))
    return _split(Z, index[is_low], n_low, wanted_low) + _split(
        Z, index[~is_low], n_leaves - n_low, n_wanted - wanted_low
    )
