"""A network that was fitted to the logarithm of y."""

from dataclasses import dataclass

import numpy as np

from sklearn_rbf._data import Array
from sklearn_rbf._network.network import RBFNetwork, WrappingNetwork


@dataclass(frozen=True, eq=False, repr=False)
class ExpNetwork(WrappingNetwork):
    """`gain * exp(inner(x))`."""

    inner: RBFNetwork
    gain: Array  # (n_outputs,): from the geometric mean of y to its plain mean

    def _outputs(self, X: Array) -> Array:
        return self.gain * np.exp(self.inner.outputs(X))

    def _jacobians(self, X: Array) -> Array:
        return self.inner.jacobians(X) * self._outputs(X)[:, :, None]
