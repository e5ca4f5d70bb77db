"""Passes over rows that stay with the workers."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import add
from typing import Any

import dask
import dask.bag
import numpy as np

from sklearn_rbf import _data as data
from sklearn_rbf._data import Array, Rows
from sklearn_rbf._data.as_numbers import check_magnitude, check_values, check_weights
from sklearn_rbf._data.table import Table
from sklearn_rbf._network import HiddenLayer, Tail
from sklearn_rbf._output.ridge.equations import Equations, gather_equations
from sklearn_rbf.dask._pairing import aligned

# Drawing the sample that a local fit would takes about 70 bytes a row on the client.
_ORDERED_ROWS = 20_000_000
# Records merged in one task.
_FAN_IN = 4
# Values fetched at once to put rows in order, beyond a single column: 32 MB.
_FETCHED = 2**22


class Blocks:
    """X, y and the weights in aligned row blocks. Each method is one pass over them, or a few."""

    def __init__(self, X: Any, y: Any, sample_weight: Any) -> None:
        X, y, _ = columns = aligned(X, y, sample_weight)
        # Optimised apart, a y made from X would make X's blocks a second time.
        parts = zip(*(values.to_delayed(optimize_graph=False).ravel() for values in columns))
        self._rows = [dask.delayed(_checked_rows)(*part) for part in parts]
        self._edges = np.cumsum(X.chunks[0])[:-1]
        (self.n_rows, self.n_features), self.flat_output = X.shape, y.ndim == 1

    def sample(self, size: int, seed: int, *, as_local: bool) -> Rows:
        """The first `size` rows that `prepare_rows` would give, or else a random sample."""
        weighted, x_moments = self._survey()
        wanted, places = _thinned(weighted, size, seed), None
        if as_local and np.count_nonzero(weighted) > size:
            wanted, places = self._first_prepared(weighted, size, seed)
        rows = data.joined(*self._on(wanted, _merged))
        rank = data.row_ranks(rows.X)
        if places is None:
            places = np.random.default_rng(seed).permutation(rank.max() + 1)
        rows = data.merge_rows(rows, places.argsort().argsort()[rank])
        if (wanted == weighted).all() and len(rows) < size:
            return rows
        return replace(rows, population=data.Population(x_moments, self._equations))

    def _first_prepared(self, weighted: Array, size: int, seed: int) -> tuple[Array, Array | None]:
        """Which rows `prepare_rows` puts first, and their places, unless they are all the rows."""
        wanted = _thinned(weighted, _ORDERED_ROWS, seed)
        index = np.flatnonzero(wanted)
        ranks = data.fetched_ranks(partial(self._columns, index), len(index), self.n_features)
        if ranks.max() < size:
            return weighted, None
        places = np.random.default_rng(seed).permutation(ranks.max() + 1)
        wanted[index] = places[ranks] < size
        return wanted, places[places < size]

    def _survey(self) -> tuple[Array, tuple[Array, Array]]:
        """Which rows have weight, and the mean and standard deviation of each feature."""
        masks, summaries = zip(*dask.compute(*map(dask.delayed(_summary), self._rows)))
        weighted = np.concatenate(masks)
        check_weights(float(weighted.any()), 1)
        totals, means, deviations = map(np.array, zip(*filter(None, summaries)))
        mean, between = data.moments(means, totals)
        within = np.average(deviations**2, axis=0, weights=totals / totals.sum())
        return weighted, (mean, np.sqrt(between**2 + within))

    def _columns(self, among: Array, some: Array, start: int) -> Array:
        """As many columns of these rows as can be fetched at once."""
        index = among[some]
        mask = np.bincount(index, minlength=self.n_rows) > 0
        columns = slice(start, start + (max(1, _FETCHED // len(index)) if start else 1))
        values = np.concatenate(self._on(mask, lambda rows, own: rows.X[own, columns]))
        return values[mask.cumsum()[index] - 1]

    def _on(self, mask: Array, work: Callable[[Rows, Array], Any]) -> tuple[Any, ...]:
        """`work` on each block that has a row in `mask`, which travels as bits."""
        pairs = zip(self._rows, np.split(mask, self._edges))
        task = dask.delayed(partial(_with_mask, work))
        return dask.compute(*(task(rows, np.packbits(own)) for rows, own in pairs if own.any()))

    def _equations(self, layer: HiddenLayer, tail: Tail) -> Equations:
        shared = dask.delayed((layer, tail), traverse=False)
        parts = [dask.delayed(_block_equations)(rows, shared) for rows in self._rows]
        total = dask.bag.from_delayed(parts).fold(add, split_every=_FAN_IN)
        return total.to_delayed().compute()  # a bag's own scheduler would start processes


def _thinned(mask: Array, limit: int, seed: int) -> Array:
    """A random part of `mask` with about `limit` rows, or all of it."""
    share = limit / np.count_nonzero(mask)
    return mask & (np.random.default_rng(seed).random(len(mask), np.float32) < min(share, 1.0))


def _checked_rows(X: Any, y: Any, weight: Any) -> Rows:
    X = check_values(X, "X", gaps=True, ensure_min_samples=0)
    if len(gappy := Table(X).gappy):
        raise ValueError(
            f"X contains NaN or another gap, in {Table(X).describe(gappy)}, and "
            "sklearn_rbf.dask.fit takes none. Fill the gaps, or fit a sample locally."
        )
    y = check_values(y, "y", ensure_min_samples=0)
    if len(X):
        check_magnitude(X=X, y=y)
    weight = check_weights(weight, len(X)) if np.any(weight) else np.zeros(len(X))
    return Rows.of(X, y[:, None] if y.ndim == 1 else y, weight)


def _weighted(rows: Rows) -> Rows:
    return rows if rows.weight.all() else rows.take(rows.weight > 0)


def _summary(rows: Rows) -> tuple[Array, Any]:
    kept = _weighted(rows)
    return rows.weight > 0, kept and (kept.weight.sum(), *data.moments(kept.X, kept.weight))


def _with_mask(work: Callable[[Rows, Array], Any], rows: Rows, bits: Array) -> Any:
    return work(rows, np.unpackbits(bits, count=len(rows)).view(bool))


def _merged(rows: Rows, mask: Array) -> Rows:
    return data.prepare_rows(rows.X[mask], rows.Y[mask], rows.weight[mask], seed=0)[0]


def _block_equations(rows: Rows, shared: tuple[HiddenLayer, Tail]) -> list[Equations]:
    return [gather_equations(kept, *shared)] if (kept := _weighted(rows)) else []
