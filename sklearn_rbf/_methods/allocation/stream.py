"""Reading a stream in batches of any size, with the same result however it is cut."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sklearn_rbf._compute.threads import serial_blas
from sklearn_rbf._data import Rows
from sklearn_rbf._methods.allocation.growth import Growing
from sklearn_rbf._methods.allocation.scales import USUAL_OVERLAP, Scales, Settings, size_of
from sklearn_rbf._network.input_map import InputMap
from sklearn_rbf._tuning.job import Fit, Job, is_auto
from sklearn_rbf._tuning.map_choice import candidate_maps

# Steps end at fixed places in the stream, so that the caller's batches do not matter.
_STEP = 50
# A stream's scales come from this many first rows.
_FIRST_ROWS = 200
# A new unit is fitted exactly to this many latest rows, and only these are kept.
_RECENT = 300


@dataclass(frozen=True, eq=False)
class Stream:
    """The latest rows, of which the last `n_waiting` are not yet part of the settled state."""

    recent: Rows
    n_waiting: int
    scales: Scales | None = None
    settled: Growing | None = None


def continue_stream(
    stream: Stream | None, rows: Rows, job: Job, settings: Settings
) -> tuple[Stream, Fit]:
    """The stream after these rows, and its network, which has seen even the waiting rows."""
    stream = stream or Stream(rows.take(slice(0)), 0)
    n_waiting, rows = stream.n_waiting + len(rows), joined(stream.recent, rows)
    with serial_blas():
        scales, state = stream.scales, stream.settled
        if scales is None or state is None:
            first = rows.head(_FIRST_ROWS)
            scales = Scales.of(first, _stream_map(first, job, settings.metric))
            overlap = USUAL_OVERLAP if is_auto(settings.overlap) else settings.overlap
            state = settings.start(first, scales, overlap, settings.horizons())
        state = replace(state, policy=replace(state.policy, max_units=settings.max_centers))
        start, left = len(rows) - n_waiting, n_waiting % _STEP
        for stop in job.steps(range(start + _STEP, len(rows) + 1, _STEP), "Reading"):
            state = state.step(
                scales.samples(rows.take(slice(max(stop - _RECENT, 0), stop))), _STEP
            )
        recent = joined(rows.take(slice(-_RECENT, None)))
        shown = state.step(scales.samples(recent), left) if left else state
    if stream.settled is None and len(rows) < _FIRST_ROWS:
        return Stream(rows, len(rows)), scales.fit(shown)
    return Stream(recent, left, scales, state), scales.fit(shown)


def joined(*parts: Rows) -> Rows:
    """A copy of the rows, in order."""
    fields = ((part.X, part.Y, part.weight, part.scatter) for part in parts)
    return Rows(*map(np.concatenate, zip(*fields)))


def _stream_map(first: Rows, job: Job, metric: Any) -> InputMap:
    """Which features matter may drift, so "auto" learns nothing, and no feature is ruled out."""
    if not (is_auto(metric) or (isinstance(metric, str) and metric == "standardized")):
        return candidate_maps(first, job, metric)[0]
    mean, deviation = first.x_moments
    return InputMap(mean, 1 / size_of(mean, deviation))
