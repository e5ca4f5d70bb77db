"""Mehrotra's predictor-corrector method for the epsilon-insensitive programme.

Each row has two constraints, `side * residual + room = epsilon + slack` for `side` +1 and -1.
Their multiplier `pull` lies between 0 and the row's cost, and `spare` is the rest of the cost. At
the optimum `p = G.T @ (pull[0] - pull[1])` and `pull * room = spare * slack = 0`. These four are
eliminated row by row, which leaves one Cholesky factorisation of the units' size a step.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrs

from sklearn_rbf._compute.threads import Progress, row_blocks
from sklearn_rbf._data import Array
from sklearn_rbf._output.robust.epsilon_insensitive import ACCEPTED_GAP, WANTED_GAP, Programme

# Ordinary problems take 10 to 20 steps.
_MAX_STEPS = 200
# Near the end, this many steps without a gain mean that rounding has won.
_PATIENCE = 3
# The share of the way to the boundary that a step may go.
_STRIDE = 0.999
# A block of G stays in cache, but has rows enough for BLAS to be efficient.
_BLOCK_ROWS = 1024
# In a matrix this large the penalty is lost to rounding, so QR factors it without forming it.
_STIFF = 1e13
# The start is this share of the ridge fit's mean error inside the bounds.
_HEADROOM = 0.5
_SIDE = np.array([[1.0], [-1.0]])


class _Point(NamedTuple):
    """An iterate, or a step from one."""

    weights: Array  # p, then the bias
    residual: Array  # (n,)
    dual: Array  # (2, 2, n): pull and spare, on each side
    primal: Array  # (2, 2, n): room and slack, on each side

    def moved(self, step: _Point, length: float) -> _Point:
        return _Point(*(a + length * b for a, b in zip(self, step)))

    def reach(self, step: _Point) -> float:
        """The longest step that keeps every variable positive, or one that is long enough."""
        return -1 / min((step.dual / self.dual).min(), (step.primal / self.primal).min(), -_STRIDE)

    @property
    def gap(self) -> float:
        return float(np.vdot(self.dual, self.primal))


def solve_by_interior_point(programme: Programme, steps: Progress = iter) -> Array | None:
    """The `p` whose distance from the optimum has the least bound, if that is small enough."""
    point = _start(programme)
    best, least_gap, stalled = None, ACCEPTED_GAP, 0
    for _ in steps(range(_MAX_STEPS)):
        p, force = point.weights[:-1], point.dual[0, 0] - point.dual[0, 1]
        imbalance = _gather(programme, force) - np.append(p, 0.0)
        objective = programme.objective(p, point.residual)
        # The primal objective less the dual one, for a bias within one of its optimum.
        gap = (point.gap + imbalance[:-1] @ imbalance[:-1] / 2 + abs(imbalance[-1])) / objective
        if gap < least_gap:
            best, least_gap, stalled = p, gap, 0
        stalled += best is not None or point.gap < WANTED_GAP * objective
        if least_gap < WANTED_GAP or stalled > _PATIENCE:
            break
        point = _advance(programme, point, imbalance)
    return best


def _start(programme: Programme) -> _Point:
    """A ridge fit, with each row's variables on the central path for its residual."""
    cost = programme.cost
    weights = dpotrs(_factor(programme, cost), _gather(programme, cost * programme.y))[0]
    residual = programme.y - programme.G @ weights[:-1] - weights[-1]
    headroom = _HEADROOM * programme.objective(weights[:-1], residual) / cost.sum()
    half_excess = (_SIDE * residual - programme.epsilon) / 2
    middle = np.hypot(headroom, half_excess)
    primal = headroom + np.stack([middle - half_excess, middle + half_excess])
    return _Point(weights, residual, cost * headroom / primal, primal)


def _advance(programme: Programme, point: _Point, imbalance: Array) -> _Point:
    ratio = point.primal / point.dual
    stiffness = 1 / (ratio[0] + ratio[1])
    factor = _factor(programme, stiffness[0] + stiffness[1])

    def newton_step(products: Array | float) -> _Point:
        """Towards `dual * primal = products`, refined once rounding upsets the forces' balance."""
        wanted = products / point.dual - point.primal
        pull = stiffness * (wanted[0] - wanted[1])
        weights, residual = np.zeros(len(factor)), np.zeros(len(programme.y))
        for _ in range(1 if np.vdot(factor, factor) < _STIFF else 3):
            left = imbalance + _gather(programme, pull[0] - pull[1])
            left[:-1] -= weights[:-1]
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
    return np.append(force @ programme.G, force.sum() * programme.fit_intercept)


def _factor(programme: Programme, stiffness: Array) -> Array:
    """The upper Cholesky factor of the Newton system in the weights and the bias."""
    G, bias, root = programme.G, programme.fit_intercept, np.sqrt(stiffness)[:, None]

    def blocks() -> Iterator[Array]:
        for b in row_blocks(len(G), _BLOCK_ROWS):
            yield np.hstack([G[b] * root[b], bias * root[b]])

    factor: Any = np.diag(np.r_[np.ones(G.shape[1]), not bias])
    matrix = factor + sum(block.T @ block for block in blocks())
    if matrix.diagonal()[:-1].sum() < _STIFF:
        with suppress(np.linalg.LinAlgError):
            return np.linalg.cholesky(matrix).T
    for block in blocks():
        factor = np.linalg.qr(np.vstack([block, factor]), mode="r")
    return factor
