"""A network with one hidden layer."""

from dataclasses import dataclass, replace
from typing import Annotated

from sklearn_rbf._data import Array
from sklearn_rbf._network.layer import HiddenLayer
from sklearn_rbf._network.network import RBFNetwork
from sklearn_rbf._network.tail import Tail


@dataclass(frozen=True, eq=False, repr=False)
class SingleNetwork(RBFNetwork):
    """A weighted hidden layer plus a tail, which is a polynomial in the mapped coordinates.

    A network that was fitted to slopes also weighs each unit's derivatives by its mapped centre.
    """

    layer: Annotated[HiddenLayer, "layer units features mapped"]
    weights: Annotated[Array, "finite units outputs"]
    tail: Annotated[Tail, "tail mapped terms"]
    tail_weights: Annotated[Array, "finite terms outputs"]
    slope_weights: Annotated[Array | None, "none | finite units outputs mapped"] = None

    @property
    def main_layer(self) -> HiddenLayer:
        return self.layer

    @property
    def n_outputs(self) -> int:
        return self.weights.shape[1]

    @property
    def _row_width(self) -> int:
        return self.n_features + len(self.tail) * self.tail.degree

    def _outputs(self, X: Array) -> Array:
        Z = self.layer.input_map(X)
        values = self.layer.weighted_sum(Z, self.weights)
        if self.slope_weights is not None:
            values += self.layer.units.slope_sum(Z, self.slope_weights)
        if self.tail.degree == 0:
            return values + self.tail_weights
        return values + self.tail.matrix(Z) @ self.tail_weights

    def _jacobians(self, X: Array) -> Array:
        Z = self.layer.input_map(X)
        gradient = self.layer.weighted_gradient(Z, self.weights)
        if self.slope_weights is not None:
            gradient += self.layer.units.slope_sum(Z, self.slope_weights, gradient=True)
        if self.tail.degree > 0:
            gradient += self.tail.gradient(Z, self.tail_weights)
        return self.layer.input_map.pull_back(X, gradient)

    def rescaled(self, shift: Array, scale: Array) -> SingleNetwork:
        """The network for `shift + scale * f(x)`; it must have a bias, and no slope weights."""
        tail_weights = self.tail_weights * scale
        tail_weights[0] += shift
        return replace(self, weights=self.weights * scale, tail_weights=tail_weights)
