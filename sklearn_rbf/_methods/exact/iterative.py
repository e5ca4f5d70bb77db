"""A unit on every sample, by conjugate gradients on a product that never forms the matrix.

Each step is preconditioned by a sparse inverse, which resolves the detail, and then by a dense
solve on some coarse rows, which resolves what a smooth kernel carries far.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from sklearn_rbf._compute.kernel import Kernel
from sklearn_rbf._compute.memory import require_memory
from sklearn_rbf._compute.threads import row_blocks, serial_blas, thread_map
from sklearn_rbf._compute.triangles import divide_rows, square_root
from sklearn_rbf._compute.units import Units
from sklearn_rbf._data import Array, Rows
from sklearn_rbf._methods.exact.direct import DirectSolver
from sklearn_rbf._methods.exact.solver import EXACT, ExactSolver, require_exact, tolerance
from sklearn_rbf._network import Posterior, SingleNetwork, Tail
from sklearn_rbf._output.holdout import LeftOut, left_out_of_system
from sklearn_rbf._tuning.blocks import local_blocks
from sklearn_rbf._tuning.job import Job
from sklearn_rbf._tuning.progress import show_loss

# Rows in a block, near it and from all over. More would cost as much as the steps that they save.
BLOCK, NEAR, FAR = 400, 1000, 200
# No more rows than this are one block, which is the direct solve.
DENSE_ROWS = BLOCK + FAR
# The coarse rows of each round, and the steps in which it must cut the residual to a third.
_ROUNDS, _MOST_STEPS = ((3000, 8), (6000, 12), (9000, 40)), 400
# Steps go on to this share of y's deviation while they are cheap: up to this many pairs of rows.
_TIGHT, _CHEAP_PAIRS = 1e-9, 5e9
# After that, a smoother need only meet each equation to this share of its held-out error. After
# about a minute it settles for the second share, since most rows are met far better than the worst.
_UNSEEN, _HARMLESS, _DEAR_PAIRS = 0.03, 0.3, 1.5e11
# Noise that lets the coarse rows be factored under a flat kernel. Smooth data are still met.
_JITTER = 3e-13
# Rows in a dense solve that groups are left out of, and the groups that it needs.
_PART, _GROUPS_A_PART = 3000, 16


class SparseInverse:
    """A sparse factor of the inverse: Vecchia's, by blocks.

    Each compact block is conditioned on the nearest rows of earlier ones, and on a few from all
    over. Its columns are weights of a small system with the same tail, so `P' w = 0`.
    """

    def __init__(self, posterior: Posterior, job: Job) -> None:
        Z = posterior.layer.units.centers
        blocks = [np.arange(FAR), *(FAR + own for own in local_blocks(Z[FAR:], BLOCK, 2 * len(Z)))]

        def columns(k: int) -> tuple[Array, Array]:
            own, earlier = blocks[k], np.concatenate([np.arange(0), *blocks[1:k]])
            sites = np.r_[: FAR * bool(k), _nearest(Z, earlier, own), own]
            unit = np.eye(len(sites), len(own), len(own) - len(sites))
            weights = posterior.factored(sites)[0].solve(unit)[0]
            root = square_root(weights[-len(own) :], 1e-14 * weights.max() + 1e-300)
            return sites, divide_rows(weights, root).astype(np.float32)

        self._parts, self.diagonal = [], np.full(len(Z), 1e-300)
        for step in job.steps(row_blocks(len(blocks), 8), "Preparing"):
            self._parts += thread_map(columns, range(len(blocks))[step])
        for sites, own in self._parts:
            self.diagonal[sites] += np.square(own, dtype=float).sum(axis=1)

    def times(self, values: Array) -> Array:
        def product(part: tuple[Array, Array]) -> Array:
            columns = part[1].astype(float)
            return columns @ (columns.T @ values[part[0]])

        result = np.zeros(values.shape)
        for (sites, _), own in zip(self._parts, thread_map(product, self._parts)):
            result[sites] += own
        return result

    def true_diagonal(self, probed: Array) -> Array:
        """The factor's own is too small where far rows matter, and most so where it is least.

        `probed` is right on average (Hutchinson), which corrects each tenth of the rows by size.
        """
        diagonal = self.diagonal.copy()
        for alike in np.array_split(diagonal.argsort(), 10):
            diagonal[alike] *= max(1, probed[alike].sum() / diagonal[alike].sum())
        return diagonal


def _nearest(Z: Array, others: Array, own: Array) -> Array:
    """The others that come nearest to any of the block's own rows."""
    if len(others) <= NEAR:
        return others
    units = Units(Kernel("linear"), Z[own], 1.0, len(others) * len(own))
    nearness = [units.activations(Z[others[b]]).max(axis=1) for b in row_blocks(len(others), 256)]
    return others[np.argpartition(np.concatenate(nearness), -NEAR)[-NEAR:]]


@dataclass(eq=False)
class IterativeSolver(ExactSolver):
    """For more than `DENSE_ROWS` rows. Its held-out residuals are estimates."""

    name = "iterative"
    network: SingleNetwork = field(init=False)
    precisions: Array = field(init=False)

    @staticmethod
    def require_room(rows: Rows, n_centers: int) -> None:
        each = 4.0 * (BLOCK + NEAR + FAR) + 100 * (rows.X.shape[1] + rows.Y.shape[1])
        require_memory(
            len(rows) * each + 8.0 * min(len(rows), _ROUNDS[-1][0]) ** 2,
            f"An iterative solve on {len(rows):,} rows",
            "Use solver='patches' in a few dimensions, or RegularizedRBF with max_centers.",
        )

    def solve(self) -> SingleNetwork:
        rows, posterior, is_smoothed = self.rows, self.posterior(), self.setting.alpha > 0
        jitter = _JITTER * self.setting.kernel.formula.has_width
        level, scale = self.level, rows.y_moments[1]
        signs = self.job.rng("probe").choice([-1.0, 1.0], len(rows))
        descent = _ConjugateGradients(replace(posterior, noise=posterior.noise + jitter), self.job)
        solution = descent.solve(np.column_stack([(rows.Y - level) / scale, signs]), is_smoothed)
        self.precisions = descent.inverse.true_diagonal(signs * solution[:, -1])
        weights = solution[:, :-1] * scale
        misses = rows.Y - level - descent.product(weights) + jitter * weights
        allowed = descent.goal(solution[:, :-1], is_smoothed) * scale * is_smoothed
        excess = np.maximum(np.abs(descent.project(misses)) - allowed, 0)
        require_exact(rows, excess, smoothed=is_smoothed)
        tail_weights = descent.to_tail @ misses
        tail_weights[:1] += level
        return SingleNetwork(posterior.layer, weights, descent.tail, tail_weights)

    def left_out(self, n_rows: int) -> LeftOut:
        if self.rows.is_grouped:
            return self._groups_left_out
        noise = self.setting.alpha / self.rows.weight
        precisions = self.precisions / np.maximum(self.precisions * noise, 1)
        return left_out_of_system(self.network.weights, precisions, noise)

    def smoother(self, X: Array) -> Array:
        return DirectSolver(self.rows, self.job, self.setting, self.n_centers).smoother(X)

    @cached_property
    def _groups_left_out(self) -> LeftOut:
        """Of dense solves on parts of the rows: compact parts if groups are small, else samples."""
        rows, left = self.rows, LeftOut(np.empty(self.rows.Y.shape), np.empty(len(self.rows)))
        parts = local_blocks(self.network.layer.units.centers, _PART, 2 * len(rows))
        if len(np.unique(rows.group)) < _GROUPS_A_PART * len(parts):
            rows = replace(rows, weight=rows.weight * len(parts))
            parts = np.array_split(np.arange(len(rows)), len(parts))
        for part in self.job.steps(parts, "Leaving out"):
            solver = DirectSolver(rows.take(part), self.job.quiet, self.setting, len(part))
            left.residuals[part], left.leverage[part] = solver.left_out(len(part))
        return left


class _ConjugateGradients:
    """Residuals are kept clear of the tail, and weights keep `P' w = 0`."""

    def __init__(self, posterior: Posterior, job: Job) -> None:
        self._posterior, self._units, self._job = posterior, posterior.layer.units, job
        self.tail = Tail.spanning(self._units.centers, posterior.degree)
        self._terms = self.tail.matrix(self._units.centers)
        self.to_tail, self._pairs = np.linalg.pinv(self._terms), 0
        with serial_blas():
            self.inverse = SparseInverse(posterior, job)

    def product(self, weights: Array) -> Array:
        return self._units.sum_at_centers(weights) + self._posterior.noise[:, None] * weights

    def project(self, values: Array) -> Array:
        return values - self._terms @ (self.to_tail @ values)

    def solve(self, targets: Array, is_smoothed: bool) -> Array:
        """For columns of about unit size. The last only rides along."""
        weights, residuals = np.zeros(targets.shape), self.project(targets)
        coarse = np.arange(min(len(targets) // 3, _ROUNDS[0][0]))
        for size, patience in _ROUNDS:
            if size > _ROUNDS[0][0]:  # the rows that are hardest to meet join the coarse ones
                misses = np.abs(residuals[:, :-1]).max(axis=1)
                misses[coarse] = np.inf
                coarse = misses.argsort(kind="stable")[-size:]
            if self._round(weights, residuals, coarse, patience, is_smoothed):
                break
        return weights

    def _round(
        self, weights: Array, residuals: Array, coarse: Array, patience: int, is_smoothed: bool
    ) -> bool:
        """Improve both in place, until the goal is reached or progress is slow. Says which."""
        system, units = self._posterior.factored(coarse)[0], self._units
        noise = self._posterior.noise[coarse, None]

        def corrected(guess: Array) -> Array:
            """Changed at the coarse rows, so that it clears their residuals."""
            reached = units.weighted_sum(units.centers[coarse], guess) + noise * guess[coarse]
            guess[coarse] += system.solve(residuals[coarse] - reached)[0]
            return guess

        weights += (start := corrected(np.zeros(weights.shape)))
        residuals -= self.project(self.product(start))
        direction, last, sizes = np.zeros(weights.shape), np.ones(weights.shape[1]), []
        with serial_blas():
            for _ in self._job.steps(range(_MOST_STEPS), "Solving"):
                guess = corrected(self.project(self.inverse.times(residuals)))
                energy = np.vecdot(guess.T, residuals.T) + 1e-300
                direction, last = guess + energy / last * direction, energy
                change = self.project(self.product(direction))
                length = energy / (np.vecdot(direction.T, change.T) + 1e-300)
                weights += length * direction
                residuals -= length * change
                self._pairs += len(units) ** 2
                sizes.append(np.abs(residuals[:, :-1]).max(axis=0))
                show_loss(sizes[-1].max())
                if (sizes[-1] <= self.goal(weights[:, :-1], is_smoothed)).all():
                    return True
                best = np.minimum.accumulate(np.max(sizes, axis=1))
                if len(best) > patience and not best[-1] < best[-1 - patience] / 3:
                    break
        return bool(sizes[-1].max() <= EXACT / 2)

    def goal(self, weights: Array, is_smoothed: bool) -> Array | float:
        """The largest residual that each column may keep."""
        if self._pairs <= _CHEAP_PAIRS:
            return _TIGHT
        held_out = np.median(np.abs(weights) / self.inverse.diagonal[:, None], axis=0)
        if is_smoothed and self._pairs > _DEAR_PAIRS:
            return np.maximum(_HARMLESS * held_out, EXACT / 2)
        return np.clip(_UNSEEN * held_out, EXACT / 2, tolerance(is_smoothed) / 2)
