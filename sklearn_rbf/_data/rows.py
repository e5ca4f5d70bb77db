"""The prepared training rows.

Every method trains on rows in one canonical form, so that the caller's row order does not matter
and a weight of two is the same as a repeated row.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

# A column whose range is within a few roundings of its size holds no information.
_ROUNDING = 8 * np.finfo(float).eps


@dataclass(frozen=True, eq=False)
class Rows:
    """Distinct rows with positive weights, in a seeded random order.

    Any prefix is therefore a random sample.
    """

    X: Array  # (n, n_features)
    Y: Array  # (n, n_outputs): the weighted mean of the rows merged into each
    weight: Array  # (n,)
    scatter: Array  # (n, n_outputs): the weighted squared error that merging hid

    def __len__(self) -> int:
        return len(self.X)

    def take(self, index: Array | slice) -> Rows:
        return Rows(self.X[index], self.Y[index], self.weight[index], self.scatter[index])

    def head(self, count: int) -> Rows:
        """A random sample of at most `count` rows."""
        return self if count >= len(self) else self.take(slice(count))

    @cached_property
    def x_moments(self) -> tuple[Array, Array]:
        """Weighted mean and standard deviation of each feature; 0 for a constant one."""
        return moments(self.X, self.weight)

    @cached_property
    def y_moments(self) -> tuple[Array, Array]:
        """Weighted mean and standard deviation of each output; 1 for a constant one."""
        mean, deviation = moments(self.Y, self.weight)
        return mean, np.where(deviation > 0, deviation, 1.0)

    def standardized_outputs(self) -> Rows:
        mean, scale = self.y_moments
        return replace(self, Y=(self.Y - mean) / scale, scatter=self.scatter / scale**2)


def moments(values: Array, weight: Array) -> tuple[Array, Array]:
    """Weighted column means and standard deviations, exact for constant columns."""
    share = weight / weight.sum()
    centred = values - values[0]
    reach = np.maximum(centred.max(axis=0), -centred.min(axis=0))
    varies = reach > _ROUNDING * np.abs(values[0])
    centred /= np.where(varies, reach, 1.0)  # so that squares neither overflow nor vanish
    shift = np.einsum("i,ij->j", share, centred)
    centred -= shift
    deviation = np.sqrt(np.einsum("i,ij,ij->j", share, centred, centred))
    reach = reach * varies
    return values[0] + reach * shift, reach * deviation


def prepare_rows(
    X: Array, Y: Array, weight: Array, seed: int, *, merge_outputs: bool = True
) -> tuple[Rows, Array]:
    """Drop zero weights, merge identical rows, sort, then shuffle with the seed.

    Averaging the outputs of one site is exact for squared and log loss only; other losses pass
    `merge_outputs=False`. Also returns each given row's prepared row, or -1 if it was dropped.
    """
    kept = np.flatnonzero(weight > 0)
    key = X if merge_outputs else np.hstack([X, Y])
    order, is_first = _sort_rows(key if len(kept) == len(X) else key[kept])
    order = kept[order]
    group = np.cumsum(is_first) - 1
    shuffled_place = np.random.default_rng(seed).permutation(group[-1] + 1)
    site = np.full(len(X), -1)
    site[order] = shuffled_place[group]
    first = np.empty_like(shuffled_place)
    first[shuffled_place] = order[is_first]
    given = Rows(X, Y, weight, np.zeros(Y.shape))
    return merge_rows(given, site, first), site


def merge_rows(rows: Rows, site: Array, first: Array) -> Rows:
    """Merge rows that share a `site` (-1 drops a row); row `first[s]` gives site s its place."""
    X, base = rows.X.take(first, axis=0), rows.Y.take(first, axis=0)
    kept = site >= 0
    if np.count_nonzero(kept) == len(first):
        return Rows(X, base, rows.weight[first], rows.scatter.take(first, axis=0))
    site, weight = site[kept], rows.weight[kept, None]

    def site_sums(values: Array) -> Array:
        return np.column_stack([np.bincount(site, column, len(first)) for column in values.T])

    # Offsets from one member keep the mean of equal outputs exact.
    offset = rows.Y[kept] - base[site]
    total = site_sums(weight)
    shift = site_sums(weight * offset) / total
    scatter = site_sums(weight * (offset - shift[site]) ** 2 + rows.scatter[kept])
    return Rows(X, base + shift, total[:, 0], scatter)


def _sort_rows(key: Array) -> tuple[Array, Array]:
    """Lexicographic order, and which sorted rows differ from the one before.

    Later columns are read only for rows still tied, so continuous data cost one sort.
    """
    order = np.argsort(key[:, 0])
    values = key[order, 0]
    is_first = np.r_[True, values[1:] != values[:-1]]
    for column in key.T[1:]:
        tied = np.flatnonzero(~(is_first & np.r_[is_first[1:], True]))
        if not len(tied):
            break
        levels, rank = np.unique(column[order[tied]], return_inverse=True)
        code = np.cumsum(is_first)[tied] * len(levels) + rank
        within = np.argsort(code)
        order[tied] = order[tied[within]]
        is_first[tied[1:]] |= np.diff(code[within]) != 0
    return order, is_first
