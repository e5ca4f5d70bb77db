"""The regularization network on fewer centres than rows.

The penalty is still the smoothness norm, `w' H_cc w` with `P_c' w = 0` at the centres, so alpha
keeps its meaning, and a centre on every row gives the full network. An indefinite kernel has no
such norm, and takes `||w||**2`.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from sklearn_rbf._compute.kernel import Kernel
from sklearn_rbf._compute.threads import row_blocks
from sklearn_rbf._data import Array, Rows
from sklearn_rbf._methods.exact.capped_centers import capped_centers
from sklearn_rbf._network.layer import HiddenLayer
from sklearn_rbf._network.single import SingleNetwork
from sklearn_rbf._network.tail import Tail
from sklearn_rbf._output.interpolation import InterpolationSystem
from sklearn_rbf._output.ridge.equations import require_equations
from sklearn_rbf._output.ridge.problem import RidgeProblem, RidgeSolution, left_out
from sklearn_rbf._output.ridge.smoothness import Penalty
from sklearn_rbf._tuning.job import Fit, Job
from sklearn_rbf._tuning.ridge_fit import SCORED_ROWS, choose_alpha
from sklearn_rbf._tuning.sampled_rows import SAMPLED_ROWS, equations_source
from sklearn_rbf._tuning.search import Trial, search_scale
from sklearn_rbf._tuning.setting import Setting, Uncertainty

# With more units than this, a few solves cost less than the decomposition for all alphas.
_PATH_UNITS = 600
# The error is flat near the best alpha, so this many rows, and steps this large, find it.
_ALPHA_ROWS, _ALPHA_STEP = 2000, 5.0
# Lets the centres' own matrix be factored however flat the kernel, relative to its size.
_NUGGET = 1e-10
_VARIANCE_BLOCK = 2**21


def fit_capped(
    rows: Rows,
    job: Job,
    setting: Setting,
    n_centers: int,
    *,
    tune_alpha: bool = False,
    held_out: bool = False,
) -> Fit:
    """With `tune_alpha`, the setting's alpha is only a hint, and the fit shows its own choice."""
    require_equations(min(n_centers, len(rows)), "max_centers")
    layer = setting.layer(capped_centers(rows, job, setting, n_centers))
    tail = Tail.spanning(setting.input_map(rows.X[:SAMPLED_ROWS]), setting.degree)
    solver = _Solver(rows, job, layer, tail)
    alpha = solver.choose_alpha(setting.alpha) if tune_alpha else setting.alpha
    solution = solver.solve(alpha)
    outputs = solution.held_out(rows.head(SCORED_ROWS)) if held_out else None
    return Fit(solution.network, {"alpha": alpha} if tune_alpha else {}, outputs)


def capped_uncertainty(
    rows: Rows, job: Job, setting: Setting, network: SingleNetwork
) -> Uncertainty:
    """Leave-one-out with the centres held fixed. `setting.alpha` must be the one that was used.

    A variance is that of the weights, plus that of the function between the centres.
    """
    solution = _Solver(rows, job, network.layer, network.tail).solve(setting.alpha)
    between = partial(_variances_between, network.layer, *_system_of_centers(network.layer))
    outputs, leverages = solution.outputs_and_variances(rows.X)
    unresolved = between(rows.X)
    # Without a penalty, what the centres cannot represent is the only noise that there is.
    noise = setting.alpha or float(np.mean(unresolved * rows.weight)) or _NUGGET
    residuals = rows.Y - left_out(rows, outputs, leverages)
    free = np.where(np.isnan(residuals[:, 0]), np.nan, 1 - rows.weight * leverages)
    variances = partial(_variances, solution, noise, between)
    return Uncertainty(residuals, noise / rows.weight / free + unresolved, variances)


class _Solver:
    """The ridge problem under the smoothness norm, at any alpha."""

    def __init__(self, rows: Rows, job: Job, layer: HiddenLayer, tail: Tail) -> None:
        self._rows, self._job, self._layer, self._tail = rows, job, layer, tail
        self._equations = equations_source(rows, job, layer, tail)
        self._penalty = _smoothness(layer)
        self._best: tuple[float, RidgeSolution] | None = None

    def solve(self, alpha: float) -> RidgeSolution:
        problem = self._problem(alpha)
        if self._best and self._best[0] == alpha:
            solution = self._best[1]
            if solution.problem.equations is problem.equations:
                return solution
        return problem.solve(alpha)

    def choose_alpha(self, hint: float) -> float:
        if len(self._layer) <= _PATH_UNITS or not hint:
            return choose_alpha(self._rows, self._job, self._problem)
        problem, scored = self._problem(np.inf), self._rows.head(_ALPHA_ROWS)

        def attempt(alpha: float) -> Trial[tuple[float, RidgeSolution]]:
            solution = problem.solve(alpha)
            return Trial(self._job.loss(scored, solution.held_out(scored)), (alpha, solution))

        best = search_scale(attempt, hint, step=_ALPHA_STEP, margin=2e-3)
        # Far too small an alpha changes nothing, so the walk cannot see which way is down.
        if best.detail[0] <= hint and attempt(_ALPHA_STEP**4 * hint).beats(best):
            best = search_scale(attempt, _ALPHA_STEP**4 * hint, step=_ALPHA_STEP, margin=2e-3)
        self._best = best.detail
        return self._best[0]

    def _problem(self, alpha: float) -> RidgeProblem:
        damping = self._penalty.damping(alpha) if self._penalty and 0 < alpha < np.inf else alpha
        return RidgeProblem(self._equations(damping), self._layer, self._tail, self._penalty)


def _smoothness(layer: HiddenLayer) -> Penalty | None:
    formula, centers = layer.kernel.formula, layer.units.centers
    if not formula.definite:
        return None
    constraints = Tail.spanning(centers, formula.min_degree).matrix(centers)
    return Penalty.of(layer.activations(centers), constraints)


def _system_of_centers(layer: HiddenLayer) -> tuple[InterpolationSystem, Tail]:
    """Interpolation at the centres. A Gaussian stands in for a kernel that is no covariance."""
    units = layer.units
    if not layer.kernel.formula.definite:
        units = replace(units, kernel=Kernel("gaussian"))
    tail = Tail.spanning(units.centers, units.kernel.formula.min_degree)
    noise = np.full(len(units), _NUGGET * np.abs(units.activations(units.centers[:1])).max())
    system = InterpolationSystem(units, tail.matrix(units.centers), noise)
    if not system.ok:
        system = InterpolationSystem(units, tail.matrix(units.centers), noise, pivoted=True)
    return system, tail


def _variances_between(
    layer: HiddenLayer, system: InterpolationSystem, tail: Tail, X: Array
) -> Array:
    mapped = (layer.input_map(X[b]) for b in row_blocks(len(X), _VARIANCE_BLOCK // len(layer)))
    return np.concatenate([system.variances(Z, tail.matrix(Z)) for Z in mapped])


def _variances(solution: RidgeSolution, noise: float, between: partial[Array], X: Array) -> Array:
    return noise * solution.outputs_and_variances(X)[1] + between(X)
