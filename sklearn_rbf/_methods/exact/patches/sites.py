"""The sites that patches are fitted to: the rows, or under heavy smoothing the means of small bins.

A patch of a hundred rows cannot average away more than a hundred rows' noise. Where the kernel says
that the function is as good as linear across a bin, the bin's mean carries all that its rows know,
and a patch of such means reaches as far as the smoothing does.
"""

from dataclasses import dataclass, replace

import numpy as np

from sklearn_rbf._data import Array, Rows, merge_rows
from sklearn_rbf._methods.exact.patches.tree import PointTree
from sklearn_rbf._tuning.request import Setting

# The function's bend across a bin may add this share to the variance of the bin's mean.
_BEND = 0.01
# Binning that keeps more than this share of the rows is not worth its approximation.
_WORTHWHILE = 0.6
# However heavy the smoothing, this many sites remain.
_LEAST_SITES = 1000


@dataclass(frozen=True, eq=False)
class Sites:
    """`rows` are in the tree's order, and `place` gives each given row's site."""

    rows: Rows
    tree: PointTree
    place: Array


def find_sites(rows: Rows, setting: Setting) -> Sites:
    tree, place = PointTree(setting.input_map(rows.X)), np.empty(len(rows), np.intp)
    place[tree.order] = np.arange(len(rows))
    if setting.alpha > 0:
        is_first = _bin_starts(tree, rows.weight[tree.order], setting)
        is_first[1:] |= np.diff(rows.group[tree.order]) != 0
        if is_first.mean() <= _WORTHWHILE:
            place = (is_first.cumsum() - 1)[place]
            means = merge_rows(Rows.of(rows.X, rows.X, rows.weight), place).Y
            rows = replace(merge_rows(rows, place), X=means)
            tree = PointTree(setting.input_map(rows.X))
            place = tree.order.argsort()[place]
    return Sites(rows.take(tree.order), tree, place)


def _bin_starts(tree: PointTree, weight: Array, setting: Setting) -> Array:
    """Which points, in the tree's order, begin one of the largest nodes that may be merged."""
    n, d = tree.points.shape
    nodes = np.flatnonzero((tree.count > 1) & (tree.count <= n // _LEAST_SITES))
    start, stop = tree.start[nodes], tree.start[nodes] + tree.count[nodes]
    sides = (tree.boxes[nodes, 1] - tree.boxes[nodes, 0]) / setting.spread
    # The RMS radius of that many evenly spaced points.
    t = np.linalg.norm(sides, setting.kernel.formula.norm, axis=1)
    t *= np.sqrt((stop - start + 1) / (stop - start - 1) / 12)
    # The prior variance of (f(x - r) + f(x + r)) / 2 - f(x), against the mean's noise.
    peak, near, far = (setting.kernel(multiple, d) for multiple in (np.zeros(1), t, 2 * t))
    total = np.r_[0, weight.cumsum()]
    flat = (
        np.abs(1.5 * peak - 2 * near + far / 2) * (total[stop] - total[start])
        <= _BEND * setting.alpha
    )
    covers = np.bincount(start[flat] + 1, minlength=n + 1) - np.bincount(
        stop[flat], minlength=n + 1
    )
    return covers.cumsum()[:n] == 0
