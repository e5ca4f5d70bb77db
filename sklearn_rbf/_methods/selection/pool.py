"""From rows to candidate units, and from chosen units to a network."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import numpy as np

from sklearn_rbf._compute.memory import require_memory
from sklearn_rbf._data import Array, Rows
from sklearn_rbf._network import HiddenLayer, InputMap, RBFNetwork, SingleNetwork, Tail
from sklearn_rbf._output.holdout import LeftOut
from sklearn_rbf._output.subset.candidates import WHOLE_MATRIX, Candidates
from sklearn_rbf._output.subset.nested import NestedFits
from sklearn_rbf._tuning import budget
from sklearn_rbf._tuning.job import Job
from sklearn_rbf._tuning.ridge_fit import RidgeFitter
from sklearn_rbf._tuning.sketch import sketched
from sklearn_rbf._tuning.validation import HeldOut, Validation


@dataclass(frozen=True, eq=False)
class Selection:
    """Rows whose targets are `(Y - shift) / scale`."""

    rows: Rows
    job: Job
    shift: Array
    scale: Array

    @cached_property
    def total_weight(self) -> float:
        return float(self.rows.weight.sum())

    def sample(self, n_rows: int, *, may_sketch: bool = True) -> Selection:
        """The task on the first rows, and on a few mixes of its outputs if they are many."""
        rows = self.rows.head(n_rows)
        if may_sketch and (few := sketched(rows, self.job)) is not rows:
            return Selection(few, self.job, *few.y_moments)
        return self if rows is self.rows else replace(self, rows=rows)

    def pool(self, layer: HiddenLayer, alpha: float) -> NestedFits:
        """The layer's units as candidates, of which none is chosen yet."""
        rows, count = self.rows, len(layer)
        if count * len(rows) > WHOLE_MATRIX**2:
            require_memory(
                48 * count * (count + len(self.scale)),
                f"Selecting among {count:,} candidates",
                "Lower max_candidates or max_centers.",
            )
        targets, share = (rows.Y - self.shift) / self.scale, rows.weight / self.total_weight
        steps = partial(self.job.steps, label="Candidates")
        candidates = Candidates(layer, self.mapped(layer.input_map), targets, share, steps)
        return NestedFits(candidates, [], alpha / self.total_weight)

    def fit_all(self, layer: HiddenLayer, alpha: float) -> NestedFits:
        """The fits of the layer's units, in their order."""
        return self.pool(layer, alpha).of(range(len(layer)))

    def held_out(
        self, fits: NestedFits, optimism: float, sizes: Sequence[int] = ()
    ) -> Iterator[HeldOut]:
        """For each size, or the whole. Clipped, so that no row of high leverage dominates."""
        validation, (low, high) = self._validation, self.bounds
        if self.rows.is_grouped and len(validation.rows) < len(self.rows):  # groups go out whole
            alpha = fits.penalty * self.total_weight
            fits = replace(self, rows=validation.rows).fit_all(fits.layer, alpha)
        # A pick that follows a site's mean follows each of its readings less.
        Y, optimisms = validation.rows.Y, optimism / validation.rows.readings
        for left in fits.left_out(sizes or [len(fits)], validation.rows, optimisms):
            residuals = np.minimum(np.maximum(self.scale * left.residuals, Y - high), Y - low)
            yield validation.held_out(LeftOut(residuals, left.leverage))

    def score(self, fits: NestedFits, optimism: float, size: int = 0) -> float:
        held = next(self.held_out(fits, optimism, [size or len(fits)]))
        return self.job.loss(held.rows, held.outputs)

    @cached_property
    def _validation(self) -> Validation:
        return self.job.validation(self.rows.head(budget.SCORED_ROWS))

    @cached_property
    def mapped(self) -> Callable[[InputMap], Array]:
        """The rows under a map, kept since they are costly in many dimensions."""
        return cache(lambda input_map, X=self.rows.X: input_map(X))

    @cached_property
    def bounds(self) -> tuple[Array, Array]:
        low, high = self.rows.Y.min(axis=0), self.rows.Y.max(axis=0)
        return low - (high - low) / 2, high + (high - low) / 2

    def network(self, fits: NestedFits) -> RBFNetwork:
        layer, own = fits.layer, fits.candidates
        if not own.needs_columns(fits.penalty) and own.least_penalty(fits.penalty) > fits.penalty:
            alpha = fits.penalty * self.total_weight
            return RidgeFitter(self.rows, self.job, layer, Tail.constant()).solve(alpha).network
        weights, bias = fits.weights()
        network = SingleNetwork(layer, np.ascontiguousarray(weights), Tail.constant(), bias[None])
        return network.rescaled(self.shift, self.scale)
