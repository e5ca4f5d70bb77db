"""Where the patches lie, and which sites each one is fitted to. Importing this loads numba.

Space is halved until each cell's support holds few sites, so cells are small among dense data and
large in gaps. A patch fits every site in its support, which makes the blend exact at the data.

The sites are the rows, or under heavy smoothing the means of small bins. A patch of a hundred rows
cannot average away more than a hundred rows' noise. Where the function is as good as linear across
a bin, its mean carries all that its rows know, and a patch of means reaches as far as it should.
"""

from dataclasses import replace
from functools import partial
from math import comb

import numpy as np

from sklearn_rbf._compute.point_tree import PointTree
from sklearn_rbf._data import Array, Rows, merge_rows
from sklearn_rbf._network import Cells, PatchUnits, widened
from sklearn_rbf._tuning.request import Setting

# Units in a patch in one, two, and more dimensions. Errors are then near a dense solve's.
_SIZES = (64, 96, 192)
# Smoothing reaches further than interpolation does.
_SMOOTHING_SIZES = (96, 160, 192)
# At most this share of a patch lies in its support; the rest steadies the support's edge.
_INSIDE = 0.58
# Cells are cut to be this full, which leaves room for chance.
_FULLNESS = 0.85
# Of a cell's side. Overlap multiplies with each dimension, so beyond three it is narrowed.
_MARGIN = 0.2
# The patches give way to the coarse network over this share of the data's extent.
_PADDING = 0.1
# Outer sites within this many of a cell's own spacings count as about equally near.
_SOFTENING = 1.5
# Coordinates do not resolve cells below this share of their own size.
_RESOLUTION = 1e-13
# More cells of one size than this, beyond one for each site, cannot arise in three dimensions.
_SPARE_CELLS = 1000
# Halves that hold this many times their parent's sites have separated too few.
_SHARED = 1.4
# Just off a simple fraction, so that no face falls on a line of a grid.
_OFF = 1e-4 * np.sqrt(3)
# The function's bend across a bin may add this share to the variance of the bin's mean.
_BEND = 0.01
# Binning that keeps more than this share of the rows is not worth its approximation.
_WORTHWHILE = 0.6
# However heavy the smoothing, this many sites remain.
_LEAST_SITES = 1000


def find_sites(rows: Rows, setting: Setting) -> tuple[Rows, PointTree, Array]:
    """The sites in their tree's order, the tree, and each given row's site."""
    tree, place = PointTree.of(setting.input_map(rows.X)), np.empty(len(rows), np.intp)
    place[tree.order] = np.arange(len(rows))
    if setting.alpha > 0:
        is_first = _bin_starts(tree, rows.weight[tree.order], setting)
        is_first[1:] |= np.diff(rows.group[tree.order]) != 0
        if is_first.mean() <= _WORTHWHILE:
            place = (is_first.cumsum() - 1)[place]
            means = merge_rows(Rows.of(rows.X, rows.X, rows.weight), place).Y
            rows = replace(merge_rows(rows, place), X=means)
            tree = PointTree.of(setting.input_map(rows.X))
            place = tree.order.argsort()[place]
    return rows.take(tree.order), tree, place


def _bin_starts(tree: PointTree, weight: Array, setting: Setting) -> Array:
    """Which points, in the tree's order, begin one of the largest nodes that may be merged."""
    n, d = tree.points.shape
    nodes = np.flatnonzero((tree.size > 1) & (tree.size <= n // _LEAST_SITES))
    start, stop = tree.start[nodes], tree.start[nodes] + tree.size[nodes]
    sides = (tree.boxes[nodes, 1] - tree.boxes[nodes, 0]) / setting.spread
    # The RMS radius of that many evenly spaced points.
    t = np.linalg.norm(sides, setting.kernel.formula.norm, axis=1)
    t *= np.sqrt((stop - start + 1) / (stop - start - 1) / 12)
    # The prior variance of (f(x - r) + f(x + r)) / 2 - f(x), against the mean's noise.
    peak, near, far = (setting.kernel(multiple, d) for multiple in (np.zeros(1), t, 2 * t))
    total = np.r_[0, weight.cumsum()]
    bend = np.abs(1.5 * peak - 2 * near + far / 2)
    flat = bend * (total[stop] - total[start]) <= _BEND * setting.alpha
    opened, closed = (np.bincount(ends[flat], minlength=n + 1) for ends in (start + 1, stop))
    return (opened - closed).cumsum()[:n] == 0


def lay_out(tree: PointTree, setting: Setting) -> tuple[Cells, PatchUnits]:
    (n, d), degree, varying = tree.points.shape, setting.degree, tree.boxes[0, 1] > tree.boxes[0, 0]
    if not varying.any():
        raise ValueError("The metric maps all rows to one point. Use another, such as 'auto'.")
    sizes = _SMOOTHING_SIZES if setting.alpha > 0 else _SIZES
    n_terms = comb(d + degree, degree) if degree > 0 else 1
    if n_terms > max(n, sizes[-1]):
        raise ValueError(
            f"A patch's tail of degree {degree} has {n_terms:,} terms, more than there are rows. "
            "Use a lower degree, or solver='auto'."
        )
    size = min(max(sizes[: varying.sum()][-1], 4 * n_terms), n - 1)
    cells = _split_space(tree, varying, int(_INSIDE * size))
    sides = np.diff(cells.leaves, axis=1)[:, 0] * varying
    supports = widened(cells.leaves, cells.margin)
    spacing = (tree.counts(supports) + 1.0) ** (-1 / varying.sum())
    softenings = _SOFTENING * spacing * sides.max(axis=1)
    members = tree.neighbourhoods(supports, softenings, size)
    shifts, radii = np.empty(sides.shape), np.zeros(len(sides))
    for f, column in enumerate(tree.points.T):
        own = np.ascontiguousarray(column).take(members)
        shifts[:, f] = own.mean(axis=1)
        radii = np.maximum(radii, np.ptp(own, axis=1))
    return cells, PatchUnits(tree.points, members, shifts, np.where(radii > 0, radii, 1.0), degree)


def _split_space(tree: PointTree, varying: Array, most: int) -> Cells:
    core, margin = tree.boxes[0].copy(), _MARGIN * min(1, len(_SIZES) / varying.sum())
    padding = _PADDING * (1 + _OFF) * (core[1] - core[0]).max()
    least = _RESOLUTION * np.abs(core).max()
    preference = varying * (1 - _OFF * np.arange(len(varying)) / len(varying))
    levels, splits = [(core + np.array([[-padding], [padding]]))[None]], []
    while len(boxes := levels[-1]):
        if len(boxes) > len(tree.points) + _SPARE_CELLS:
            raise ValueError(
                f"Patches cannot separate these rows in {varying.sum()} dimensions. "
                "Use solver='auto'."
            )
        n_cells = tree.counts(widened(boxes, margin)) / most
        sides = (boxes[:, 1] - boxes[:, 0]) * preference
        splits.append(split := (n_cells > 1) & (sides.max(axis=1) > least))
        cut = partial(_halves, boxes[split], sides[split].argmax(axis=1))
        halves = cut(wanted := n_cells[split] / _FULLNESS)
        if margin < _MARGIN:
            # A crowd in the overlap goes to both halves, once for each of many axes. Cut beside it.
            shared = tree.counts(widened(halves, margin)).reshape(-1, 2).sum(axis=1) / most
            halves = cut(np.where(shared > _SHARED * n_cells[split], 3, wanted))
        levels.append(halves)
    split = np.concatenate(splits)
    return Cells(np.concatenate(levels), split * (2 * split.cumsum() - 1), core, float(margin))


def _halves(boxes: Array, axis: Array, n_cells: Array) -> Array:
    """Cut so that each part can end in a whole number of full cells."""
    n_cells, each = np.maximum(np.rint(n_cells), 2), np.arange(len(boxes))
    low, high = boxes[each, 0, axis], boxes[each, 1, axis]
    halves = np.repeat(boxes, 2, axis=0)
    cut = low + (n_cells // 2 / n_cells + _OFF) * (high - low)
    halves[2 * each, 1, axis] = halves[2 * each + 1, 0, axis] = cut
    return halves
