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
        if (beyond := self._beyond(values)) is None:
            return values
        place, column, edge, excess = beyond
        margin, span, levelled = self.margin[column], self._span[column], values.copy()
        edge += margin * np.tanh(excess / margin)
        if self.retreat is not None:
            far = np.tanh(excess / span)
            edge -= self.retreat[column] * span / 2 * far * far * far
        levelled.put(place, edge)
        return levelled

    def pull_back(self, values: Array, gradients: Array) -> None:
        """Multiply (n_rows, any, n_columns) gradients by the slopes at the values, in place."""
        if (beyond := self._beyond(values)) is None:
            return
        place, column, _, excess = beyond
        slopes = 1 - np.tanh(excess / self.margin[column]) ** 2
        if self.retreat is not None:
            far = np.tanh(excess / self._span[column]) ** 2
            slopes -= 1.5 * self.retreat[column] * far * (1 - far)
        gradients[place // len(self.low), :, column] *= slopes[:, None]

    def _beyond(self, values: Array) -> tuple[Array, Array, Array, Array] | None:
        """The few values outside: their flat places, columns, nearest edges and excess."""
        place = ((values < self.low) | (values > self.high)).ravel().nonzero()[0]
        if not len(place):
            return None
        column, own = place % len(self.low), values.take(place)
        edge = own.clip(self.low[column], self.high[column])
        return place, column, edge, own - edge

    @property
    def _span(self) -> Array:
        return self.high - self.low + 2 * self.margin


def level_off(values: Array, low: float, high: float, margin: float) -> Array:
    """For a single column."""
    return Limits(*np.array([[low], [high], [margin]]))(values[:, None])[:, 0]
