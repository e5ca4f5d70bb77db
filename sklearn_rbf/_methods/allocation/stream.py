"""Reading a stream in batches of any size, with the same result however it is cut."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from sklearn_rbf._compute.threads import serial_blas
from sklearn_rbf._data import Array, Rows, joined, moments
from sklearn_rbf._hidden.lengths import extent
from sklearn_rbf._methods.allocation.growth import Growing, Policy, Samples
from sklearn_rbf._network import HiddenLayer, InputMap, RBFNetwork, SingleNetwork, Tail
from sklearn_rbf._tuning.job import Chosen, Job
from sklearn_rbf._tuning.map_choice import candidate_maps
from sklearn_rbf._tuning.request import Metric, Request

# Steps end at fixed places in the stream, so that the caller's batches do not matter.
_STEP = 50
# A stream's scales come from this many first rows.
_FIRST_ROWS = 200
# A new unit is fitted exactly to this many latest rows, and only these are kept.
_RECENT = 300
# From a stream that never moves to one that moves within a few steps.
_HORIZONS = (np.inf, 1000.0, 250.0, 60.0)
# Least squares does best with units that reach well past their neighbours.
USUAL_OVERLAP = 2.0


def horizons_of(request: Request) -> Array:
    return np.array(_HORIZONS if request.horizon is None else [float(request.horizon)])


@dataclass(frozen=True, eq=False)
class Scales:
    """What brings rows to size one. It is fixed once the first rows are in."""

    input_map: InputMap
    shift: Array
    scale: Array
    mean_weight: float

    @classmethod
    def of(cls, rows: Rows, input_map: InputMap) -> Scales:
        mean, deviation = moments(rows.Y, rows.weight)
        return cls(input_map, mean, size_of(mean, deviation), float(rows.weight.mean()))

    def samples(self, rows: Rows) -> Samples:
        targets = (rows.Y - self.shift) / self.scale
        return Samples(rows.X, self.input_map(rows.X), targets, rows.weight / self.mean_weight)

    def start(self, rows: Rows, request: Request, overlap: float, horizons: Array) -> Growing:
        """A network of one unit, on the first of the rows."""
        size = extent(self.input_map(rows.X), request.kernel.formula.norm, rows.weight)
        policy = Policy(
            request.kernel, None if request.spans_data else overlap, request.max_centers or 1, size
        )
        return Growing.at(policy, self.samples(rows.head(1)), horizons)

    def network(self, state: Growing) -> SingleNetwork:
        weights = state.weights[state.best]
        network = SingleNetwork(self.layer(state), weights[1:], Tail.constant(), weights[:1])
        return network.rescaled(self.shift, self.scale)

    def layer(self, state: Growing) -> HiddenLayer:
        centers, spreads = state.centers.copy(), state.spreads.copy()
        return HiddenLayer(self.input_map, state.policy.kernel, centers, spreads)


def size_of(mean: Array, deviation: Array) -> Array:
    """A column's deviation; where it has been constant so far, its level is the only clue."""
    return np.where(deviation > 0, deviation, np.where(mean != 0, np.abs(mean), 1.0))


@dataclass(frozen=True, eq=False)
class Stream:
    """The latest rows, of which the last `n_waiting` are not yet part of the settled state."""

    network: RBFNetwork  # has seen even the waiting rows
    chosen: Chosen
    recent: Rows
    n_waiting: int
    scales: Scales | None = None
    settled: Growing | None = None


def continue_stream(stream: Stream | None, rows: Rows, request: Request, job: Job) -> Stream:
    n_waiting, scales, state = len(rows), None, None
    if stream is not None:
        n_waiting, scales, state = stream.n_waiting + n_waiting, stream.scales, stream.settled
        rows = joined(stream.recent, rows)
    is_early = state is None and len(rows) < _FIRST_ROWS
    with serial_blas():
        if scales is None or state is None:
            first = rows.head(_FIRST_ROWS)
            scales = Scales.of(first, _stream_map(first, job, request.metric))
            overlap = request.fixed_overlap or USUAL_OVERLAP
            state = scales.start(first, request, overlap, horizons_of(request))
        state = replace(state, policy=replace(state.policy, max_units=request.max_centers or 1))
        start, left = len(rows) - n_waiting, n_waiting % _STEP
        for stop in job.steps(range(start + _STEP, len(rows) + 1, _STEP), "Reading"):
            state = state.step(
                scales.samples(rows.take(slice(max(stop - _RECENT, 0), stop))), _STEP
            )
        recent = joined(rows.take(slice(-_RECENT, None)))
        shown = state.step(scales.samples(recent), left) if left else state
    network, overlap = scales.network(shown), state.policy.overlap or 1.0
    if is_early:
        return Stream(network, {"overlap": overlap}, recent, len(rows))
    return Stream(network, {"overlap": overlap}, recent, left, scales, state)


def _stream_map(first: Rows, job: Job, metric: Metric) -> InputMap:
    """Which features matter may drift, so "auto" learns nothing, and no feature is ruled out."""
    if not isinstance(metric, str | None) or metric not in (None, "standardized"):
        return candidate_maps(first, job, metric)[0]
    mean, deviation = first.x_moments
    return InputMap(mean, 1 / size_of(mean, deviation))
