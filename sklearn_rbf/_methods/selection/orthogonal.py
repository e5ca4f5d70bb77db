"""Training by orthogonal least squares: choose the setting, select, then refine.

Refining takes swap and drop steps, which undo the early picks that later ones made redundant.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from sklearn_rbf._data import Rows
from sklearn_rbf._methods.selection.forward import (
    PICKED,
    Selection,
    Stop,
    held_out_of_picks,
    select_forward,
)
from sklearn_rbf._methods.selection.trials import choose_setting
from sklearn_rbf._output.subset.basis import Basis
from sklearn_rbf._output.subset.candidates import FEW_CANDIDATES, WHOLE_MATRIX
from sklearn_rbf._output.subset.nested import NestedFits
from sklearn_rbf._tuning import budget
from sklearn_rbf._tuning.job import Chosen, Fit, Job
from sklearn_rbf._tuning.request import Request, Setting
from sklearn_rbf._tuning.search import Trial, best_trial

SELECTIONS = ("refined", "forward", "newrb")
# Selection is for small networks; where validation wants more units, a full network serves better.
AUTO_UNITS = 600
# Of y's variance: an error this near the goal meets it, so that a goal of zero can be met.
_GOAL_TOLERANCE = 1e-20
# Narrower units and less penalty fit the training rows more closely.
_RETRIES, _NARROWER, _LESS_PENALTY = 4, 0.5, 1e-2
# Swaps choose each centre again given all the others, so they fit the noise more than picks do.
_REFINED = 1.5
# Growing by these factors and dropping back replaces groups of units, which no single swap can.
_OVERSHOOTS = (1.25, 2.0, 1.25, 1.5, 1.25, 1.25)
# A round costs the square of the size, and gains least in large networks: units times rounds.
_EFFORT = 600
# Shrinking goes a little beyond the headroom, since the next round wins some of the error back.
_BOLD_STEP = 0.97
# A round can end worse than it began, so shrinking gives up only after this many in a row.
_SHRINKING_TRIES = 3


def fit_ols(rows: Rows, request: Request, job: Job) -> Fit:
    if request.selection == "newrb":
        metric = "euclidean" if request.metric is None else request.metric
        request = replace(request, metric=metric, alpha=request.alpha or 0.0)
    may_take_all = request.selection != "refined" and len(rows) <= WHOLE_MATRIX
    usual = len(rows) if may_take_all else max(FEW_CANDIDATES, 2 * (request.max_centers or 0))
    task, n_candidates = _task(rows, request, job), min(len(rows), request.max_candidates or usual)
    stop = _stop(task, request, n_candidates)
    setting = choose_setting(task, request, stop)
    narrower = _NARROWER if request.spread is None else 1.0
    less = _LESS_PENALTY if request.alpha is None else 1.0
    may_retry = request.goal is not None and not request.max_centers and narrower * less < 1
    for retry in range(1 + _RETRIES * may_retry):
        if retry:
            setting = replace(setting, spread=setting.spread * narrower, alpha=setting.alpha * less)
        fits = _select(task, setting, n_candidates, stop, request.selection)
        if stop.is_met_by(fits):
            break
    curve = fits.errors * task.scale**2 + rows.scatter.sum(axis=0) / task.total_weight
    chosen: Chosen = {"spread": setting.spread, "alpha": setting.alpha, "loss_curve": curve.mean(1)}
    optimism = _REFINED if request.selection == "refined" else PICKED
    held_out = partial(held_out_of_picks, task, setting, fits, optimism)
    return Fit(task.network(fits), chosen, held_out)


def _task(rows: Rows, request: Request, job: Job) -> Selection:
    """Outputs count alike whatever their units, unless a goal adds up their errors as they are."""
    (mean, scale), like_newrb = rows.y_moments, request.selection == "newrb"
    if like_newrb or request.goal is not None:
        deviation = np.ptp(rows.Y, axis=0).astype(bool) * scale
        scale = np.full(len(scale), deviation.max() or np.abs(mean).max() or 1.0)
    return Selection(rows, job, np.zeros_like(mean) if like_newrb else mean, scale)


def _stop(task: Selection, request: Request, n_candidates: int) -> Stop:
    goal, validated = request.goal, request.goal is None and not request.max_centers
    limit = request.max_centers or (AUTO_UNITS if validated else n_candidates)
    if goal is not None:
        total = float(goal / task.scale[0] / task.scale[0]) * len(task.scale)
        # No network removes the error among repeated rows.
        hidden = float((task.rows.scatter / task.scale**2).sum() / task.total_weight)
        goal = max(total - hidden, 0.0) + _GOAL_TOLERANCE
    return Stop(min(limit, n_candidates), goal, validated, request.selection == "newrb")


def _select(
    task: Selection, setting: Setting, n_candidates: int, stop: Stop, selection: str
) -> NestedFits:
    """Select on as many rows as the size calls for, and fit all. A goal is about all of them."""
    n_rows = max(budget.ROWS_A_UNIT * max(stop.max_units, AUTO_UNITS), n_candidates)
    sample = task.sample(n_rows, may_sketch=not stop.like_newrb) if stop.goal is None else task
    pool = sample.pool(setting.layer(task.rows.X[:n_candidates]), setting.alpha)
    fits = select_forward(sample, pool, stop)
    if selection == "refined":  # then listed in the order in which forward selection would add them
        pool = sample.pool(_refined(fits, stop, task.job).layer, setting.alpha)
        first = select_forward(sample, pool, Stop(len(pool.candidates))).units
        fits = pool.of([*dict.fromkeys([*first, *range(len(pool.candidates))])])
    return fits if sample is task else task.fit_all(fits.layer, setting.alpha)


def _refined(fits: NestedFits, stop: Stop, job: Job) -> NestedFits:
    """Refine the given number of units, or the fewest that do as well as was asked or validated.

    The result is always a refinement of the first units, so its size alone reproduces it.
    """
    if stop.goal is None or not stop.is_met_by(fits):
        return refine(fewest_as_good(fits) if stop.validated else fits, job)

    def headroom(own: NestedFits, goal: float = stop.goal) -> float:
        return goal - own.errors[-1].sum()

    size, step = _fewest_units(fits, headroom), 1
    while headroom(refined := refine(fits.of(fits.units[:size]), job)) < 0:
        if size == len(fits):
            return fits
        size, step = min(size + step, len(fits)), 2 * step
    return refined


def refine(fits: NestedFits, job: Job) -> NestedFits:
    """As many units, with no more penalised error."""
    size, overshoots = len(fits), _overshoots(len(fits))
    basis, best = fits.basis(int(max(overshoots) * size) + 1), Trial(fits.penalised_error, fits)
    if len(basis) < size or size == len(fits.candidates):
        return fits

    def better() -> Trial[NestedFits]:
        """A fresh factor decides, so that rounding in the basis never makes a result worse."""
        return best_trial([best, Trial((own := fits.of(basis.chosen)).penalised_error, own)])

    for overshoot in job.steps(overshoots, "Refining"):
        _grow_and_prune(basis, overshoot, best.loss)
        best = better()
    if set(basis.chosen) != set(best.detail.units):
        basis = best.detail.basis(size)
    for _ in range(len(overshoots) + 1):
        if not basis.swap(best.loss):
            break
    return better().detail


def _fewest_units(fits: NestedFits, headroom: Callable[[NestedFits], float]) -> int:
    """How far swaps and drops can shrink the units while they have `headroom` for error."""
    fewest, overshoots = len(fits), _overshoots(len(fits))[:_SHRINKING_TRIES]
    basis = fits.basis(int(max(overshoots) * fewest) + 1)
    while fewest > 1 and basis.chosen:
        for overshoot in overshoots:
            _grow_and_prune(basis, overshoot, fits.penalised_error)
            if (spare := headroom(fits.of(basis.chosen))) >= 0:
                break
        else:
            return fewest
        fewest = len(basis)
        while len(basis) > 1 and (weakest := basis.weakest())[1] <= spare:
            basis.drop(weakest[0])
            spare -= weakest[1]
        if headroom(fits.of(basis.chosen)) >= 0:
            fewest = len(basis)
        basis.resize(max(1, min(len(basis) - 1, int(_BOLD_STEP * len(basis)))))
    return fewest


def fewest_as_good(fits: NestedFits) -> NestedFits:
    """The fewest first units that have no more penalised error once they are refined."""
    size = _fewest_units(fits, lambda own: fits.penalised_error - own.penalised_error)
    return fits.of(fits.units[:size])


def _grow_and_prune(basis: Basis, overshoot: float, error: float) -> None:
    size = len(basis)
    basis.resize(int(overshoot * size) + 1)
    basis.resize(size)
    basis.swap(error)


def _overshoots(size: int) -> tuple[float, ...]:
    return _OVERSHOOTS[: max(1, _EFFORT // size)]
