"""Guards against grossly wrong rows, and against a source that runs wild off its own data."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from sklearn_rbf._compute.threads import row_blocks
from sklearn_rbf._data import Array, moments
from sklearn_rbf._network import level_off

# A row is wrong if it misses by this many robust deviations of the errors,
_DEVIATIONS = 4.0
# and by this many of all that the source leaves unexplained. The loss copes with anything less.
_GROSS = 2.0
# A good source leaves so little that any detail stands out, so y's own deviation counts too.
_NOTICEABLE = 0.5
# Wrong rows spoil the first fit and so hide each other. Suspects come back if cleared without them.
_SUSPICIOUS = 2.5
# The median absolute value of a standard normal variable.
NORMAL_MEDIAN = 0.6745
# With fewer rows, or more of them wrong, nobody can tell which are right.
_LEAST_ROWS, _MOST_WRONG = 8, 0.25
# Two of a row's few nearest neighbours vouch for it if they stand out at least this share as far.
_NEIGHBOURS, _ECHO = 4, 1 / 3
# Ordinary values stay within this many median deviations. With heavier tails, far ones are usual.
_LIGHT_TAIL = 4.0
_DISTANCES = 2**20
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
    Z: Array, y: Array, left: Array, error: Array, variance: Array, *, first_look: bool
) -> Array:
    """Which rows to keep, from their leave-one-out errors. `left` is y less the source's part."""
    if len(y) < _LEAST_ROWS:
        return np.ones(len(y), dtype=bool)
    # Wrong rows on one side shift every prediction alike.
    error = np.abs(error - np.median(error))
    excess = error / np.sqrt(variance)
    wrong = (
        excess > (_SUSPICIOUS if first_look else _DEVIATIONS) * np.median(excess) / NORMAL_MEDIAN
    )
    wrong &= excess > np.quantile(excess, 1 - _MOST_WRONG)
    height = left - np.median(left)
    wrong &= error > max(_gross_error(height[~wrong]), _NOTICEABLE * y[~wrong].std())
    wrong[wrong] = ~_is_vouched_for(Z, height, np.flatnonzero(wrong))
    # A row that is cleared shows that values so far out occur, which may clear others.
    while (cleared := wrong & (error <= _gross_error(height[~wrong]))).any():
        wrong &= ~cleared
    return ~wrong


def _gross_error(heights: Array) -> float:
    sizes = np.abs(heights)
    usual = max(_LIGHT_TAIL * np.median(sizes), 1e-9 * sizes.max()) or 1.0
    return float(_GROSS * heights.std() * max(sizes.max() / usual, 1.0))


def _is_vouched_for(Z: Array, height: Array, suspects: Array) -> Array:
    """A real peak or step is as hard to predict as a wrong row, but it lifts its neighbours too."""
    echoes = np.zeros(len(suspects))
    for block in row_blocks(len(suspects), _DISTANCES // len(Z)):
        own = suspects[block]
        distance, nearest = cdist(Z[own], Z), own
        # Rounded, so that equal distances on a grid go to the earlier row in any units.
        distance = (distance / (distance.max() or 1.0)).astype(np.float32)
        for _ in range(_NEIGHBOURS):
            distance[np.arange(len(own)), nearest] = np.inf
            nearest = distance.argmin(axis=1)
            echoes[block] += height[nearest] * np.sign(height[own]) > _ECHO * np.abs(height[own])
    return echoes >= 2
