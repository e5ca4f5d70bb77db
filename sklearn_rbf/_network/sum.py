"""A weighted sum of networks, as made by blending and transfer."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce

import numpy as np

from sklearn_rbf._data import Array
from sklearn_rbf._network.network import RBFNetwork


@dataclass(frozen=True, eq=False, repr=False)
class SumNetwork(RBFNetwork):
    members: tuple[RBFNetwork, ...]
    shares: Array  # (n_members, n_outputs)

    @property
    def n_features(self) -> int:
        return self.members[0].n_features

    @property
    def n_outputs(self) -> int:
        return self.shares.shape[1]

    @property
    def _row_width(self) -> int:
        return max(member._row_width for member in self.members)

    def outputs(self, X: Array) -> Array:
        pairs = zip(self.members, self.shares)
        return reduce(np.add, (member.outputs(X) * share for member, share in pairs))

    def jacobians(self, X: Array) -> Array:
        pairs = zip(self.members, self.shares)
        return reduce(np.add, (member.jacobians(X) * share[:, None] for member, share in pairs))
