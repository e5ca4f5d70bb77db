"""Selection from the candidates' own columns, which keeps the digits that flat kernels need.

A step costs one product of the new direction with the candidate matrix.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg.blas import dgemm, dgemv, dsymv

from sklearn_rbf._compute.threads import row_blocks
from sklearn_rbf._compute.triangles import with_rows
from sklearn_rbf._data import Array
from sklearn_rbf._output.subset.basis import Basis, mix_rows, reflect_out
from sklearn_rbf._output.subset.candidates import Candidates, Problem

# A squared norm that subtraction has cut by this factor has lost half its digits.
_STALE = 1e-8
# A unit with less than this share of its squared norm outside the basis would need weights near
# 1e10, whose rounding errors show in predictions.
_DEPENDENT = 1e-20
_REFRESH_BLOCK = 2**20


@dataclass(frozen=True, eq=False)
class Columns(Candidates):
    problem: Problem
    H: Array  # (n_candidates, n_rows), neither weighted nor centred
    symmetric: bool = False

    @classmethod
    def of(cls, problem: Problem) -> Columns:
        units = problem.layer.units
        if np.ndim(units.spreads):
            return cls(problem, np.ascontiguousarray(problem.activations(slice(None)).T))
        # With one spread, rows and centres can change places, which saves a transposition.
        H = problem.units_on_rows().activations(units.centers)
        return cls(problem, H, symmetric=np.array_equal(units.centers, problem.Z))

    @cached_property
    def means(self) -> Array:  # type: ignore[override]
        return self.times(self.problem.share)

    @cached_property
    def squares(self) -> Array:
        """Each candidate's mean square."""
        blocks = row_blocks(len(self.H), 2**15 // self.H.shape[1])
        share = self.problem.share
        return np.concatenate([_row_products(self.H[block] ** 2, share) for block in blocks])

    @cached_property
    def norms(self) -> Array:  # type: ignore[override]
        return np.maximum(self.squares - self.means**2, 0.0)

    def times(self, vector: Array) -> Array:
        """`H @ vector`. Memory limits its speed, and symmetry halves what is read."""
        if self.symmetric:
            return dsymv(1.0, self.H.T, vector, lower=True)
        return _row_products(self.H, vector)

    def basis(self, penalty: float, capacity: int, *, bias: bool = True) -> Basis:
        return _ColumnBasis(self, penalty, capacity, bias)

    def factor(self, units: list[int], penalty: float) -> tuple[Array, Array, Array]:
        problem, count = self.problem, len(units)
        targets = (problem.Y - problem.target_means).T
        stacked = np.vstack([self.H[units] - self.means[units, None], targets])
        stacked *= np.sqrt(problem.share)
        root = max(penalty, problem.least_penalty(self.means)) ** 0.5
        damping = np.eye(count + 1, len(stacked)) * (np.arange(len(stacked)) < count) * root
        R = with_rows(damping, stacked.T)
        return R[:count, :count], R[:count, count:], R[count, count:] ** 2

    def subset(self, units: list[int]) -> Columns:
        return Columns(self.problem.with_units(units), self.H[units])

    def activations(self, units: list[int], n_rows: int) -> Array:
        return self.H[units, :n_rows]


class _ColumnBasis(Basis):
    """Holds each direction over the rows; its part under them is a multiple of its mix."""

    def __init__(self, columns: Columns, penalty: float, capacity: int, bias: bool) -> None:
        self._columns, self._root = columns, np.sqrt(columns.problem.share)
        self._bias = self._root if bias else np.zeros_like(self._root)
        self._Y = self._without_bias(columns.problem.Y.T * self._root)
        self._vectors = np.zeros((capacity, len(self._root)))
        self._trusted = columns.squares + penalty  # each norm when it was last worked out in full
        correlations = np.array([columns.times(y * self._root) for y in self._Y])
        norms = columns.norms if bias else columns.squares
        floor = _DEPENDENT * columns.squares + np.finfo(float).tiny
        super().__init__(norms, correlations, penalty, capacity, floor)
        self._refresh()

    def add(self, unit: int) -> None:
        super().add(unit)
        self._refresh()

    def _reflect(self, direction: Array) -> Array:
        reflect_out(direction, self._vectors)
        return super()._reflect(direction)

    def _new_direction(self, unit: int) -> tuple[Array, float]:
        count, frame = len(self), self._frame[: len(self)]
        mixes, along = frame[:, self._mixes], frame[:, unit]
        vector, mix = self._columns.H[unit] * self._root, np.zeros(mixes.shape[1])
        mix[count] = 1.0
        for again in (False, True):  # one pass leaves rounding errors that a short part magnifies
            if again and count:
                along = _row_products(self._vectors[:count], vector)
                along += self.alpha * np.einsum("ku,u->k", mixes, mix)
            vector = self._without_bias(vector - mix_rows(along, self._vectors))
            mix -= np.einsum("k,ku->u", along, mixes)
        length = float(np.square(vector).sum() + self.alpha * (mix @ mix)) ** 0.5
        vector = np.divide(vector, length, out=self._vectors[count])
        parts = (
            self._columns.times(vector * self._root),
            _row_products(self._Y, vector),
            mix / length,
        )
        return np.concatenate(parts), length

    def _refresh(self) -> None:
        """Work out afresh the norms, and correlations, that have lost their digits."""
        np.maximum(self._trusted, self._norms, out=self._trusted)
        is_stale = (self._norms < _STALE * self._trusted) & (self._trusted > self._least)
        if not is_stale.any():
            return
        stale = np.flatnonzero(is_stale)
        residual, weights = self._outside(self._Y, self._targets)
        for block in row_blocks(len(stale), _REFRESH_BLOCK // len(self._root)):
            units = stale[block]
            parts, mixes = self._outside(self._columns.H[units] * self._root, units)
            norms = np.einsum("ji,ji->j", parts, parts)
            norms += self.alpha * (1 + np.einsum("ju,ju->j", mixes, mixes))
            self._norms[units] = self._trusted[units] = norms
            self._correlations[:, units] = dgemm(1.0, residual.T, parts.T, trans_a=True)
            self._correlations[:, units] += self.alpha * np.einsum("ou,ju->oj", weights, mixes)

    def _outside(self, vectors: Array, places: Array | slice) -> tuple[Array, Array]:
        """Vectors less their parts within the basis, and those parts as mixes of units."""
        frame, vectors = self._frame[: len(self)], self._without_bias(vectors)
        if not len(frame):
            return vectors, np.zeros((len(vectors), 0))
        along, mixes = frame[:, places], frame[:, self._mixes][:, : len(self)]
        inside = dgemm(1.0, self._vectors[: len(self)].T, along).T
        return vectors - inside, dgemm(1.0, along, mixes, trans_a=True)

    def _without_bias(self, vectors: Array) -> Array:
        return vectors - np.einsum("...i,i", vectors, self._bias)[..., None] * self._bias


def _row_products(rows: Array, vector: Array) -> Array:
    return dgemv(1.0, rows.T, vector, trans=True)
