"""Training a resource-allocating network on all rows at once, in their prepared order."""

from __future__ import annotations

from dataclasses import replace
from functools import cache, partial
from itertools import pairwise

import numpy as np

from sklearn_rbf._compute.threads import row_blocks, serial_blas
from sklearn_rbf._data import Rows
from sklearn_rbf._methods.allocation.fading_sums import Memory
from sklearn_rbf._methods.allocation.growth import Growing
from sklearn_rbf._methods.allocation.scales import USUAL_OVERLAP, Scales, Settings
from sklearn_rbf._methods.allocation.stream import Stream, joined
from sklearn_rbf._network.input_map import InputMap
from sklearn_rbf._network.tail import Tail
from sklearn_rbf._tuning.job import Fit, Job, is_auto
from sklearn_rbf._tuning.map_choice import candidate_maps
from sklearn_rbf._tuning.ridge_fit import fit_ridge, try_ridge
from sklearn_rbf._tuning.search import Trial, best_trial, search_scale

# Shuffled rows do not drift, so a step may be this share of the rows before it.
_STEP_GROWTH, _FIRST_STEP, _LONGEST_STEP = 0.25, 10, 2000
# A new unit is fitted exactly to this many latest rows.
_RECENT = 2000
# Only some rows of a pass get a unit, so few rows are read more than once.
_MOST_PASSES = 3
_TUNING_ROWS = 1500
# The errors of two growing networks differ by this much by chance.
_NOISE = 1e-2


def train_allocating(rows: Rows, job: Job, settings: Settings) -> tuple[Stream, Fit]:
    """Read the rows to place the units, then fit their weights. Nothing is forgotten."""
    with serial_blas():
        input_map, overlap = _choose(rows, job, settings)
        scales = Scales.of(rows, input_map)
        state = _placed(rows, job, scales, settings, overlap)
        memory = Memory.empty(state.memory.horizons, *state.weights.shape[1:])
        for block in row_blocks(len(rows), _LONGEST_STEP):
            samples = scales.samples(rows.take(block))
            memory = memory.with_rows(state.columns(samples.Z), samples.Y, samples.weight)
    horizons = settings.horizons()
    settled = replace(
        state,
        memory=memory.forgetting(horizons, len(rows)),
        weights=state.weights.repeat(len(horizons), axis=0),
        errors=state.errors.repeat(len(horizons)),
    )
    ridge = fit_ridge(rows, job, scales.layer(state), Tail.constant(), held_out=False)
    fit = replace(scales.fit(state), network=ridge.network)
    return Stream(joined(rows.take(slice(0))), 0, scales, settled), fit


def _placed(rows: Rows, job: Job, scales: Scales, settings: Settings, overlap: float) -> Growing:
    state = settings.start(rows.head(_RECENT), scales, overlap, np.array([np.inf]))
    rows = (
        joined(*[rows] * min(_MOST_PASSES, -(-_RECENT // len(rows))))
        if len(rows) < _RECENT
        else rows
    )
    stops = [0]
    while stops[-1] < len(rows):
        step = np.clip(int(_STEP_GROWTH * stops[-1]), _FIRST_STEP, _LONGEST_STEP)
        stops.append(min(stops[-1] + int(step), len(rows)))
    for start, stop in job.steps(list(pairwise(stops)), "Placing units"):
        recent = rows.take(slice(max(stop - _RECENT, 0), stop))
        state = state.step(scales.samples(recent), stop - start)
    return state


def _choose(rows: Rows, job: Job, settings: Settings) -> tuple[InputMap, float]:
    """The map and overlap whose units have the least leave-one-out error."""
    maps, quiet = candidate_maps(rows, job, settings.metric), replace(job, verbose=False)
    rows = rows.head(_TUNING_ROWS)
    overlap = USUAL_OVERLAP if is_auto(settings.overlap) else settings.overlap

    @cache
    def attempt(input_map: InputMap, overlap: float) -> Trial[tuple[InputMap, float]]:
        scales = Scales.of(rows, input_map)
        layer = scales.layer(_placed(rows, quiet, scales, settings, overlap))
        return Trial(try_ridge(rows, quiet, layer, Tail.constant()).loss, (input_map, overlap))

    input_map = maps[0]
    if len(maps) > 1:
        input_map = best_trial((attempt(own, overlap) for own in maps), _NOISE).detail[0]
    if not is_auto(settings.overlap) or settings.kernel.formula.power:
        return input_map, overlap
    return search_scale(partial(attempt, input_map), overlap, max_steps=3, margin=_NOISE).detail
