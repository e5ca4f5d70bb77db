"""The system of a unit on every sample: `(H + diag(noise)) w + P c = y` with `P' w = 0`.

With `Q` an orthonormal basis of the tail and `N = I - Q Q'`, the matrix `N A N + size Q Q'` is
positive definite for every conditionally positive definite kernel. It is made and factored in the
memory of `H`, so a fit costs one matrix and one Cholesky. Matrices are kept as lower triangles in C
order, which LAPACK sees as upper ones.
"""

from __future__ import annotations

import numpy as np

from sklearn_rbf._compute.cholesky import Progress, factor_in_place, inverse_diagonal
from sklearn_rbf._compute.lapack import blas, lapack
from sklearn_rbf._compute.units import Units
from sklearn_rbf._data import Array

# Monomials that the points cannot tell apart to this precision are left out.
_TAIL_RANK = 1e-9
# A row that the tail fits to within this has no leave-one-out prediction.
_FULL_LEVERAGE = 1 - 1e-9
# Noise beyond this multiple of the kernel would swamp other rows when the tail is projected out.
_BALANCED = 100.0
_PIVOT_PANEL = 64


class InterpolationSystem:
    """Factor once, solve often. `ok` says whether the factorisation succeeded.

    `pivoted` uses LDL', which also takes indefinite and numerically singular matrices.
    """

    def __init__(
        self,
        units: Units,
        tail_matrix: Array,
        noise: Array,
        *,
        pivoted: bool = False,
        progress: Progress = iter,
    ):
        n = len(units)
        self._units = units
        self._factor = A = units.activations(units.centers, lower=True)
        self._size = float(np.abs(A[-1]).max()) or 1.0
        A.flat[:: n + 1] += noise
        self._balance = np.ones((n, 1))
        if noise.max() > _BALANCED * self._size:
            self._balance = 1 / np.sqrt(1 + noise[:, None] / self._size)
            A *= self._balance
            A *= self._balance.T
        self._basis, self._to_tail = _orthonormal(tail_matrix * self._balance)
        self._image = self._project_out_tail()
        self._pivots = np.empty(n, np.intc) if pivoted else None
        if self._pivots is None:
            self.ok = factor_in_place(A, progress)
        else:
            work = np.empty(n * _PIVOT_PANEL)
            self.ok = lapack("dsytrf", "U", n, A, n, self._pivots, work, len(work)) == 0

    @property
    def freedom(self) -> int:
        """The number of rows that the tail leaves."""
        return len(self._basis) - self._basis.shape[1]

    def solve(self, Y: Array) -> tuple[Array, Array]:
        """The units' weights and the tail's."""
        Y = Y * self._balance
        weights = self._project(self._solve(self._project(Y)))
        tail_weights = self._to_tail @ (self._basis.T @ Y - self._image.T @ weights)
        return weights * self._balance, tail_weights

    def precisions(self, progress: Progress = iter) -> Array:
        """The diagonal of the map from y to weights; NaN for rows that the tail alone fits.

        A weight over its precision is the row's leave-one-out residual (Rippa), and one over the
        precision is that residual's kriging variance.
        """
        if self._pivots is None:
            diagonal = inverse_diagonal(self._factor, progress)
        else:
            n, inverse = len(self._factor), self._factor.copy()
            lapack("dsytri", "U", n, inverse, n, self._pivots, np.empty(n))
            diagonal = inverse.diagonal()
        precisions = (diagonal - self._leverage / self._size) * self._balance[:, 0] ** 2
        return np.where(self.predictable, precisions, np.nan)

    @property
    def predictable(self) -> Array:
        """Which rows have a leave-one-out prediction."""
        return self._leverage < _FULL_LEVERAGE

    def log_determinant(self) -> float:
        """Of the Cholesky-factored matrix on the tail's complement, as in restricted likelihood."""
        rank = self._basis.shape[1]
        sizes = np.log(self._factor.diagonal() / self._balance[:, 0]).sum()
        tail = np.log(np.linalg.norm(self._to_tail, axis=0)).sum()
        return float(2 * (sizes - tail) - rank * np.log(self._size))

    def into_inverse(self) -> Array:
        """The whole map from y to weights, made in the memory of the Cholesky factor."""
        n, inverse = len(self._factor), self._factor
        del self._factor
        lapack("dpotri", "U", n, inverse, n)
        rank = self._basis.shape[1]
        if rank:
            blas("dsyrk", "U", "T", n, rank, -1 / self._size, self._basis, rank, 1.0, inverse, n)
        np.copyto(inverse, inverse.T, where=~np.tri(n, dtype=bool))
        if self._balance.min() < 1:
            inverse *= self._balance * self._balance.T
        return inverse

    def variances(self, Z: Array, tail_matrix: Array) -> Array:
        """The kriging variance of the noise-free function at each point."""
        H = self._units.activations(Z) * self._balance.T
        # Start from the least combination of rows that reproduces the tail, then improve on it.
        start = tail_matrix @ self._to_tail
        variance = self._units.value_at(np.zeros(1)) + np.einsum(
            "ij,ij->i", start, start @ (self._basis.T @ self._image) - 2 * H @ self._basis
        )
        H -= start @ self._image.T
        H -= (H @ self._basis) @ self._basis.T
        if self._pivots is not None:
            return np.abs(variance - np.einsum("ij,ji->i", H, self._solve(H.T)))
        n = len(self._factor)
        blas("dtrsm", "L", "U", "T", "N", n, len(H), 1.0, self._factor, n, H, n)
        return np.maximum(variance - np.einsum("ij,ij->i", H, H), 0)

    @property
    def _leverage(self) -> Array:
        return (self._basis**2).sum(axis=1)

    def _project_out_tail(self) -> Array:
        """Replace `A` by `N A N + size Q Q'`, in one symmetric update. Returns `A Q`."""
        Q, A = self._basis, self._factor
        n, rank = Q.shape
        image = np.zeros((n, rank))
        if rank:
            blas("dsymm", "R", "U", rank, n, 1.0, A, n, Q, rank, 0.0, image, rank)
            half = image - Q @ (Q.T @ image + self._size * np.eye(rank)) / 2
            blas("dsyr2k", "U", "T", n, rank, -1.0, Q, rank, half, rank, 1.0, A, n)
        return image

    def _project(self, values: Array) -> Array:
        return values - self._basis @ (self._basis.T @ values)

    def _solve(self, values: Array) -> Array:
        result = np.array(values, order="F")
        n, count = result.shape
        if self._pivots is None:
            lapack("dpotrs", "U", n, count, self._factor, n, result, n)
        else:
            lapack("dsytrs", "U", n, count, self._factor, n, self._pivots, result, n)
        return result


def _orthonormal(P: Array) -> tuple[Array, Array]:
    """A basis `Q` of the columns' span, and the least `T` with `P T = Q`."""
    if not P.shape[1]:
        return np.empty(P.shape), np.empty((0, 0))
    left, sizes, right = np.linalg.svd(P, full_matrices=False)
    kept = sizes > _TAIL_RANK * sizes[0]
    return np.ascontiguousarray(left[:, kept]), right[kept].T / sizes[kept]
