"""Forward selection by orthogonal least squares (Chen, Cowan and Grant 1991), and MATLAB's rule."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import numpy as np

from sklearn_rbf._compute.memory import require_memory
from sklearn_rbf._data import Array, Rows
from sklearn_rbf._network import HiddenLayer, InputMap, RBFNetwork, SingleNetwork, Tail
from sklearn_rbf._output.holdout import LeftOut
from sklearn_rbf._output.subset.basis import Basis
from sklearn_rbf._output.subset.candidates import WHOLE_MATRIX, Candidates
from sklearn_rbf._output.subset.nested import NestedFits
from sklearn_rbf._tuning import budget
from sklearn_rbf._tuning.components import sketched
from sklearn_rbf._tuning.job import Job
from sklearn_rbf._tuning.losses import Loss
from sklearn_rbf._tuning.request import Setting
from sklearn_rbf._tuning.ridge_fit import RidgeFitter
from sklearn_rbf._tuning.search import Trial, best_trial
from sklearn_rbf._tuning.validation import HeldOut, Validation

# A picked unit's centre is fitted as well as its weight, so it counts as two parameters.
PICKED = 1.0
# The path is judged in stages, each this much longer than the last.
_FIRST_STAGE, _STAGE_GROWTH = 32, 1.6
# Leave-one-out is not monotone, so the path goes on this far beyond its best size.
_LOOK_AHEAD, _LOOK_AHEAD_UNITS = 1.8, 10
# Sizes closer than this ratio differ by less than the noise of validation.
_SIZE_STEP = 1.1
# Up to this many rows, picking afresh costs little beside the tuning.
_REPICKED_ROWS, _FOLDS = 300, 10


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


@dataclass(frozen=True)
class Stop:
    """When to stop adding units. The goal is an error in the task's own units."""

    max_units: int
    goal: float | None = None
    validated: bool = False  # whether leave-one-out decides the size
    like_newrb: bool = False  # the bias takes no part in selection, and one unit is never enough

    def basis(self, pool: NestedFits, capacity: int) -> Basis:
        basis = pool.basis(capacity, bias=not self.like_newrb)
        if self.like_newrb:
            basis.totals = pool.candidates.share @ pool.candidates.Y**2
        return basis

    def is_met_by(self, fits: NestedFits) -> bool:
        """Whether all these units meet the goal, allowing for another factor's rounding."""
        return self.goal is not None and fits.errors[-1].sum() <= self.goal * (1 + 1e-6)

    def size_for_goal(self, fits: NestedFits) -> int:
        """The fewest of these units that meet the goal; 0 if none do."""
        if self.goal is None:
            return 0
        meets = fits.errors.sum(axis=1) <= self.goal
        meets[0] &= not self.like_newrb or len(fits) == 1
        return int(meets.argmax() + meets.any())


def select_forward(task: Selection, pool: NestedFits, stop: Stop) -> NestedFits:
    """The chosen candidates, in the order in which they were added."""
    limit = min(stop.max_units, len(pool.candidates))
    basis, stage = stop.basis(pool, limit), _FIRST_STAGE
    for count in task.job.steps(range(1, limit + 1), "Adding units"):
        is_last = not basis.resize(count) or count == limit
        if count < stage and not is_last:
            continue
        fits, stage = pool.of(basis.chosen or [0]), int(stage * _STAGE_GROWTH)
        size = best_size(task, fits, task.job.loss) if stop.validated else stop.size_for_goal(fits)
        is_early = stop.validated and len(fits) < _LOOK_AHEAD * size + _LOOK_AHEAD_UNITS
        if is_last or (size and not is_early):
            break
    return fits.of(fits.units[:size]) if size else fits


def best_size(task: Selection, fits: NestedFits, loss: Loss, step: float = _SIZE_STEP) -> int:
    """The number of units with the least leave-one-out loss."""
    ladder = np.rint(step ** np.arange(np.log(len(fits)) / np.log(step)))
    sizes = np.union1d(ladder, len(fits)).astype(int).tolist()
    losses = (loss(own.rows, own.outputs) for own in task.held_out(fits, PICKED, sizes))
    return best_trial(map(Trial, losses, sizes), budget.SLIGHT).detail


def held_out_of_picks(
    task: Selection, setting: Setting, fits: NestedFits, optimism: float
) -> HeldOut:
    """Among few rows, picks can follow the noise more than any formula allows for.

    There, as many units are picked afresh without each fold.
    """
    rows, validation = task.rows, task.job.validation(task.rows)
    if not 2 < len(rows) <= _REPICKED_ROWS or validation.knows_noise:
        return next(task.held_out(fits, optimism))
    count, outputs = min(_FOLDS, len(rows)), []
    folds = validation.folds(count, len(rows) // count)
    for fold in folds:
        kept = rows.take(np.delete(np.arange(len(rows)), fold))
        rest, alpha = replace(task, rows=kept, job=task.job.quiet), fits.penalty * kept.weight.sum()
        few = rest.sample(len(kept))
        picks = select_forward(few, few.pool(setting.layer(kept.X), alpha), Stop(len(fits)))
        picks = picks if few is rest else rest.fit_all(picks.layer, alpha)
        outputs.append(rest.network(picks).evaluate(rows.X[fold]))
    return validation.of_folds(folds, np.vstack(outputs).clip(*task.bounds))
