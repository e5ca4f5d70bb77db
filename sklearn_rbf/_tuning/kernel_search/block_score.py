"""The leave-one-out loss of a full network on blocks of rows, with its gradient.

With `B` the map from y to the weights `w`, row i's leave-one-out residual is `w[i] / B[i, i]`.
Differentiating through `dB = -B dA B` gives one matrix `G` a block, the loss's derivative with
respect to the system's matrix `A`, and every parameter's gradient is a contraction of it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from sklearn_rbf._compute.interpolation import InterpolationSystem
from sklearn_rbf._compute.kernel import Kernel
from sklearn_rbf._compute.threads import thread_map
from sklearn_rbf._compute.units import Units
from sklearn_rbf._data import Array, Rows
from sklearn_rbf._network import Tail
from sklearn_rbf._output.holdout import HeldGroups, left_out_of_system
from sklearn_rbf._tuning.job import Job
from sklearn_rbf._tuning.validation import HeldOut, Validation

# A search makes dozens of passes, which together repay loading the compiled loops sooner.
_PASSES_WORTH = 4
_THREADED_ROWS = 400
# Interpolating weights beyond this, for unit y, start to lose the data to rounding.
_SAFE_WEIGHT = 2e5


@dataclass(frozen=True, eq=False)
class Score:
    """`value` is a negative log-likelihood in nats; `by_row` is each row's or group's share."""

    value: float  # of the leave-one-out predictions
    objective: float  # what the gradients belong to: `value`, steadied by the marginal likelihood
    count: float  # of independent observations
    mean_loss: float
    by_row: Array
    losses: Array  # each row's part of `mean_loss`
    held: HeldOut
    unexplained: Array  # each output's mean squared held-out residual
    point_gradient: Array
    log_alpha_gradient: float


@dataclass(frozen=True, eq=False)
class _Block:
    units: Units
    inverse: Array
    weights: Array
    precisions: Array  # NaN where a row has no leave-one-out prediction
    log_determinant: float
    freedom: int
    groups: HeldGroups | None


@dataclass(frozen=True, eq=False)
class BlockScorer:
    """`rows` hold the blocks one after another, with weights of about one."""

    rows: Rows
    blocks: list[slice]
    job: Job
    likelihood_share: float
    interpolates: bool

    def __call__(
        self, kernel: Kernel, Z: Array, alpha: float, degree: int, *, gradient: bool = True
    ) -> Score | None:
        """The score of unit spreads on the points Z, or None if a block cannot be solved."""
        attempts = self._each(partial(self._solve, kernel, Z, alpha, degree), self.blocks)
        solved = [block for block in attempts if block is not None]
        if len(solved) < len(attempts):
            return None
        weights = np.vstack([block.weights for block in solved])
        precisions = np.concatenate([block.precisions for block in solved])
        weight, loss = self.rows.weight, self.job.loss
        left = left_out_of_system(weights, precisions, alpha / weight)
        precisions = np.nan_to_num(precisions[:, None], nan=np.inf)
        residuals = np.nan_to_num(left.residuals)
        for b, block in zip(self.blocks, solved):
            if block.groups:
                residuals[b] = block.groups.solve(block.weights)
        left = left._replace(residuals=residuals)
        held, count = self._validation.held_out(left), self.rows.effective_count
        share = held.rows.weight / weight.sum()
        losses, to_outputs = loss.by_row(held.rows, held.outputs)
        mean_loss = float(share @ losses)
        nats, slope = loss.nats(mean_loss)
        value, row_scale = count * nats, count * slope * share

        # The derivatives of the objective with respect to the weights and to B's diagonal.
        to_outputs = (1 - self.likelihood_share) * to_outputs * row_scale[:, None]
        to_left = self._validation.pull_back(left, to_outputs)
        to_weights = to_left.residuals / precisions
        to_diagonal = -(to_weights * residuals).sum(axis=1) - to_left.leverage * alpha / weight
        # Each further reading of a site is one more observation, of the noise alone.
        further = (self.rows.readings - 1).sum()
        scatter = self.rows.scatter[self.rows.readings > 1].sum() / alpha
        freedom = sum(block.freedom for block in solved) + further
        # Outputs share one variance, or a noise-free one would decide for all.
        energy = abs((weights * self.rows.Y).sum()) + scatter + 1e-12
        likelihood = freedom * np.log(energy) + further * np.log(alpha)
        likelihood += sum(block.log_determinant for block in solved)
        likelihood_weight = self.likelihood_share * count / (len(Z) + further) / 2
        objective = (1 - self.likelihood_share) * value + likelihood_weight * likelihood
        to_safety = np.zeros(weights.shape)
        if self.interpolates and kernel.formula.has_width:
            excess = (weights**2).mean() / _SAFE_WEIGHT**2
            value, objective = (x + count * np.log1p(excess) for x in (value, objective))
            to_safety = 2 * count / (1 + excess) * weights / (weights.size * _SAFE_WEIGHT**2)
        to_weights += to_safety
        # The likelihood's `w w' / variance` has the same form as the weights' own term.
        to_energy = likelihood_weight * freedom / energy

        point_gradient, alpha_gradient = np.zeros(Z.shape), np.zeros(len(Z))

        def differentiate(pair: tuple[slice, _Block]) -> None:
            b, block = pair
            B, w = block.inverse, block.weights
            if block.groups:  # the diagonal's part is then that of each group's own square
                to_weights[b], scaled = block.groups.solve(to_left.residuals[b]), np.empty(B.shape)
                for stack, _ in block.groups.blocks:
                    halves = to_weights[b][stack], residuals[b][stack]
                    across = B[stack].mT @ np.dstack(halves) @ np.dstack(halves[::-1]).mT / 2
                    scaled.T[stack] = across.mT
                to_weights[b] += to_safety[b]
                G = scaled @ B
            else:
                G = _sandwich(B, -to_diagonal[b])
            G += likelihood_weight * B
            pulled = (B @ to_weights[b] + w * to_energy) / 2
            G -= np.hstack([pulled, w]) @ np.hstack([w, pulled]).T
            point_gradient[b] = 2 * block.units.pointwise_gradient(Z[b], G)
            alpha_gradient[b] = G.diagonal() * alpha / weight[b]

        if gradient:
            self._each(differentiate, list(zip(self.blocks, solved)))
        if not np.isfinite(objective + point_gradient.sum()):
            return None
        unexplained = share @ (held.rows.Y - held.outputs) ** 2
        to_alpha = alpha_gradient.sum() + to_left.leverage @ (left.leverage - 1)
        to_alpha += likelihood_weight * further - to_energy * scatter
        by_row = by_unit = np.bincount(held.index, losses * share)
        if self.rows.is_grouped:
            by_unit = np.bincount(np.unique(self.rows.group, return_inverse=True)[1], by_row)
        parts, gradients = (by_unit * count * slope, by_row), (point_gradient, to_alpha)
        return Score(value, objective, count, mean_loss, *parts, held, unexplained, *gradients)

    @cached_property
    def _validation(self) -> Validation:
        return self.job.validation(self.rows)

    def _each(self, work: Callable[[Any], Any], items: list[Any]) -> list[Any]:
        """Small blocks spend their time in Python, where threads only get in each other's way."""
        if len(self.rows) < _THREADED_ROWS:
            return [work(item) for item in items]
        return thread_map(work, items)

    def _solve(
        self, kernel: Kernel, Z: Array, alpha: float, degree: int, b: slice
    ) -> _Block | None:
        units = Units(kernel, Z[b], 1.0, _PASSES_WORTH * len(Z) * len(Z[b]))
        tail = Tail.spanning(Z[b], degree).matrix(Z[b])
        system = InterpolationSystem(units, tail, alpha / self.rows.weight[b])
        if not system.ok or not system.freedom:
            return None
        log_determinant, (inverse, precisions) = system.log_determinant(), system.into_inverse()
        groups = HeldGroups(inverse, self.rows.group[b]) if self.rows.is_grouped else None
        if (precisions <= 0).any() or (groups and not (groups.precisions > 0).all()):
            return None
        weights = inverse @ self.rows.Y[b]
        return _Block(units, inverse, weights, precisions, log_determinant, system.freedom, groups)


def _sandwich(B: Array, diagonal: Array) -> Array:
    """`B diag(diagonal) B`, by symmetric products, which take half the time."""
    half, is_negative = B * np.sqrt(np.abs(diagonal))[:, None], diagonal < 0
    if not is_negative.any():
        return half.T @ half
    plus, minus = half[~is_negative], half[is_negative]
    return plus.T @ plus - minus.T @ minus
