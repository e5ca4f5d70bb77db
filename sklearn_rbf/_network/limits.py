"""Levelling off beyond a range, with two continuous derivatives."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from sklearn_rbf._data import Array


@dataclass(frozen=True, eq=False)
class Limits:
    """Values stay as they are between `low` and `high`, and never go `margin` beyond them."""

    low: Annotated[Array, "finite columns"]
    high: Annotated[Array, "finite columns"]
    margin: Annotated[Array, "positive columns"]
    # The share of the way to the middle that far values go back.
    retreat: Annotated[Array | None, "none | nonnegative columns"] = None

    def __call__(self, values: Array) -> Array:
        levelled = level_off(values, self.low, self.high, self.margin)
        if self.retreat is None or levelled is values:
            return levelled
        far = np.tanh((values - values.clip(self.low, self.high)) / self._span)
        return levelled - self.retreat * self._span / 2 * far**3

    def slopes(self, values: Array) -> Array:
        excess = values - values.clip(self.low, self.high)
        slopes, far = 1 - np.tanh(excess / self.margin) ** 2, np.tanh(excess / self._span) ** 2
        return slopes if self.retreat is None else slopes - 1.5 * self.retreat * far * (1 - far)

    @property
    def _span(self) -> Array:
        return self.high - self.low + 2 * self.margin


def level_off(
    values: Array, low: Array | float, high: Array | float, margin: Array | float
) -> Array:
    inside = np.minimum(np.maximum(values, low), high)
    excess = values - inside
    return inside + margin * np.tanh(excess / margin) if excess.any() else values
