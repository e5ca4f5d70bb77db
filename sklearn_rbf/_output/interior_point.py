"""Mehrotra's predictor-corrector method for the epsilon-insensitive programme.

Each row has two constraints, `side * residual + room = epsilon + slack` for `side` +1 and -1.
Their multiplier `pull` lies between 0 and the row's cost, and `spare` is the rest of the cost. At
the optimum `p = G.T @ (pull[0] - pull[1])` and `pull * room = spare * slack = 0`. These four are
eliminated row by row, which leaves one Cholesky factorisation of the units' size a step.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dpotrs

from sklearn_rbf._compute.threads import row_blocks
from sklearn_rbf._data import Array
from sklearn_rbf._output.epsilon_insensitive import ACCEPTED_GAP, WANTED_GAP, Programme, Steps

# Ordinary problems take 10 to 20 steps, and the hardest that converge about 100.
_MAX_STEPS = 200
# With an acceptable answer in hand, this many steps without a gain mean that rounding has won.
_PATIENCE = 3
# The share of the way to the boundary that a step may go.
_STRIDE = 0.995
# A scaled block of G stays in the second cache, but has rows enough for BLAS to be efficient.
_BLOCK, _LEAST_BLOCK_ROWS = 2**16, 1024
# Relative additions to the diagonal, for when rounding leaves the matrix indefinite.
_JITTERS = (0.0, 1e-14, 1e-12, 1e-10)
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
        gap = point.gap + imbalance[:-1] @ imbalance[:-1] / 2
        gap /= programme.objective_at(p, point.residual)
        if gap < least_gap:
            best, least_gap, stalled = p, gap, 0
        stalled += best is not None
        if least_gap < WANTED_GAP or stalled > _PATIENCE:
            break
        if (following := _advance(programme, point, imbalance)) is None:
            break
        point = following
    return best


def _start(programme: Programme) -> _Point:
    """A point that meets every linear condition; Newton's steps keep it so."""
    y = programme.y
    slack = np.maximum(_SIDE * y - programme.epsilon, 0) + 1.0
    room = programme.epsilon + slack - _SIDE * y
    dual = np.broadcast_to(programme.cost / 2, (2, 2, len(y)))
    return _Point(np.zeros(programme.G.shape[1] + 1), y, dual, np.stack([room, slack]))


def _advance(programme: Programme, point: _Point, imbalance: Array) -> _Point | None:
    ratio = point.primal / point.dual
    stiffness = 1 / (ratio[0] + ratio[1])
    factor = _factor(programme, stiffness[0] + stiffness[1])
    if factor is None:
        return None

    def newton_step(products: Array | float) -> _Point:
        """The step towards `dual * primal = products`."""
        wanted = products / point.dual - point.primal
        drive = stiffness * (wanted[0] - wanted[1])
        weights = dpotrs(factor.T, imbalance + _gather(programme, drive[0] - drive[1]))[0]
        residual = -(programme.G @ weights[:-1] + weights[-1])
        pull = drive + stiffness * (_SIDE * residual)
        dual = np.stack([pull, -pull])
        return _Point(weights, residual, dual, wanted - ratio * dual)

    predictor = newton_step(0.0)
    centring = (point.moved(predictor, min(point.reach(predictor), 1.0)).gap / point.gap) ** 3
    step = newton_step(centring * point.gap / point.dual.size - predictor.dual * predictor.primal)
    return point.moved(step, _STRIDE * point.reach(step))


def _gather(programme: Programme, force: Array) -> Array:
    """Forces on the rows as forces on the weights and the bias."""
    return np.r_[force @ programme.G, force.sum() * programme.fit_intercept]


def _factor(programme: Programme, stiffness: Array) -> Array | None:
    """The Cholesky factor of the Newton system in the weights and the bias."""
    n_rows, n_units = programme.G.shape
    size = min(n_rows, max(_BLOCK // n_units, _LEAST_BLOCK_ROWS))
    root, buffer = np.sqrt(stiffness), np.empty((size, n_units + 1))
    matrix = np.diag(np.r_[np.ones(n_units), not programme.fit_intercept])
    for block in row_blocks(n_rows, size):
        scaled = buffer[: block.stop - block.start]
        np.multiply(programme.G[block], root[block, None], out=scaled[:, :-1])
        scaled[:, -1] = root[block] * programme.fit_intercept
        matrix += scaled.T @ scaled
    for jitter in _JITTERS:
        try:
            return np.linalg.cholesky(matrix + np.diag(jitter * matrix.diagonal()))
        except np.linalg.LinAlgError:
            continue
    return None
