"""Mehrotra's predictor-corrector method for the epsilon-insensitive programme.

Each row has two constraints, `side * residual + room = epsilon + slack` for `side` +1 and -1.
Their multiplier `pull` lies between 0 and the row's cost, and `spare` is the rest of the cost. At
the optimum `p = G.T @ (pull[0] - pull[1])` and `pull * room = spare * slack = 0`. These four are
eliminated row by row, which leaves one Cholesky factorisation of the units' size a step.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg.lapack import dpotrs

from sklearn_rbf._compute.threads import row_blocks
from sklearn_rbf._data import Array
from sklearn_rbf._output.epsilon_insensitive import ACCEPTED_GAP, WANTED_GAP, Programme, Steps

# Ordinary problems take 10 to 20 steps, and the hardest that converge about 100.
_MAX_STEPS = 200
# Near the end, this many steps without a gain mean that rounding has won.
_PATIENCE = 3
# The share of the way to the boundary that a step may go.
_STRIDE = 0.995
# A scaled block of G stays in the second cache, but has rows enough for BLAS to be efficient.
_BLOCK, _LEAST_BLOCK_ROWS = 2**16, 1024
# In a matrix this large the penalty is lost to rounding, so QR factors it without forming it.
_STIFF = 1e13
_SIDE = np.array([[1.0], [-1.0]])


@dataclass(frozen=True, eq=False)
class _Point:
    """An iterate, or a step from one."""

    weights: Array  # p, then the bias
    residual: Array  # (n,)
    dual: Array  # (2, 2, n): pull and spare, on each side
    primal: Array  # (2, 2, n): room and slack, on each side

    def moved(self, step: _Point, length: float) -> _Point:
        return _Point(*(a + length * b for a, b in zip(vars(self).values(), vars(step).values())))

    def reach(self, step: _Point) -> float:
        """The longest step that keeps every variable positive, or one that is long enough."""
        return -1 / min((step.dual / self.dual).min(), (step.primal / self.primal).min(), -_STRIDE)

    @property
    def gap(self) -> float:
        return float(np.vdot(self.dual, self.primal))


def solve_by_interior_point(programme: Programme, steps: Steps = iter) -> Array | None:
    """The `p` whose distance from the optimum has the least bound, if that is small enough."""
    point = _start(programme)
    best, least_gap, stalled = None, ACCEPTED_GAP, 0
    for _ in steps(range(_MAX_STEPS)):
        p, force = point.weights[:-1], point.dual[0, 0] - point.dual[0, 1]
        imbalance = _gather(programme, force) - np.r_[p, 0.0]
        # The primal objective less the dual one.
        objective = programme.objective_at(p, point.residual)
        gap = (point.gap + imbalance[:-1] @ imbalance[:-1] / 2) / objective
        if gap < least_gap:
            best, least_gap, stalled = p, gap, 0
        stalled += best is not None or point.gap < WANTED_GAP * objective
        if least_gap < WANTED_GAP or stalled > _PATIENCE:
            break
        point = _advance(programme, point, imbalance)
    return best


def _start(programme: Programme) -> _Point:
    """A point that meets every linear condition; Newton's steps keep it so."""
    y = programme.y
    slack = np.maximum(_SIDE * y - programme.epsilon, 0) + 1.0
    room = programme.epsilon + slack - _SIDE * y
    dual = np.broadcast_to(programme.cost / 2, (2, 2, len(y)))
    return _Point(np.zeros(programme.G.shape[1] + 1), y, dual, np.stack([room, slack]))


def _advance(programme: Programme, point: _Point, imbalance: Array) -> _Point:
    ratio = point.primal / point.dual
    stiffness = 1 / (ratio[0] + ratio[1])
    factor = _factor(programme, stiffness[0] + stiffness[1])
    # Iterative refinement, once rounding upsets the balance of forces.
    n_passes = 1 if np.vdot(factor, factor) < _STIFF else 3

    def newton_step(products: Array | float) -> _Point:
        """The step towards `dual * primal = products`."""
        wanted = products / point.dual - point.primal
        pull = stiffness * (wanted[0] - wanted[1])
        weights, residual = np.zeros(len(imbalance)), np.zeros(len(programme.y))
        for _ in range(n_passes):
            left = imbalance + _gather(programme, pull[0] - pull[1]) - np.r_[weights[:-1], 0.0]
            change = dpotrs(factor, left)[0]
            rise = programme.G @ change[:-1] + change[-1]
            weights, residual = weights + change, residual - rise
            pull -= stiffness * (_SIDE * rise)
        dual = np.stack([pull, -pull])
        return _Point(weights, residual, dual, wanted - ratio * dual)

    predictor = newton_step(0.0)
    centring = (point.moved(predictor, min(point.reach(predictor), 1.0)).gap / point.gap) ** 3
    step = newton_step(centring * point.gap / point.dual.size - predictor.dual * predictor.primal)
    return point.moved(step, _STRIDE * point.reach(step))


def _gather(programme: Programme, force: Array) -> Array:
    """Forces on the rows as forces on the weights and the bias."""
    return np.r_[force @ programme.G, force.sum() * programme.fit_intercept]


def _factor(programme: Programme, stiffness: Array) -> Array:
    """The upper Cholesky factor of the Newton system in the weights and the bias."""
    penalty = np.diag(np.r_[np.ones(programme.G.shape[1]), not programme.fit_intercept])
    matrix = penalty + sum(rows.T @ rows for rows in _scaled_blocks(programme, stiffness))
    if matrix.trace() < _STIFF * min(matrix[-1, -1], 1.0):
        return np.linalg.cholesky(matrix).T
    factor: Any = penalty
    for rows in _scaled_blocks(programme, stiffness):
        factor = np.linalg.qr(np.vstack([rows, factor]), mode="r")
    return factor


def _scaled_blocks(programme: Programme, stiffness: Array) -> Iterator[Array]:
    """Rows of G and the bias, times the root of their stiffness, in one reused buffer."""
    n_rows, n_units = programme.G.shape
    size = min(n_rows, max(_BLOCK // n_units, _LEAST_BLOCK_ROWS))
    root, buffer = np.sqrt(stiffness), np.empty((size, n_units + 1))
    for block in row_blocks(n_rows, size):
        scaled = buffer[: block.stop - block.start]
        np.multiply(programme.G[block], root[block, None], out=scaled[:, :-1])
        scaled[:, -1] = root[block] * programme.fit_intercept
        yield scaled
