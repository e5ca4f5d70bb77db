"""Training by orthogonal least squares: choose the setting, select, then refine."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from sklearn_rbf._compute.kernel import Kernel
from sklearn_rbf._data import Array, Rows
from sklearn_rbf._methods.selection.forward import PICKED, Stop, held_out, select_forward
from sklearn_rbf._methods.selection.pool import FEW_CANDIDATES, WHOLE_MATRIX, Task
from sklearn_rbf._methods.selection.refinement import (
    REFINED,
    fewest_as_good,
    fewest_units,
    in_order_of_merit,
    refine,
)
from sklearn_rbf._methods.selection.trials import Choice, choose
from sklearn_rbf._output.subset.candidates import Candidates
from sklearn_rbf._output.subset.nested import NestedFits
from sklearn_rbf._tuning.job import Fit, Job, is_auto

SELECTIONS = ("refined", "forward", "newrb")
# Selection is for small networks; where validation wants more units, a full network serves better.
AUTO_UNITS = 600
# More rows than this for each unit hardly change which units are best.
_ROWS_A_UNIT = 20
# Of y's variance: an error this near the goal meets it, so that a goal of zero can be met.
_GOAL_TOLERANCE = 1e-20
# Narrower units and less penalty fit the training rows more closely.
_RETRIES, _NARROWER, _LESS_PENALTY = 4, 0.5, 1e-2


def train_ols(
    rows: Rows,
    job: Job,
    *,
    kernel: Kernel,
    metric: Any,
    spread: Any,
    alpha: Any,
    goal: float | None,
    max_centers: Any,
    max_candidates: Any,
    selection: str,
    hold_out: bool,
) -> Fit:
    like_newrb = selection == "newrb"
    if like_newrb:
        metric = "euclidean" if is_auto(metric) else metric
        alpha = 0.0 if is_auto(alpha) else alpha
    task = _task(rows, job, kernel, like_newrb, has_goal=goal is not None)
    n_candidates = min(
        len(rows), _count_candidates(len(rows), max_candidates, max_centers, selection)
    )
    stop = _stop(task, goal, max_centers, n_candidates, like_newrb)
    choice = choose(
        task, stop, metric=metric, spread=spread, alpha=alpha, refined=selection == "refined"
    )
    attempts = [choice]
    if goal is not None and is_auto(max_centers):
        attempts += _closer_fits(
            choice, is_auto(spread) and not kernel.formula.power, is_auto(alpha)
        )
    for choice in attempts:
        fits = _select(task, choice, n_candidates, stop, selection)
        if stop.is_met_by(fits):
            break
    chosen = choice.shown(task) | {"loss_curve": _mean_squared_errors(task, fits)}
    optimism = REFINED if selection == "refined" else PICKED
    return Fit(task.network(fits), chosen, held_out(task, fits, optimism) if hold_out else None)


def _task(rows: Rows, job: Job, kernel: Kernel, like_newrb: bool, has_goal: bool) -> Task:
    """Outputs count alike whatever their units, unless a goal adds up their errors as they are."""
    mean, scale = rows.y_moments
    if like_newrb or has_goal:
        deviation = np.ptp(rows.Y, axis=0).astype(bool) * scale
        scale = np.full(len(scale), deviation.max() or np.abs(mean).max() or 1.0)
    return Task(rows, job, kernel, np.zeros_like(mean) if like_newrb else mean, scale)


def _count_candidates(n_rows: int, max_candidates: Any, max_centers: Any, selection: str) -> int:
    if not is_auto(max_candidates):
        return max_candidates
    if selection != "refined" and n_rows <= WHOLE_MATRIX:
        return n_rows
    return max(FEW_CANDIDATES, 0 if is_auto(max_centers) else 2 * max_centers)


def _stop(task: Task, goal: float | None, max_centers: Any, n_candidates: int, newrb: bool) -> Stop:
    validated = goal is None and is_auto(max_centers)
    limit = (AUTO_UNITS if validated else n_candidates) if is_auto(max_centers) else max_centers
    if goal is not None:
        total = float(goal / task.scale[0] / task.scale[0]) * len(task.scale)
        goal = max(total - task.hidden_error, 0.0) + _GOAL_TOLERANCE
    return Stop(min(limit, n_candidates), goal, validated, newrb)


def _closer_fits(choice: Choice, free_spread: bool, free_alpha: bool) -> list[Choice]:
    """What to try next if the goal is out of reach."""
    narrower, less = _NARROWER if free_spread else 1.0, _LESS_PENALTY if free_alpha else 1.0
    steps = range(1, _RETRIES + 1) if free_spread or free_alpha else ()
    return [
        Choice(choice.input_map, choice.spread * narrower**k, choice.alpha * less**k) for k in steps
    ]


def _select(
    task: Task, choice: Choice, n_candidates: int, stop: Stop, selection: str
) -> NestedFits:
    """Select on as many rows as the size calls for, and fit all. A goal is about all of them."""
    n_rows = max(_ROWS_A_UNIT * max(stop.max_units, AUTO_UNITS), n_candidates)
    sample = task if stop.goal is not None else replace(task, rows=task.rows.head(n_rows))
    penalty = choice.alpha / sample.total_weight
    layer = task.layer(choice.input_map, choice.spread, n_candidates)
    candidates = sample.candidates(layer, penalty)
    units = select_forward(sample, candidates, penalty, stop, task.job.loss)
    if selection == "refined":
        units = _refined(candidates, units, penalty, stop, task.job)
        units = in_order_of_merit(candidates, units, penalty)
    fits = NestedFits(candidates, units, penalty)
    return fits if len(sample.rows) == len(task.rows) else task.fit_all(fits.layer, choice.alpha)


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

    def slack(fits: NestedFits, goal: float = stop.goal) -> float:
        return goal - fits.errors()[-1]

    size, step = fewest_units(candidates, units, penalty, slack), 1
    while True:
        refined = refine(candidates, units[:size], penalty, job)
        if slack(NestedFits(candidates, refined, penalty)) >= 0:
            return refined
        if size == len(units):
            return units
        size, step = min(size + step, len(units)), 2 * step


def _mean_squared_errors(task: Task, fits: NestedFits) -> Array:
    """The training error after each unit, in y's units and averaged over the outputs."""
    rows = task.rows
    errors = fits.errors_by_output * task.scale**2 + rows.scatter.sum(axis=0) / task.total_weight
    return errors.mean(axis=1)
