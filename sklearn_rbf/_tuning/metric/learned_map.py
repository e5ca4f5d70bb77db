"""An input map as a function of its parameters, for gradient descent.

On points `p` in a fixed frame, the map is `(warp(p) * exp(size + base + scales)) @ (I + mixing)`,
and the warp's slopes are `exp(slopes)`, bent as a whole by `ranking`: at one, features become their
ranks. That single number tames skewed features without much to overfit. Zeros change nothing.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from sklearn_rbf._data import Array
from sklearn_rbf._network.input_map import InputMap
from sklearn_rbf._network.warp import Warp
from sklearn_rbf._tuning.metric.warp_basis import N_PIECES, WarpBasis

# The range of a uniform variable of unit variance.
_UNIFORM_RANGE = 12**0.5


@dataclass(frozen=True, eq=False)
class LearnedMap:
    """`groups` always has "size", and may have "scales", "mixing", "ranking" and "slopes"."""

    base: Array  # fixed log multipliers, towards which the learned scales are pulled
    groups: dict[str, Array] = field(default_factory=lambda: {"size": np.zeros(1)})
    basis: WarpBasis | None = None

    def updated(self, **groups: Array) -> LearnedMap:
        return replace(self, groups=self.groups | groups)

    def without(self, name: str) -> LearnedMap:
        return replace(self, groups={key: self.groups[key] for key in self.groups if key != name})

    def with_group(self, name: str, points: Array) -> LearnedMap:
        """The same map with one more group of parameters; `points` place a warp's pieces."""
        n = len(self.base)
        if name in self.groups:
            return self
        basis = self.basis
        if name in ("ranking", "slopes") and basis is None:
            basis = WarpBasis.at_quantiles(points)
        shape = {"ranking": (1,), "scales": (n,), "mixing": (n, n), "slopes": (n, N_PIECES)}[name]
        return replace(self, basis=basis).updated(**{name: np.zeros(shape)})

    def __call__(self, points: Array) -> Array:
        scaled = self._scaled(points)
        return scaled + scaled @ self.groups["mixing"] if "mixing" in self.groups else scaled

    def gradients(self, points: Array, pieces: Array | None, to_points: Array) -> dict[str, Array]:
        """Carry a gradient at `self(points)` to each group. `pieces` is `basis.values(points)`."""
        scaled, gradients = self._scaled(points), {}
        if "mixing" in self.groups:
            gradients["mixing"] = scaled.T @ to_points
            to_points = to_points + to_points @ self.groups["mixing"].T
        if pieces is not None:
            slopes = self._slopes() * self.multipliers[:, None]
            gradients["slopes"] = np.einsum("if,ifk->fk", to_points, pieces) * slopes
            gradients["ranking"] = (gradients["slopes"] * self._to_ranks()).sum().reshape(1)
        gradients["scales"] = np.einsum("if,if->f", to_points, scaled)
        gradients["size"] = gradients["scales"].sum(keepdims=True)
        return gradients

    def after(self, frame: InputMap, stretch: float) -> InputMap:
        """`stretch * self(frame(x))` as one map; `frame` has a multiplier per feature."""
        linear = frame.linear * (self.multipliers * stretch)
        if "mixing" in self.groups:
            linear = linear[:, None] * (np.eye(len(linear)) + self.groups["mixing"])
        warp = self._warp()
        if warp is not None:
            warp = Warp(
                warp.nodes / np.where(frame.linear > 0, frame.linear, 1)[:, None], warp.slopes
            )
        return InputMap(frame.offset, linear, warp)

    @property
    def is_uniform(self) -> bool:
        """Whether nothing is learned but one size."""
        return not self.groups.keys() & {"scales", "mixing", "ranking", "slopes"}

    @property
    def multipliers(self) -> Array:
        return np.exp(self.groups["size"] + self.base + self.groups.get("scales", 0.0))

    def _scaled(self, points: Array) -> Array:
        warp = self._warp()
        return (points if warp is None else warp(points)) * self.multipliers

    def _warp(self) -> Warp | None:
        return None if self.basis is None else self.basis.warp(self._slopes())

    def _slopes(self) -> Array:
        return np.exp(
            self.groups.get("slopes", 0.0) + self.groups.get("ranking", 0.0) * self._to_ranks()
        )

    def _to_ranks(self) -> Array:
        """The log slopes that would make all of a feature's pieces equally long."""
        assert self.basis is not None
        used, widths = self.basis.used, np.diff(self.basis.edges)
        return used * np.log(
            _UNIFORM_RANGE / np.maximum(used.sum(axis=1, keepdims=True), 1) / widths
        )
