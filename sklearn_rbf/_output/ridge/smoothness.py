"""The smoothness norm of a network's weights, as a penalty for ridge."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag, qr

from sklearn_rbf._compute.triangles import square_root
from sklearn_rbf._data import Array

# Constraints that the centres cannot tell apart to this precision count as one.
_RANK = 1e-7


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
    return order, int(np.count_nonzero(sizes > _RANK * sizes[0]))
