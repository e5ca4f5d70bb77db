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
        """Few values lie beyond the limits, so only those go through the formula."""
        if not len(place := self._beyond(values)):
            return values
        levelled = values.copy()
        levelled.put(place, self._at(place).formula(values.take(place)))
        return levelled

    def formula(self, values: Array) -> Array:
        levelled = level_off(values, self.low, self.high, self.margin)
        if self.retreat is None:
            return levelled
        far = np.tanh((values - values.clip(self.low, self.high)) / self._span)
        return levelled - self.retreat * self._span / 2 * far * far * far

    def pull_back(self, values: Array, gradients: Array) -> None:
        """Multiply (n_rows, any, n_columns) gradients by the slopes at the values, in place."""
        if len(place := self._beyond(values)):
            row, column = np.divmod(place, len(self.low))
            gradients[row, :, column] *= self._at(place)._slopes(values.take(place))[:, None]

    def _slopes(self, values: Array) -> Array:
        excess = values - values.clip(self.low, self.high)
        slopes, far = 1 - np.tanh(excess / self.margin) ** 2, np.tanh(excess / self._span) ** 2
        return slopes if self.retreat is None else slopes - 1.5 * self.retreat * far * (1 - far)

    def _beyond(self, values: Array) -> Array:
        return ((values < self.low) | (values > self.high)).ravel().nonzero()[0]

    def _at(self, place: Array) -> Limits:
        """With a column for each of these flat places."""
        column = place % len(self.low)
        retreat = None if self.retreat is None else self.retreat[column]
        return Limits(self.low[column], self.high[column], self.margin[column], retreat)

    @property
    def _span(self) -> Array:
        return self.high - self.low + 2 * self.margin


def level_off(
    values: Array, low: Array | float, high: Array | float, margin: Array | float
) -> Array:
    inside = np.minimum(np.maximum(values, low), high)
    return inside + margin * np.tanh((values - inside) / margin)
