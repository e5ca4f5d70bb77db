"""Guards against grossly wrong rows, and against a source that runs wild off its own data."""

import numpy as np
from scipy.spatial import KDTree

from sklearn_rbf._data import Array, moments
from sklearn_rbf._network import level_off

# A row is suspect if it misses by this many robust deviations of the errors,
_DEVIATIONS = 4.0
# and by this many of all that the source leaves unexplained. The loss copes with anything less.
_GROSS = 2.5
# A good source leaves so little that any detail stands out, so y's own deviation counts too.
_NOTICEABLE = 0.5
# Wrong rows spoil the first fit and so hide each other. Suspects come back if cleared without them.
_AT_FIRST = 2.5
# The median absolute value of a standard normal variable.
_NORMAL_MEDIAN = 0.6745
# With fewer rows, or more of them wrong, nobody can tell which are right.
_LEAST_ROWS, _MOST_WRONG = 8, 0.25
# Two of a row's few nearest neighbours vouch for it if they stand out at least this share as far.
_NEIGHBOURS, _ECHO = 4, 1 / 3
# Ordinary values stay within this many median deviations. With heavier tails, far ones are usual.
_LIGHT_TAIL = 4.0
# A source that misses half of y's deviation may go a tenth beyond its range; a better one, more.
_LEEWAY, _LEAST_MISFIT = 0.05, 1e-6


def source_bounds(at_home: Array, f: Array, y: Array, weight: Array) -> tuple[float, float, float]:
    """The range in which a source's output is believed, and the margin beyond it.

    That is its range at its own centres, or also at the target's rows if it fits them better so.
    """

    def bounds_over(values: Array) -> tuple[float, tuple[float, float, float]]:
        low, high = values.min(), values.max()
        leeway = _LEEWAY * ((high - low) or abs(high) or 1.0)
        both = np.column_stack([level_off(f, low, high, leeway), y])
        mean, deviation = moments(both, weight)
        scores = (both - mean) / np.where(deviation, deviation, np.inf)
        correlation = np.average(scores.prod(axis=1), weights=weight)
        misfit = np.sqrt(max(1 - correlation**2, _LEAST_MISFIT**2))
        return misfit, (low, high, leeway / misfit)

    options = [bounds_over(values) for values in (np.r_[at_home, f], at_home) if len(values)]
    return min(options, key=lambda option: round(option[0], 6))[1]


def robust_deviation(errors: Array) -> float:
    return float(np.median(np.abs(errors)) / _NORMAL_MEDIAN)


def suspects(
    Z: Array, y: Array, left: Array, error: Array, variance: Array, *, first_look: bool
) -> Array:
    """Which rows are missed grossly when they are left out. `left` is y less the source's part."""
    if len(y) < _LEAST_ROWS:
        return np.zeros(len(y), dtype=bool)
    error = np.abs(error - np.median(error))  # wrong rows on one side shift every prediction alike
    excess, height = error / np.sqrt(variance), left - np.median(left)
    wrong = excess > (_AT_FIRST if first_look else _DEVIATIONS) * robust_deviation(excess)
    wrong &= excess > np.quantile(excess, 1 - _MOST_WRONG)
    wrong &= error > max(_gross_error(height[~wrong]), _NOTICEABLE * y[~wrong].std())
    # A real peak or step is as hard to predict as a wrong row, but it lifts its neighbours too.
    near, own = KDTree(Z).query(Z[wrong], 1 + _NEIGHBOURS)[1], height[wrong, None]
    wrong[wrong] = (height[near] * np.sign(own) > _ECHO * np.abs(own)).sum(axis=1) < 1 + 2
    # A row that is cleared shows that values so far out occur, which may clear others.
    while (cleared := wrong & (error <= _gross_error(height[~wrong]))).any():
        wrong &= ~cleared
    return wrong


def _gross_error(heights: Array) -> float:
    sizes = np.abs(heights)
    usual = max(_LIGHT_TAIL * np.median(sizes), 1e-9 * sizes.max()) or 1.0
    return float(_GROSS * heights.std() * max(sizes.max() / usual, 1.0))
