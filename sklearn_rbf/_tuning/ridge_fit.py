"""Ridge weights for a given hidden layer, with alpha chosen by leave-one-out."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from sklearn_rbf._data import Rows
from sklearn_rbf._network.layer import HiddenLayer
from sklearn_rbf._network.tail import Tail
from sklearn_rbf._output.ridge.equations import Equations, gather_equations
from sklearn_rbf._output.ridge.path import RidgePath
from sklearn_rbf._output.ridge.problem import RidgeProblem
from sklearn_rbf._tuning.job import Fit, Job, is_auto
from sklearn_rbf._tuning.sampled_rows import equations_source
from sklearn_rbf._tuning.search import Trial, best_on_path

# This many rows rank candidates, and calibrate a classifier, about as well as all of them.
SCORED_ROWS = 8000
# Held-out outputs of a whole path: 64 MB.
_PATH_NUMBERS = 2**23
# Every so many alphas are tried first, then those around the best.
_STRIDE = 3
# A loss above this share of the mean's is no better than the mean.
_NO_SKILL = 0.99


@dataclass(frozen=True, eq=False)
class RidgeFit(Fit):
    equations: Equations | None = None  # for adding rows later


def fit_ridge(
    rows: Rows,
    job: Job,
    layer: HiddenLayer,
    tail: Tail,
    alpha: float | str = "auto",
    *,
    held_out: bool = True,
) -> RidgeFit:
    """The network for `alpha`, which it shows; the same one whether alpha was chosen or given."""
    equations = equations_source(rows, job, layer, tail)

    def problem(damping: float) -> RidgeProblem:
        return RidgeProblem(equations(damping), layer, tail)

    chosen = choose_alpha(rows, job, problem) if is_auto(alpha) else float(alpha)
    solution = problem(chosen).solve(chosen)
    outputs = solution.held_out(rows.head(SCORED_ROWS)) if held_out else None
    return RidgeFit(solution.network, {"alpha": chosen}, outputs, None, solution.problem.equations)


def try_ridge(
    rows: Rows, job: Job, layer: HiddenLayer, tail: Tail, alpha: float | str = "auto"
) -> Trial[float]:
    """A layer's leave-one-out loss and the alpha that gives it, quickly, for use in a search."""
    damping = np.inf if is_auto(alpha) else float(alpha)
    problem = RidgeProblem(gather_equations(rows, layer, tail, damping=damping), layer, tail)
    if is_auto(alpha):
        return best_alpha(rows, job, RidgePath(problem))
    scored = rows.head(SCORED_ROWS)
    return Trial(job.loss(scored, problem.solve(damping).held_out(scored)), damping)


def choose_alpha(rows: Rows, job: Job, problem: Callable[[float], RidgeProblem]) -> float:
    """The best alpha, even one so small that only data without noise want it.

    `problem` makes the problem for a least penalty, as `Gatherer.equations` does.
    """
    path = RidgePath(problem(np.inf))
    best = best_alpha(rows, job, path)
    if path.is_floor(best.detail):
        return best_alpha(rows, job, RidgePath(problem(0.0), precise=True)).detail
    # On a few rows, as in XOR, no row may predict another, yet an exact fit shows no noise.
    if path.problem.is_exact and best.loss >= _NO_SKILL * job.loss(rows, rows.Y * np.nan):
        return 0.0
    return best.detail


def best_alpha(rows: Rows, job: Job, path: RidgePath) -> Trial[float]:
    alphas = path.alphas
    scored = rows.head(min(SCORED_ROWS, _PATH_NUMBERS // (len(alphas) * rows.Y.shape[1]) + 1))
    outputs = path.held_out(scored, alphas)

    def best_of(places: Iterable[int]) -> Trial[int]:
        listed = list(places)
        best = best_on_path(scored, job.loss, (outputs[place] for place in listed))
        return Trial(best.loss, listed[best.detail])

    middle = best_of(range(0, len(alphas), _STRIDE)).detail
    best = best_of(range(max(middle - _STRIDE + 1, 0), min(middle + _STRIDE, len(alphas))))
    return Trial(best.loss, float(alphas[best.detail]))
