"""Candidate units and their targets, held as columns or as the columns' products.

Rows are weighted by their share of the total weight, so errors are weighted means, and a penalty
is `alpha` over the total weight. Centring the columns is the same as a free, unpenalised bias.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sklearn_rbf._compute.units import Units
from sklearn_rbf._data import Array
from sklearn_rbf._network import HiddenLayer
from sklearn_rbf._output.subset.basis import Basis

# Activations are known to a few hundred roundings, once centred and summed.
_ROUNDING = 1e-13
# The inverse of its root can still be squared.
_TINY = 1e-200


@dataclass(frozen=True, eq=False)
class Problem:
    """Approximate `Y` at the mapped points `Z` with some of the layer's units and a bias."""

    layer: HiddenLayer
    Z: Array
    Y: Array
    share: Array  # of each row in the total weight
    workload: float = 0  # as in `Units`

    @cached_property
    def target_means(self) -> Array:
        return np.einsum("i,io->o", self.share, self.Y)

    @cached_property
    def target_variances(self) -> Array:
        return np.einsum("i,io->o", self.share, (self.Y - self.target_means) ** 2)

    def with_units(self, units: list[int]) -> Problem:
        layer = self.layer
        spreads = np.take(layer.spreads, units) if np.ndim(layer.spreads) else layer.spreads
        return replace(self, layer=replace(layer, centers=layer.centers[units], spreads=spreads))

    def activations(self, rows: slice) -> Array:
        return self._units.activations(self.Z[rows])

    def units_on_rows(self) -> Units:
        return replace(self._units, centers=self.Z)

    @staticmethod
    def least_penalty(means: Array) -> float:
        """Keeps a factor invertible where a unit is constant, or a sum of the others."""
        return float(_ROUNDING * np.abs(means).max()) ** 2 + _TINY

    @cached_property
    def _units(self) -> Units:
        return replace(self.layer.units, workload=self.workload)


class Candidates(ABC):
    """`means` are those of each candidate's activations, and `norms` their variances."""

    problem: Problem
    means: Array
    norms: Array

    def __len__(self) -> int:
        return len(self.means)

    def resolves(self, penalty: float) -> bool:
        """Whether this form is accurate at the penalty; if not, it works with a larger one."""
        return True

    @abstractmethod
    def basis(self, penalty: float, capacity: int, *, bias: bool = True) -> Basis:
        """An empty basis with room for `capacity` units; with `bias`, that is fitted already."""

    @abstractmethod
    def factor(self, units: list[int], penalty: float) -> tuple[Array, Array, Array]:
        """The ordered units' triangular factor, and each target's coordinates and error."""

    @abstractmethod
    def subset(self, units: list[int]) -> Candidates:
        """The same targets with these candidates alone, numbered in this order."""

    @abstractmethod
    def activations(self, units: list[int], n_rows: int) -> Array:
        """A new (n_units, n_rows) array of the units' activations at the first rows."""
