"""A weighted sum of networks, as made by blending and transfer."""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Annotated

import numpy as np

from sklearn_rbf._data import Array
from sklearn_rbf._network.layer import HiddenLayer
from sklearn_rbf._network.network import RBFNetwork


@dataclass(frozen=True, eq=False, repr=False)
class SumNetwork(RBFNetwork):
    members: Annotated[tuple[RBFNetwork, ...], "network members features outputs"]
    shares: Annotated[Array, "finite members outputs"]

    @cached_property
    def main_layer(self) -> HiddenLayer:
        layers = [member.main_layer for member in self.members]
        return layers[(np.abs(self.shares).mean(axis=1) * list(map(len, layers))).argmax()]

    @cached_property
    def _parts(self) -> tuple[RBFNetwork, ...]:
        return self.members

    @property
    def _terms(self) -> list[tuple[RBFNetwork, Array]]:
        """The members that count, with their shares; the first if none does."""
        pairs = list(zip(self.members, self.shares))
        return [pair for pair in pairs if pair[1].any()] or pairs[:1]

    def _outputs(self, X: Array) -> Array:
        return reduce(np.add, (member.outputs(X) * share for member, share in self._terms))

    def _jacobians(self, X: Array) -> Array:
        slopes = (member.jacobians(X) * share[:, None] for member, share in self._terms)
        return reduce(np.add, slopes)
