"""From rows to candidate units, and from chosen units to a network."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
from scipy.linalg import hadamard

from sklearn_rbf._compute.memory import require_memory
from sklearn_rbf._data import Array, Rows
from sklearn_rbf._network import HiddenLayer, InputMap, RBFNetwork, SingleNetwork, Tail
from sklearn_rbf._output.holdout import LeftOut
from sklearn_rbf._output.subset.candidates import Candidates, Problem
from sklearn_rbf._output.subset.columns import Columns
from sklearn_rbf._output.subset.nested import NestedFits
from sklearn_rbf._output.subset.products import RESOLUTION, Products
from sklearn_rbf._tuning import budget
from sklearn_rbf._tuning.job import Job
from sklearn_rbf._tuning.losses import SquaredLoss
from sklearn_rbf._tuning.ridge_fit import RidgeFitter
from sklearn_rbf._tuning.validation import HeldOut, Validation

# The largest candidate matrix that is held whole is this many squared: 288 MB.
WHOLE_MATRIX = 6000
# Up to this many candidates, all their products cost less than a hundred steps on the columns.
FEW_CANDIDATES = 2000
_PROBE = 64


@dataclass(frozen=True, eq=False)
class Selection:
    """Rows whose targets are `(Y - shift) / scale`."""

    rows: Rows
    job: Job

    shift: Array
    scale: Array
    workload: float = 0
    outputs_a_column: float = 1

    @cached_property
    def total_weight(self) -> float:
        return float(self.rows.weight.sum())

    @cached_property
    def hidden_error(self) -> float:
        """The error among repeated rows, which no network removes."""
        return float((self.rows.scatter / self.scale**2).sum() / self.total_weight)

    def sample(self, n_rows: int, workload: float) -> Selection:
        """A quiet task on a sample, for trials that make `workload` activations in all."""
        task = replace(self, rows=self.rows.head(n_rows), job=self.job.quiet, workload=workload)
        return task.condensed()

    def condensed(self) -> Selection:
        """The same choice of units, on fewer columns where the outputs far outnumber the rows.

        The targets span no more directions than there are rows, and turning them changes no summed
        squared error. Hadamard's matrix gives the new columns one variance, so all count alike.
        """
        rows, width = self.rows, 1 << (len(self.rows) - 1).bit_length()
        if len(self.scale) <= 2 * width or not isinstance(self.job.loss, SquaredLoss):
            return self
        targets = (rows.Y - self.shift) / self.scale
        axes = np.linalg.svd(targets * np.sqrt(rows.weight)[:, None], full_matrices=False)[2]
        Y = targets @ axes.T @ hadamard(width)[: len(axes)] / np.sqrt(width)
        scatter = (rows.scatter / self.scale**2).sum(axis=1, keepdims=True) / width
        rows = replace(rows, Y=Y, scatter=scatter.repeat(width, axis=1))
        units = np.zeros(width), np.ones(width)
        return Selection(rows, self.job, *units, self.workload, len(self.scale) / width)

    def fit_all(self, layer: HiddenLayer, alpha: float) -> NestedFits:
        """The fits of the layer's units, in their order."""
        penalty = alpha / self.total_weight
        return NestedFits(self.candidates(layer, penalty), list(range(len(layer))), penalty)

    def candidates(self, layer: HiddenLayer, penalty: float = np.inf) -> Candidates:
        """The layer's units, in the fastest form that is accurate at this penalty."""
        rows, count = self.rows, len(layer)
        targets, share = (rows.Y - self.shift) / self.scale, rows.weight / self.total_weight
        problem = Problem(layer, self.mapped(layer.input_map), targets, share, self.workload)
        fits_whole = count * len(rows) <= WHOLE_MATRIX**2
        if fits_whole and (count > FEW_CANDIDATES or penalty < _resolved_penalty(problem)):
            return Columns.of(problem)
        require_memory(
            48 * count * (count + targets.shape[1]),
            f"Selecting among {count:,} candidates",
            "Lower max_candidates or max_centers.",
        )
        return Products.of(problem, lambda blocks: self.job.steps(blocks, "Candidates"))

    def held_out(
        self, fits: NestedFits, optimism: float, sizes: Sequence[int] = ()
    ) -> Iterator[HeldOut]:
        """For each size, or the whole. Clipped, so that no row of high leverage dominates."""
        validation, (low, high) = self._validation, self.bounds
        if self.rows.is_grouped and len(validation.rows) < len(self.rows):  # groups go out whole
            fits = replace(self, rows=validation.rows).fit_all(
                fits.layer, fits.penalty * self.total_weight
            )
        # A pick that follows a site's mean follows each of its readings less.
        Y, readings = validation.rows.Y, validation.rows.readings
        optimisms = optimism / readings / self.outputs_a_column**0.5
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
        layer = fits.layer
        if not fits.candidates.resolves(fits.penalty):
            alpha = fits.penalty * self.total_weight
            return RidgeFitter(self.rows, self.job, layer, Tail.constant()).solve(alpha).network
        weights, bias = fits.weights()
        network = SingleNetwork(layer, np.ascontiguousarray(weights), Tail.constant(), bias[None])
        return network.rescaled(self.shift, self.scale)


def _resolved_penalty(problem: Problem) -> float:
    """The least penalty at which products are accurate, judged from a few candidates."""
    probe = problem.with_units(list(range(min(_PROBE, len(problem.layer)))))
    return 10 * RESOLUTION * probe.activations(slice(4 * _PROBE)).var(axis=0).max()
