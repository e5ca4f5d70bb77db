"""Reading rows: all at once and shuffled, or as a stream, with one result however it is cut.

The tracker follows the latest rows. It also forgets places that the stream has merely left, as a
sorted one does. So once it misses a sample of the past, a keeper, which never forgets, is grown on
that sample and reads along. The keeper predicts unless the latest rows contradict it.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sklearn_rbf._compute.threads import serial_blas
from sklearn_rbf._data import Array, Rows, joined
from sklearn_rbf._data.reservoir import Reservoir
from sklearn_rbf._hidden.lengths import spacing
from sklearn_rbf._methods.allocation.growth import NEVER, USUAL_OVERLAP, Growing, size_of
from sklearn_rbf._network import InputMap, RBFNetwork, Tail
from sklearn_rbf._tuning import budget
from sklearn_rbf._tuning.components import sketched
from sklearn_rbf._tuning.job import Chosen, Fit, Job
from sklearn_rbf._tuning.map_choice import candidate_maps
from sklearn_rbf._tuning.request import Request
from sklearn_rbf._tuning.ridge_fit import RidgeFitter
from sklearn_rbf._tuning.search import Trial, search_maps
from sklearn_rbf._tuning.stream_guard import corners_of, guarded

# Steps end at fixed places in the stream, so that the caller's batches do not matter.
_STEP = 50
# A stream's scales come from this many first rows.
_FIRST_ROWS = 200
# A new unit is fitted exactly to this many latest rows, and only these are kept.
_RECENT = 300
# From a stream that never moves to one that moves within a few steps.
_HORIZONS = (np.inf, 1000.0, 250.0, 60.0)
# The past is reviewed whenever the stream has grown by this factor, so the cost is logarithmic.
_REVIEW_GROWTH = 1.25
# The past is forgotten if errors there exceed recent ones by as much again, within these shares of
# y's variance.
_FORGOTTEN = 1e-3, 0.05
# The tracker fits some of the noise in the latest rows, so its true error is about this much more.
_OPTIMISM = 1.3
# The share of its gain on the past that the keeper may lose on the latest rows: enough for the
# noise in a stream sorted by y, and too little for a keeper that has run out of units.
_TOLERATED = 0.07
# The overlaps that tuning may reach.
_OVERLAPS = USUAL_OVERLAP / 8, USUAL_OVERLAP * 8


def _horizons(request: Request) -> Array:
    return np.array(_HORIZONS if request.horizon is None else [float(request.horizon)])


def _sample_room(request: Request) -> int:
    return budget.ROWS_A_UNIT * (request.max_centers or 1)


@dataclass(frozen=True, eq=False)
class Readers:
    """What has been learned in whole steps."""

    tracker: Growing
    sample: Reservoir
    n_reviewed: int  # the stream's length when the keeper was last considered
    keeper: Growing | None = None

    def after_step(self, recent: Rows, request: Request, job: Job) -> Readers:
        room = request.max_centers or 1
        tracker, keeper = self.tracker.step(recent, _STEP, room), self.keeper
        if request.horizon not in (None, np.inf):  # the user has said what to forget
            return replace(self, tracker=tracker)
        sample = self.sample.with_rows(recent.take(slice(-_STEP, None)), _sample_room(request))
        rows, n_reviewed = sample.rows, self.n_reviewed
        if sample.n_seen >= _REVIEW_GROWTH * n_reviewed:
            n_reviewed, usual = sample.n_seen, _error(tracker, recent, rows)
            if _error(keeper or tracker, rows, rows) > usual + np.clip(usual, *_FORGOTTEN):
                keeper = _started(rows, request, job, NEVER).after_shuffled(rows, room, job)
        keeper = keeper and self.kept_up(keeper, recent, _STEP, room)
        return Readers(tracker, sample, n_reviewed, keeper)

    def kept_up(self, keeper: Growing, recent: Rows, n_new: int, room: int) -> Growing:
        """A step in which the sample counts as recent, so new units are judged on all the past."""
        rows = joined(self.sample.rows, recent)
        return keeper.relearned(rows.take(slice(-n_new))).step(rows, n_new, room)


@dataclass(frozen=True, eq=False)
class Stream:
    """The latest rows, of which the last `n_waiting` are not yet part of the settled state."""

    network: RBFNetwork  # has seen even the waiting rows
    chosen: Chosen
    corners: Rows
    recent: Rows
    n_waiting: int
    readers: Readers | None  # none until there are enough rows to give the scales


def continue_stream(stream: Stream | None, rows: Rows, request: Request, job: Job) -> Stream:
    n_waiting, readers, room = len(rows), None, request.max_centers or 1
    corners = corners_of(rows, stream.corners if stream else None)
    if stream is not None:
        n_waiting, readers = stream.n_waiting + n_waiting, stream.readers
        rows = joined(stream.recent, rows)
    is_early = readers is None and len(rows) < _FIRST_ROWS
    with serial_blas():
        if readers is None:
            tracker = _started(rows.head(_FIRST_ROWS), request, job, _horizons(request))
            readers = Readers(tracker, Reservoir.of(rows.take(slice(0)), 0), _FIRST_ROWS)
        start, left = len(rows) - n_waiting, n_waiting % _STEP
        for stop in job.steps(range(start + _STEP, len(rows) + 1, _STEP), "Reading"):
            recent = rows.take(slice(max(stop - _RECENT, 0), stop))
            readers = readers.after_step(recent, request, job.quiet)
        recent, sample = joined(rows.take(slice(-_RECENT, None))), readers.sample
        shown = readers.tracker.step(recent, left, room) if left else readers.tracker
        judged, n_rows = recent, len(recent)
        if keeper := readers.keeper:
            keeper = readers.kept_up(keeper, recent, left, room) if left else keeper
            if _is_uncontradicted(keeper, shown, sample.rows, recent):
                shown, judged, n_rows = keeper, sample.rows, sample.n_seen
    alpha = shown.alpha * shown.scales[2]  # against the user's weights
    network = guarded(shown.network, judged, corners, n_rows, alpha, request, job)
    chosen: Chosen = {"overlap": readers.tracker.overlap or 1.0}
    if is_early:
        return Stream(network, chosen, corners, recent, len(rows), None)
    return Stream(network, chosen, corners, recent, left, readers)


def _is_uncontradicted(keeper: Growing, tracker: Growing, sample: Rows, recent: Rows) -> bool:
    """Where the target has changed, the keeper loses as much now as it gains on the past."""
    gain = _error(tracker, sample, sample) - _error(keeper, sample, sample)
    latest = recent.take(slice(-2 * _STEP, None))
    loss = _error(keeper, latest, sample) - _OPTIMISM * _error(tracker, latest, sample)
    return max(loss, 0) < _TOLERATED * gain


def _error(state: Growing, rows: Rows, sample: Rows) -> float:
    """The mean squared error on the rows, as a share of the sample's variance."""
    squares = ((state.network.evaluate(rows.X) - rows.Y) / sample.y_moments[1]) ** 2
    return float(np.average(squares.mean(axis=1), weights=rows.weight))


def _started(first: Rows, request: Request, job: Job, horizons: Array) -> Growing:
    """Which features matter may drift, so "auto" learns no map, and no feature is ruled out."""
    metric, (mean, deviation) = request.metric, first.x_moments
    input_map = InputMap(mean, 1 / size_of(mean, deviation))
    if not isinstance(metric, str | None) or metric not in (None, "standardized"):
        input_map = candidate_maps(first, job, metric)[0]
    return Growing.at(first, input_map, request, horizons)


def fit_allocating(rows: Rows, request: Request, job: Job) -> Fit:
    """Read the rows to place the units, then fit their weights. The state is a `Stream`."""
    with serial_blas():
        input_map, overlap = _choose(rows, request, job)
        state = _placed(rows, request, job, input_map, overlap)
        state = state.relearned(rows, _horizons(request))
    fit = RidgeFitter(rows, job, state.layer, Tail.constant()).fit()
    sample = Reservoir.of(Rows.of(rows.X, rows.Y, rows.weight), _sample_room(request))
    readers, nothing = Readers(state, sample, len(rows)), joined(rows.take(slice(0)))
    stream = Stream(fit.network, {"overlap": overlap}, corners_of(rows), nothing, 0, readers)
    # Each unit was put where a row was missed, which flatters that row and its neighbours.
    return replace(fit, chosen=stream.chosen, state=stream, optimism=float(len(state.layer)))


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
