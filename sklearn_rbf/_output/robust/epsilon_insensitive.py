"""Output weights under the epsilon-insensitive loss: a quadratic programme.

minimise  ||p||**2 / 2 + sum_i cost[i] * max(|y[i] - G[i] @ p - b| - epsilon, 0)
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from sklearn_rbf._compute.threads import Progress
from sklearn_rbf._data import Array

# The weights' error is about the square root of the objective's, so ask for more than usual,
WANTED_GAP = 1e-11
# but accept this where rounding stops a solver short.
ACCEPTED_GAP = 1e-6
# The programme is always feasible, so any sign that it is not comes from rounding.
_NEVER = 1e-300
# Totals of cost closer than this are tied.
_TIE = 1e-12
# A target this many typical deviations away is further than a fit is likely to follow.
_WILD = 1e3


@dataclass(frozen=True, eq=False)
class Programme:
    G: Array  # (n, n_units)
    y: Array  # (n,)
    cost: Array  # (n,): C times the sample weight
    epsilon: float
    fit_intercept: bool

    def objective(self, p: Array, residual: Array) -> float:
        return float(p @ p / 2 + self.cost @ np.maximum(np.abs(residual) - self.epsilon, 0))

    def best_bias(self, residual: Array) -> float:
        """The optimal bias can be a whole interval; its middle makes all solvers agree."""
        if not self.fit_intercept:
            return 0.0
        kinks = np.r_[residual - self.epsilon, residual + self.epsilon]
        return weighted_median(kinks, np.tile(self.cost, 2))


# Returns `p`, or None if it did not converge.
type Solver = Callable[[Programme, Progress], Array | None]


def solve(
    programme: Programme, solver: Solver, steps: Progress = iter
) -> tuple[Array, float] | None:
    """The optimal `p` and `b`, or None if the solver failed.

    The solver sees a problem of unit size, with no more units than rows.
    """
    G, y = programme.G, programme.y
    shift = programme.best_bias(y)
    excess = np.abs(y - shift) - programme.epsilon
    if excess.max() <= 0 or not G.any():
        return np.zeros(G.shape[1]), shift
    missed = excess > 0
    scale = programme.epsilon + weighted_median(excess[missed], programme.cost[missed])
    # Rotating `p` keeps the penalty. It drops directions that no row sees, and leaves a triangle
    # whose zeros make cvxpy three times faster; for a tall G they are too few to matter.
    span, triangle = np.linalg.qr(G.T) if 2 * G.shape[1] > len(G) else (None, G.T)
    cost, epsilon = programme.cost / scale, programme.epsilon / scale
    reduced = Programme(triangle.T, (y - shift) / scale, cost, epsilon, programme.fit_intercept)
    p = _solve_clipped(reduced, solver, steps)
    if p is None:
        return None
    p = scale * (p if span is None else span @ p)
    return p, programme.best_bias(y - G @ p)


def _solve_clipped(programme: Programme, solver: Solver, steps: Progress) -> Array | None:
    """Bring wild targets near, since they would use up the solver's digits.

    A row outside the tube pulls equally hard at any distance, so this changes nothing as long as
    the clipped rows stay outside.
    """
    limit = _WILD
    while True:
        y = programme.y.clip(-limit, limit)
        p = solver(replace(programme, y=y), steps)
        if p is None or not np.isfinite(p).all():
            return None
        residual = y - programme.G @ p
        residual -= programme.best_bias(residual)
        if (residual * np.sign(y) > limit / 2)[y != programme.y].all():
            return p
        limit *= _WILD


def solve_with_cvxpy(programme: Programme, steps: Progress = iter) -> Array | None:
    # Clarabel needs the penalty and the loss scaled alike. With a huge cost no scale suits both:
    # the first one here is the more accurate, and the second the surer.
    cost = float(programme.cost.mean())
    # Flat units nearly repeat the bias, and centring them leaves `p` alone.
    means = np.average(programme.G, axis=0, weights=programme.cost) * programme.fit_intercept
    for size, shift in product([min(cost, np.sqrt(cost)), cost], [0, means]):
        if (p := _run_clarabel(replace(programme, G=programme.G - shift), size)) is not None:
            return p
    return None


def _run_clarabel(programme: Programme, size: float) -> Array | None:
    import cvxpy as cp

    n_rows, n_units = programme.G.shape
    p, slack = cp.Variable(n_units), cp.Variable(n_rows, nonneg=True)
    residual = cp.Variable(n_rows)  # naming it puts G in the problem once instead of twice
    bias = cp.Variable() if programme.fit_intercept else 0.0
    tube = [side * residual <= programme.epsilon + slack for side in (1, -1)]
    objective = cp.Minimize((cp.sum_squares(p) / 2 + programme.cost @ slack) / size)
    problem = cp.Problem(objective, [residual == programme.y - programme.G @ p - bias, *tube])
    measures = ("gap_abs", "gap_rel", "feas")
    tolerances = {f"tol_{name}": WANTED_GAP for name in measures}
    tolerances |= {f"reduced_tol_{name}": ACCEPTED_GAP for name in measures}
    tolerances |= {"tol_infeas_abs": _NEVER, "tol_infeas_rel": _NEVER}
    # Of Clarabel's factorisations this is the quickest here, and it starts no threads.
    options = tolerances | {"direct_solve_method": "qdldl"}
    # `problem.solve` would warn of a result within ACCEPTED_GAP, and no filter is safe in threads.
    data, chain, inverse = problem.get_problem_data(cp.CLARABEL, solver_opts=options)
    solution = chain.invert(chain.solve_via_data(problem, data, solver_opts=options), inverse)
    solved = solution.status in (cp.OPTIMAL, cp.OPTIMAL_INACCURATE)
    return np.array(solution.primal_vars[p.id]) if solved else None


def weighted_median(values: Array, weight: Array) -> float:
    """The middle of the interval that minimises the weighted absolute distance to the values."""
    order = np.argsort(values)
    below = np.cumsum(weight[order])
    ends = below.searchsorted(below[-1] / 2 * np.array([1 - _TIE, 1 + _TIE]))
    return float(values[order[ends]].mean())
