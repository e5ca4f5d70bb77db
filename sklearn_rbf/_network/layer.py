"""The hidden layer: units behind an input map, plain or normalised."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Self

import numpy as np

from sklearn_rbf._compute.kernel import Kernel
from sklearn_rbf._compute.threads import row_blocks
from sklearn_rbf._compute.units import Units
from sklearn_rbf._data import Array, WithoutCaches
from sklearn_rbf._network.input_map import InputMap

# Below this total, some activations that matter may have underflowed.
_VANISHED = 1e-250
_RESCUE_BLOCK = 2**18


@dataclass(frozen=True, eq=False)
class HiddenLayer(WithoutCaches):
    """Units with `centers` in the user's coordinates and `spreads` in the mapped ones.

    With `mass`, units are normalised: unit j gives `mass[j] * h[j] / sum(mass * h)`.
    The methods take mapped points, `Z = input_map(X)`.
    """

    input_map: Annotated[InputMap, "input_map features mapped"]
    kernel: Annotated[Kernel, "kernel"]
    centers: Annotated[Array, "finite units features"]
    spreads: Annotated[Array | float, "positive | positive units | positive units mapped"]
    mass: Annotated[Array | None, "none | positive units"] = None

    def __len__(self) -> int:
        return len(self.centers)

    def take(self, index: list[int] | Array | slice) -> Self:
        """Some of the units, which must not be normalised."""
        spreads = np.asarray(self.spreads)[index] if np.ndim(self.spreads) else self.spreads
        return replace(self, centers=self.centers[index], spreads=spreads)

    @cached_property
    def units(self) -> Units:
        return Units(self.kernel, self.input_map(self.centers), self.spreads)

    def activations(self, Z: Array) -> Array:
        H = self.units.activations(Z)
        if self.mass is None:
            return H
        H *= self._share
        total = H.sum(axis=1)
        H /= np.maximum(total, _VANISHED)[:, None]
        for far in self._vanished(total):
            H[far] = self._far_shares(Z[far])[0]
        return H

    def weighted_sum(self, Z: Array, weights: Array) -> Array:
        if self.mass is None:
            return self.units.weighted_sum(Z, weights)
        return self._average(Z, weights)[0]

    def weighted_gradient(self, Z: Array, weights: Array) -> Array:
        if self.mass is None:
            return self.units.weighted_gradient(Z, weights)
        average, total = self._average(Z, weights)
        change = self.units.weighted_gradient(Z, self._with_total(weights))
        gradient = change[:, :-1] - average[:, :, None] * change[:, -1:]  # the quotient rule
        gradient /= np.maximum(total, _VANISHED)[:, None, None]
        for far in self._vanished(total):
            slopes = self._far_shares(Z[far])[1]
            force = slopes[:, None] * (weights.T - average[far, :, None])
            gradient[far] = self.units.geometry.chain(self.units.within_reach(Z[far]), force)
        return gradient

    @cached_property
    def _share(self) -> Array:
        assert self.mass is not None
        return self.mass / self.mass.max()

    def _with_total(self, weights: Array) -> Array:
        return np.column_stack([weights * self._share[:, None], self._share])

    def _average(self, Z: Array, weights: Array) -> tuple[Array, Array]:
        size = np.abs(weights).max() or 1.0  # tiny weights must not underflow before the total
        sums = self.units.weighted_sum(Z, self._with_total(weights / size))
        total = sums[:, -1]
        average = sums[:, :-1] / np.maximum(total, _VANISHED)[:, None] * size
        for far in self._vanished(total):
            average[far] = self._far_shares(Z[far])[0] @ weights
        return average, total

    def _vanished(self, total: Array) -> list[Array]:
        far = np.flatnonzero(total < _VANISHED)
        return [far[block] for block in row_blocks(len(far), _RESCUE_BLOCK // self.centers.size)]

    def _far_shares(self, Z: Array) -> tuple[Array, Array]:
        """Normalised activations and slopes where all plain activations vanish."""
        q = self.units.geometry.distances(self.units.within_reach(Z))
        q -= q.min(axis=1, keepdims=True)
        if self.kernel.formula.exponential:  # the shift cancels: this is the log-space quotient
            values, slopes = self.units.value_at(q), self.units.slope_at(q)
        else:
            values, slopes = q == 0, np.zeros(q.shape)
        scale = self._share / (values @ self._share)[:, None]
        return values * scale, slopes * scale
