"""What stays fixed while a resource-allocating network learns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from sklearn_rbf._compute.kernel import Kernel
from sklearn_rbf._data import Array, Rows, moments
from sklearn_rbf._hidden.extent import typical_distance
from sklearn_rbf._methods.allocation.growth import Growing, Policy, Samples
from sklearn_rbf._network.input_map import InputMap
from sklearn_rbf._network.layer import HiddenLayer
from sklearn_rbf._network.single import SingleNetwork
from sklearn_rbf._network.tail import Tail
from sklearn_rbf._tuning.job import Fit, is_auto

# From a stream that never moves to one that moves within a few steps.
_HORIZONS = (np.inf, 1000.0, 250.0, 60.0)
# Least squares does best with units that reach well past their neighbours.
USUAL_OVERLAP = 2.0


@dataclass(frozen=True, eq=False)
class Settings:
    kernel: Kernel
    metric: Any
    overlap: Any
    max_centers: int
    horizon: Any

    def start(self, rows: Rows, scales: Scales, overlap: float, horizons: Array) -> Growing:
        """A network of one unit, on the first of the rows."""
        extent = typical_distance(rows, scales.input_map, self.kernel)
        policy = Policy(self.kernel, float(overlap), self.max_centers, extent)
        return Growing.at(policy, scales.samples(rows.head(1)), horizons)

    def horizons(self) -> Array:
        if is_auto(self.horizon):
            return np.array(_HORIZONS)
        return np.array([np.inf if self.horizon is None else float(self.horizon)])


@dataclass(frozen=True, eq=False)
class Scales:
    """What brings rows to size one. It is fixed once the first rows are in."""

    input_map: InputMap
    shift: Array
    scale: Array
    mean_weight: float

    @classmethod
    def of(cls, rows: Rows, input_map: InputMap) -> Scales:
        mean, deviation = moments(rows.Y, rows.weight)
        return cls(input_map, mean, size_of(mean, deviation), float(rows.weight.mean()))

    def samples(self, rows: Rows) -> Samples:
        targets = (rows.Y - self.shift) / self.scale
        return Samples(rows.X, self.input_map(rows.X), targets, rows.weight / self.mean_weight)

    def fit(self, state: Growing) -> Fit:
        weights = state.weights[state.best]
        network = SingleNetwork(self.layer(state), weights[1:], Tail.constant(), weights[:1])
        overlap = "auto" if state.policy.kernel.formula.power else state.policy.overlap
        return Fit(network.rescaled(self.shift, self.scale), {"overlap": overlap})

    def layer(self, state: Growing) -> HiddenLayer:
        centers, spreads = state.centers.copy(), state.spreads.copy()
        return HiddenLayer(self.input_map, state.policy.kernel, centers, spreads)


def size_of(mean: Array, deviation: Array) -> Array:
    """A column's deviation; where it has been constant so far, its level is the only clue."""
    return np.where(deviation > 0, deviation, np.where(mean != 0, np.abs(mean), 1.0))
