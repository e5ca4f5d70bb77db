"""A sample that stands in for more rows than one process can hold."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from sklearn_rbf._data import Array, Rows
from sklearn_rbf._network.layer import HiddenLayer
from sklearn_rbf._network.tail import Tail
from sklearn_rbf._output.ridge.equations import Equations, Gatherer
from sklearn_rbf._tuning.job import Job

# No choice looks at more rows than this, except where the centres need more.
SAMPLED_ROWS = 2**16
# Values fetched at once to put rows in order, beyond a single column: 32 MB.
_FETCHED = 2**22


@dataclass(eq=False)
class Gathered:
    """The equations of all the rows, kept for the last layer, so that they outlive the `source`."""

    source: Callable[[HiddenLayer, Tail], Equations] | None
    last: tuple[HiddenLayer, Equations] | None = None

    def __call__(self, layer: HiddenLayer, tail: Tail) -> Equations:
        if self.last is None or self.last[0] is not layer:
            assert self.source is not None
            self.last = layer, self.source(layer, tail)
        return self.last[1]


@dataclass(frozen=True, eq=False)
class SampledRows(Rows):
    """Choices are made on these rows, but the scales and the equations are those of all of them."""

    all_x_moments: tuple[Array, Array]
    gather: Gathered

    @property
    def x_moments(self) -> tuple[Array, Array]:
        return self.all_x_moments


def equations_source(
    rows: Rows, job: Job, layer: HiddenLayer, tail: Tail
) -> Callable[[Array | float], Equations]:
    """The equations of all rows for a least penalty, as `Gatherer.equations` takes it."""
    if not isinstance(rows, SampledRows):
        return Gatherer(rows, layer, tail, partial(job.steps, label="equations")).equations
    return lambda damping: rows.gather(layer, tail)  # accurate enough for any penalty


def sorted_ranks(fetch: Callable[[Array, slice], Array], wanted: Array, n_features: int) -> Array:
    """Each `wanted` row's rank among the distinct ones, in the order that `prepare_rows` sorts.

    `fetch(mask, columns)` gives some columns of some rows. Later columns are fetched only for rows
    still tied, so continuous data cost one column.
    """
    before = np.zeros(len(wanted), dtype=np.intp)  # the number of rows known to sort earlier
    tied, start = wanted.copy(), 0
    while start < n_features and (count := int(tied.sum())):
        columns = slice(start, start + max(1, _FETCHED // count))
        values, index = fetch(tied, columns), np.flatnonzero(tied)
        order = np.lexsort([*values.T[::-1], before[index]])
        values, index = values[order], index[order]
        old_group = np.r_[True, np.diff(before[index]) != 0]
        new_group = old_group | np.r_[True, (values[1:] != values[:-1]).any(axis=1)]
        before[index] += _group_starts(new_group) - _group_starts(old_group)
        tied[index] = ~(new_group & np.r_[new_group[1:], True])
        start = columns.stop
    before = before[wanted]
    return np.cumsum(np.bincount(before) > 0)[before] - 1


def _group_starts(is_first: Array) -> Array:
    return np.maximum.accumulate(np.arange(len(is_first)) * is_first)
