"""Which solver a unit on every sample gets, and whether there is room for it."""

from math import comb

import numpy as np

from sklearn_rbf._compute.memory import require_memory
from sklearn_rbf._data import Rows
from sklearn_rbf._hidden.nearest import squared_norms
from sklearn_rbf._methods.exact.capped import CappedSolver
from sklearn_rbf._methods.exact.direct import DirectSolver
from sklearn_rbf._methods.exact.iterative import IterativeSolver
from sklearn_rbf._methods.exact.patches.patch_solver import PatchSolver
from sklearn_rbf._methods.exact.solver import ExactSolver
from sklearn_rbf._network import Posterior
from sklearn_rbf._tuning import budget
from sklearn_rbf._tuning.request import Request, Setting

SOLVERS = {
    solver.name: solver for solver in (DirectSolver, IterativeSolver, PatchSolver, CappedSolver)
}

# Rows up to which one dense solve is the default: seconds, and at most about a gigabyte.
_DIRECT_ROWS_SPATIAL, _DIRECT_ROWS = 8_000, 12_000
# Beyond this, solver="direct" with max_centers="auto" would take many gigabytes, and is "auto".
_MOST_DIRECT_ROWS = 30_000
# An iterative solve is some tens of products, which at this size take a few minutes in all.
_ITERATIVE_WORK = 2.5e10
# Up to this many rows it takes under a minute, and is worth that where patches are less accurate.
_QUICK_ROWS = 50_000
# At a few rows, the variance given a patch's neighbours is set against that given many more.
_PROBES, _NEIGHBOURS, _AS_ACCURATE, _NEGLIGIBLE = 6, (160, 800), 1.1, 1e-10
# Capped centres cost rows times centres squared; this much is some tens of seconds.
_CAPPED_WORK, _LEAST_CENTERS, _MOST_CENTERS = 1e12, 1_000, 5_000
# As many centres as a worker solves for in under a gigabyte.
_WORKER_CENTERS = 2000


def choose_solver(rows: Rows, request: Request, *, may_cap: bool) -> tuple[type[ExactSolver], int]:
    """The solver and its number of centres. A job that cannot fit in memory is refused here."""
    solver, n_centers = _suitable(rows, request, may_cap)
    solver.require_room(rows, n_centers)
    if (degree := request.degree_for(request.kernel)) > 1:
        n_terms = comb(min(rows.X.shape[1], len(rows)) + degree, degree)
        require_memory(
            8.0 * (degree + 2) * n_terms * min(len(rows), _DIRECT_ROWS),
            f"A tail of degree {degree}, with {n_terms:,} terms,",
            "Use a lower degree, or a kernel that needs none.",
        )
    return solver, n_centers


def instead_of_patches(rows: Rows, setting: Setting) -> type[ExactSolver] | None:
    """An exact solver, if it is quick and rows beyond a patch matter, as for a smooth kernel."""
    formula = setting.kernel.formula
    if len(rows) > _QUICK_ROWS or not formula.bend or setting.degree < formula.min_degree:
        return None
    posterior = Posterior(setting.layer(rows.X), setting.degree, setting.alpha / rows.weight)
    Z, variances = posterior.layer.units.centers, np.zeros(2)
    for point in Z[:_PROBES, None]:
        order = squared_norms(Z - point).argsort(kind="stable")[1:]
        for k, count in enumerate(_NEIGHBOURS):
            system, tail = posterior.factored(order[:count])
            variances[k] += abs(system.variances(point, tail.matrix(point))[0]) + _NEGLIGIBLE
    if variances[0] < _AS_ACCURATE * variances[1]:
        return None
    return DirectSolver if len(rows) <= _DIRECT_ROWS else IterativeSolver


def _suitable(rows: Rows, request: Request, may_cap: bool) -> tuple[type[ExactSolver], int]:
    n, asked = len(rows), SOLVERS.get(request.solver or "")
    # Any other solver would see only the sample of a population.
    cap = request.max_centers or (_WORKER_CENTERS if rows.population else n)
    # An indefinite kernel has no smoothness norm, so its penalty is on the weights themselves.
    formula = request.kernel.formula
    on_weights = not formula.definite and request.alpha != 0
    if asked is PatchSolver and (cap < n or on_weights):
        raise ValueError(
            "solver='patches' puts a unit on every sample and penalises a smoothness norm, which "
            f"{'max_centers' if cap < n else 'an indefinite kernel'} rules out. Use solver='auto'."
        )
    is_definite = formula.definite and request.degree_for(request.kernel) >= formula.min_degree
    if asked is IterativeSolver and (cap < n or not is_definite):
        raise ValueError(
            "solver='iterative' puts a unit on every sample, and needs a definite kernel with its "
            "least degree of tail. Use solver='auto'."
        )
    if cap < n:
        return CappedSolver, cap
    may_cap = may_cap and not request.max_centers
    if on_weights or asked is CappedSolver:
        is_large = may_cap and n > (_MOST_CENTERS if on_weights else _DIRECT_ROWS)
        return CappedSolver, _affordable_centers(n) if is_large else n
    if asked and not (asked is DirectSolver and may_cap and n > _MOST_DIRECT_ROWS):
        return asked, n
    if np.count_nonzero(rows.x_moments[1]) <= budget.SPATIAL and n > _DIRECT_ROWS_SPATIAL:
        return PatchSolver, n
    if n <= _DIRECT_ROWS or not (is_definite or may_cap):
        return DirectSolver, n
    if is_definite and (not may_cap or _product_work(rows, request) <= _ITERATIVE_WORK):
        return IterativeSolver, n
    return CappedSolver, _affordable_centers(n)


def _product_work(rows: Rows, request: Request) -> float:
    """In pairs of rows. A profile of the user's own runs on NumPy."""
    each = 1 + rows.Y.shape[1] / 4 + rows.X.shape[1] / 16 + 16 * bool(request.kernel.profile)
    return len(rows) ** 2 * each


def _affordable_centers(n_rows: int) -> int:
    return int(np.clip(np.sqrt(_CAPPED_WORK / n_rows), _LEAST_CENTERS, _MOST_CENTERS))
