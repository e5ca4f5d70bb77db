"""A network whose outputs level off beyond a range."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sklearn_rbf._data import Array
from sklearn_rbf._network.network import RBFNetwork


@dataclass(frozen=True, eq=False, repr=False)
class BoundedNetwork(RBFNetwork):
    """`inner` itself between `low` and `high`, and never more than `margin` outside them."""

    inner: RBFNetwork
    low: Array  # (n_outputs,), as are the next two
    high: Array
    margin: Array

    @property
    def n_features(self) -> int:
        return self.inner.n_features

    @property
    def n_outputs(self) -> int:
        return self.inner.n_outputs

    @property
    def _row_width(self) -> int:
        return self.inner._row_width

    def outputs(self, X: Array) -> Array:
        return level_off(self.inner.outputs(X), self.low, self.high, self.margin)

    def jacobians(self, X: Array) -> Array:
        values = self.inner.outputs(X)
        slope = 1 - np.tanh((values - values.clip(self.low, self.high)) / self.margin) ** 2
        return self.inner.jacobians(X) * slope[:, :, None]


def level_off(
    values: Array, low: Array | float, high: Array | float, margin: Array | float
) -> Array:
    inside = values.clip(low, high)
    return inside + margin * np.tanh((values - inside) / margin)
