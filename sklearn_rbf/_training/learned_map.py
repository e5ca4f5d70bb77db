"""An input map as a function of its parameters, for gradient descent.

On points `p` in a fixed frame, the map is `(warp(p) * exp(size + base + scales)) @ (I + mixing)`,
and the warp's slopes are `exp(slopes)`. Zeros leave the frame as it is.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from sklearn_rbf._data import Array
from sklearn_rbf._network.input_map import InputMap
from sklearn_rbf._network.warp import Warp
from sklearn_rbf._training.warp_basis import WarpBasis


@dataclass(frozen=True, eq=False)
class LearnedMap:
    """`groups` always has "size", and may have "scales", "slopes" and "mixing"."""

    base: Array  # fixed log multipliers, towards which the learned scales are pulled
    groups: dict[str, Array] = field(default_factory=lambda: {"size": np.zeros(1)})
    basis: WarpBasis | None = None

    def updated(self, **groups: Array) -> LearnedMap:
        return replace(self, groups=self.groups | groups)

    def with_group(self, name: str, points: Array) -> LearnedMap:
        """The same map with one more group of parameters; `points` place a warp's pieces."""
        n = len(self.base)
        if name in self.groups:
            return self
        if name == "slopes":
            basis = WarpBasis.at_quantiles(points)
            return replace(self, basis=basis).updated(slopes=np.zeros(basis.used.shape))
        return self.updated(**{name: np.zeros((n, n) if name == "mixing" else n)})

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
            slopes = np.exp(self.groups["slopes"]) * self.multipliers[:, None]
            gradients["slopes"] = np.einsum("if,ifk->fk", to_points, pieces) * slopes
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
        return not self.groups.keys() & {"scales", "slopes", "mixing"}

    @property
    def multipliers(self) -> Array:
        return np.exp(self.groups["size"] + self.base + self.groups.get("scales", 0.0))

    def _scaled(self, points: Array) -> Array:
        warp = self._warp()
        return (points if warp is None else warp(points)) * self.multipliers

    def _warp(self) -> Warp | None:
        return None if self.basis is None else self.basis.warp(np.exp(self.groups["slopes"]))
