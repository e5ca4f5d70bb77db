"""Training a resource-allocating network on all rows at once, in their prepared order."""

from dataclasses import replace

import numpy as np

from sklearn_rbf._compute.threads import serial_blas
from sklearn_rbf._data import Rows, joined
from sklearn_rbf._data.reservoir import Reservoir
from sklearn_rbf._hidden.lengths import spacing
from sklearn_rbf._hidden.nearest import distances_between
from sklearn_rbf._methods.allocation.growth import Growing
from sklearn_rbf._methods.allocation.reader import Reader, Scales
from sklearn_rbf._methods.allocation.stream import (
    USUAL_OVERLAP,
    Past,
    Stream,
    horizons_of,
    sample_room,
)
from sklearn_rbf._network.input_map import InputMap
from sklearn_rbf._network.tail import Tail
from sklearn_rbf._tuning import budget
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
        scales = Scales.of(rows, input_map)
        state = _placed(rows, request, job, scales, overlap)
        reader = Reader(scales, state).relearned(rows, horizons_of(request))
    fit = RidgeFitter(rows, job, scales.layer(state), Tail.constant()).fit()
    past = Past(Reservoir.of(Rows.of(rows.X, rows.Y, rows.weight), sample_room(request)), len(rows))
    stream = Stream(
        fit.network,
        {"overlap": overlap},
        corners_of(rows),
        joined(rows.take(slice(0))),
        0,
        reader,
        past,
    )
    # Each unit was put where a row was missed, which flatters that row and its neighbours.
    return replace(fit, chosen=stream.chosen, state=stream, optimism=float(len(state.places)))


def _placed(rows: Rows, request: Request, job: Job, scales: Scales, overlap: float) -> Growing:
    state, sites = scales.grown(rows, request, job, overlap), rows.head(budget.SCORED_ROWS)
    return _completed(sites, job, scales, state) if job.validation(sites).knows_noise else state


def _completed(rows: Rows, job: Job, scales: Scales, state: Growing) -> Growing:
    """Growth takes unrelated sites for noise. While repeats deny that, the worst get units."""
    while room := min(state.policy.max_units - len(state.places), max(4, len(state.places))):
        fitted = (
            RidgeFitter(rows, job.quiet, scales.layer(state), Tail.constant())
            .fit()
            .network.evaluate(rows.X)
        )
        Z = scales.input_map(rows.X)
        gaps = distances_between(Z, state.places, state.policy.kernel.formula.norm).min(axis=1)
        misses = (((rows.Y - fitted) / scales.scale) ** 2).sum(axis=1) * rows.weight
        new = np.argsort(-(misses / (misses.max() or 1.0)).astype(np.float32), kind="stable")
        new = new[gaps[new] > 1e-6 * state.policy.extent][:room]
        if not len(new) or not job.validation(rows).is_too_smooth(fitted):
            break
        state = state.with_units(
            rows.X[new], Z[new], np.full(len(new), min(spacing(Z), gaps[new].max()))
        )
    return state


def _choose(rows: Rows, request: Request, job: Job) -> tuple[InputMap, float]:
    """The map and overlap whose units have the least held-out error."""
    maps, rows = candidate_maps(rows, job, request.metric), rows.head(budget.MAP_ROWS)
    overlap = request.fixed_overlap

    def attempt(input_map: InputMap, overlap: float) -> Trial[tuple[InputMap, float]]:
        scales = Scales.of(rows, input_map)
        layer = scales.layer(_placed(rows, request, job.quiet, scales, overlap))
        return Trial(
            RidgeFitter(rows, job.quiet, layer, Tail.constant()).trial().loss, (input_map, overlap)
        )

    if overlap is None:
        return search_maps(attempt, maps, job, USUAL_OVERLAP, is_free=True, bounds=_OVERLAPS).detail
    return (
        (maps[0], overlap)
        if len(maps) == 1
        else search_maps(attempt, maps, job, overlap, is_free=False).detail
    )
