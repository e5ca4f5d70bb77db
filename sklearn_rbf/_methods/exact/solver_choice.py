"""Which solver a unit on every sample gets, and whether there is room for it."""

from math import comb

import numpy as np

from sklearn_rbf._compute.memory import require_memory
from sklearn_rbf._data import Rows
from sklearn_rbf._methods.exact.capped import CappedSolver
from sklearn_rbf._methods.exact.direct import DirectSolver
from sklearn_rbf._methods.exact.patches.patch_solver import PatchSolver
from sklearn_rbf._methods.exact.solver import ExactSolver
from sklearn_rbf._tuning import budget
from sklearn_rbf._tuning.request import Request

SOLVERS = {solver.name: solver for solver in (DirectSolver, PatchSolver, CappedSolver)}

# Rows up to which one dense solve is the default: seconds, and at most about a gigabyte. Patches
# lose nothing and take over sooner than capped centres, which do.
_DIRECT_ROWS_SPATIAL, _DIRECT_ROWS = 8_000, 12_000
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


def _suitable(rows: Rows, request: Request, may_cap: bool) -> tuple[type[ExactSolver], int]:
    n, asked = len(rows), SOLVERS.get(request.solver or "")
    # Any other solver would see only the sample of a population.
    cap = request.max_centers or (_WORKER_CENTERS if rows.population else n)
    # An indefinite kernel has no smoothness norm, so its penalty is on the weights themselves.
    on_weights = not request.kernel.formula.definite and request.alpha != 0
    if asked is PatchSolver and (cap < n or on_weights):
        raise ValueError(
            "solver='patches' puts a unit on every sample and penalises a smoothness norm, which "
            f"{'max_centers' if cap < n else 'an indefinite kernel'} rules out. Use solver='auto'."
        )
    if cap < n:
        return CappedSolver, cap
    spatial = np.count_nonzero(rows.x_moments[1]) <= budget.SPATIAL and not on_weights
    if asked is PatchSolver or (asked is None and spatial and n > _DIRECT_ROWS_SPATIAL):
        return PatchSolver, n
    if may_cap and not request.max_centers and n > (_MOST_CENTERS if on_weights else _DIRECT_ROWS):
        return CappedSolver, int(np.clip(np.sqrt(_CAPPED_WORK / n), _LEAST_CENTERS, _MOST_CENTERS))
    return CappedSolver if on_weights or asked is CappedSolver else DirectSolver, n
