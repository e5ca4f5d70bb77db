"""Forward selection by orthogonal least squares (Chen, Cowan and Grant 1991), and MATLAB's rule."""

from dataclasses import dataclass, replace
from functools import cache
from itertools import islice

import numpy as np

from sklearn_rbf._methods.selection.pool import Selection
from sklearn_rbf._output.subset.basis import Basis
from sklearn_rbf._output.subset.candidates import Candidates
from sklearn_rbf._output.subset.nested import NestedFits
from sklearn_rbf._tuning import budget
from sklearn_rbf._tuning.losses import Loss
from sklearn_rbf._tuning.request import Setting
from sklearn_rbf._tuning.search import Trial, best_trial
from sklearn_rbf._tuning.validation import HeldOut

# A picked unit's centre is fitted as well as its weight, so it counts as two parameters.
PICKED = 1.0
# Of y's variance: a smaller gain is rounding.
NO_GAIN = 1e-26
# The path is judged in stages, each this much longer than the last.
_FIRST_STAGE, _STAGE_GROWTH = 32, 1.6
# Leave-one-out is not monotone, so the path goes on this far beyond its best size.
_LOOK_AHEAD, _LOOK_AHEAD_UNITS = 1.8, 10
# Sizes closer than this ratio differ by less than the noise of validation.
_SIZE_STEP = 1.1
# Up to this many rows, picking afresh costs little beside the tuning.
_REPICKED_ROWS, _FOLDS = 300, 10


@dataclass(frozen=True)
class Stop:
    """When to stop adding units. The goal is an error in the task's own units."""

    max_units: int
    goal: float | None = None
    validated: bool = False  # whether leave-one-out decides the size
    like_newrb: bool = False  # the bias takes no part in selection, and one unit is never enough

    def basis(self, candidates: Candidates, penalty: float, capacity: int) -> Basis:
        basis = candidates.basis(penalty, capacity, bias=not self.like_newrb)
        if self.like_newrb:
            basis.totals = candidates.problem.share @ candidates.problem.Y**2
        return basis

    def is_met_by(self, fits: NestedFits) -> bool:
        """Whether all these units meet the goal, allowing for another factor's rounding."""
        return self.goal is not None and fits.errors()[-1] <= self.goal * (1 + 1e-6)

    def size_for_goal(self, fits: NestedFits) -> int | None:
        """The fewest of these units that meet the goal."""
        if self.goal is None:
            return None
        meets = fits.errors() <= self.goal
        meets[0] &= not self.like_newrb or len(fits) == 1
        return int(meets.argmax()) + 1 if meets.any() else None


def select_forward(
    task: Selection, candidates: Candidates, penalty: float, stop: Stop
) -> list[int]:
    """The chosen candidates, in the order in which they were added."""
    limit = min(stop.max_units, len(candidates))
    basis = stop.basis(candidates, penalty, limit)
    steps = iter(task.job.steps(range(limit), "Adding units"))
    wanted = _FIRST_STAGE if stop.validated or stop.goal is not None else limit
    while True:
        grew = all(add_best(basis) for _ in islice(steps, wanted - len(basis)))
        units, is_last = basis.chosen or [0], not grew or len(basis) == limit
        if stop.validated:
            size = best_size(task, NestedFits(candidates, units, penalty), task.job.loss).detail
            if is_last or len(units) >= _LOOK_AHEAD * size + _LOOK_AHEAD_UNITS:
                return units[:size]
        elif stop.goal is not None:
            enough = stop.size_for_goal(NestedFits(candidates, units, penalty))
            if enough is not None:
                return units[:enough]
        if is_last:
            return units
        wanted = int(wanted * _STAGE_GROWTH)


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
        rest = replace(
            task, rows=rows.take(np.delete(np.arange(len(rows)), fold)), job=task.job.quiet
        )
        candidates = rest.candidates(setting.layer(rest.rows.X), fits.penalty)
        units = select_forward(rest, candidates, fits.penalty, Stop(len(fits)))
        outputs.append(
            rest.network(NestedFits(candidates, units, fits.penalty)).evaluate(rows.X[fold])
        )
    return validation.of_folds(folds, np.vstack(outputs).clip(*task.bounds))


def add_best(basis: Basis) -> bool:
    """Add the candidate that removes the most error; False if none removes any."""
    unit, gain = basis.best()
    if gain > NO_GAIN:
        basis.add(unit)
    return gain > NO_GAIN


def best_size(
    task: Selection, fits: NestedFits, loss: Loss, step: float = _SIZE_STEP
) -> Trial[int]:
    """The number of units with the least leave-one-out loss."""
    sizes = _sizes(len(fits), step)
    path = zip(task.held_out(fits, PICKED, sizes), sizes)
    return best_trial(
        (Trial(loss(own.rows, own.outputs), size) for own, size in path), budget.SLIGHT
    )


@cache
def _sizes(largest: int, step: float) -> tuple[int, ...]:
    ladder = np.unique(np.rint(step ** np.arange(np.log(largest) / np.log(step))))
    return (*(int(size) for size in ladder if size < largest), largest)
