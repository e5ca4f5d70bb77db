"""A growing network as it reads the user's rows, in their own units."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from sklearn_rbf._compute.threads import row_blocks
from sklearn_rbf._data import Array, Rows, joined, moments
from sklearn_rbf._hidden.lengths import extent
from sklearn_rbf._methods.allocation.fading_sums import FadingSums
from sklearn_rbf._methods.allocation.growth import Growing, Policy, Samples
from sklearn_rbf._network import HiddenLayer, InputMap, SingleNetwork, Tail
from sklearn_rbf._tuning import budget
from sklearn_rbf._tuning.job import Job
from sklearn_rbf._tuning.request import Request

# Shuffled rows do not drift, so a step may be this share of the rows before it.
_STEP_GROWTH, _FIRST_STEP, _LONGEST_STEP = 0.25, 10, 2000
# Only some rows of a pass get a unit, so few rows are read more than once.
_MOST_PASSES = 3
_NEVER = np.array([np.inf])  # the horizons of a network that forgets nothing


@dataclass(frozen=True, eq=False)
class Scales:
    """What brings rows to size one."""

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

    def grown(self, rows: Rows, request: Request, job: Job, overlap: float) -> Growing:
        """The network after reading shuffled rows."""
        state = self.start(rows.head(budget.TRIAL_ROWS), request, overlap, _NEVER)
        if len(rows) < budget.TRIAL_ROWS:
            rows = joined(*[rows] * min(_MOST_PASSES, -(-budget.TRIAL_ROWS // len(rows))))
        stops = [0]
        while stops[-1] < len(rows):
            step = np.clip(int(_STEP_GROWTH * stops[-1]), _FIRST_STEP, _LONGEST_STEP)
            stops.append(min(stops[-1] + int(step), len(rows)))
        for start, stop in job.steps(list(pairwise(stops)), "Placing units"):
            recent = rows.take(slice(max(stop - budget.TRIAL_ROWS, 0), stop))
            state = state.step(self.samples(recent), stop - start)
        return state

    def layer(self, state: Growing) -> HiddenLayer:
        centers, spreads = state.centers.copy(), state.spreads.copy()
        return HiddenLayer(self.input_map, state.policy.kernel, centers, spreads)


def size_of(mean: Array, deviation: Array) -> Array:
    """A column's deviation; where it has been constant so far, its level is the only clue."""
    return np.where(deviation > 0, deviation, np.where(mean != 0, np.abs(mean), 1.0))


@dataclass(frozen=True, eq=False)
class Reader:
    scales: Scales
    state: Growing

    @property
    def network(self) -> SingleNetwork:
        scales, weights = self.scales, self.state.weights[self.state.best]
        network = SingleNetwork(scales.layer(self.state), weights[1:], Tail.constant(), weights[:1])
        return network.rescaled(scales.shift, scales.scale)

    @property
    def alpha(self) -> float:
        """Against the user's weights."""
        return self.state.alpha * self.scales.mean_weight

    def step(self, recent: Rows, n_new: int, max_units: int) -> Reader:
        state = replace(self.state, policy=replace(self.state.policy, max_units=max_units))
        return Reader(self.scales, state.step(self.scales.samples(recent), n_new))

    def relearned(self, rows: Rows, horizons: Array = _NEVER) -> Reader:
        """The same units, with a memory of just these rows, each once."""
        state = self.state
        memory = FadingSums.empty(_NEVER, 1 + len(state.places), rows.Y.shape[1])
        for block in row_blocks(len(rows), _LONGEST_STEP):
            samples = self.scales.samples(rows.take(block))
            memory = memory.with_rows(state.columns(samples.Z), samples.Y, samples.weight)
        weights = memory.solve(state.alpha, memory.products[0, :0], np.empty(0))[0]
        state = replace(
            state,
            memory=memory.forgetting(horizons, len(rows)),
            weights=weights.repeat(len(horizons), axis=0),
            errors=state.errors.repeat(len(horizons)),
        )
        return Reader(self.scales, state)
