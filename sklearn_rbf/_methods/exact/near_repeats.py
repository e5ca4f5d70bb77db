"""Points so close that an interpolant must treat them as one."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from sklearn_rbf._compute.threads import thread_count
from sklearn_rbf._data import Array, Rows, merge_rows
from sklearn_rbf._tuning.metric.fixed_maps import robust_map

# Gaps, as shares of the local spacing: one that rounding cannot resolve, and one at which a jump in
# y is suspect if it is `_STEEP` times steeper than anything else nearby.
_UNRESOLVED, _CLOSE, _STEEP = 1e-7, 1e-3, 100.0
# On a line, random points come close by chance far more often.
_CLOSE_ON_A_LINE = 1e-5
# More copies than this are a cluster with a spacing of its own.
_NEIGHBOURS = 8


def merge_near_repeats(rows: Rows, resolution: float = 0.0) -> tuple[Rows, Array]:
    """The rows with near-repeats merged, and the new place of each old row.

    Rows within about `resolution` of each feature's range are merged, whatever their spacing.
    """
    if resolution:
        # A column that varies only by rounding counts as constant, as it does in the metric.
        sizes = np.where(rows.x_moments[1] > 0, np.ptp(rows.X, axis=0) * resolution, np.inf)
        places = ((rows.X - rows.X.min(axis=0)) / np.where(sizes > 0, sizes, 1.0)).round()
        cells, cell = np.unique(places, axis=0, return_inverse=True)
        touching = KDTree(cells).query_pairs(1, np.inf, output_type="ndarray")
        site = _components(len(cells), *touching.T)[cell.ravel()]
        return merge_rows(rows, site), site
    own, other = _repeat_pairs(robust_map(rows)(rows.X), rows.Y)
    if len(own):
        site = _components(len(rows), own, other)
        # A few small groups far apart are clusters: nothing else gives a spacing to judge by.
        if site.max() + 1 > np.bincount(site).max():
            return merge_rows(rows, site), site
    return rows, np.arange(len(rows))


def _components(n: int, own: Array, other: Array) -> Array:
    links = coo_array((np.ones(len(own)), (own, other)), shape=(n, n))
    return connected_components(links, directed=False)[1]


def _repeat_pairs(Z: Array, Y: Array) -> tuple[Array, Array]:
    tree = KDTree(Z, balanced_tree=False, compact_nodes=False)
    suspects = _suspects(tree) if len(Z) > 2 else np.arange(0)
    if not len(suspects):
        return suspects, suspects
    gaps, near = tree.query(Z[suspects], min(_NEIGHBOURS + 1, len(Z)), workers=thread_count())
    rises = np.abs(Y[near] - Y[suspects, None]).max(axis=2)
    # Column j asks whether the j nearest others are copies, set apart from the next.
    inner, spacing = gaps[:, 1:-1], gaps[:, 2:]
    slopes = rises[:, 1:] / np.maximum(gaps[:, 1:], 1e-100)
    inner_slope = np.maximum.accumulate(slopes, axis=1)[:, :-1]
    outer_slope = np.maximum.accumulate(slopes[:, ::-1], axis=1)[:, ::-1][:, 1:]
    close = _CLOSE if np.count_nonzero(tree.maxes > tree.mins) > 1 else _CLOSE_ON_A_LINE
    jumps = (inner < close * spacing) & (inner_slope > _STEEP * outer_slope)
    are_copies = jumps | (inner <= _UNRESOLVED * spacing)
    n_copies = (are_copies * np.arange(1, inner.shape[1] + 1)).max(axis=1)
    row, column = np.nonzero(np.arange(near.shape[1]) <= n_copies[:, None])
    differs = suspects[row] != near[row, column]
    return suspects[row][differs], near[row, column][differs]


def _suspects(tree: KDTree) -> Array:
    """Rows whose nearest neighbour is close, against a cheap upper bound on their spacing."""
    Z = tree.data.take(tree.indices, axis=0)  # neighbours in this order are near in space
    step = min(_NEIGHBOURS, len(Z) - 1)
    if len(Z) > 4 * _NEIGHBOURS:
        ahead = np.linalg.norm(Z - np.roll(Z, step, axis=0), axis=1)
        bound = _CLOSE * np.maximum(ahead, np.roll(ahead, -step))
    else:
        bound = np.full(len(Z), _CLOSE * np.linalg.norm(np.ptp(Z, axis=0)))
    gaps = tree.query(Z, [2], distance_upper_bound=bound.max(), workers=thread_count())[0]
    return tree.indices[gaps[:, 0] <= bound]
