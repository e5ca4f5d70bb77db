"""Competitive learning: each sample moves only its nearest centre, `c += rate * (x - c)`."""

from collections.abc import Callable
from functools import cache

import numpy as np

from sklearn_rbf._compute.threads import serial_blas
from sklearn_rbf._data import Array
from sklearn_rbf._hidden.kmeans import spread_out, untied
from sklearn_rbf._hidden.nearest import squared_norms

# From this many samples, a few passes in Python take longer than loading numba.
_COMPILED_POINTS = 3000
# The share of its past wins that a centre keeps for the next pass, so that its rate stays useful.
_MEMORY = 0.25
# Centres have settled when a pass moves them by this share of the squared distance to a sample.
_SETTLED = 1e-3


def competitive_learning(
    Z: Array, weight: Array, n_centers: int, rng: np.random.Generator, *, max_iter: int = 15
) -> Array:
    """At most `n_centers` centres. A centre's rate is the sample's share of all that it has won."""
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
            if won @ squared_norms(centers - before) <= _SETTLED * error * won.sum():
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
