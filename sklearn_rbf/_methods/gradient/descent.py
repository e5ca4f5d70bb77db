"""One run of mini-batch descent: the rate's schedule, early stopping, and the finish.

The rate falls in a straight line to zero. Some rows are held out until their loss stops falling, or
three quarters of the steps are taken. The run then goes back to its best point and finishes on all
rows, so that stopping early wastes none.
"""

from dataclasses import dataclass

import numpy as np

from sklearn_rbf._compute.threads import row_blocks
from sklearn_rbf._data import Array, Rows
from sklearn_rbf._methods.gradient.adam import schedule
from sklearn_rbf._methods.gradient.learner import Learner
from sklearn_rbf._network import RBFNetwork
from sklearn_rbf._tuning import budget
from sklearn_rbf._tuning.job import Job
from sklearn_rbf._tuning.request import Request
from sklearn_rbf._tuning.validation import HeldOut, Validation

_FINISH = 0.25
# Adam's first steps go by a poor estimate of the gradient's size.
_WARM_UP = 20
_CHECKS = 20
# Steps between looks at the held-out rows: enough to repay a look, and quick to interrupt.
_LEAST_ROUND, _MOST_ROUND = 10, 250
# A later point is kept unless it is worse by more than the held-out loss's own noise, which is
# about this over the root of the number of rows.
_NOISE = 0.6
# Fewer rows than this say nothing when held out, and leave too few to train on.
_LEAST_ROWS = 15
# The usual share; some thousands of rows judge a run as well as more would.
_HELD_SHARE, _MOST_HELD = 0.15, 3000
# Enough rows to measure a training error.
_SEEN = 500
# Members hold out different rows until about this many judge the run.
_WANTED_HELD = 300
# More units gain little on real tables. Two, four or eight members share these in whole vectors.
_UNITS = 960
# Small samples want the mean of many narrow members, and large ones a few wide ones.
_ROWS_PER_UNIT, _LEAST_WIDTH = 40, 16
# Large samples are learned in this many passes; smaller ones need more.
_EPOCHS, _STEPS, _MOST_EPOCHS = 50, 5000, 300
# Beyond some 100,000 rows, the units limit the error rather than the steps.
_MOST_STEPS = 40_000


@dataclass(frozen=True)
class Course:
    """The members take turns to hold out one of the `folds`."""

    n_members: int
    width: int
    n_steps: int
    batch_size: int
    folds: list[Array]
    early_stopping: bool
    rate: float = 0.03  # Adam's step at the start, in deviations of a coordinate


class Descent:
    """`losses` and `held_out` describe the steps that count."""

    def __init__(self, learner: Learner, rows: Rows, job: Job, course: Course, label: str) -> None:
        self._learner, self._rows, self._job, self._course = learner, rows, job, course
        self._label, self._rng = label, job.rng(label)
        self._search_steps = max(1, round((1 - _FINISH) * course.n_steps))
        self.losses = np.empty(0)
        self.held_out: HeldOut | None = None
        self._seen_error = 0.0  # of the same members at the same step, on rows that they trained on

    def run(self, *, finish_on_all: bool = True) -> Descent:
        course = self._course
        if course.folds:
            self._search()
        done = len(self.losses)
        has_stopped = 0 < done < self._search_steps
        left = round(done * _FINISH / (1 - _FINISH)) if has_stopped else course.n_steps - done
        rates = (1 - done / course.n_steps) * (1 - np.arange(left) / max(left, 1))
        pools = self._pools([] if finish_on_all else course.folds)
        for steps in self._job.steps(row_blocks(left, _MOST_ROUND), self._label):
            self._advance(pools, rates[steps])
        if left and np.isfinite(self.losses[-1]):
            for adam in self._learner.optimizers:
                adam.restart(adam.values)  # at a rate of zero there is no noise to average away
        if not np.isfinite(self._learner.adam.values).all():
            raise ValueError(
                f"Gradient descent diverged with the {self._learner.committee.kernel.name!r} "
                "kernel. Use one that fades with distance, such as 'gaussian'."
            )
        return self

    def gain_since(self, network: RBFNetwork, rows: Rows) -> float:
        """The share of the held-out errors that the finished network will no longer make.

        A lower training error carries over only as far as it was like the held-out one before.
        """
        assert self.held_out is not None
        before, after = self._seen_error, np.abs(HeldOut.seen(rows.head(_SEEN), network).errors)
        likeness = min(before / (np.abs(self.held_out.errors).mean() + 1e-300), 1.0)
        return float(likeness**2 * max(1 - after.mean() / (before + 1e-300), 0.0))

    def _search(self) -> None:
        """Step without the held-out rows, and go back to the best point."""
        course, optimizers = self._course, self._learner.optimizers
        validation, pools = self._job.validation(self._rows), self._pools(course.folds)
        rates = 1 - np.arange(self._search_steps) / course.n_steps
        size = int(np.clip(len(rates) // _CHECKS, _LEAST_ROUND, 4 * _MOST_ROUND))
        # Whatever the folds say, descent goes on until it fits repeats within their scatter.
        trained = np.delete(np.arange(len(self._rows)), course.folds[0])[: budget.TRIAL_ROWS]
        seen = self._job.validation(self._rows.take(trained))
        is_early = seen.knows_noise
        least, kept, best = np.inf, 0, [adam.average.copy() for adam in optimizers]

        for steps in self._job.steps(row_blocks(len(rates), size), self._label):
            for part in row_blocks(steps.stop - steps.start, _MOST_ROUND):
                self._advance(pools, rates[steps][part])
            if not course.early_stopping and steps.stop < len(rates):
                continue
            outputs = self._learner.held_outputs(course.folds)
            if not np.isfinite(outputs).all():
                break
            held = validation.of_folds(course.folds, outputs)
            loss = self._job.loss(held.rows, held.outputs)
            noise = 0.0 if held.rows.is_grouped else _NOISE / np.sqrt(len(held))
            if is_early or loss <= least * (1 + noise):
                is_early = is_early and seen.is_too_smooth(self._learner.means(trained))
                least = np.inf if is_early else least
                least, kept, self.held_out = min(loss, least), steps.stop, held
                best = [adam.average.copy() for adam in optimizers]
            elif steps.stop > 1.5 * kept + 0.1 * course.n_steps:
                break
        self.losses = self.losses[:kept]
        for adam, values in zip(optimizers, best):
            adam.restart(values)
        if self.held_out:
            others = [np.delete(np.arange(len(self._rows)), own)[:_SEEN] for own in course.folds]
            outputs = self._learner.held_outputs(others)
            self._seen_error = np.abs(outputs - self._rows.Y[np.concatenate(others)]).mean()

    def _pools(self, folds: list[Array]) -> list[Pool]:
        pools = []
        for member in range(self._course.n_members):
            weight = self._rows.weight.copy()
            weight[folds[member % len(folds)] if folds else []] = 0
            pools.append(Pool(weight, self._rng))
        return pools

    def _advance(self, pools: list[Pool], rates: Array) -> None:
        course = self._course
        steps = len(self.losses) + 1 + np.arange(len(rates))
        paces = schedule(steps, course.rate * rates * np.minimum(1, steps / _WARM_UP))
        batches = np.array([pool.draw(len(rates) * course.batch_size) for pool in pools])
        batches = batches.reshape(len(pools), len(rates), -1)
        self.losses = np.r_[self.losses, self._learner.run(batches, paces, course.n_steps)]


class Pool:
    """An endless stream of shuffled epochs, in which each row's share is that of its weight.

    Weights then cost nothing in a step, and extreme ones do not make steps erratic.
    """

    def __init__(self, weight: Array, rng: np.random.Generator) -> None:
        self._size, self._rng = np.count_nonzero(weight), rng
        total = weight.cumsum()
        self._edges = total / total[-1] * self._size
        self._left = np.empty(0, dtype=np.intp)

    def draw(self, count: int) -> Array:
        n_epochs = -((len(self._left) - count) // self._size)
        if n_epochs > 0:  # systematic sampling: equal weights give each row exactly once
            reached = np.ceil(self._edges - self._rng.random((n_epochs, 1))).astype(np.intp)
            copies = np.diff(reached, prepend=0).ravel()
            epochs = (np.arange(len(copies)) % len(self._edges)).repeat(copies)
            shuffled = self._rng.permuted(epochs.reshape(n_epochs, -1), axis=1)
            self._left = np.concatenate([self._left, shuffled], axis=None)
        drawn, self._left = self._left[:count], self._left[count:]
        return drawn


def count_units(n_rows: int, effort: float) -> int:
    """A multiple of eight where possible, so that it divides among any number of members."""
    count = min(n_rows, np.sqrt(effort) * _UNITS)
    return int(count // 8 * 8) or max(1, int(count))


def _count_members(n_rows: int, n_units: int) -> int:
    """At least two where there are units enough: they run side by side."""
    wanted = np.clip(n_units / max(n_rows / _ROWS_PER_UNIT, 1), 2, 8)
    fitting = (k for k in (8, 4, 2) if k <= wanted and n_units % k == 0)
    return next((k for k in fitting if n_units // k >= _LEAST_WIDTH), 1)


def _batch_size(n_rows: int) -> int:
    return min(n_rows, 64 if n_rows < 16_000 else 128)


def plan_course(
    validation: Validation, request: Request, n_held_out: int | None, is_warm: bool
) -> Course:
    """A network that is trained further is one member."""
    rows, effort = validation.rows, request.effort
    n_rows, n_readings, size = len(rows), rows.readings.sum(), _batch_size(len(rows))
    n_units = min(request.n_centers or count_units(int(n_readings), effort), n_rows)
    n_members = 1 if is_warm else _count_members(n_rows, n_units)
    least = min(_STEPS, _MOST_EPOCHS * n_readings / _batch_size(int(n_readings)))
    usual = max(1, round(np.sqrt(effort) * np.clip(_EPOCHS * n_rows / size, least, _MOST_STEPS)))
    n_steps = int(request.max_iter * (n_rows / size)) if request.max_iter else usual
    fold, n_folds = n_held_out, 1
    if fold is None:
        fold = min(round(_HELD_SHARE * n_rows), _MOST_HELD) if n_rows >= _LEAST_ROWS else 0
        wanted = np.inf if rows.is_grouped else _WANTED_HELD
        while 0 < fold * n_folds < wanted and n_members % (2 * n_folds) == 0:
            n_folds *= 2
        fold = min(n_rows // 4 if rows.is_grouped else fold, n_rows // n_folds)
    folds = validation.folds(n_folds, fold) if (fold := min(fold, n_rows // 2)) else []
    return Course(n_members, n_units // n_members, n_steps, size, folds, request.early_stopping)
