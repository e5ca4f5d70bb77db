"""Ridge and pseudo-inverse weights, with exact leave-one-out outputs.

They minimise `sum_i u_i (y_i - H_i w - P_i c)**2 + alpha w'Kw`, where `K` is the identity unless a
`Penalty` says otherwise. The tail is eliminated first, so it is never penalised.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sklearn_rbf._compute.threads import row_blocks
from sklearn_rbf._compute.triangles import column_norms, divide_rows, solve_upper, with_rows
from sklearn_rbf._data import Array, Rows
from sklearn_rbf._network import HiddenLayer, SingleNetwork, Tail
from sklearn_rbf._output.holdout import LeftOut, groups_left_out_of_ridge, left_out_of_ridge
from sklearn_rbf._output.ridge.equations import Equations
from sklearn_rbf._output.ridge.smoothness import Penalty

# Monomials that the rows cannot tell apart to this precision are left out.
_TAIL_RANK = 1e-6
# Directions of the activations weaker than this share of their norm are rounding.
_RANK = 1e-13
# A squared error below this share of y's variance is the equations' rounding.
_EXACT = 1e-12
# Activations in a block of rows: 16 MB, yet enough rows for BLAS to run at speed.
_BLOCK = 2**21


class RidgeProblem:
    """The equations with the tail eliminated: minimise `||targets - factor v||**2` plus penalty.

    `targets` are in multiples of each output's `scale`, so that their squares fit a float.
    """

    def __init__(
        self, equations: Equations, layer: HiddenLayer, tail: Tail, penalty: Penalty | None = None
    ) -> None:
        self.layer, self.tail, self.penalty = layer, tail, penalty
        self.equations = equations
        self._bound = np.empty((0, len(layer))) if penalty is None else penalty.bound
        R, n_terms = equations.triangle, equations.n_terms
        self.norm = float(np.linalg.norm(R[:, n_terms : n_terms + len(layer)]))
        left, sizes, right = np.linalg.svd(R[:n_terms, :n_terms])
        kept = sizes > _TAIL_RANK * sizes[:1]
        self._to_tail = right[kept].T / sizes[kept]
        top, triangle = left.T @ R[:n_terms, n_terms:], R[n_terms:, n_terms:]
        if not kept.all():
            triangle = with_rows(triangle, top[~kept])
        self._coupling, self._level = np.hsplit(top[kept], [len(layer)])
        n_bound, self.size = self._bound.shape
        if n_bound:  # only the first rows hold the bound weights' columns
            first = triangle[:n_bound]
            first = np.hstack([self._free(first[:, : len(layer)]), first[:, len(layer) :]])
            triangle = with_rows(triangle[n_bound:, n_bound:], first)
        self.scale = np.ldexp(1.0, np.frexp(column_norms(triangle[:, self.size :]))[1])
        self._triangle = triangle

    @property
    def factor(self) -> Array:
        return self._triangle[: self.size, : self.size]

    @property
    def targets(self) -> Array:
        return self._triangle[: self.size, self.size :] / self.scale

    @property
    def unreachable(self) -> Array:
        """Each output's squared error that no weights can remove."""
        return (self._triangle[-1, self.size :] / self.scale) ** 2

    @property
    def is_exact(self) -> bool:
        """Whether some weights meet every row, though the rows outnumber them."""
        spare = self.equations.n_rows - len(self.tail) - self.size
        return spare > 0 and bool((self.unreachable < _EXACT * (self.targets**2).sum(axis=0)).all())

    def solve(self, alpha: float) -> RidgeSolution:
        """The weights for one alpha; at zero, the pseudo-inverse's."""
        if alpha <= (_RANK * self.norm) ** 2:
            left, sizes, right = singular_parts(self.factor)
            kept = sizes > _RANK * self.norm
            inverse = right[kept].T / sizes[kept]
            weights = inverse @ (left[:, kept].T @ self.targets) * self.scale
            return RidgeSolution(self, weights, inverse=inverse)
        damping = np.zeros((self.size, self._triangle.shape[1]), order="F")
        if self.penalty is None:
            np.fill_diagonal(damping, np.sqrt(alpha))
        else:
            np.multiply(self.penalty.root, np.sqrt(alpha), out=damping[:, : self.size])
        merged = with_rows(self._triangle, damping, triangular=True)[: self.size]
        del damping
        triangle = np.asfortranarray(merged[:, : self.size])
        return RidgeSolution(self, solve_upper(triangle, merged[:, self.size :]), triangle)

    def network(self, free_weights: Array) -> SingleNetwork:
        weights = np.vstack([self._bound @ free_weights, free_weights])
        tail_weights = self._to_tail @ (self._level - self._coupling @ weights)
        return SingleNetwork(self.layer, np.ascontiguousarray(weights), self.tail, tail_weights)

    def features(self, X: Array) -> Iterator[tuple[slice, Array, Array, Array]]:
        """For blocks of rows: the tail's outputs and its terms, and what the units add to it."""
        for block in row_blocks(len(X), _BLOCK // max(len(self.layer), 1)):
            Z = self.layer.input_map(X[block])
            H, terms = self.layer.activations(Z), self.tail.matrix(Z) @ self._to_tail
            H -= terms @ self._coupling
            yield block, terms @ self._level, terms, self._free(H)

    def _free(self, columns: Array) -> Array:
        """From one column for each unit to one for each free weight."""
        n_bound = len(self._bound)
        return columns[:, n_bound:] + columns[:, :n_bound] @ self._bound if n_bound else columns


@dataclass(frozen=True, eq=False)
class RidgeSolution:
    """Weights, with a `triangle` whose square is their precision, or else its `inverse`."""

    problem: RidgeProblem
    free_weights: Array
    triangle: Array | None = None
    inverse: Array | None = None

    @property
    def network(self) -> SingleNetwork:
        return self.problem.network(self.free_weights)

    def outputs_and_variances(self, X: Array) -> tuple[Array, Array]:
        """The variances are those of the outputs if a row's noise is one over its weight."""
        outputs, variances = np.empty((len(X), self.free_weights.shape[1])), np.empty(len(X))
        for block, outputs[block], terms, H in self._factors(X):
            variances[block] = np.vecdot(terms, terms) + np.vecdot(H, H)
        return outputs, variances

    def root(self, X: Array) -> Array:
        """`F`, where `F F'` is the outputs' covariance on the scale of their variances."""
        return np.vstack([np.hstack(parts) for _, _, *parts in self._factors(X)])

    def _factors(self, X: Array) -> Iterator[tuple[slice, Array, Array, Array]]:
        """For blocks of rows: the outputs, and the root of their covariance in two parts."""
        for block, base, terms, H in self.problem.features(X):
            outputs = base + H @ self.free_weights
            yield (
                block,
                outputs,
                terms,
                H @ self.inverse if self.triangle is None else divide_rows(H, self.triangle),
            )

    def left_out(self, rows: Rows) -> LeftOut:
        """For any of the fitted rows, or any whole groups of them."""

        def fitted(index: Array) -> tuple[Array, Array]:
            _, outputs, *roots = zip(*self._factors(rows.X[index]))
            return rows.Y[index] - np.vstack(outputs), np.hstack(list(map(np.vstack, roots)))

        if rows.is_grouped:
            return groups_left_out_of_ridge(rows, fitted)
        outputs, variances = self.outputs_and_variances(rows.X)
        return left_out_of_ridge(rows.Y - outputs, rows.weight * variances)


def singular_parts(matrix: Array) -> tuple[Array, Array, Array]:
    """The singular value decomposition, by the slower method where the fast one gives up."""
    try:
        return np.linalg.svd(matrix)
    except np.linalg.LinAlgError:
        from scipy.linalg import svd

        return svd(matrix, lapack_driver="gesvd")
