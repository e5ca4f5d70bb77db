"""An input map as a function of its parameters, for gradient descent.

On points `p` in a fixed frame, the map is `(warp(p) * exp(size + base + scales)) @ (I + mixing)`,
and the warp's slopes are `exp(slopes)`, bent as a whole by `ranking`: at one, features become their
ranks. That single number tames skewed features without much to overfit. Zeros change nothing.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from sklearn_rbf._data import Array
from sklearn_rbf._network import InputMap, Warp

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
            own = distinct_quantiles(column, n_pieces)
            width = np.ptp(own) or 1.0
            edges[f] = np.r_[own, own[-1] + width * np.arange(1, n_pieces + 2 - len(own))]
            used[f, : len(own) - 1] = True
        return cls(edges, used)

    @cached_property
    def to_ranks(self) -> Array:
        """The log slopes that would make each feature uniform, and of unit variance."""
        n_used = np.maximum(self.used.sum(axis=1, keepdims=True), 1)
        return self.used * np.log(12**0.5 / n_used / np.diff(self.edges))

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
        curves, is_bent = np.zeros((len(X), *self.used.shape)), self.used[:, 1]
        curves[:, :, 0] = self.warp(np.ones(self.used.shape))(X)  # all that a flag has
        if is_bent.any():
            bent, X = WarpBasis(self.edges[is_bent], self.used[is_bent]), X[:, is_bent]
            units = np.eye(self.used.shape[1])[:, None, :] * np.ones(bent.used.shape)
            curves[:, is_bent] = np.stack([bent.warp(unit)(X) for unit in units], axis=2)
        return curves


def distinct_quantiles(column: Array, n_pieces: int) -> Array:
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


@dataclass(frozen=True, eq=False)
class LearnedMap:
    """`groups` always has "size", and may have "scales", "mixing", "ranking" and "slopes"."""

    base: Array  # fixed log multipliers, towards which the learned scales are pulled
    groups: dict[str, Array] = field(default_factory=lambda: {"size": np.zeros(1)})
    basis: WarpBasis | None = None
    ties: Array | None = None  # `Rows.ties`: there is then one scale for each tie

    def updated(self, **groups: Array) -> LearnedMap:
        return replace(self, groups=self.groups | groups)

    def without(self, name: str) -> LearnedMap:
        return replace(self, groups={key: self.groups[key] for key in self.groups if key != name})

    def with_group(self, name: str, points: Array, n_pieces: int = N_PIECES) -> LearnedMap:
        """The same map with one more group of parameters; `points` place a warp's pieces."""
        if name in self.groups:
            return self
        n, basis = len(self.base), self.basis
        if name in ("ranking", "slopes") and basis is None:
            basis = WarpBasis.at_quantiles(points, n_pieces)
            basis = replace(basis, used=basis.used & self._is_loose[:, None])
        n_scales = n if self.ties is None else self.ties.max() + 1
        shapes = {"ranking": [1], "scales": [n_scales], "mixing": [n, n], "slopes": [n, n_pieces]}
        return replace(self, basis=basis).updated(**{name: np.zeros(shapes[name])})

    def with_flat(self, names: list[str], values: Array) -> LearnedMap:
        """The map with these groups read from one vector; `flat` is the way back."""
        groups = {}
        for name in names:
            own = self.groups[name]
            groups[name], values = values[: own.size].reshape(own.shape), values[own.size :]
        return self.updated(**groups)

    def curves(self, points: Array) -> Array:
        """The points as (n_rows, n_features, n_pieces), in which form the map is linear."""
        return points[:, :, None] if self.basis is None else self.basis.values(points)

    def __call__(self, curves: Array) -> Array:
        scaled = np.einsum("ifk,fk->if", curves, self._factors.astype(curves.dtype))
        return scaled + scaled @ self.groups["mixing"] if "mixing" in self.groups else scaled

    def gradients(self, curves: Array, to_points: Array) -> dict[str, Array]:
        """Carry a gradient at `self(curves)` to each group."""
        gradients, factors = {}, self._factors.astype(curves.dtype)
        if "mixing" in self.groups:
            gradients["mixing"] = np.einsum("ifk,fk->fi", curves, factors) @ to_points
            if self.ties is not None:
                gradients["mixing"] *= np.outer(self._is_loose, self._is_loose)
            to_points = to_points + to_points @ self.groups["mixing"].T
        slopes = (to_points.T[:, None] @ curves.transpose(1, 0, 2))[:, 0] * factors
        if self.basis is not None:
            gradients |= {"slopes": slopes, "ranking": np.vdot(slopes, self.basis.to_ranks)[None]}
        scales = slopes.sum(axis=1)
        scales = scales if self.ties is None else np.bincount(self.ties, scales)
        return gradients | {"scales": scales, "size": slopes.sum()[None]}

    def as_input_map(self) -> InputMap:
        return self.after(InputMap(np.zeros(len(self.base)), np.ones(len(self.base))), 1.0)

    def after(self, frame: InputMap, stretch: float) -> InputMap:
        """`stretch * self(frame(x))` as one map; `frame` has a multiplier per feature."""
        linear, warp = frame.linear * (self.multipliers * stretch), None
        if "mixing" in self.groups:
            linear = linear[:, None] * (np.eye(len(linear)) + self.groups["mixing"])
        if self.basis is not None:
            own, unit = self.basis.warp(self._slopes()), np.where(frame.linear > 0, frame.linear, 1)
            warp = Warp(own.nodes / unit[:, None], own.slopes)
        return InputMap(frame.offset, linear, warp)

    @property
    def is_uniform(self) -> bool:
        """Whether nothing is learned but one size."""
        return not self.groups.keys() & {"scales", "mixing", "ranking", "slopes"}

    @property
    def multipliers(self) -> Array:
        scales = self.groups.get("scales", 0.0)
        if self.ties is not None and "scales" in self.groups:
            scales = self.groups["scales"][self.ties]
        return np.exp(self.groups["size"] + self.base + scales)

    @property
    def _is_loose(self) -> Array:
        return loose_features(self.ties, len(self.base))

    @cached_property
    def _factors(self) -> Array:
        return self.multipliers[:, None] * (1.0 if self.basis is None else self._slopes())

    def _slopes(self) -> Array:
        assert self.basis is not None
        ranked = self.groups.get("ranking", 0.0) * self.basis.to_ranks
        return np.exp(self.groups.get("slopes", 0.0) + ranked)


def loose_features(ties: Array | None, n_features: int) -> Array:
    """Tied features stand for levels or phases, which it makes no sense to bend or to mix."""
    return np.ones(n_features, dtype=bool) if ties is None else np.bincount(ties)[ties] == 1


def flat(groups: dict[str, Array], names: list[str]) -> Array:
    return np.concatenate([groups[name] for name in names], axis=None)


def rounded(values: Array, bits: int = 26) -> Array:
    """Values of about unit size without their last bits, so that units cannot steer a search."""
    return np.round(values * 2.0**bits) / 2.0**bits
