"""Scaled distances and their derivatives on NumPy, for a block of points."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial.distance import cdist

from sklearn_rbf._data import Array

# From this many features, a matrix product makes squared distances faster than differences do.
_PRODUCT_FEATURES = 8
# A squared distance this small against its terms has lost three digits, and is taken afresh.
_CANCELLED = 1e-3


@dataclass(frozen=True, eq=False)
class Geometry:
    """`q[i, j]` is the sum over features f of `factors[j, f] * |z[i, f] - centers[j, f]|**norm`.

    `factors` has a single column where each unit has one spread.
    """

    centers: Array
    factors: Array
    norm: int

    @property
    def is_stretched(self) -> bool:
        return self.factors.shape[1] > 1

    def distances(self, Z: Array, n_units: int | None = None) -> Array:
        centers, factors = self.centers[:n_units], self.factors[:n_units]
        if self.norm == 2 and (self.is_stretched or Z.shape[1] >= _PRODUCT_FEATURES):
            return self._by_product(Z, self.expansion[:n_units])
        if self.is_stretched:
            return np.einsum("ijf,jf->ij", np.abs(Z[:, None] - centers), factors)
        q = cdist(Z, centers, "sqeuclidean" if self.norm == 2 else "cityblock")
        q *= factors.T
        return q

    def rises(self, Z: Array) -> Array:
        """The gradients of q, as (n_points, n_features, n_units)."""
        points, centers, factors = Z[:, :, None], self.centers.T.copy(), self.factors.T.copy()
        if self.norm == 2:
            return 2 * (points - centers) * factors
        return ((points > centers).view(np.int8) - (points < centers)) * factors  # np.sign is slow

    def chain(self, Z: Array, force: Array) -> Array:
        """Carry (n_points, n_outputs, n_units) derivatives with respect to q to the features."""
        if self.norm == 1:
            return force @ self.rises(Z).mT
        return self.combine(Z, force.reshape(-1, force.shape[2]) @ self.expansion[:, :-1])

    def combine(self, Z: Array, sums: Array) -> Array:
        """Gradients from sums of the coefficients of z and z squared, for each point and output."""
        sums = sums.reshape(len(Z), -1, self.expansion.shape[1] - 1)
        gradient = Z[:, None] * (2 * sums[:, :, Z.shape[1] :])
        gradient += sums[:, :, : Z.shape[1]]
        return gradient

    def _by_product(self, Z: Array, expansion: Array) -> Array:
        squares = Z * Z if self.is_stretched else np.einsum("if,if->i", Z, Z)[:, None]
        q = np.concatenate([Z, squares, np.ones((len(Z), 1))], axis=1) @ expansion.T
        close = np.flatnonzero(q <= _CANCELLED * expansion[:, -1])
        if len(close):
            i, j = np.divmod(close, q.shape[1])
            q.flat[close] = ((Z[i] - self.centers[j]) ** 2 * self.factors[j]).sum(axis=1)
        return q

    @cached_property
    def expansion(self) -> Array:
        """Each unit's coefficients of z, of z squared and of one."""
        pulled = self.factors * self.centers
        return np.column_stack([-2 * pulled, self.factors, (pulled * self.centers).sum(axis=1)])
