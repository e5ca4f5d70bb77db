"""The leave-one-out loss of a full network on blocks of rows, with its gradient.

With `B` the map from y to the weights `w`, row i's leave-one-out residual is `w[i] / B[i, i]`.
Differentiating through `dB = -B dA B` gives one matrix `G` a block, the loss's derivative with
respect to the system's matrix `A`, and every parameter's gradient is a contraction of it.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from itertools import groupby

import numpy as np

from sklearn_rbf._compute import lapack
from sklearn_rbf._compute.block_units import BlockUnits
from sklearn_rbf._compute.interpolation import InterpolationSystem
from sklearn_rbf._compute.kernel import Kernel
from sklearn_rbf._compute.threads import row_blocks, thread_map
from sklearn_rbf._compute.triangles import diagonal_of
from sklearn_rbf._data import Array, Rows
from sklearn_rbf._network import Tail
from sklearn_rbf._output.holdout import HeldGroups, left_out_of_system
from sklearn_rbf._tuning.job import Job
from sklearn_rbf._tuning.validation import HeldOut, Validation

# A search makes dozens of passes, which together repay loading the compiled loops sooner.
_PASSES_WORTH = 4
# The numbers in a stack of matrices that is worth a thread, and the most blocks in one.
_LEAST_STACK, _MOST_BLOCKS = 2**15, 8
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


class _Stack:
    """Blocks of one size, with matrices that serve every pass, as fresh memory is slow."""

    def __init__(self, blocks: list[slice]) -> None:
        self.rows, size = slice(blocks[0].start, blocks[-1].stop), blocks[0].stop - blocks[0].start
        self.B, self.G = np.zeros((2, len(blocks), size, size))

    def of(self, values: Array) -> Array:
        """A view of its own rows' values, block by block."""
        return values[self.rows].reshape(*self.B.shape[:2], *values.shape[1:])


@dataclass(frozen=True, eq=False)
class _Inverted:
    stack: _Stack
    units: BlockUnits
    weights: Array
    precisions: Array  # NaN where a row has no leave-one-out prediction
    log_determinant: float
    freedom: int
    groups: list[HeldGroups]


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
        attempts = thread_map(partial(self._invert, kernel, Z, alpha, degree), self._stacks)
        solved = [own for own in attempts if own is not None]
        if len(solved) < len(attempts):
            return None
        weights = np.vstack([block for own in solved for block in own.weights])
        precisions = np.concatenate([own.precisions for own in solved], axis=None)
        weight, loss = self.rows.weight, self.job.loss
        left = left_out_of_system(weights, precisions, alpha / weight)
        precisions = np.nan_to_num(precisions[:, None], nan=np.inf)
        residuals = np.nan_to_num(left.residuals)
        for b, groups in zip(self.blocks, (each for own in solved for each in own.groups)):
            residuals[b] = groups.solve(weights[b])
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
        freedom = sum(own.freedom for own in solved) + further
        # Outputs share one variance, or a noise-free one would decide for all.
        energy = abs((weights * self.rows.Y).sum()) + scatter + 1e-12
        likelihood = freedom * np.log(energy) + further * np.log(alpha)
        likelihood += sum(own.log_determinant for own in solved)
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

        def differentiate(own: _Inverted) -> None:
            of, B, G, w = own.stack.of, own.stack.B, own.stack.G, own.weights
            np.multiply(B, likelihood_weight, out=G)
            for k, groups in enumerate(own.groups):  # a group's square stands for the diagonal
                to_own = groups.solve(of(to_left.residuals)[k])
                G[k] += groups.sandwich(B[k], to_own, of(residuals)[k])
                of(to_weights)[k] = to_own + of(to_safety)[k]
            pulled = (B @ of(to_weights) + w * to_energy) / 2
            lapack.add_symmetrised(G.mT, pulled.mT, w.mT, -1)
            if not own.groups:
                _add_sandwich(G, B, -of(to_diagonal))
            of(alpha_gradient)[:] = diagonal_of(G) * alpha / of(weight)
            of(point_gradient)[:] = own.units.gradient(G, B)

        if gradient:
            thread_map(differentiate, solved)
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

    @cached_property
    def _stacks(self) -> list[_Stack]:
        """They do not depend on the number of threads, so nor does the score."""
        stacks = []
        for size, alike in groupby(self.blocks, lambda b: b.stop - b.start):
            blocks = list(alike)
            count = 2 * -(-len(blocks) // (2 * _MOST_BLOCKS))
            each = max(-(-len(blocks) // count), -(-_LEAST_STACK // size**2))
            stacks += [_Stack(blocks[part]) for part in row_blocks(len(blocks), each)]
        return stacks

    def _invert(
        self, kernel: Kernel, Z: Array, alpha: float, degree: int, stack: _Stack
    ) -> _Inverted | None:
        rows, Z = self.rows, stack.of(Z)
        units = BlockUnits(kernel, Z, _PASSES_WORTH * len(rows) * Z.shape[1])
        tails = _stacked([Tail.spanning(own, degree).matrix(own) for own in Z])
        system = InterpolationSystem(units.fill(stack.B), tails, alpha / stack.of(rows.weight))
        if not system.ok or not system.freedom.all():
            return None
        log_determinant, (B, precisions) = system.log_determinant(), system.into_inverse()
        groups = list(map(HeldGroups, B, stack.of(rows.group))) if rows.is_grouped else []
        if (precisions <= 0).any() or not all((own.precisions > 0).all() for own in groups):
            return None
        weights, freedom = B @ stack.of(rows.Y), system.freedom.sum()
        return _Inverted(stack, units, weights, precisions, log_determinant, freedom, groups)


def _stacked(tails: list[Array]) -> Array:
    """A block that is flat in some direction has fewer terms, and gets zeros for the others."""
    stack = np.zeros((len(tails), *max(own.shape for own in tails)))
    for padded, own in zip(stack, tails):
        padded[:, : own.shape[1]] = own
    return stack


def _add_sandwich(G: Array, B: Array, diagonal: Array) -> None:
    """`G += B diag(diagonal) B`, by symmetric products, which take half the time. It uses B up."""
    B *= np.sqrt(np.abs(diagonal))[:, :, None]
    if (diagonal >= 0).all():
        lapack.add_gram(G.mT, B)
        return
    for own, half, is_negative in zip(G, B, diagonal < 0):
        lapack.add_gram(own.T, half[~is_negative])
        lapack.add_gram(own.T, half[is_negative], -1)
