"""One run of mini-batch descent: the rate's schedule, early stopping, and the finish.

The rate falls in a straight line to zero. Some rows are held out until their loss stops falling, or
three quarters of the steps are taken. The run then goes back to its best point and finishes on all
rows, so that stopping early wastes none.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sklearn_rbf._compute.threads import row_blocks
from sklearn_rbf._data import Array, Rows
from sklearn_rbf._methods.gradient.adam import schedule
from sklearn_rbf._methods.gradient.learner import Learner
from sklearn_rbf._tuning.job import Job

_FINISH = 0.25
# Adam's first steps go by a poor estimate of the gradient's size.
_WARM_UP = 20
_CHECKS = 20
# Steps between looks at the held-out rows: enough to repay a look, and quick to interrupt.
_LEAST_ROUND, _MOST_ROUND = 10, 250
# A later point is kept unless it is worse by more than the held-out loss's own noise, which is
# about this over the root of the number of rows.
_NOISE = 0.6


@dataclass(frozen=True)
class Course:
    """The members take turns to hold out one of the first `n_folds` stretches of `fold` rows."""

    n_steps: int
    batch_size: int
    rate: float
    fold: int
    n_folds: int
    early_stopping: bool


class Descent:
    """`losses` and `held_out` describe the steps that count."""

    def __init__(self, learner: Learner, rows: Rows, job: Job, course: Course, label: str) -> None:
        self._learner, self._rows, self._job, self._course = learner, rows, job, course
        self._label, self._rng = label, job.rng(label)
        self.losses = np.empty(0)
        self.held_out: Array | None = None

    def run(self, *, finish_on_all: bool = True) -> None:
        course = self._course
        if course.fold:
            self._search()
        done = len(self.losses)
        stopped = done < self._search_steps
        left = round(done * _FINISH / (1 - _FINISH)) if stopped and done else course.n_steps - done
        rates = (1 - done / course.n_steps) * (1 - np.arange(left) / max(left, 1))
        pools = self._pools(0 if finish_on_all else course.fold)
        for steps in self._job.steps(row_blocks(left, _MOST_ROUND), self._label):
            self._advance(pools, rates[steps])
        if left and np.isfinite(self.losses[-1]):
            for adam in self._learner.optimizers:
                adam.restart(adam.values)  # at a rate of zero there is no noise to average away

    @property
    def _search_steps(self) -> int:
        return max(1, round((1 - _FINISH) * self._course.n_steps))

    def _search(self) -> None:
        """Step without the held-out rows, and go back to the best point."""
        course, optimizers = self._course, self._learner.optimizers
        held, pools = self._rows.head(course.fold * course.n_folds), self._pools(course.fold)
        rates = 1 - np.arange(self._search_steps) / course.n_steps
        size = int(np.clip(len(rates) // _CHECKS, _LEAST_ROUND, 4 * _MOST_ROUND))
        least, kept, best = np.inf, 0, [adam.average.copy() for adam in optimizers]
        self.held_out = np.full(held.Y.shape, np.nan)
        for steps in self._job.steps(row_blocks(len(rates), size), self._label):
            for part in row_blocks(steps.stop - steps.start, _MOST_ROUND):
                self._advance(pools, rates[steps][part])
            if not course.early_stopping and steps.stop < len(rates):
                continue
            outputs = self._held_outputs()
            if not np.isfinite(outputs).all():
                break
            loss = self._job.loss(held, outputs)
            if loss <= least * (1 + _NOISE / np.sqrt(len(held))):
                least, kept, self.held_out = min(loss, least), steps.stop, outputs
                best = [adam.average.copy() for adam in optimizers]
            elif steps.stop > 1.5 * kept + 0.1 * course.n_steps:
                break
        self.losses = self.losses[:kept]
        for adam, values in zip(optimizers, best):
            adam.restart(values)

    def _held_outputs(self) -> Array:
        fold, n_folds = self._course.fold, self._course.n_folds
        folds = enumerate(row_blocks(fold * n_folds, fold))
        return np.vstack(
            [self._learner.outputs(rows, slice(k, None, n_folds)) for k, rows in folds]
        )

    def _pools(self, fold: int) -> list[Pool]:
        pools = []
        for member in range(self._learner.n_members):
            weight, start = self._rows.weight.copy(), member % self._course.n_folds * fold
            weight[start : start + fold] = 0
            pools.append(Pool(weight, self._rng))
        return pools

    def _advance(self, pools: list[Pool], rates: Array) -> None:
        course = self._course
        steps = len(self.losses) + 1 + np.arange(len(rates))
        paces = schedule(steps, course.rate * rates * np.minimum(1, steps / _WARM_UP))
        batches = np.array([pool.draw(len(rates) * course.batch_size) for pool in pools])
        losses = self._learner.run(
            batches.reshape(len(pools), len(rates), -1), paces, course.n_steps
        )
        self.losses = np.concatenate([self.losses, losses])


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
