"""Selection from the candidates' products with each other, at a cost free of the number of rows.

Products square the condition number, so this form suits penalised problems.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg.blas import dgemm, dtrsm
from scipy.linalg.lapack import dpotrf

from sklearn_rbf._compute.lapack import add_gram
from sklearn_rbf._compute.threads import Progress, row_blocks
from sklearn_rbf._compute.triangles import mirror
from sklearn_rbf._data import Array
from sklearn_rbf._output.subset.basis import Basis, mix_rows
from sklearn_rbf._output.subset.candidates import Candidates, Problem

# Of the largest variance: products keep no digits below this, so it is the least penalty.
RESOLUTION = 1e-12
# 32 MB of activations at a time keep the matrix product at full speed.
_BLOCK = 2**22
# Activations that are kept for validation: 134 MB.
_KEPT = 2**24


@dataclass(frozen=True, eq=False)
class Products(Candidates):
    problem: Problem
    means: Array
    norms: Array
    gram: Array  # each candidate's covariances with the candidates and then the targets
    first_rows: Array  # their activations at the first rows, as (n_rows, n_candidates)

    @classmethod
    def of(cls, problem: Problem, steps: Progress = iter) -> Products:
        """Sum the products over blocks of rows; `steps` may show progress."""
        n_units = len(problem.layer)
        width = n_units + 1
        gram, crossed = np.zeros((width, width), order="F"), np.zeros((problem.Y.shape[1], n_units))
        blocks = row_blocks(len(problem.Z), _BLOCK // (width + problem.Y.shape[1]))
        columns = np.empty((blocks[0].stop, width))
        first_rows = problem.activations(slice(blocks[: _KEPT // _BLOCK][-1].stop))
        for block in steps(blocks):
            H = first_rows[block] if block.stop <= len(first_rows) else problem.activations(block)
            share = problem.share[block]
            if block.start == 0:  # centring by a sample's means keeps the digits of flat kernels
                shift = np.einsum("i,ij->j", share / share.sum(), H)
            part = columns[: len(H)]
            np.subtract(H, shift, out=part[:, :n_units])
            part[:, -1], root = 1.0, np.sqrt(share)[:, None]
            part *= root
            targets = (problem.Y[block] - problem.target_means) * root
            crossed += dgemm(1.0, targets.T, part.T, trans_b=True)[:, :-1]
            add_gram(gram, part)
        gram = mirror(gram.T)
        rest = gram[-1, :-1]
        gram = np.hstack([gram[:-1, :-1], crossed.T])
        gram[:, :n_units] -= np.outer(rest, rest)
        return cls(problem, shift + rest, np.maximum(gram.diagonal(), 0.0), gram, first_rows)

    def basis(self, penalty: float, capacity: int, *, bias: bool = True) -> Basis:
        gram, norms = self.gram, self.norms
        if not bias:
            means = np.r_[self.means, self.problem.target_means]
            gram, norms = gram + np.outer(self.means, means), norms + self.means**2
            penalty = max(penalty, RESOLUTION * norms.max())
        return _ProductBasis(gram, norms, self._resolved(penalty), capacity)

    def factor(self, units: list[int], penalty: float) -> tuple[Array, Array, Array]:
        rows = self.gram.take(units, axis=0)
        R = _cholesky(rows, units, self._resolved(penalty))
        along = dtrsm(1.0, R, rows[:, len(self) :], trans_a=True)
        return R, along, np.maximum(self.problem.target_variances - (along**2).sum(axis=0), 0)

    def subset(self, units: list[int]) -> Products:
        kept = [*units, *range(len(self), self.gram.shape[1])]
        gram = self.gram.take(units, axis=0).take(kept, axis=1)
        problem = self.problem.with_units(units)
        return Products(problem, self.means[units], self.norms[units], gram, np.empty((0, 0)))

    def activations(self, units: list[int], n_rows: int) -> Array:
        if n_rows <= len(self.first_rows):
            return self.first_rows[:n_rows].take(units, axis=1).T
        return self.problem.with_units(units).activations(slice(n_rows)).T

    def resolves(self, penalty: float) -> bool:
        return penalty >= self._resolved(0.0)

    def _resolved(self, penalty: float) -> float:
        return max(penalty, self._least_penalty)

    @cached_property
    def _least_penalty(self) -> float:
        return max(RESOLUTION * self.norms.max(), self.problem.least_penalty(self.means))


class _ProductBasis(Basis):
    """A step is one row of a pivoted Cholesky factorisation."""

    def __init__(self, gram: Array, norms: Array, penalty: float, capacity: int) -> None:
        # No norm can fall below the penalty, except by rounding.
        floor = np.full(len(norms), penalty / 2)
        super().__init__(norms, gram[:, len(norms) :].T, penalty, capacity, floor)
        self._gram = gram

    def start_with(self, units: list[int]) -> None:
        count, width = len(units), self._gram.shape[1]
        frame = self._frame[:count]
        frame[:, :width] = self._gram.take(units, axis=0)
        R = _cholesky(frame, units, self.alpha)
        np.fill_diagonal(frame[:, self._mixes], 1.0)
        dtrsm(1.0, R, frame.T, side=True, overwrite_b=True)
        frame[:, units] = R
        along = frame[:, self._candidates]
        self._norms -= np.einsum("kj,kj->j", along, along)
        self._correlations -= dgemm(1.0, frame.T, frame[:, self._targets])[self._candidates].T
        self._least[units] = np.inf
        self.chosen = list(units)

    def _new_direction(self, unit: int) -> tuple[Array, float]:
        row = mix_rows(self._frame[: len(self), unit], self._frame)
        row[: self._gram.shape[1]] -= self._gram[unit]
        row[self._mixes.start + len(self)] = -1.0
        length = float(self._norms[unit]) ** 0.5
        row *= -1 / length
        return row, length


def _cholesky(rows: Array, units: list[int], penalty: float) -> Array:
    """The upper factor of the units' own products, with more penalty if rounding needs it."""
    while True:
        square = rows.take(units, axis=1)
        square.flat[:: len(units) + 1] += penalty
        R, failed = dpotrf(square.T, overwrite_a=True)
        if not failed:
            return R
        penalty *= 10
