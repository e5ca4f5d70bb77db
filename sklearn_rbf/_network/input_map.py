"""The map from the user's coordinates to those in which distances are taken."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from sklearn_rbf._data import Array
from sklearn_rbf._network.warp import Warp


@dataclass(frozen=True, eq=False)
class InputMap:
    """`T(x) = warp(x - offset) @ linear`.

    `linear` is a matrix, or a multiplier per feature. The offset changes no distance; it keeps
    digits that large coordinates would lose.
    """

    offset: Annotated[Array, "finite features"]
    linear: Annotated[Array, "finite features | finite features mapped"]
    warp: Annotated[Warp | None, "none | warp features"] = None

    def __call__(self, X: Array) -> Array:
        centred = X - self.offset
        bent = centred if self.warp is None else self.warp(centred)
        if self.linear.ndim == 1:
            return np.multiply(bent, self.linear, out=bent)
        # Unlike BLAS, einsum rounds a row alike wherever it stands, so a centre maps onto itself.
        return np.einsum("ij,jk->ik", bent, self.linear)

    def pull_back(self, X: Array, gradient: Array) -> Array:
        """Turn (n_points, n_outputs, n_mapped) gradients at `T(X)` into the user's units."""
        gradient = gradient * self.linear if self.linear.ndim == 1 else gradient @ self.linear.T
        if self.warp is None:
            return gradient
        return gradient * self.warp.derivative(X - self.offset)[:, None]

    def inverse(self, Z: Array) -> Array:
        """Points that map onto `Z`, or as near as the map allows."""
        if self.linear.ndim == 1:
            bent = np.divide(Z, self.linear, out=np.zeros(Z.shape), where=self.linear != 0)
        else:
            # Rows carry the features' units, which must not decide the rank.
            size = np.abs(self.linear).max(axis=1)
            size[size == 0] = 1.0
            bent = Z @ np.linalg.pinv(self.linear / size[:, None]) / size
        return self.offset + (bent if self.warp is None else self.warp.inverse(bent))

    @property
    def shown(self) -> str | Array | InputMap:
        """The simplest value of a `metric` parameter that means this map."""
        if self.warp is not None:
            return self
        return "euclidean" if self.linear.ndim == 1 and (self.linear == 1).all() else self.linear
