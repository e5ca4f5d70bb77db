"""One step of a resource-allocating network (Platt 1991): grow, learn, prune.

Everything here is in mapped coordinates, with targets and weights of about size one.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from sklearn_rbf._compute.kernel import Kernel
from sklearn_rbf._compute.units import Units
from sklearn_rbf._data import Array
from sklearn_rbf._hidden.nearest import distances_between
from sklearn_rbf._methods.allocation.fading_sums import FadingSums, penalised
from sklearn_rbf._output.holdout import left_out_of_ridge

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


@dataclass(frozen=True, eq=False)
class Samples:
    X: Array
    Z: Array
    Y: Array
    weight: Array

    def __len__(self) -> int:
        return len(self.X)

    def take(self, index: slice) -> Samples:
        return Samples(self.X[index], self.Z[index], self.Y[index], self.weight[index])


@dataclass(frozen=True, eq=False)
class Policy:
    kernel: Kernel
    overlap: float | None  # None makes every spread the extent
    max_units: int
    extent: float  # the typical distance between two rows


@dataclass(frozen=True, eq=False)
class Growing:
    """The units, what is remembered of the rows, and a set of weights for each horizon."""

    policy: Policy
    centers: Array  # in the user's coordinates
    places: Array  # the centres, mapped
    spreads: Array
    births: Array
    memory: FadingSums
    weights: Array  # (n_horizons, 1 + n_units, n_outputs)
    errors: Array  # each horizon's recent squared error on rows left out
    n_rows: int = 0

    @classmethod
    def at(cls, policy: Policy, first: Samples, horizons: Array) -> Growing:
        """One unit, on the first sample, before any learning."""
        memory = FadingSums.empty(horizons, 2, first.Y.shape[1])
        spreads = np.array([(policy.overlap or 1.0) * policy.extent])
        errors = np.ones(len(horizons))
        return cls(
            policy, first.X[:1], first.Z[:1], spreads, np.zeros(1), memory, memory.crossed, errors
        )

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

    def columns(self, Z: Array) -> Array:
        H = np.ones((len(Z), 1 + len(self.places)))
        H[:, 1:] = Units(self.policy.kernel, self.places, self.spreads).activations(Z)
        return H

    def step(self, recent: Samples, n_new: int) -> Growing:
        """Take in the last `n_new` of the `recent` samples; the others were seen before."""
        H = self.columns(recent.Z)
        new, H_new = recent.take(slice(-n_new, None)), H[-n_new:]
        misses = ((H_new @ self.weights[self.best] - new.Y) ** 2).mean(axis=1)
        missed = len(recent) - n_new + np.flatnonzero(misses > _MISS * self.noise)
        memory = self.memory.with_rows(H_new, new.Y, new.weight)
        state = replace(self, memory=memory, n_rows=self.n_rows + n_new)
        return state._grown(recent, H, missed)._pruned()._refitted(new)

    def _refitted(self, new: Samples) -> Growing:
        """New weights for each horizon, scored on the new rows, each left out in turn.

        Errors made before the step would judge extrapolation wherever the inputs are on the move.
        """
        scored = new.take(slice(-_ERROR_HORIZON, None))
        H = self.columns(scored.Z)
        weights, leverage = self.memory.solve(self.alpha, H, scored.weight)
        misses = (left_out_of_ridge(scored.Y - H @ weights, leverage).residuals ** 2).mean(axis=2)
        # No miss counts for much more than the mean's, so that one row does not decide the noise.
        errors = np.fmin(misses, (1 + scored.Y**2).mean(axis=1)) @ scored.weight
        rate = max(len(new) / self.n_rows, 1 - np.exp(-len(new) / _ERROR_HORIZON))
        errors = self.errors + rate * (errors / scored.weight.sum() - self.errors)
        return replace(self, weights=weights, errors=errors)

    def _grown(self, recent: Samples, H: Array, missed: Array) -> Growing:
        novel, gaps = self._novel(recent.Z, missed)
        if not novel:
            return self
        grown, count = self.with_units(recent.X[novel], recent.Z[novel], gaps), len(novel)
        units = Units(self.policy.kernel, grown.places[-count:], grown.spreads[-count:])
        new = units.activations(recent.Z)
        # The old centres stand for the places that the stream has been to before the recent rows.
        anchors = np.vstack([H, self.columns(self.places)])
        wanted = anchors.T @ np.vstack([new, units.activations(self.places)])
        mix = np.linalg.solve(penalised(anchors.T @ anchors, _MIX_PENALTY * len(anchors)), wanted)
        return replace(grown, memory=self.memory.with_columns(mix, H, new, recent.Y, recent.weight))

    def with_units(self, centers: Array, places: Array, gaps: Array) -> Growing:
        """More units, of which the memory and the weights know nothing yet."""
        policy = self.policy
        spreads = policy.overlap * gaps if policy.overlap else np.full(len(gaps), policy.extent)
        return replace(
            self,
            centers=np.vstack([self.centers, centers]),
            places=np.vstack([self.places, places]),
            spreads=np.r_[self.spreads, spreads],
            births=np.r_[self.births, np.full(len(gaps), self.n_rows)],
        )

    def _novel(self, Z: Array, missed: Array) -> tuple[list[int], Array]:
        """The missed rows that are far from all centres, and their distances from the nearest.

        Far is farther than half the recent rows are, so the threshold shrinks as units fill in.
        """
        norm = self.policy.kernel.formula.norm
        distances = distances_between(Z, self.places, norm).min(axis=1)
        threshold = _TIE * max(np.median(distances), 1e-6 * self.policy.extent)
        distances, novel, gaps = distances[missed], [], []
        for _ in range(max(_LEAST_NEW, int(_NEW_SHARE * self.policy.max_units))):
            far = np.flatnonzero(distances > threshold)
            if not len(far):
                break
            novel.append(missed[far[0]])
            gaps.append(distances[far[0]])
            distances = np.minimum(distances, distances_between(Z[novel[-1:]], Z[missed], norm)[0])
        return novel, np.array(gaps)

    def _pruned(self) -> Growing:
        """Remove, one at a time, units that explain no more than noise or whose room is needed."""
        memory, best = self.memory, self.best
        covariance = np.linalg.inv(penalised(memory.products[best], self.alpha))
        weights = covariance @ memory.crossed[best]
        noise = _SIGNIFICANT * self.noise
        is_kept, is_young = np.ones(len(weights), dtype=bool), self.n_rows - self.births < _GRACE
        activity = self._activity()
        for count in range(len(self.places), 1, -1):
            variances = np.maximum(covariance.diagonal()[1:], 1e-300)
            worth = np.where(is_kept[1:], (weights[1:] ** 2).mean(axis=1) / variances, np.inf)
            is_full = count > self.policy.max_units
            worth = worth * activity if is_full else np.where(is_young, np.inf, worth)
            unit = 1 + int((worth <= worth.min() * _TIE).argmax())
            if not is_full and worth[unit - 1] > noise:
                break
            change = covariance[unit] / variances[unit - 1]
            weights = weights - np.outer(change, weights[unit])
            covariance = covariance - np.outer(change, covariance[unit])
            is_kept[unit] = False
        return self if is_kept.all() else self._keeping(np.flatnonzero(is_kept))

    def _activity(self) -> Array:
        """How active each unit has been lately, against the rows that gave it its weight."""
        products = self.memory.products
        energy = np.einsum("hjj->hj", products)[:, 1:] / products[:, :1, 0]
        return np.clip(energy[-1] / np.maximum(energy[self.best], 1e-300), 1e-12, 1.0)

    def _keeping(self, columns: Array) -> Growing:
        units = columns[1:] - 1
        return replace(
            self,
            centers=self.centers[units],
            places=self.places[units],
            spreads=self.spreads[units],
            births=self.births[units],
            memory=self.memory.take(columns),
        )
