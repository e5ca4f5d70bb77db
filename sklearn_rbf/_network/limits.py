"""Levelling off beyond a range, with two continuous derivatives."""

from dataclasses import dataclass

import numpy as np

from sklearn_rbf._data import Array


@dataclass(frozen=True, eq=False)
class Limits:
    """Values stay as they are between `low` and `high`, and never go `margin` beyond them."""

    low: Array  # one for each column, as are the next two
    high: Array
    margin: Array

    def __call__(self, values: Array) -> Array:
        return level_off(values, self.low, self.high, self.margin)

    def slopes(self, values: Array) -> Array:
        return 1 - np.tanh((values - values.clip(self.low, self.high)) / self.margin) ** 2


def level_off(
    values: Array, low: Array | float, high: Array | float, margin: Array | float
) -> Array:
    inside = np.minimum(np.maximum(values, low), high)
    excess = values - inside
    return inside + margin * np.tanh(excess / margin) if excess.any() else inside
