"""The system of a unit on every sample: `(H + diag(noise)) w + P c = y` with `P' w = 0`.

With `Q` an orthonormal basis of the tail and `N = I - Q Q'`, the matrix `N A N + size Q Q'` is
positive definite for every conditionally positive definite kernel. It is made and factored in the
memory of `H`, so a fit costs one matrix and one Cholesky. Matrices are kept as lower triangles in C
order, which LAPACK sees as upper ones.
"""

from dataclasses import replace

import numpy as np

from sklearn_rbf._compute import lapack
from sklearn_rbf._compute.threads import Progress
from sklearn_rbf._compute.triangles import diagonal_of, factor_in_place, inverse_diagonal, mirror
from sklearn_rbf._compute.units import Units
from sklearn_rbf._data import Array

# Monomials that the points cannot tell apart to this precision are left out.
_TAIL_RANK = 1e-9
# Noise beyond this multiple of the kernel would swamp other rows when the tail is projected out.
_BALANCED = 100.0
# A row that decides its own output to within this has no held-out prediction.
_FULL_LEVERAGE = 1 - 1e-9


class InterpolationSystem:
    """Factor once, solve often. `ok` says whether the factorisation succeeded.

    `pivoted` uses LDL', which also takes indefinite and numerically singular matrices. The
    units' matrix may stand for the units, where no new points are asked about. So may a stack
    of matrices, where only the determinant and the inverses are.
    """

    def __init__(
        self,
        units: Units | Array,
        tail_matrix: Array,
        noise: Array,
        *,
        pivoted: bool = False,
        progress: Progress = iter,
    ):
        if isinstance(units, Units):
            self._units, units = units, units.activations(units.centers, lower=True)
        self._factor = A = units
        self._size = float(np.abs(A[..., -1, :]).max()) or 1.0
        diagonal_of(A)[:] += noise
        self._balance = np.ones((*A.shape[:-1], 1))
        if noise.max() > _BALANCED * self._size:
            self._balance = 1 / np.sqrt(1 + noise[..., None] / self._size)
            A *= self._balance
            A *= self._balance.mT
        self._basis, self._to_tail = _orthonormal(tail_matrix * self._balance)
        self._leverage = (self._basis**2).sum(axis=-1)
        # The number of rows that the tail leaves.
        self.freedom = A.shape[-1] - np.count_nonzero(self._basis.any(axis=-2), axis=-1)
        self._image = self._project_out_tail()
        self._pivots = lapack.factor_pivoted(A.T) if pivoted else None
        self.ok = self._pivots is not None if pivoted else factor_in_place(A, progress)

    def solve(self, Y: Array) -> tuple[Array, Array]:
        """The units' weights and the tail's."""
        weights = np.multiply(Y, self._balance, order="F")
        along = self._basis.T @ weights
        tail_weights = self._to_tail @ (along - self._image.T @ self._solve(weights))
        return np.multiply(weights, self._balance, order="C"), tail_weights

    def precisions(self, progress: Progress = iter) -> Array:
        """The diagonal of the map from y to weights, as `precisions_of` gives it.

        Like `into_inverse`, it uses the factor up.
        """
        if self._pivots is not None:
            return self.into_inverse()[1]
        diagonal = inverse_diagonal(vars(self).pop("_factor"), progress)
        precisions = (diagonal - self._leverage / self._size) * self._balance[:, 0] ** 2
        return precisions_of(precisions, self._leverage)

    def log_determinant(self) -> float:
        """Of the Cholesky-factored matrix on the tail's complement, as in restricted likelihood."""
        sizes = np.log(diagonal_of(self._factor) / self._balance[..., 0]).sum()
        tail = (self._to_tail**2).sum(axis=-2)
        return float(2 * sizes - np.log(self._size * tail[tail > 0]).sum())

    def into_inverse(self) -> tuple[Array, Array]:
        """The whole map from y to weights, made in the factor's memory, and its precisions."""
        inverse = vars(self).pop("_factor")
        lapack.invert_factored(inverse.mT, self._pivots)
        lapack.add_gram(inverse.mT, self._basis.mT, -1 / self._size)
        mirror(inverse)
        if self._balance.min() < 1:
            inverse *= self._balance * self._balance.mT
        return inverse, precisions_of(diagonal_of(inverse), self._leverage)

    def variances(self, Z: Array, tail_matrix: Array) -> Array:
        """The kriging variance of the noise-free function at each point, rounding included."""
        left, right = self._explained(Z, tail_matrix)
        return self._units.value_at(np.zeros(1)) - np.vecdot(left, right)

    def covariances(self, Z: Array, tail_matrix: Array) -> Array:
        """The same between all the points."""
        left, right = self._explained(Z, tail_matrix)
        explained = left @ right.T
        return replace(self._units, centers=Z).activations(Z) - (explained + explained.T) / 2

    def smoother(self, Z: Array, tail_matrix: Array) -> Array:
        """The map from y to the outputs at each point."""
        start = tail_matrix @ self._to_tail
        H = self._units.activations(Z) * self._balance.T - start @ self._image.T
        return ((self._solve(H.T) + self._basis @ start.T) * self._balance).T

    def _explained(self, Z: Array, tail_matrix: Array) -> tuple[Array, Array]:
        """Two factors, whose product is the part of the prior that the rows account for."""
        H = self._units.activations(Z) * self._balance.T
        # Start from the least combination of rows that reproduces the tail, then improve on it.
        start = tail_matrix @ self._to_tail
        gained = 2 * H @ self._basis - start @ (self._basis.T @ self._image)
        H -= start.dot(self._image.T)  # `@` is slow on a single term
        self._project(H.T)
        if self._pivots is not None:
            return np.hstack([start, H]), np.hstack([gained, self._solve(H.copy().T).T])
        lapack.solve_triangle(self._factor.T, H.T, transposed=True)
        return np.hstack([start, H]), np.hstack([gained, H])

    def _project_out_tail(self) -> Array:
        """Replace `A` by `N A N + size Q Q'`, in one symmetric update. Returns `A Q`."""
        Q, A = self._basis, self._factor
        image = lapack.times_symmetric(Q.mT, A.mT).mT
        half = image - Q @ (Q.mT @ image + self._size * np.eye(Q.shape[-1])) / 2
        lapack.add_symmetrised(A.mT, Q.mT, half.mT, -1)
        return image

    def _project(self, values: Array) -> None:
        lapack.add_product(values, self._basis.T, (values.T @ self._basis).T, -1)

    def _solve(self, values: Array) -> Array:
        """Clear of the tail before and after, in the values' own memory."""
        self._project(values)
        lapack.solve_factored(self._factor.T, self._pivots, values)
        self._project(values)
        return values


def unspent(leverage: Array) -> Array:
    """The other rows' share in a row's output; NaN where they have none."""
    return np.where(leverage < _FULL_LEVERAGE, 1 - leverage, np.nan)


def precisions_of(diagonal: Array, tail_leverage: Array) -> Array:
    """The diagonal of the map from y to weights, with NaN for rows that the tail alone fits.

    One over a row's precision is the kriging variance of its held-out residual.
    """
    return np.where(np.isnan(unspent(tail_leverage)) | (diagonal == 0), np.nan, diagonal)


def _orthonormal(P: Array) -> tuple[Array, Array]:
    """A basis `Q` of the columns' span, and the least `T` with `P T = Q`.

    In a stack, a block that spans less than another has columns of zeros.
    """
    if not P.shape[-1]:
        return np.empty(P.shape), np.empty((*P.shape[:-2], 0, 0))
    left, sizes, right = np.linalg.svd(P, full_matrices=False)
    kept = (sizes > _TAIL_RANK * sizes[..., :1])[..., None, :]
    rank, sizes = kept.sum(axis=-1).max(), np.where(kept, sizes[..., None, :], np.inf)
    return (left * kept)[..., :rank].copy(), (right.mT / sizes)[..., :rank]
