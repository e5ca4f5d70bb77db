"""The prepared training rows.

Every method trains on rows in one canonical form, so that the caller's row order does not matter
and a weight of two is the same as a repeated row.
"""

import os
import warnings
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit

type Array = NDArray[Any]

# A column whose range is within a few roundings of its size holds no information.
_ROUNDING = 8 * np.finfo(float).eps
# A few repeats that disagree, among many heavy rows, say nothing about those.
_OFTEN = 0.1
# Rows of a group err together, so however many they are, they say as much as this many would.
_GROUPED_ROWS, _ROWS_A_GROUP = 80, 2
_OPTIONAL = "scatter", "readings", "group"


def warn_user(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the line that called this library, however deep the call has gone."""
    warnings.warn(message, category, skip_file_prefixes=(f"{Path(__file__).parents[1]}{os.sep}",))


class WithoutCaches:
    """A dataclass whose copies and pickles hold its fields alone."""

    def __getstate__(self: Any) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


@dataclass(eq=False)
class Population:
    """More rows than one process can hold, known by their moments and their equations."""

    x_moments: tuple[Array, Array]
    source: Callable[[Any, Any], Any] | None  # gathers the equations of a layer and a tail
    last: tuple[Any, Any] | None = None  # kept, so that they outlive the source

    def equations(self, layer: Any, tail: Any) -> Any:
        if self.source and (self.last is None or self.last[0] is not layer):
            self.last = layer, self.source(layer, tail)
        return self.last and self.last[1]


@dataclass(frozen=True, eq=False)
class Rows:
    """Distinct rows with positive weights, in a seeded random order.

    Any prefix is therefore a random sample.
    """

    X: Array  # (n, n_features)
    Y: Array  # (n, n_outputs): the weighted mean of the rows merged into each
    weight: Array  # (n,)
    scatter: Array  # (n, n_outputs): the weighted squared error that merging hid
    readings: Array  # (n,): how many independent observations each is worth
    group: Array  # (n,): rows of one number are held out together; all -1 if there are no groups
    _: KW_ONLY
    population: Population | None = None  # if these rows are only a sample
    ties: Array | None = None  # (n_features,): features of one number, from 0, share a scale

    @classmethod
    def of(cls, X: Array, Y: Array, weight: Array) -> Self:
        """Rows as they came, neither merged nor shuffled."""
        return cls(X, Y, weight, np.zeros(Y.shape), np.ones(len(X)), np.full(len(X), -1))

    def __getstate__(self) -> dict[str, Any]:
        """A pickle leaves out the columns that say nothing."""
        plain = vars(self.of(self.X, self.Y, self.weight))
        idle = [name for name in _OPTIONAL if (vars(self)[name] == plain[name]).all()]
        return {name: value for name, value in vars(self).items() if name not in idle}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(vars(self.of(state["X"], state["Y"], state["weight"])) | state)

    @property
    def columns(self) -> tuple[Array, ...]:
        return self.X, self.Y, self.weight, self.scatter, self.readings, self.group

    def __len__(self) -> int:
        return len(self.X)

    def take(self, index: Array | slice) -> Rows:
        return Rows(*(column[index] for column in self.columns), ties=self.ties)

    def head(self, count: int) -> Rows:
        """A random sample of at most `count` rows."""
        return self if count >= len(self) else self.take(slice(count))

    @cached_property
    def x_moments(self) -> tuple[Array, Array]:
        """Weighted mean and standard deviation of each feature; 0 for a constant one."""
        return self.population.x_moments if self.population else moments(self.X, self.weight)

    @cached_property
    def y_moments(self) -> tuple[Array, Array]:
        """Weighted mean and standard deviation of each output; 1 for a constant one."""
        mean, deviation = moments(self.Y, self.weight)
        return mean, np.where(deviation > 0, deviation, 1.0)

    @cached_property
    def temper(self) -> Array:
        """A factor for each value's errors, below one where it lies far beyond all but a few."""
        size = np.abs(self.Y - np.median(self.Y, axis=0))
        rank = min(2 + (len(self) >= 30), len(self))
        most = 2 * np.partition(size, -rank, axis=0)[-rank]
        is_wild = (size > most) & (most > 0) & (self.readings[:, None] <= 1)
        return np.divide(most, size, out=np.ones(size.shape), where=is_wild)

    @property
    def copies(self) -> Array:
        """The rows that each weight stands for; a million are as good as any more."""
        return np.floor(self.weight.clip(1, 1e6))

    @cached_property
    def effective_count(self) -> float:
        """The number of equally weighted, independent observations that these are worth."""
        share = self.weight / self.weight.sum()
        count = float(1 / (share @ (share / self.readings)))
        if not self.is_grouped:
            return count
        return min(count, _GROUPED_ROWS + _ROWS_A_GROUP * len(np.unique(self.group)))

    @property
    def group_allowance(self) -> float:
        """How much wider new groups' errors run than these few groups show, by Student's t."""
        freedom = len(np.unique(self.group)) + 1
        return float(stdtrit(freedom, 0.975) / ndtri(0.975)) if self.is_grouped else 1.0

    @property
    def is_grouped(self) -> bool:
        return bool(len(self) and self.group[0] >= 0)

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
    X: Array,
    Y: Array,
    weight: Array,
    seed: int,
    *,
    merge_outputs: bool = True,
    group: Array | None = None,
    merge_groups: bool = False,
) -> tuple[Rows, Array]:
    """Drop zero weights, merge identical rows, sort, then shuffle with the seed.

    Averaging the outputs of one site is exact for squared and log loss only; other losses pass
    `merge_outputs=False`. Rows of different groups stay apart, or with `merge_groups` a site that
    groups share becomes a group of its own.

    Also returns each given row's prepared row, or -1 if it was dropped.
    """
    kept, site = weight > 0, np.full(len(X), -1)
    key = X if merge_outputs else np.hstack([X, Y])
    key = key if group is None or merge_groups else np.column_stack([key, group])
    rank = row_ranks(key if kept.all() else key[kept])
    site[kept] = np.random.default_rng(seed).permutation(rank.max() + 1)[rank]
    rows = merge_rows(Rows.of(X, Y, weight), site)
    if group is not None:
        own = np.empty(len(rows), np.intp)
        own[site[kept]] = group[kept]
        shared = np.unique(site[kept][own[site[kept]] != group[kept]])
        own[shared] = len(X) + shared
        return replace(rows, group=own, readings=np.ones(len(rows))), site
    if rows.scatter.any():
        rows = replace(rows, readings=_count_readings(rows, site[kept], Y[kept], weight[kept]))
    return rows, site


def _count_readings(rows: Rows, site: Array, Y: Array, weight: Array) -> Array:
    """Exact copies are weights, and count once, unless they are ties that came by chance.

    That is so where y has few values, as classes and ratings do, and repeats often disagree.
    """
    value = row_ranks(Y)
    _, first, reading = np.unique(site * len(Y) + value, return_index=True, return_inverse=True)
    site, value = site[first], value[first]
    distinct = 1 / np.bincount(site, (np.bincount(reading, weight) / rows.weight[site]) ** 2)
    values_recur = np.mean(np.bincount(value)[value] > 1) > 0.5
    if values_recur and np.sum(distinct > 1) >= _OFTEN * np.sum(rows.weight >= 2):
        return np.maximum(distinct, rows.copies)
    return distinct


def joined(*parts: Rows) -> Rows:
    """A copy of the rows, in order."""
    return Rows(*map(np.concatenate, zip(*(part.columns for part in parts))), ties=parts[0].ties)


def merge_rows(rows: Rows, site: Array) -> Rows:
    """Merge rows that share a `site`, at the first one's X. A site of -1 drops a row."""
    kept, first = np.flatnonzero(site >= 0), np.empty(site.max() + 1, np.intp)
    first[site[kept[::-1]]] = kept[::-1]
    if len(kept) == len(first):
        return Rows(*(column.take(first, axis=0) for column in rows.columns), ties=rows.ties)
    X, base, site, weight = rows.X[first], rows.Y[first], site[kept], rows.weight[kept, None]

    def site_sums(values: Array) -> Array:
        return np.column_stack([np.bincount(site, column, len(first)) for column in values.T])

    # Offsets from one member keep the mean of equal outputs exact.
    offset = rows.Y[kept] - base[site]
    total = site_sums(weight)
    shift = site_sums(weight * offset) / total
    with np.errstate(over="ignore"):
        scatter = site_sums(weight * (offset - shift[site]) ** 2 + rows.scatter[kept])
    if np.isinf(scatter).any():
        raise ValueError(
            "The weighted squared differences in y among repeated rows do not fit a float. "
            "Rescale y or sample_weight."
        )
    # Rows that all agree are copies of one.
    summed = np.bincount(site, rows.readings[kept])
    readings = np.where(scatter.any(axis=1), summed, rows.readings[first])
    return Rows(X, base + shift, total[:, 0], scatter, readings, rows.group[first], ties=rows.ties)


def row_ranks(key: Array) -> Array:
    """Each row's place among the distinct rows, in lexicographic order."""
    return fetched_ranks(lambda index, start: key[index, start : start + 1], *key.shape)


def fetched_ranks(fetch: Callable[[Array, int], Array], n_rows: int, n_columns: int) -> Array:
    """`row_ranks`, where `fetch(index, start)` gives some rows' columns, one or more from `start`.

    Later columns are read only for rows still tied, so continuous data cost one sort.
    """
    values = fetch(np.arange(n_rows), 0)[:, 0]
    order, start = np.argsort(values), 1
    is_first = np.r_[True, np.diff(values[order]) != 0]
    while start < n_columns and not is_first.all():
        tied = np.flatnonzero(~(is_first & np.r_[is_first[1:], True]))
        columns, code = fetch(order[tied], start), np.cumsum(is_first)[tied]
        rank = np.unique(columns, return_inverse=True, axis=0 if columns.shape[1] > 1 else None)[1]
        code = code * len(tied) + rank.ravel()
        within = np.argsort(code)
        order[tied] = order[tied[within]]
        is_first[tied[1:]] |= np.diff(code[within]) != 0
        start += columns.shape[1]
    ranks = np.empty(n_rows, np.intp)
    ranks[order] = np.cumsum(is_first) - 1
    return ranks
