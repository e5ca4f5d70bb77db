"""Normalised kernel averages: the general regression and probabilistic networks (Specht).

    f(x) = sum_i u_i h_i(x) y_i / sum_i u_i h_i(x)

Nothing is solved; training is the choice of the input map and the spread by leave-one-out.
"""

from functools import lru_cache, partial

import numpy as np

from sklearn_rbf._compute.kernel import Kernel
from sklearn_rbf._compute.profiles import PROFILES
from sklearn_rbf._compute.threads import row_blocks, serial_blas, thread_map
from sklearn_rbf._compute.units import Units
from sklearn_rbf._data import Array, Rows
from sklearn_rbf._hidden.lengths import extent, spacing
from sklearn_rbf._network import Head, HiddenLayer, InputMap, SingleNetwork, Tail
from sklearn_rbf._output.calibration import earned_trust
from sklearn_rbf._output.holdout import LeftOut
from sklearn_rbf._tuning import budget
from sklearn_rbf._tuning.job import Fit, Job
from sklearn_rbf._tuning.map_choice import candidate_maps
from sklearn_rbf._tuning.request import Request
from sklearn_rbf._tuning.search import Trial, best_trial, luck_on, search_maps
from sklearn_rbf._tuning.validation import HeldOut

# Leave-one-out predicts this many rows, each from this many others: 80 MB of distances.
_QUERIES, _REFERENCES = 1000, 20_000
# Distances that stay in the second cache.
_BLOCK = 2**16
# exp(-60) adds nothing beside the nearest row's 1, and single precision slows down below it.
_FADED = 60.0
# Of the gap between rows: a unit this narrow is down to exp(-144) at its neighbour.
_NEAREST_ONLY = 1 / 12
# What is added to a class's share before its logarithm; the first serves the search for a spread.
_FLOORS = (1e-3, 1e-1, 1e-2, 1e-4, 1e-6)


def fit_kernel_average(rows: Rows, request: Request, job: Job, *, as_shares: bool = False) -> Fit:
    """With `as_shares` the outputs are class shares: judged by their logarithms, and calibrated."""
    kernel = request.kernel
    if not kernel.formula.decays:
        fading = ", ".join(repr(name) for name, profile in PROFILES.items() if profile.decays)
        raise ValueError(
            f"The {kernel.name!r} kernel grows with distance, but an average must count near rows "
            f"the most. Use one of {fading}."
        )
    maps = candidate_maps(rows, job, request.metric)
    validation = job.validation(rows.head(_QUERIES))
    others = lru_cache(1)(partial(_Others, rows, kernel))

    def attempt(input_map: InputMap, scale: float) -> Trial[tuple[InputMap, float]]:
        own = others(input_map)
        spread = request.length or max(scale * own.reach * own.shrink, own.least)
        held = validation.held_out(own.left_out(spread))
        linked = _log_shares(held, _FLOORS[0]) if as_shares else held.outputs
        return Trial(job.loss(held.rows, linked), (input_map, spread))

    def held_out() -> HeldOut:
        return validation.held_out(others(input_map).left_out(spread))

    input_map, spread = maps[0], request.length or 1.0
    if len(rows) > 1 and (request.length is None or len(maps) > 1):
        with serial_blas():
            best = search_maps(
                attempt, maps, job, 0.5, is_free=not request.length, margin=budget.SLIGHT / 2
            )
        input_map, spread = best.detail
    layer = HiddenLayer(input_map, kernel, rows.X, spread, mass=rows.weight)
    network = SingleNetwork(layer, rows.Y, Tail.constant(False), np.zeros((0, rows.Y.shape[1])))
    head = _calibrated(held_out(), job) if as_shares else None
    return Fit(network, {"spread": spread}, held_out, head=head, misfit=np.ones(1))


def least_spread(X: Array, input_map: InputMap, kernel: Kernel) -> float:
    """The spread below which the average is just the nearest row's output."""
    return _NEAREST_ONLY * spacing(input_map(X[:_REFERENCES]), kernel.formula.norm)


class _Others:
    """The distances from the first rows to all the others, worked out once for every spread."""

    def __init__(self, rows: Rows, kernel: Kernel, input_map: InputMap) -> None:
        n_rows, rows = len(rows), rows.head(_REFERENCES)
        self.rows, self.queries, Z = rows, rows.head(_QUERIES), input_map(rows.X)
        self._formula, self.least = kernel.formula, least_spread(rows.X, input_map, kernel)
        # The best spread shrinks with the number of rows at this rate (Silverman's rule).
        self.shrink = (len(rows) / n_rows) ** (1 / (Z.shape[1] + 4))
        # Midway, on a log scale, between reaching one neighbour and all: where the search starts.
        reach = spacing(Z, kernel.formula.norm, rank=int(np.sqrt(len(Z)) / 2) + 1)
        self.reach = reach or extent(Z)
        self._units = Units(kernel, Z / self.reach, 1.0)
        # An exponential is normalised in log space, where single precision is enough.
        precision = np.float32 if kernel.formula.exponential else np.float64
        mean, scale = rows.y_moments
        mass = np.maximum(rows.weight / rows.weight.max(), 1e-10)[:, None]
        self._sums = np.hstack([mass * (rows.Y - mean) / scale, mass]).astype(precision)
        self._q = np.empty((len(self.queries), len(rows)), precision)
        self._offsets = np.zeros(len(self.queries))
        self._nearest = np.concatenate(thread_map(self._measure, self._blocks(16 * _BLOCK)))

    def left_out(self, spread: float) -> LeftOut:
        """Each query's average over the other rows; its nearest one's output if none reaches it."""
        factor = float(np.clip(self.reach * self.shrink / spread, 1e-6, 1e6)) ** self._formula.norm

        def sums(block: slice) -> Array:
            q = self._q[block] * factor
            H = self._units.value_at(q.clip(max=_FADED, out=q) if self._formula.exponential else q)
            self._hide(H, block, 0.0)
            return H @ self._sums

        totals = np.concatenate(thread_map(sums, self._blocks(4 * _BLOCK)), dtype=float)
        mean, scale = self.rows.y_moments
        reached = totals[:, -1:] > 1e-250
        averages = mean + scale * totals[:, :-1] / np.where(reached, totals[:, -1:], 1.0)
        averages = np.clip(averages, self.rows.Y.min(axis=0), self.rows.Y.max(axis=0))
        averages = np.where(reached, averages, self.rows.Y[self._nearest])
        # The rows' activations were all divided by the nearest one's.
        own = self._sums[: len(averages), -1] * self._units.value_at(np.zeros(1))
        others = totals[:, -1] * np.exp(-self._offsets * factor)
        return LeftOut(self.queries.Y - averages, own / (own + others))

    def _measure(self, block: slice) -> Array:
        q = self._units.geometry.distances(self._units.centers[block])
        self._hide(q, block, np.inf)
        nearest = q.argmin(axis=1)
        if self._formula.exponential:
            self._offsets[block] = np.minimum(q[np.arange(len(q)), nearest], 1e20)
            q -= self._offsets[block, None]
        self._hide(q, block, 0.0)
        np.clip(q, 0.0, 1e20, out=self._q[block])
        return nearest

    def _hide(self, values: Array, block: slice, filler: float) -> None:
        """Overwrite what each query may not see: itself, or its group."""
        if self.rows.is_grouped:
            np.copyto(values, filler, where=self.rows.group[block, None] == self.rows.group)
        else:
            np.fill_diagonal(values[:, block.start :], filler)

    def _blocks(self, size: int) -> list[slice]:
        return row_blocks(len(self.queries), size // len(self.rows))


def _log_shares(held: HeldOut, floor: float) -> Array:
    return np.log(held.outputs.clip(0) + floor)


def _calibrated(held: HeldOut, job: Job) -> Head:
    """The head has no bias, so the label stays that of the largest summed activation."""
    rows = held.rows
    floor = best_trial(Trial(job.loss(rows, _log_shares(held, own)), own) for own in _FLOORS).detail
    scores, bias = _log_shares(held, floor), np.zeros(rows.Y.shape[1])
    even, luck = bias + 1 / len(bias), luck_on(held, len(rows))
    trust = earned_trust(rows, job.loss(rows, scores), even, luck)
    return Head(trust * job.loss.output_scale(rows, scores), bias, floor)
