"""Guards against grossly wrong rows, and against a source that runs wild off its own data."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from sklearn_rbf._compute.threads import row_blocks
from sklearn_rbf._data import Array, moments
from sklearn_rbf._network import level_off
from sklearn_rbf._output.robust.evidence import SURELY_EXACT

# A row is wrong if it misses by this many robust deviations of the errors,
_DEVIATIONS = 4.0
# and by this many of all that the source leaves unexplained. The loss copes with anything less.
_GROSS = 2.5
# A good source leaves so little that any detail stands out, so y's own deviation counts too.
_NOTICEABLE = 0.5
# Wrong rows spoil the first fit and so hide each other. Suspects come back if cleared without them.
_SUSPICIOUS = 2.5
# The median absolute value of a standard normal variable.
_NORMAL_MEDIAN = 0.6745
# With fewer rows, or more of them wrong, nobody can tell which are right.
_LEAST_ROWS, _MOST_WRONG = 8, 0.25
# Two of a row's few nearest neighbours vouch for it if they stand out at least this share as far.
_NEIGHBOURS, _ECHO = 4, 1 / 3
# Ordinary values stay within this many median deviations. With heavier tails, far ones are usual.
_LIGHT_TAIL = 4.0
_DISTANCES = 2**20
# A slight chance that rows are exact, and a slight error as a share of y's deviation.
_SLIGHT = 0.02
# Among fewer rows than this, any one may be alone on a steep slope.
_SPARSE = 15
# No slope that the rows fail to show climbs this many deviations of y.
_ABSURD = 1e3
# A source that misses half of y's deviation may go a tenth beyond its range; a better one, more.
_LEEWAY = 0.05
_LEAST_MISFIT, _ROUNDING = 1e-6, 1e-9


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


@dataclass(frozen=True, eq=False)
class Screening:
    """Leave-one-out errors, by a fit to the `kept` rows that has this chance of being exact."""

    Z: Array
    y: Array
    left: Array  # y less the source's part
    error: Array
    variance: Array
    kept: Array
    exactness: float

    @property
    def typical_error(self) -> float:
        return float(np.median(np.abs(self.error[self.kept])) / _NORMAL_MEDIAN)

    @property
    def is_precise(self) -> bool:
        return self.typical_error <= _SLIGHT * self.y[self.kept].std()

    @property
    def is_exact(self) -> bool:
        return self.exactness > SURELY_EXACT or self.is_precise

    def plausible(self, *, first_look: bool) -> Array:
        """Which rows to tune on next."""
        if len(self.y) < _LEAST_ROWS:
            return np.ones(len(self.y), dtype=bool)
        # Wrong rows on one side shift every prediction alike.
        error = np.abs(self.error - np.median(self.error))
        excess, bar = error / np.sqrt(self.variance), _SUSPICIOUS if first_look else _DEVIATIONS
        wrong = excess > bar * np.median(excess) / _NORMAL_MEDIAN
        wrong &= excess > np.quantile(excess, 1 - _MOST_WRONG)
        height = self.left - np.median(self.left)
        wrong &= error > max(_gross_error(height[~wrong]), _NOTICEABLE * self.y[~wrong].std())
        # A real peak or step is as hard to predict as a wrong row, but it lifts its neighbours too.
        near, own = _neighbours(self.Z, np.flatnonzero(wrong)), height[wrong]
        wrong[wrong] = (height[near] * np.sign(own) > _ECHO * np.abs(own)).sum(axis=0) < 2
        # A row that is cleared shows that values so far out occur, which may clear others.
        while (cleared := wrong & (error <= _gross_error(height[~wrong]))).any():
            wrong &= ~cleared
        return ~wrong

    def wrong_rows(self) -> Array:
        """The rows that were not kept, but for those that exact data could have."""
        suspects, kept = np.flatnonzero(~self.kept), self.kept
        if not len(suspects):
            return suspects
        error, is_sparse = self.error[suspects], len(kept) < _SPARSE
        may_be_exact = self.is_exact or self.exactness > _SLIGHT
        # The nearest row, or the trend of them all, may be on its way to the suspect.
        hints = self.left[_neighbours(self.Z, suspects)[0]], self.left[suspects] - error
        ordered, slack = np.sort(self.left[kept]), _ROUNDING * np.abs(error)
        rises = np.maximum(*hints) + slack > ordered[-2]
        falls = np.minimum(*hints) - slack < ordered[1]
        is_real = np.where(error > 0, rises, falls) & (may_be_exact or is_sparse)
        # Beyond the last row, nothing speaks against a step.
        Z, others = self.Z[suspects], self.Z[kept]
        is_outermost = ((others.min(axis=0) > Z) | (others.max(axis=0) < Z)).any(axis=1)
        is_real |= may_be_exact & (is_sparse | is_outermost)
        if not self.is_precise:  # rows that do not resolve a function leave room for more of it
            size = np.abs(error) / self.y[kept].std()
            is_real |= self.is_exact | (may_be_exact & (size < _DEVIATIONS))
            is_real &= size < _ABSURD
        return suspects[~is_real]


def _gross_error(heights: Array) -> float:
    sizes = np.abs(heights)
    usual = max(_LIGHT_TAIL * np.median(sizes), 1e-9 * sizes.max()) or 1.0
    return float(_GROSS * heights.std() * max(sizes.max() / usual, 1.0))


def _neighbours(Z: Array, suspects: Array) -> Array:
    """The rows nearest to each suspect, as (_NEIGHBOURS, n_suspects), the nearest first."""
    near = np.empty((_NEIGHBOURS, len(suspects)), int)
    for block in row_blocks(len(suspects), _DISTANCES // len(Z)):
        distance, nearest = cdist(Z[suspects[block]], Z), suspects[block]
        # Rounded, so that equal distances on a grid go to the earlier row in any units.
        distance = (distance / (distance.max() or 1.0)).astype(np.float32)
        for rank in range(_NEIGHBOURS):
            distance[np.arange(len(nearest)), nearest] = np.inf
            near[rank, block] = nearest = distance.argmin(axis=1)
    return near
