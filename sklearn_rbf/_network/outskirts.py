"""Where the data end."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from sklearn_rbf._data import Array
from sklearn_rbf._network.layer import HiddenLayer

# This many spreads of the landmarks beyond the edge, half of what a network knew is lost.
HALF_LOST = 2.0
_VANISHED = 1e-300


@dataclass(frozen=True, eq=False)
class Outskirts:
    """Gaussian units on some rows, and how many of their spreads away the data end."""

    landmarks: Annotated[HiddenLayer, "layer units features mapped"]
    edge: Annotated[float, "nonnegative"]

    def __call__(self, X: Array) -> Array:
        """The share of its knowledge that a network has lost at each row, as a column."""
        return self.lost(soft_distances(self.totals(X)))

    def slopes(self, X: Array) -> Array:
        """The gradient of that share, as (n_rows, 1, n_features)."""
        layer, totals = self.landmarks, self.totals(X) + _VANISHED
        change = layer.weighted_gradient(layer.input_map(X), np.ones((len(layer), 1)))
        distances = soft_distances(totals)
        beyond = np.maximum(distances - self.edge, 0)
        rise = HALF_LOST**2 * beyond / (beyond**2 + HALF_LOST**2) ** 2
        to_log = -rise / distances / (1 + totals)
        return layer.input_map.pull_back(X, change / totals[:, None] * to_log[:, None])

    def totals(self, X: Array) -> Array:
        layer = self.landmarks
        return layer.weighted_sum(layer.input_map(X), np.ones((len(layer), 1)))

    def lost(self, distances: Array) -> Array:
        beyond = np.maximum(distances - self.edge, 0) ** 2
        return beyond / (beyond + HALF_LOST**2)


def soft_distances(totals: Array) -> Array:
    """From the sum of the landmarks' activations, about the distance to the nearest, in spreads."""
    return np.sqrt(np.log1p(1 / (totals + _VANISHED)))
