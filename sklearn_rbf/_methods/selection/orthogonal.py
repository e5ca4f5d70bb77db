"""Training by orthogonal least squares: choose the setting, select, then refine."""

from dataclasses import replace
from functools import partial

import numpy as np

from sklearn_rbf._data import Array, Rows
from sklearn_rbf._methods.selection.forward import PICKED, Stop, held_out_of_picks, select_forward
from sklearn_rbf._methods.selection.pool import FEW_CANDIDATES, WHOLE_MATRIX, Selection
from sklearn_rbf._methods.selection.refinement import (
    REFINED,
    fewest_as_good,
    fewest_units,
    in_order_of_merit,
    refine,
)
from sklearn_rbf._methods.selection.trials import choose_setting
from sklearn_rbf._output.subset.candidates import Candidates
from sklearn_rbf._output.subset.nested import NestedFits
from sklearn_rbf._tuning import budget
from sklearn_rbf._tuning.job import Chosen, Fit, Job
from sklearn_rbf._tuning.request import Request, Setting

SELECTIONS = ("refined", "forward", "newrb")
# Selection is for small networks; where validation wants more units, a full network serves better.
AUTO_UNITS = 600
# Of y's variance: an error this near the goal meets it, so that a goal of zero can be met.
_GOAL_TOLERANCE = 1e-20
# Narrower units and less penalty fit the training rows more closely.
_RETRIES, _NARROWER, _LESS_PENALTY = 4, 0.5, 1e-2


def fit_ols(rows: Rows, request: Request, job: Job) -> Fit:
    if request.selection == "newrb":
        metric = "euclidean" if request.metric is None else request.metric
        request = replace(request, metric=metric, alpha=request.alpha or 0.0)
    task, n_candidates = (
        _task(rows, request, job),
        min(len(rows), _count_candidates(len(rows), request)),
    )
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
    curve = _mean_squared_errors(task, fits)
    chosen: Chosen = {"spread": setting.spread, "alpha": setting.alpha, "loss_curve": curve}
    optimism = REFINED if request.selection == "refined" else PICKED
    return Fit(
        task.network(fits),
        chosen,
        partial(held_out_of_picks, task, setting, fits, optimism),
    )


def _task(rows: Rows, request: Request, job: Job) -> Selection:
    """Outputs count alike whatever their units, unless a goal adds up their errors as they are."""
    (mean, scale), like_newrb = rows.y_moments, request.selection == "newrb"
    if like_newrb or request.goal is not None:
        deviation = np.ptp(rows.Y, axis=0).astype(bool) * scale
        scale = np.full(len(scale), deviation.max() or np.abs(mean).max() or 1.0)
    return Selection(rows, job, np.zeros_like(mean) if like_newrb else mean, scale)


def _count_candidates(n_rows: int, request: Request) -> int:
    if request.selection != "refined" and n_rows <= WHOLE_MATRIX:
        return request.max_candidates or n_rows
    return request.max_candidates or max(FEW_CANDIDATES, 2 * (request.max_centers or 0))


def _stop(task: Selection, request: Request, n_candidates: int) -> Stop:
    goal, validated = request.goal, request.goal is None and not request.max_centers
    limit = request.max_centers or (AUTO_UNITS if validated else n_candidates)
    if goal is not None:
        total = float(goal / task.scale[0] / task.scale[0]) * len(task.scale)
        goal = max(total - task.hidden_error, 0.0) + _GOAL_TOLERANCE
    return Stop(min(limit, n_candidates), goal, validated, request.selection == "newrb")


def _select(
    task: Selection, setting: Setting, n_candidates: int, stop: Stop, selection: str
) -> NestedFits:
    """Select on as many rows as the size calls for, and fit all. A goal is about all of them."""
    n_rows = max(budget.ROWS_A_UNIT * max(stop.max_units, AUTO_UNITS), n_candidates)
    sample = task if stop.goal is not None else replace(task, rows=task.rows.head(n_rows))
    sample, penalty = sample.condensed(), setting.alpha / sample.total_weight
    layer = setting.layer(task.rows.X[:n_candidates])
    candidates = sample.candidates(layer, penalty)
    units = select_forward(sample, candidates, penalty, stop)
    if selection == "refined":
        units = _refined(candidates, units, penalty, stop, task.job)
        units = in_order_of_merit(candidates, units, penalty)
    fits = NestedFits(candidates, units, penalty)
    return fits if sample.rows is task.rows else task.fit_all(fits.layer, setting.alpha)


def _refined(
    candidates: Candidates, units: list[int], penalty: float, stop: Stop, job: Job
) -> list[int]:
    """Refine the given number of units, or the fewest that do as well as was asked or validated.

    The result is always a refinement of the first units, so its size alone reproduces it.
    """
    if stop.validated:
        return refine(candidates, units[: fewest_as_good(candidates, units, penalty)], penalty, job)
    if stop.goal is None or not stop.is_met_by(NestedFits(candidates, units, penalty)):
        return refine(candidates, units, penalty, job)

    def headroom(fits: NestedFits, goal: float = stop.goal) -> float:
        return goal - fits.errors()[-1]

    size, step = fewest_units(candidates, units, penalty, headroom), 1
    while True:
        refined = refine(candidates, units[:size], penalty, job)
        if headroom(NestedFits(candidates, refined, penalty)) >= 0:
            return refined
        if size == len(units):
            return units
        size, step = min(size + step, len(units)), 2 * step


def _mean_squared_errors(task: Selection, fits: NestedFits) -> Array:
    """The training error after each unit, in y's units and averaged over the outputs."""
    rows = task.rows
    errors = fits.errors_by_output * task.scale**2 + rows.scatter.sum(axis=0) / task.total_weight
    return errors.mean(axis=1)
