"""Ridge and pseudo-inverse weights, with exact leave-one-out outputs.

They minimise `sum_i u_i (y_i - H_i w - P_i c)**2 + alpha w'Kw`, where `K` is the identity unless a
`Penalty` says otherwise. The tail is eliminated first, so it is never penalised.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag, qr, svd

from sklearn_rbf._compute.threads import row_blocks
from sklearn_rbf._compute.triangles import (
    column_norms,
    divide_rows,
    solve_upper,
    square_root,
    with_rows,
)
from sklearn_rbf._data import Array, Rows
from sklearn_rbf._network import HiddenLayer, SingleNetwork, Tail
from sklearn_rbf._output.holdout import LeftOut, groups_left_out_of_ridge, left_out_of_ridge
from sklearn_rbf._output.ridge.equations import Equations

# Constraints that the centres cannot tell apart to this precision count as one.
_CONSTRAINT_RANK = 1e-7
# Monomials that the rows cannot tell apart to this precision are left out.
_TAIL_RANK = 1e-6
# Directions of the activations weaker than this share of their norm are rounding.
_RANK = 1e-13
# A squared error below this share of y's variance is the equations' rounding.
_EXACT = 1e-12
# Activations in a block of rows: 16 MB, yet enough rows for BLAS to run at speed.
_BLOCK = 2**21


@dataclass(frozen=True, eq=False)
class Penalty:
    """`||root v||**2` for the weights `w = [bound v, v]`: constraints fix the first few."""

    matrix: Array  # of the free weights `v`
    root: Array
    bound: Array

    @classmethod
    def of(cls, matrix: Array, constraints: Array | None = None) -> Penalty:
        """`w' matrix w`, among the weights with `constraints' w = 0`.

        The first rows of `constraints` must span the rest; `anchors_first` gives such an order.
        """
        if constraints is None or not constraints.size:
            return cls(matrix, square_root(matrix.T), np.empty((0, len(matrix))))
        rank = _pivots(constraints)[1]
        bound = -np.linalg.lstsq(constraints[:rank].T, constraints[rank:].T)[0]
        cross = bound.T @ (matrix[:rank, rank:] + matrix[:rank, :rank] @ bound / 2)
        free = matrix[rank:, rank:] + cross
        free += cross.T
        return cls(free, square_root(free.T), bound)

    def damping(self, alpha: float) -> Array:
        """About what `alpha` times the penalty adds to the normal equations of all the weights."""
        held = self.matrix.diagonal().max(initial=0.0) * np.eye(len(self.bound))
        return alpha * (block_diag(held, self.matrix) if len(held) else self.matrix)


def anchors_first(constraints: Array) -> Array:
    """An order of the rows in which the first few span the rest, and are far from dependent."""
    if not constraints.size:
        return np.arange(len(constraints))
    order, rank = _pivots(constraints)
    return np.r_[np.sort(order[:rank]), np.sort(order[rank:])]


def _pivots(constraints: Array) -> tuple[Array, int]:
    triangle, order = qr(constraints.T, mode="r", pivoting=True)
    sizes = np.abs(triangle.diagonal())
    return order, int(np.count_nonzero(sizes > _CONSTRAINT_RANK * sizes[0]))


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
        R, n_terms = equations.triangle, len(tail)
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
        self._triangle, self.factor = triangle, triangle[: self.size, : self.size]
        self.targets = triangle[: self.size, self.size :] / self.scale
        # Each output's squared error that no weights can remove.
        self.unreachable = (triangle[-1, self.size :] / self.scale) ** 2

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
            return RidgeSolution(self, weights, lambda H: H @ inverse)
        damping = np.zeros((self.size, self._triangle.shape[1]), order="F")
        if self.penalty is None:
            np.fill_diagonal(damping, np.sqrt(alpha))
        else:
            np.multiply(self.penalty.root, np.sqrt(alpha), out=damping[:, : self.size])
        merged = with_rows(self._triangle, damping, triangular=True)[: self.size]
        del damping
        triangle = np.asfortranarray(merged[:, : self.size])
        weights = solve_upper(triangle, merged[:, self.size :])
        return RidgeSolution(self, weights, lambda H: divide_rows(H, triangle))

    def network(self, free_weights: Array) -> SingleNetwork:
        weights = np.vstack([self._bound @ free_weights, free_weights])
        tail_weights = self._to_tail @ (self._level - self._coupling @ weights)
        return SingleNetwork(self.layer, np.ascontiguousarray(weights), self.tail, tail_weights)

    def features(self, X: Array) -> tuple[Array, Array, Array]:
        """The tail's outputs and its terms, and what the units add to it."""
        Z = self.layer.input_map(X)
        H, terms = self.layer.activations(Z), self.tail.matrix(Z) @ self._to_tail
        H -= terms.dot(self._coupling)  # `@` is slow on a single term
        return terms.dot(self._level), terms, self._free(H)

    def blocks(self, rows: Rows) -> list[slice]:
        return row_blocks(len(rows), _BLOCK // max(len(self.layer), 1))

    def _free(self, columns: Array) -> Array:
        """From one column for each unit to one for each free weight."""
        n_bound = len(self._bound)
        return columns[:, n_bound:] + columns[:, :n_bound] @ self._bound if n_bound else columns


@dataclass(frozen=True, eq=False)
class RidgeSolution:
    problem: RidgeProblem
    free_weights: Array
    whiten: Callable[[Array], Array]  # multiplies rows by a root of the weights' covariance

    @property
    def network(self) -> SingleNetwork:
        return self.problem.network(self.free_weights)

    def outputs_and_root(self, X: Array) -> tuple[Array, Array]:
        """With `F`, where `F F'` is their covariance if a row's noise is one over its weight."""
        base, terms, H = self.problem.features(X)
        return base + H @ self.free_weights, np.hstack([terms, self.whiten(H)])

    def left_out(self, rows: Rows) -> LeftOut:
        """For any of the fitted rows, or any whole groups of them."""

        def fitted(index: Array | slice) -> tuple[Array, Array]:
            outputs, F = self.outputs_and_root(rows.X[index])
            return rows.Y[index] - outputs, F

        if rows.is_grouped:
            return groups_left_out_of_ridge(rows, fitted)
        residuals, variances = np.empty(rows.Y.shape), np.empty(len(rows))
        for block in self.problem.blocks(rows):
            residuals[block], F = fitted(block)
            variances[block] = np.vecdot(F, F)
        return left_out_of_ridge(residuals, rows.weight * variances)


def singular_parts(matrix: Array) -> tuple[Array, Array, Array]:
    """The singular value decomposition, by the slower method where the fast one gives up."""
    try:
        return np.linalg.svd(matrix)
    except np.linalg.LinAlgError:
        return svd(matrix, lapack_driver="gesvd")
