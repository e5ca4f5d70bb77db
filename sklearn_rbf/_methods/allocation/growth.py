"""One step of a resource-allocating network (Platt 1991): grow, learn, prune.

Distances are in mapped coordinates, and targets and weights are brought to about size one.
"""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from sklearn_rbf._compute.threads import row_blocks
from sklearn_rbf._data import Array, Rows, joined, moments
from sklearn_rbf._hidden.lengths import extent
from sklearn_rbf._hidden.nearest import distances_between
from sklearn_rbf._methods.allocation.fading_sums import FadingSums, penalised
from sklearn_rbf._network import HiddenLayer, InputMap, SingleNetwork, Tail
from sklearn_rbf._output.holdout import left_out_of_ridge
from sklearn_rbf._tuning import budget
from sklearn_rbf._tuning.job import Job
from sklearn_rbf._tuning.request import Request

# Least squares does best with units that reach well past their neighbours.
USUAL_OVERLAP = 2.0
# Errors are averaged over about this many rows, so a change of regime shows within them.
_ERROR_HORIZON = 100
# The penalty is the noise over this, the weights' variance. Wide units need large weights.
_WEIGHT_VARIANCE = 30.0
# Of y's variance: smaller errors are not worth a unit, and do not lower the penalty.
_LEAST_ERROR = 1e-8
# A unit is kept if it removes this many rows' worth of noise (Akaike's criterion would say two).
_SIGNIFICANT = 1.0
# A new unit has this many rows to show its worth, unless its room is needed.
_GRACE = 150
# At most this share of the units is new in one step, since each costs another its place when full.
_NEW_SHARE, _LEAST_NEW = 0.25, 4
# A row is badly predicted if its squared error is this share of the usual one: about half are.
_MISS = 0.5
# Of each row: only keeps the mixes of flat units from being wild.
_MIX_PENALTY = 1e-6
# Distances this close to the threshold are not beyond it, whatever the rounding.
_TIE = 1 + 1e-7
# Shuffled rows do not drift, so a step may be this share of the rows before it.
_STEP_GROWTH, _FIRST_STEP, _LONGEST_STEP = 0.25, 10, 2000
# Only some rows of a pass get a unit, so few rows are read more than once.
_MOST_PASSES = 3
NEVER = np.array([np.inf])  # the horizons of a network that forgets nothing


@dataclass(frozen=True, eq=False)
class Growing:
    """The units, what is remembered of the rows, and a set of weights for each horizon."""

    scales: tuple[Array, Array, float]  # the shift and scale of y, and the mean weight
    extent: float  # the typical distance between two rows
    overlap: float | None  # None makes every spread the extent
    layer: HiddenLayer
    births: Array
    memory: FadingSums
    weights: Array  # (n_horizons, 1 + n_units, n_outputs)
    errors: Array  # each horizon's recent squared error on rows left out
    n_rows: int = 0

    @classmethod
    def at(cls, rows: Rows, input_map: InputMap, request: Request, horizons: Array) -> Growing:
        """One unit, on the first of the rows, before any learning."""
        (mean, deviation), first = moments(rows.Y, rows.weight), rows.head(budget.TRIAL_ROWS)
        scales = mean, size_of(mean, deviation), rows.weight.mean()
        size = extent(input_map(first.X), request.kernel.formula.norm, first.weight)
        overlap = None if request.spans_data else request.fixed_overlap or USUAL_OVERLAP
        spreads, errors = np.array([(overlap or 1.0) * size]), np.ones(len(horizons))
        layer = HiddenLayer(input_map, request.kernel, rows.X[:1].copy(), spreads)
        memory = FadingSums.empty(horizons, 2, len(mean))
        return cls(scales, size, overlap, layer, np.zeros(1), memory, memory.crossed, errors)

    @property
    def best(self) -> int:
        """The horizon that has lately predicted best; horizons are listed longest first."""
        return int((self.errors <= self.errors.min() * _TIE).argmax())

    @property
    def noise(self) -> float:
        return max(float(self.errors.min()), _LEAST_ERROR)

    @property
    def alpha(self) -> float:
        return self.noise / _WEIGHT_VARIANCE

    @property
    def network(self) -> SingleNetwork:
        weights = self.weights[self.best]
        network = SingleNetwork(self.layer, weights[1:], Tail.constant(), weights[:1])
        return network.rescaled(*self.scales[:2])

    def step(self, recent: Rows, n_new: int, room: int) -> Growing:
        """Take in the last `n_new` of the `recent` rows; the others were seen before."""
        recent, H = self._scaled(recent), self._columns(recent.X)
        new, H_new = recent.take(slice(-n_new, None)), H[-n_new:]
        misses = ((H_new @ self.weights[self.best] - new.Y) ** 2).mean(axis=1)
        missed = len(recent) - n_new + np.flatnonzero(misses > _MISS * self.noise)
        memory = self.memory.with_rows(H_new, new.Y, new.weight)
        state = replace(self, memory=memory, n_rows=self.n_rows + n_new)
        return state._grown(recent, H, missed, room)._pruned(room)._refitted(new)

    def after_shuffled(self, rows: Rows, room: int, job: Job) -> Growing:
        if len(rows) < budget.TRIAL_ROWS:
            rows = joined(*[rows] * min(_MOST_PASSES, -(-budget.TRIAL_ROWS // len(rows))))
        state, stops = self, [0]
        while stops[-1] < len(rows):
            step = min(max(int(_STEP_GROWTH * stops[-1]), _FIRST_STEP), _LONGEST_STEP)
            stops.append(min(stops[-1] + step, len(rows)))
        for start, stop in job.steps(list(pairwise(stops)), "Placing units"):
            recent = rows.take(slice(max(stop - budget.TRIAL_ROWS, 0), stop))
            state = state.step(recent, stop - start, room)
        return state

    def relearned(self, rows: Rows, horizons: Array = NEVER) -> Growing:
        """The same units, with a memory of just these rows, each once."""
        memory = FadingSums.empty(NEVER, 1 + len(self.layer), rows.Y.shape[1])
        for block in row_blocks(len(rows), _LONGEST_STEP):
            own = self._scaled(rows.take(block))
            memory = memory.with_rows(self._columns(own.X), own.Y, own.weight)
        weights = np.linalg.solve(penalised(memory.products, self.alpha), memory.crossed)
        weights, errors = (own.repeat(len(horizons), axis=0) for own in (weights, self.errors))
        memory = memory.forgetting(horizons, len(rows))
        return replace(self, memory=memory, weights=weights, errors=errors)

    def with_units(self, centers: Array, gaps: Array) -> Growing:
        """More units, of which the memory and the weights know nothing yet."""
        old, births = self.layer, np.r_[self.births, np.full(len(gaps), self.n_rows)]
        spreads = self.overlap * gaps if self.overlap else np.full(len(gaps), self.extent)
        centers, spreads = np.r_[old.centers, centers], np.r_[old.spreads, spreads]
        return replace(self, layer=replace(old, centers=centers, spreads=spreads), births=births)

    def gaps(self, Z: Array) -> Array:
        """From mapped points to their nearest centres."""
        units = self.layer.units
        return distances_between(Z, units.centers, units.geometry.norm).min(axis=1)

    def _scaled(self, rows: Rows) -> Rows:
        shift, scale, mean_weight = self.scales
        return replace(rows, Y=(rows.Y - shift) / scale, weight=rows.weight / mean_weight)

    def _columns(self, X: Array) -> Array:
        return np.column_stack([np.ones(len(X)), self.layer.activations(self.layer.input_map(X))])

    def _refitted(self, new: Rows) -> Growing:
        """New weights for each horizon, scored on the new rows, each left out in turn.

        Errors made before the step would judge extrapolation wherever the inputs are on the move.
        """
        scored = new.take(slice(-_ERROR_HORIZON, None))
        H = self._columns(scored.X)
        weights, leverage = self.memory.solve(self.alpha, H, scored.weight)
        misses = (left_out_of_ridge(scored.Y - H @ weights, leverage).residuals ** 2).mean(axis=2)
        # No miss counts for much more than the mean's, so that one row does not decide the noise.
        errors = np.fmin(misses, (1 + scored.Y**2).mean(axis=1)) @ scored.weight
        rate = max(len(new) / self.n_rows, 1 - np.exp(-len(new) / _ERROR_HORIZON))
        errors = self.errors + rate * (errors / scored.weight.sum() - self.errors)
        return replace(self, weights=weights, errors=errors)

    def _grown(self, recent: Rows, H: Array, missed: Array, room: int) -> Growing:
        """With units on the missed rows that are far from all centres.

        Far is farther than half the recent rows are, so the threshold shrinks as units fill in.
        """
        distances = self.gaps(Z := self.layer.input_map(recent.X))
        threshold = _TIE * max(np.median(distances), 1e-6 * self.extent)
        distances, novel, gaps = distances[missed], [], []
        for _ in range(max(_LEAST_NEW, int(_NEW_SHARE * room))):
            if not len(far := np.flatnonzero(distances > threshold)):
                break
            novel.append(missed[far[0]])
            gaps.append(distances[far[0]])
            to_new = distances_between(Z[novel[-1:]], Z[missed], self.layer.kernel.formula.norm)
            distances = np.minimum(distances, to_new[0])
        if not novel:
            return self
        grown = self.with_units(recent.X[novel], np.array(gaps))
        # The old centres stand for the places that the stream has been to before the recent rows.
        anchors = np.vstack([H, self._columns(self.layer.centers)])
        added = grown.layer.take(slice(len(self.layer), None))
        new = added.activations(np.vstack([Z, self.layer.units.centers]))
        products = penalised(anchors.T @ anchors, _MIX_PENALTY * len(anchors))
        mix = np.linalg.solve(products, anchors.T @ new)
        memory = self.memory.with_columns(mix, H, new[: len(H)], recent.Y, recent.weight)
        return replace(grown, memory=memory)

    def _pruned(self, room: int) -> Growing:
        """Remove, one at a time, units that explain no more than noise or whose room is needed."""
        memory, best = self.memory, self.best
        covariance = np.linalg.inv(penalised(memory.products[best], self.alpha))
        weights = covariance @ memory.crossed[best]
        is_kept, is_young = np.ones(len(weights), dtype=bool), self.n_rows - self.births < _GRACE
        # How active each unit has been lately, against the rows that gave it its weight.
        energy = np.einsum("hjj->hj", memory.products)[:, 1:] / memory.products[:, :1, 0]
        activity = np.clip(energy[-1] / np.maximum(energy[best], 1e-300), 1e-12, 1.0)
        for count in range(len(self.layer), 1, -1):
            variances = np.maximum(covariance.diagonal()[1:], 1e-300)
            worth = np.where(is_kept[1:], (weights[1:] ** 2).mean(axis=1) / variances, np.inf)
            is_full = count > room
            worth = worth * activity if is_full else np.where(is_young, np.inf, worth)
            unit = 1 + int((worth <= worth.min() * _TIE).argmax())
            if not is_full and worth[unit - 1] > _SIGNIFICANT * self.noise:
                break
            change = covariance[unit] / variances[unit - 1]
            weights = weights - np.outer(change, weights[unit])
            covariance = covariance - np.outer(change, covariance[unit])
            is_kept[unit] = False
        if is_kept.all():
            return self
        kept, memory = is_kept[1:], memory.take(np.flatnonzero(is_kept))
        return replace(self, layer=self.layer.take(kept), births=self.births[kept], memory=memory)


def size_of(mean: Array, deviation: Array) -> Array:
    """A column's deviation; where it has been constant so far, its level is the only clue."""
    return np.where(deviation > 0, deviation, np.where(mean != 0, np.abs(mean), 1.0))
