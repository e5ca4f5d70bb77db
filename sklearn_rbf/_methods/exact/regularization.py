"""A unit on every sample: choose the solver, tune, and solve."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from copy import copy
from dataclasses import replace
from itertools import islice

import numpy as np

from sklearn_rbf._compute.kernel import Kernel
from sklearn_rbf._data import Rows
from sklearn_rbf._hidden.lengths import extent
from sklearn_rbf._methods.exact import iterative
from sklearn_rbf._methods.exact.capped import CappedSolver
from sklearn_rbf._methods.exact.direct import DirectSolver
from sklearn_rbf._methods.exact.patches import patch_solver
from sklearn_rbf._methods.exact.solver import ExactSolver, Solved, Unsolvable
from sklearn_rbf._methods.exact.solver_choice import choose_solver, instead_of_patches
from sklearn_rbf._tuning import budget
from sklearn_rbf._tuning.job import Chosen, Fit, Job
from sklearn_rbf._tuning.kernel_search.stages import tune
from sklearn_rbf._tuning.metric.fixed_maps import centred
from sklearn_rbf._tuning.request import Request, Setting
from sklearn_rbf._tuning.search import Trial, best_trial, search_scale

# With more centres than this, a full network on a like number of rows stands in for tuning.
_FEW_CENTERS = 500
# A rougher kernel is better conditioned.
_BY_SMOOTHNESS = ("gaussian", "matern52", "matern32", "matern12")
# Ever wider units gain less than this loss only by rounding.
_CLOSE_ENOUGH = 1e-4


def fit_exact(rows: Rows, request: Request, job: Job, *, may_cap: bool = True) -> Fit:
    """The fit's state is its `Solved`."""
    solver, n_centers = choose_solver(rows, request, may_cap=may_cap)
    setting = tune(rows.head(max(2 * n_centers, _FEW_CENTERS)), request, job)
    setting = replace(setting, input_map=centred(setting.input_map, rows))
    may_widen = request.spread is None and setting.kernel.formula.has_width
    if may_widen and n_centers < min(len(rows), _FEW_CENTERS):
        setting = _widen_for_few_centers(rows, request, job, setting, n_centers)
    is_open = solver is patch_solver.PatchSolver and request.solver is None
    if is_open and (exact := instead_of_patches(rows, _in_range(rows, setting))):
        fixed = replace(request, chooses_kernel=False, spread=setting.spread, alpha=setting.alpha)
        with suppress(Unsolvable):  # patches are better than any safer setting
            return solve_exact(rows, fixed, job, setting, exact, n_centers)
    return solve_exact(rows, request, job, setting, solver, n_centers)


def solve_exact(
    rows: Rows, request: Request, job: Job, setting: Setting, kind: type[ExactSolver], n_units: int
) -> Fit:
    """Solve at the tuned setting, or at the nearest one that rounding allows."""
    chosen: Chosen = {"solver": kind.name}
    if kind is patch_solver.PatchSolver:
        chosen["n_centers"] = len(rows)
        kind = kind if len(rows) > patch_solver.COARSE_UNITS else DirectSolver  # one patch
    if kind is iterative.IterativeSolver and len(rows) <= iterative.DENSE_ROWS:
        kind = DirectSolver
    reasons = []

    def first_solved(settings: Iterable[Setting]) -> ExactSolver | None:
        for own in settings:
            try:
                return kind(rows, job, _in_range(rows, own), n_units, request.alpha is None)
            except Unsolvable as error:
                reasons.append(str(error))
        return None

    def judged(solver: ExactSolver) -> Trial[ExactSolver]:
        """By the output that tuning predicted best. The copy frees the solver's matrix."""
        output = 0 if setting.misfit is None else setting.misfit.argmin()
        return Trial(solver.held_out().misfit()[output], copy(solver))

    solver = first_solved(_safer_settings(request, setting))
    if reasons and request.chooses_kernel and (solver is None or request.alpha == 0):
        # Narrower units or a rougher kernel: only validation can tell which is the next best.
        trials, solver = [judged(solver)] if solver else [], None
        solver = first_solved(_rougher_settings(rows, request, job, setting.kernel.name))
        trials += [judged(solver)] if solver else []
        solver = best_trial(trials).detail if trials else None
    if solver is None:
        raise Unsolvable(_too_flat(request, reasons[-1]))
    chosen |= _shown(solver.setting)
    fit = Fit(solver.network, chosen, solver.held_out, Solved(copy(solver)))
    return replace(fit, misfit=solver.setting.misfit, optimism=solver.setting.optimism)


def _widen_for_few_centers(
    rows: Rows, request: Request, job: Job, setting: Setting, n_centers: int
) -> Setting:
    """Few units must reach further than a unit on every sample does."""
    sample = rows.head(max(budget.TRIAL_ROWS, 8 * n_centers))

    def attempt(spread: float) -> Trial[Setting]:
        wider = replace(setting, spread=spread)
        solver = CappedSolver(sample, job, wider, n_centers, request.alpha is None)
        left = solver.left_out(len(sample))
        return Trial(job.validation(sample).score(left) + _CLOSE_ENOUGH, wider)

    return search_scale(attempt, setting.spread, max_steps=5, margin=budget.WORTH_IT).detail


def _safer_settings(request: Request, setting: Setting) -> Iterator[Setting]:
    """Blocks are better conditioned than the whole, so what was left free may have to give way."""
    yield setting
    if request.alpha is None:
        yield from (replace(setting, alpha=setting.alpha * factor) for factor in (30, 1e3, 1e6))
    if request.spread is None and setting.kernel.formula.has_width:
        factors = (2, 4) if request.chooses_kernel else (2, 4, 8, 16, 64, 256, 4096)
        yield from (replace(setting, spread=setting.spread / factor) for factor in factors)


def _rougher_settings(rows: Rows, request: Request, job: Job, name: str) -> Iterator[Setting]:
    start = _BY_SMOOTHNESS.index(name) + 1 if name in _BY_SMOOTHNESS else -1
    for rougher in _BY_SMOOTHNESS[start:]:
        own = replace(request, kernel=Kernel(rougher), chooses_kernel=False)
        steps = _safer_settings(own, tune(rows, own, job))
        yield from islice(steps, None if rougher == _BY_SMOOTHNESS[-1] else 3)


def _in_range(rows: Rows, setting: Setting) -> Setting:
    """The same model, with a spread near the data's extent if the kernel ignores its spread."""
    formula = setting.kernel.formula
    if not formula.power or setting.degree < formula.min_degree:
        return setting
    size = extent(setting.input_map(rows.X[: budget.TRIAL_ROWS]))
    # A power of two, so that alpha goes to the user and back without rounding.
    exponent = int(np.frexp(size)[1])
    mantissa, own_exponent = np.frexp(setting.spread)
    with np.errstate(over="ignore"):
        alpha = setting.alpha * (2 * mantissa) ** formula.power
        alpha = np.ldexp(alpha, formula.power * (own_exponent - 1 - exponent))
    return replace(setting, spread=2.0**exponent, alpha=float(min(alpha, 1e100)))


def _shown(setting: Setting) -> Chosen:
    power = setting.kernel.formula.power
    with np.errstate(over="ignore"):
        alpha = np.ldexp(setting.alpha, power * (np.frexp(setting.spread)[1] - 1))
    return {
        "kernel": setting.kernel.shown,
        "metric": setting.input_map.shown,
        "spread": "auto" if power else setting.spread,
        "alpha": float(alpha),
        "degree": setting.degree,
    }


def _too_flat(request: Request, reason: str) -> str:
    name = request.kernel.name
    if request.chooses_kernel:
        return (
            "Some points are too close together, against the extent of the data, for any kernel: "
            f"the fit {reason}. Use RegularizedRBF, or fit far-apart groups separately."
        )
    if request.length is None:
        what, remedy = f"The {name!r} kernel", "kernel='auto'"
    else:
        what = f"The {name!r} kernel with a spread of {request.length:.3g}"
        remedy = "a smaller spread or spread='auto'"
    return (
        f"{what} is too flat for these points: the fit {reason}. Use {remedy}, or smooth the data "
        "with RegularizedRBF and a larger alpha."
    )
