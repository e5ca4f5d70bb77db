"""Training a resource-allocating network on all rows at once, in their prepared order."""

from dataclasses import replace
from typing import Any

import numpy as np

from sklearn_rbf._compute.threads import serial_blas
from sklearn_rbf._data import Rows, joined
from sklearn_rbf._data.reservoir import Reservoir
from sklearn_rbf._hidden.lengths import spacing
from sklearn_rbf._methods.allocation import stream
from sklearn_rbf._methods.allocation.growth import NEVER, USUAL_OVERLAP, Growing
from sklearn_rbf._network import InputMap, Tail
from sklearn_rbf._tuning import budget
from sklearn_rbf._tuning.components import sketched
from sklearn_rbf._tuning.job import Fit, Job
from sklearn_rbf._tuning.map_choice import candidate_maps
from sklearn_rbf._tuning.request import Request
from sklearn_rbf._tuning.ridge_fit import RidgeFitter
from sklearn_rbf._tuning.search import Trial, search_maps
from sklearn_rbf._tuning.stream_guard import corners_of

_OVERLAPS = USUAL_OVERLAP / 8, USUAL_OVERLAP * 8


def fit_allocating(rows: Rows, request: Request, job: Job) -> Fit:
    """Read the rows to place the units, then fit their weights. The state is a `Stream`."""
    with serial_blas():
        input_map, overlap = _choose(rows, request, job)
        state = _placed(rows, request, job, input_map, overlap)
        state = state.relearned(rows, stream.horizons_of(request))
    fit = RidgeFitter(rows, job, state.layer, Tail.constant()).fit()
    sample = Reservoir.of(Rows.of(rows.X, rows.Y, rows.weight), stream.sample_room(request))
    readers, nothing = stream.Readers(state, sample, len(rows)), joined(rows.take(slice(0)))
    read = stream.Stream(fit.network, {"overlap": overlap}, corners_of(rows), nothing, 0, readers)
    # Each unit was put where a row was missed, which flatters that row and its neighbours.
    return replace(fit, chosen=read.chosen, state=read, optimism=float(len(state.layer)))


def _placed(rows: Rows, request: Request, job: Job, input_map: InputMap, overlap: float) -> Growing:
    """Growth takes unrelated sites for noise. While repeats deny that, the worst get units."""
    most, request = request.max_centers or 1, replace(request, overlap=overlap)
    state = Growing.at(rows, input_map, request, NEVER).after_shuffled(rows, most, job)
    validation = job.validation(rows := rows.head(budget.SCORED_ROWS))
    while validation.knows_noise and (count := len(state.layer)) < most:
        network = RidgeFitter(rows, job.quiet, state.layer, Tail.constant()).fit().network
        fitted, gaps = network.evaluate(rows.X), state.gaps(Z := input_map(rows.X))
        misses = (((rows.Y - fitted) / state.scales[1]) ** 2).sum(axis=1) * rows.weight
        new = np.argsort(-(misses / (misses.max() or 1.0)).astype(np.float32), kind="stable")
        new = new[gaps[new] > 1e-6 * state.extent][: min(most - count, max(4, count))]
        if not len(new) or not validation.is_too_smooth(fitted):
            break
        state = state.with_units(rows.X[new], np.full(len(new), min(spacing(Z), gaps[new].max())))
    return state


def _choose(rows: Rows, request: Request, job: Job) -> tuple[InputMap, float]:
    """The map and overlap whose units have the least held-out error."""
    maps, given = candidate_maps(rows, job, request.metric), request.fixed_overlap
    if given and len(maps) == 1:
        return maps[0], given
    rows = sketched(rows.head(budget.MAP_ROWS), job)

    def attempt(*choice: Any) -> Trial[tuple[InputMap, float]]:
        layer = _placed(rows, request, job.quiet, *choice).layer
        return Trial(RidgeFitter(rows, job.quiet, layer, Tail.constant()).trial().loss, choice)

    start, bounds = (given, (given, given)) if given else (USUAL_OVERLAP, _OVERLAPS)
    return search_maps(attempt, maps, job, start, is_free=not given, bounds=bounds).detail
