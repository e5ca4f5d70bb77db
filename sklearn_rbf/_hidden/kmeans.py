"""Weighted k-means that a seed fixes, and its sample-by-sample form, competitive learning.

scikit-learn's `KMeans` can give other centres on two threads than on one, and on gridded data it
lets rounding, and so the units of X, break ties.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from sklearn_rbf._compute.threads import serial_blas
from sklearn_rbf._data import Array
from sklearn_rbf._hidden.nearest import nearest_center, squared_norms

# Far above rounding and far below any real gap, relative to the points' extent.
_TIE_BREAK = 1e-8
# The first seeds are each the best of a few draws, so that no distinct group is passed over.
_CAREFUL_SEEDS, _TRIES = 20, 4
# The rest are drawn in rounds that each add this share, so that any number costs one pass.
_SEED_GROWTH = 0.2
# Centres that move by this share of a cluster's squared radius no longer change a network's error.
_SETTLED = 5e-4
# From this many samples, a few passes in Python take longer than loading numba.
_COMPILED_POINTS = 3000
# The share of its past wins that a centre keeps for the next pass, so that its rate stays useful.
_MEMORY = 0.25
# Centres have settled when a pass moves them by this share of the squared distance to a sample.
_AT_REST = 1e-3


def kmeans(
    Z: Array, weight: Array, n_centers: int, rng: np.random.Generator, *, max_iter: int = 20
) -> Array:
    """At most `n_centers` cluster means, by Lloyd's steps from a k-means++ start.

    The cost is linear in the points, so pass a sample: some tens of points a centre are enough.
    """
    if n_centers >= len(Z):
        return Z.copy()
    share = weight / weight.sum()
    points = untied(Z, rng)
    centers = points[spread_out(points, share, n_centers, rng)]
    for _ in range(max_iter):
        labels = nearest_center(points, centers)
        mass = np.bincount(labels, share, len(centers))
        means = _cluster_sums(points, share, labels, len(centers))
        moved = np.divide(means, mass[:, None], out=centers.copy(), where=mass[:, None] > 0)
        shift, centers = mass @ squared_norms(moved - centers), moved
        if shift <= _SETTLED * (share @ squared_norms(points - centers[labels])):
            break
    # The means of the true points. An empty cluster, which is rare, takes its nearest point.
    sums, filled = _cluster_sums(Z - Z[0], share, labels, len(centers)), mass > 0
    result = Z[0] + sums / np.where(filled, mass, 1.0)[:, None]
    if not filled.all():
        result[~filled] = Z[nearest_center(centers[~filled], points)]
    return result


def untied(Z: Array, rng: np.random.Generator) -> Array:
    """The points centred, of extent one, and nudged so that no two distances are equal."""
    centred = np.ascontiguousarray(Z - Z.mean(axis=0))
    centred /= np.abs(centred).max() or 1.0
    return centred + _TIE_BREAK * rng.random(Z.shape)


def spread_out(points: Array, weight: Array, count: int, rng: np.random.Generator) -> Array:
    """The indices of `count` centred points, drawn by weight and squared distance (k-means++)."""
    chosen = np.empty(0, dtype=np.intp)
    norms = squared_norms(points)
    gap = np.full(len(points), 4.0 * norms.max() or 1.0)
    while (left := min(count, len(points)) - len(chosen)) > 0:
        # The largest of these ratios are a weighted draw without replacement.
        claim = weight * gap / rng.standard_exponential(len(points))
        claim[chosen] = -1.0
        if len(chosen) < _CAREFUL_SEEDS:
            drawn = _largest(claim, min(_TRIES, len(points) - len(chosen)))
            gaps = np.minimum(norms[drawn, None] - 2 * points[drawn] @ points.T + norms, gap)
            nearest = new = drawn[None, (gaps @ weight).argmin()]
        else:
            new = _largest(claim, min(left, int(_SEED_GROWTH * len(chosen))))
            nearest = new[nearest_center(points, points[new])]
        np.minimum(gap, squared_norms(points - points[nearest]), out=gap)
        chosen = np.concatenate([chosen, new])
    return chosen


def _largest(values: Array, count: int) -> Array:
    return np.sort(values.argpartition(-count)[-count:])


def _cluster_sums(Z: Array, weight: Array, labels: Array, n_clusters: int) -> Array:
    """The weighted sum of each cluster's points."""
    places = labels[:, None] * Z.shape[1] + np.arange(Z.shape[1])
    sums = np.bincount(places.ravel(), (Z * weight[:, None]).ravel(), n_clusters * Z.shape[1])
    return sums.reshape(n_clusters, -1)


def competitive_learning(
    Z: Array, weight: Array, n_centers: int, rng: np.random.Generator, *, max_iter: int = 15
) -> Array:
    """Each sample moves only its nearest centre, by its share of all that the centre has won."""
    if n_centers >= len(Z):
        return Z.copy()
    share, points = weight / weight.sum(), untied(Z, rng)
    centers = points[spread_out(points, share, n_centers, rng)]
    won = np.zeros(n_centers)
    one_pass = _compiled_pass() if len(Z) >= _COMPILED_POINTS else _one_pass
    with serial_blas():
        for _ in range(max_iter):
            before = centers.copy()
            won *= _MEMORY
            error = one_pass(points, share, centers, won)
            if won @ squared_norms(centers - before) <= _AT_REST * error * won.sum():
                break
    mean = Z.mean(axis=0)
    return mean + centers * np.abs(Z - mean).max()


def _one_pass(points: Array, share: Array, centers: Array, won: Array) -> float:
    """Present each point in turn. Returns the weighted squared distance to the winners."""
    half_norms, error = 0.5 * (centers * centers).sum(axis=1), 0.0
    for i in range(len(points)):
        winner = (half_norms - centers @ points[i]).argmin()
        gap = points[i] - centers[winner]
        error += share[i] * (gap @ gap)
        won[winner] += share[i]
        if share[i] > 0:
            centers[winner] += share[i] / won[winner] * gap
        half_norms[winner] = 0.5 * (centers[winner] @ centers[winner])
    return error


@cache
def _compiled_pass() -> Callable[[Array, Array, Array, Array], float]:
    from sklearn_rbf._compute.jit import compiled

    return compiled(_one_pass)
