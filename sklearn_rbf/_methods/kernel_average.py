"""Normalised kernel averages: the general regression and probabilistic networks (Specht).

    f(x) = sum_i u_i h_i(x) y_i / sum_i u_i h_i(x)

Nothing is solved; training is the choice of the input map and the spread by leave-one-out.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from sklearn_rbf._compute.kernel import Kernel
from sklearn_rbf._compute.threads import row_blocks, serial_blas, thread_map
from sklearn_rbf._compute.units import Units
from sklearn_rbf._data import Array, Rows
from sklearn_rbf._network.head import Head
from sklearn_rbf._network.input_map import InputMap
from sklearn_rbf._network.layer import HiddenLayer
from sklearn_rbf._network.single import SingleNetwork
from sklearn_rbf._network.tail import Tail
from sklearn_rbf._output.calibration import fit_sharpness, soft_targets
from sklearn_rbf._tuning.job import Fit, Job, is_auto
from sklearn_rbf._tuning.map_choice import candidate_maps
from sklearn_rbf._tuning.search import Trial, best_trial, search_scale

# Leave-one-out predicts this many rows, each from this many others: 80 MB of distances.
_QUERIES, _REFERENCES = 1000, 20_000
# Distances that stay in the second cache.
_BLOCK = 2**16
# exp(-60) adds nothing beside the nearest row's 1, and single precision slows down below it.
_FADED = 60.0
# Rows whose neighbours are looked at for a typical distance.
_PROBED = 32
# Of the gap between rows: a unit this narrow is down to exp(-144) at its neighbour.
_NEAREST_ONLY = 1 / 12
# What is added to a class's share before its logarithm; the first serves the search for a spread.
_FLOORS = (1e-3, 1e-1, 1e-2, 1e-4, 1e-6)


def train_kernel_average(
    rows: Rows, job: Job, *, kernel: Kernel, metric: Any, spread: Any, as_shares: bool
) -> Fit:
    """With `as_shares` the outputs are class shares: judged by their logarithms, and calibrated."""
    maps, head = candidate_maps(rows, job, metric), None
    input_map, floor = maps[0], _FLOORS[0] if as_shares else None
    if len(rows) == 1:
        spread = 1.0 if is_auto(spread) else spread
        head = Head(1.0, np.zeros(rows.Y.shape[1]), _FLOORS[-1]) if as_shares else None
    elif is_auto(spread) or len(maps) > 1 or as_shares:
        with serial_blas():
            trials = (
                _tuned(rows, job, kernel, own, spread, floor) for own in job.steps(maps, "Tuning")
            )
            input_map, spread, held_out = best_trial(trials).detail
        head = _calibrated(rows.head(len(held_out)), job, held_out) if as_shares else None
    layer = HiddenLayer(input_map, kernel, rows.X, float(spread), mass=rows.weight)
    network = SingleNetwork(layer, rows.Y, Tail.constant(False), np.zeros((0, rows.Y.shape[1])))
    return Fit(network, {"spread": float(spread)}, head=head)


def least_spread(X: Array, input_map: InputMap, kernel: Kernel) -> float:
    """The spread below which the average is just the nearest row's output."""
    Z = input_map(X[:_REFERENCES])
    return _NEAREST_ONLY * _distance_to_neighbour(Z, kernel, rank=1) if len(Z) > 1 else 0.0


def _tuned(
    rows: Rows, job: Job, kernel: Kernel, input_map: InputMap, spread: Any, floor: float | None
) -> Trial[tuple[InputMap, float, Array]]:
    """The best spread for a map, if it is "auto", and the leave-one-out outputs at that spread."""
    others = _Others(rows.head(_REFERENCES), kernel, input_map)
    # The best spread shrinks with the number of rows at this rate (Silverman's rule).
    shrink = (len(others.rows) / len(rows)) ** (1 / (others.n_dimensions + 4))

    least = least_spread(rows.X, input_map, kernel) if is_auto(spread) else 0.0

    def attempt(spread: float) -> Trial[tuple[InputMap, float, Array]]:
        spread = max(spread, least)
        outputs = others.averages(spread / shrink)
        linked = outputs if floor is None else np.log(outputs + floor)
        return Trial(job.loss(others.queries, linked), (input_map, spread, outputs))

    if not is_auto(spread):
        return attempt(spread)
    return search_scale(attempt, shrink * others.reach / 2)


class _Others:
    """The distances from the first rows to all the others, worked out once for every spread."""

    def __init__(self, rows: Rows, kernel: Kernel, input_map: InputMap) -> None:
        self.rows, self.queries, Z = rows, rows.head(_QUERIES), input_map(rows.X)
        self.n_dimensions, self._formula = Z.shape[1], kernel.formula
        # Midway, on a log scale, between reaching one neighbour and all: where the search starts.
        reach = _distance_to_neighbour(Z, kernel, rank=int(np.sqrt(len(Z)) / 2) + 1)
        self.reach = reach or float(np.abs(Z).max()) or 1.0
        self._units = Units(kernel, Z / self.reach, 1.0)
        # An exponential is normalised in log space, where single precision is enough.
        precision = np.float32 if kernel.formula.exponential else np.float64
        mean, scale = rows.y_moments
        mass = np.maximum(rows.weight / rows.weight.max(), 1e-10)[:, None]
        self._sums = np.hstack([mass * (rows.Y - mean) / scale, mass]).astype(precision)
        self._q = np.empty((len(self.queries), len(rows)), precision)
        self._nearest = np.concatenate(thread_map(self._measure, self._blocks(16 * _BLOCK)))

    def averages(self, spread: float) -> Array:
        """Each query's average over the other rows; its nearest one's output if none reaches it."""
        factor = float(np.clip(self.reach / spread, 1e-6, 1e6)) ** self._formula.norm

        def sums(block: slice) -> Array:
            q = self._q[block] * factor
            H = self._units.value_at(
                np.minimum(q, _FADED, out=q) if self._formula.exponential else q
            )
            np.fill_diagonal(H[:, block.start :], 0.0)
            return H @ self._sums

        totals = np.concatenate(thread_map(sums, self._blocks(4 * _BLOCK)), dtype=float)
        mean, scale = self.rows.y_moments
        reached = totals[:, -1:] > 1e-250
        averages = mean + scale * totals[:, :-1] / np.where(reached, totals[:, -1:], 1.0)
        averages = np.clip(averages, self.rows.Y.min(axis=0), self.rows.Y.max(axis=0))
        return np.where(reached, averages, self.rows.Y[self._nearest])

    def _measure(self, block: slice) -> Array:
        q = self._units.scaled_distances(self._units.centers[block])
        np.fill_diagonal(q[:, block.start :], np.inf)
        nearest = q.argmin(axis=1)
        if self._formula.exponential:
            q -= q[np.arange(len(q)), nearest, None]
        np.fill_diagonal(q[:, block.start :], 0.0)
        np.clip(q, 0.0, 1e20, out=self._q[block])
        return nearest

    def _blocks(self, size: int) -> list[slice]:
        return row_blocks(len(self.queries), size // len(self.rows))


def _distance_to_neighbour(Z: Array, kernel: Kernel, rank: int) -> float:
    """The typical distance from a row to its neighbour of this rank, or 0 if rows coincide."""
    q = Units(kernel, Z, 1.0).scaled_distances(Z[:_PROBED])
    typical = np.median(np.partition(q, rank, axis=1)[:, rank])
    return float(typical ** (1 / kernel.formula.norm))


def _calibrated(rows: Rows, job: Job, held_out: Array) -> Head:
    """The head has no bias, so the label stays that of the largest summed activation."""
    floor = best_trial(Trial(job.loss(rows, np.log(held_out + own)), own) for own in _FLOORS).detail
    share = rows.weight / rows.weight.sum()
    sharpness = fit_sharpness(np.log(held_out + floor), soft_targets(rows), share)[0]
    return Head(sharpness, np.zeros(rows.Y.shape[1]), floor)
