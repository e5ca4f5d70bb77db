"""Guards against grossly wrong rows, and against a source that runs wild off its own data."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from sklearn_rbf._data import Array, moments
from sklearn_rbf._network import level_off

# A row is wrong if it misses by this many robust deviations of the errors,
_DEVIATIONS = 4.0
# and by this many of all that the source leaves unexplained. The loss copes with anything less.
_GROSS = 2.0
# Wrong rows spoil the first fit and so hide each other. Suspects come back if cleared without them.
_SUSPICIOUS = 2.5
# The median absolute value of a standard normal variable.
_NORMAL_MEDIAN = 0.6745
# With fewer rows, or more of them wrong, nobody can tell which are right.
_LEAST_ROWS, _MOST_WRONG = 8, 0.25
# A row's two nearest neighbours vouch for it if both stand out at least this share as far.
_ECHO = 1 / 3
# A source that misses half of y's deviation may go a tenth beyond its range; a better one, more.
_LEEWAY = 0.05
_LEAST_MISFIT = 1e-6


class Bounds(NamedTuple):
    low: float
    high: float
    margin: float


def source_bounds(at_home: Array, f: Array, y: Array, weight: Array) -> Bounds:
    """The range in which a source's output is believed.

    That is its range at its own centres, or also at the target's rows if it fits them better so.
    """

    def bounds_over(values: Array) -> tuple[float, Bounds]:
        low, high = float(values.min()), float(values.max())
        extent = (high - low) or abs(high) or 1.0
        misfit = _misfit(level_off(f, low, high, _LEEWAY * extent), y, weight)
        return misfit, Bounds(low, high, _LEEWAY * extent / misfit)

    options = [bounds_over(values) for values in (np.r_[at_home, f], at_home) if len(values)]
    return min(options, key=lambda option: round(option[0], 6))[1]


def _misfit(f: Array, y: Array, weight: Array) -> float:
    """The share of y's deviation that no line through `f` explains."""
    both = np.column_stack([f, y])
    mean, deviation = moments(both, weight)
    if not deviation.all():
        return 1.0
    correlation = np.average(((both - mean) / deviation).prod(axis=1), weights=weight)
    return float(np.sqrt(max(1 - correlation**2, _LEAST_MISFIT**2)))


def plausible_rows(
    Z: Array, y: Array, error: Array, variance: Array, kept: Array, *, first_look: bool
) -> Array:
    """Which rows to keep, from their leave-one-out errors with only `kept` rows in the fit.

    `y` is what the source leaves unexplained.
    """
    if len(y) < _LEAST_ROWS:
        return kept
    # Wrong rows on one side shift every prediction alike.
    error = np.abs(error - np.median(error))
    excess = error / np.sqrt(variance)
    wrong = (
        excess > (_SUSPICIOUS if first_look else _DEVIATIONS) * np.median(excess) / _NORMAL_MEDIAN
    )
    wrong &= error > _GROSS * y[~wrong].std()
    wrong &= excess > np.quantile(excess, 1 - _MOST_WRONG)
    wrong[wrong] = ~_is_vouched_for(Z, y - np.median(y), np.flatnonzero(wrong))
    return ~wrong


def _is_vouched_for(Z: Array, height: Array, suspects: Array) -> Array:
    """A real peak is as hard to predict as a wrong row, but it lifts its neighbours too."""
    distance = cdist(Z[suspects], Z)
    distance /= distance.max(initial=0) or 1.0
    distance[np.arange(len(suspects)), suspects] = np.inf
    # Rounded, so that equal distances on a grid go to the earlier row in any units.
    nearest = np.argsort(distance.astype(np.float32), axis=1, kind="stable")[:, :2]
    own = height[suspects, None]
    return (height[nearest] * np.sign(own)).min(axis=1) > _ECHO * np.abs(own[:, 0])
