"""A sum whose shares change beyond the data."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from sklearn_rbf._data import Array
from sklearn_rbf._network.outskirts import Outskirts
from sklearn_rbf._network.sum import SumNetwork


@dataclass(frozen=True, eq=False, repr=False)
class GatedNetwork(SumNetwork):
    """Where its knowledge is lost, the sum gives `far_share` of its output to its last member."""

    outskirts: Annotated[Outskirts, "outskirts features"]
    far_share: Annotated[float, "nonnegative"]

    def _outputs(self, X: Array) -> Array:
        values, gate = super()._outputs(X), self.far_share * self.outskirts(X)
        return values + gate * (self.members[-1].outputs(X) - values) if gate.any() else values

    def _jacobians(self, X: Array) -> Array:
        slopes, gate = super()._jacobians(X), self.far_share * self.outskirts(X)
        if len(far := np.flatnonzero(gate)):
            X, cautious = X[far], self.members[-1]
            apart = cautious.outputs(X) - super()._outputs(X)
            slopes[far] += gate[far, None] * (cautious.jacobians(X) - slopes[far])
            slopes[far] += self.far_share * apart[:, :, None] * self.outskirts.slopes(X)
        return slopes
