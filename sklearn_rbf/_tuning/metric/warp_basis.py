"""Warps that are linear in their parameters: a slope for each piece between quantiles."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sklearn_rbf._data import Array
from sklearn_rbf._network.warp import Warp

N_PIECES = 8
# A corner is rounded over this share of the shorter piece beside it.
_ROUNDED = 0.4


@dataclass(frozen=True, eq=False)
class WarpBasis:
    """`warp(slopes)(X)` equals `(values(X) * slopes).sum(axis=2)`, and unit slopes shift X.

    A feature with few distinct values has spare pieces beyond its largest, which `used` marks.
    """

    edges: Array  # (n_features, n_pieces + 1)
    used: Array  # (n_features, n_pieces)

    @classmethod
    def at_quantiles(cls, X: Array, n_pieces: int = N_PIECES) -> WarpBasis:
        """X is centred, as `InputMap` hands it to the warp."""
        edges = np.empty((X.shape[1], n_pieces + 1))
        used = np.zeros((X.shape[1], n_pieces), dtype=bool)
        for f, column in enumerate(X.T):
            own = _distinct_quantiles(column, n_pieces)
            width = np.ptp(own) or 1.0
            edges[f] = np.r_[own, own[-1] + width * np.arange(1, n_pieces + 2 - len(own))]
            used[f, : len(own) - 1] = True
        return cls(edges, used)

    def warp(self, slopes: Array) -> Warp:
        """The curves with these (n_features, n_pieces) slopes; spare pieces go on as the last."""
        last = np.maximum(self.used.sum(axis=1, keepdims=True) - 1, 0)
        slopes = np.where(self.used, slopes, np.take_along_axis(slopes, last, axis=1))
        widths = np.diff(self.edges)
        reach = _ROUNDED * np.minimum(widths[:, :-1], widths[:, 1:])
        corners = self.edges[:, 1:-1]
        nodes = np.stack([corners - reach, corners + reach], axis=2).reshape(len(slopes), -1)
        return Warp(nodes, np.repeat(slopes, 2, axis=1)[:, 1:-1])

    def values(self, X: Array) -> Array:
        """The (n_rows, n_features, n_pieces) curves of one unit slope each."""
        units = np.eye(self.used.shape[1])[:, None, :] * np.ones(self.used.shape)
        return np.stack([self.warp(unit)(X) for unit in units], axis=2)


def _distinct_quantiles(column: Array, n_pieces: int) -> Array:
    """Edges on data values. A value that many rows share takes at most one piece's worth."""
    levels, counts = np.unique(column, return_counts=True)
    apart = np.r_[True, np.diff(levels) > 1e-9 * np.ptp(levels)]
    levels, counts = levels[apart], np.add.reduceat(counts, np.flatnonzero(apart))
    if len(levels) <= n_pieces + 1:
        return levels
    mass = counts.astype(float)
    for _ in range(n_pieces):
        mass = np.minimum(mass, mass.sum() / n_pieces)
    ranks = mass.cumsum() - mass / 2
    places = np.interp(np.linspace(ranks[0], ranks[-1], n_pieces + 1), ranks, np.arange(len(ranks)))
    return np.unique(levels[np.floor(places + 0.5 + 1e-6).astype(int)])
