"""Where among the rows a unit on every sample is validated.

A block keeps the density of the whole data, which a random subsample does not, so the spread and
the penalty that suit the blocks also suit the whole. But on survey lines every left-out row has
neighbours far closer than a typical query has, so the gaps are measured too.
"""

import numpy as np
from scipy.spatial import KDTree

from sklearn_rbf._data import Array
from sklearn_rbf._hidden.lengths import spacing

_DIRECTION_SAMPLE = 256
# Queries are imagined part-way between near neighbours in a sample this small, which spans the
# gaps between lines but seldom those between clusters.
_SAMPLE, _NEIGHBOURS, _PART_WAY = 48, 6, 0.382

# Beyond this many spacings, crowds have nothing to say about each other.
_WIDEST = 200.0
# The gaps that count: below these quantiles queries lie along a line, and above between clusters.
_TYPICAL = 0.6, 0.9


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
    low = _split(Z, index[is_low], n_low, wanted_low)
    return low + _split(Z, index[~is_low], n_leaves - n_low, n_wanted - wanted_low)


def gaps_between_crowds(points: Array, uneven: float, anywhere: bool) -> tuple[Array, Array] | None:
    """Likely queries far from all the shuffled points, and the nearest point to each.

    None unless those gaps are `uneven` spacings wide. Queries may lie `anywhere` between them.
    """
    if len(points) < _SAMPLE or not (gap := spacing(points)):
        return None
    sample, count = points[:_SAMPLE], _SAMPLE - 1 if anywhere else _NEIGHBOURS
    near = KDTree(sample).query(sample, count + 1)[1][:, 1 :: count // _NEIGHBOURS]
    queries = np.vstack(sample[:, None] + _PART_WAY * (sample[near] - sample[:, None]))
    tree = KDTree(points, leafsize=256, balanced_tree=False, compact_nodes=False)
    lengths, nearest = tree.query(queries)
    low, high = np.quantile(lengths, _TYPICAL)
    kept = (low <= lengths) & (lengths <= high)
    if np.median(lengths[kept]) < uneven * gap:
        return None
    starts, part = points[nearest[kept]], np.minimum(_WIDEST * gap / lengths[kept, None], 1)
    return starts + part * (queries[kept] - starts), starts
