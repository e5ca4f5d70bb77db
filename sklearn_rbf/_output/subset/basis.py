"""An orthonormal basis of the chosen units, kept up to date as units come and go.

The penalty stands as `sqrt(alpha) I` under the candidates, so "error" here is the penalised one.
The candidates are never deflated: a step changes their norms and correlations by one rank.
"""

from collections.abc import Iterable

import numpy as np
from scipy.linalg.blas import dgemm, dgemv, dsymv, dtrsm
from scipy.linalg.lapack import dpotrf

from sklearn_rbf._compute.threads import row_blocks
from sklearn_rbf._data import Array
from sklearn_rbf._output.subset.candidates import RESOLUTION, Candidates

# Gains this close are tied and the first candidate wins, so that rounding decides nothing.
_TIE = 1e-7
# Of y's variance: a smaller gain is rounding.
_NO_GAIN = 1e-26
# A swap must gain this much of one unit's share of the error.
_LEAST_GAIN = 1e-3
# A squared norm that subtraction has cut by this factor has lost half its digits.
_STALE = 1e-8
# A unit with less than this share of its squared norm outside the basis would need weights near
# 1e10, whose rounding errors show in predictions.
_DEPENDENT = 1e-20
_REFRESH_BLOCK = 2**20


class Basis:
    """Each row of the frame is one direction: the coordinates along it of every candidate and
    every target, then the mix of chosen units that makes it.
    """

    # Each target's sum of squares, if candidates are to be ranked as by MATLAB's `newrb`.
    totals: Array | None = None

    def __init__(
        self, norms: Array, correlations: Array, alpha: float, capacity: int, floor: Array
    ) -> None:
        self.chosen: list[int] = []
        self.alpha = alpha
        self._norms = norms + alpha  # squared, of each candidate's part outside the basis
        self._correlations = correlations.copy()  # (n_outputs, n_candidates), with the residual
        self._floor = floor  # a smaller norm is rounding
        self._least = floor.copy()  # the floor, or infinity for a chosen unit
        n_outputs, n_candidates = correlations.shape
        self._candidates = slice(n_candidates)
        self._targets = slice(n_candidates, n_candidates + n_outputs)
        self._mixes = slice(n_candidates + n_outputs, None)
        self._frame = np.zeros((capacity, n_candidates + n_outputs + capacity))

    def __len__(self) -> int:
        return len(self.chosen)

    def best(self) -> tuple[int, float]:
        """The candidate that would remove the most error, and how much."""
        return self._best(self._correlations, self._norms)

    def best_swap(self, unit: int) -> tuple[int, float]:
        """The best candidate to replace a chosen unit, and the net fall in error."""
        own = _mix_rows(self._own_direction(unit), self._frame)
        along, cost = own[self._candidates], own[self._targets]
        other, gain = self._best(self._correlations + cost[:, None] * along, self._norms + along**2)
        return other, gain - cost @ cost

    def weakest(self) -> tuple[int, float]:
        """The chosen unit whose loss would add the least error, and how much."""
        frame = self._frame[: len(self)]
        mixes = frame[:, self._mixes][:, : len(self)]
        weights = np.einsum("ko,ku->ou", frame[:, self._targets], mixes)
        costs = np.einsum("ou,ou->u", weights, weights) / np.einsum("ku,ku->u", mixes, mixes)
        place = (costs <= costs.min() * (1 + _TIE)).argmax()
        return self.chosen[place], float(costs[place])

    def resize(self, size: int) -> bool:
        """Add the best candidates, or drop the weakest units; False if no candidate gains any."""
        while len(self) < size and (best := self.best())[1] > _NO_GAIN:
            self.add(best[0])
        while len(self) > size:
            self.drop(self.weakest()[0])
        return len(self) == size

    def swap(self, error: float, units: Iterable[int] | None = None) -> bool:
        """Replace each unit in turn by a better candidate, if there is one. Says if any was."""
        before = list(self.chosen)
        for unit in before if units is None else units:
            other, gain = self.best_swap(unit)
            if gain > _LEAST_GAIN * error / len(self) + _NO_GAIN:
                self.drop(unit)
                self.add(other)
        return self.chosen != before

    def start_with(self, units: list[int]) -> None:
        """Fill an empty basis, leaving out any unit that the others already span."""
        for unit in units:
            if self._norms[unit] > self._least[unit]:
                self.add(unit)

    def add(self, unit: int) -> None:
        row = self._frame[len(self)]
        row[:], length = self._new_direction(unit)
        row[self.chosen] = 0.0
        row[unit] = length
        self._account(row, -1.0)
        self._least[unit] = np.inf
        self.chosen.append(unit)

    def drop(self, unit: int) -> None:
        """Reflect the basis so that its last direction is the unit's own, and leave that out."""
        last, place = len(self) - 1, self.chosen.index(unit)
        direction = self._own_direction(unit)
        self._norms[unit] = self._correlations[:, unit] = 0.0
        self._account(_reflect_out(direction, self._frame), 1.0)
        self._least[unit] = self._floor[unit]
        mixes = self._frame[:last, self._mixes]
        mixes[:, place] = mixes[:, last]
        mixes[:, last] = 0.0
        self.chosen[place] = self.chosen[last]
        self.chosen.pop()

    def _new_direction(self, unit: int) -> tuple[Array, float]:
        """The frame's row for a candidate's part outside the basis, and that part's length."""
        raise NotImplementedError

    def _own_direction(self, unit: int) -> Array:
        """The direction, within the basis, that is orthogonal to all the other chosen units."""
        mix = self._frame[: len(self), self._mixes.start + self.chosen.index(unit)]
        return mix / np.sqrt(mix @ mix)

    def _account(self, row: Array, sign: float) -> None:
        along = row[self._candidates]
        signed = sign * along
        self._norms += signed * along
        self._correlations += row[self._targets, None] * signed

    def _best(self, correlations: Array, norms: Array) -> tuple[int, float]:
        norms = np.where(norms > self._least, norms, np.inf)
        merits = gains = np.einsum("oj,oj->j", correlations, correlations) / norms
        if self.totals is not None:
            shares = correlations**2 / np.where(self.totals > 0, self.totals, np.inf)[:, None]
            merits = np.linalg.norm(shares / norms, axis=0)
        unit = int((merits >= merits[merits.argmax()] * (1 - _TIE)).argmax())
        return unit, float(gains[unit])


class ProductBasis(Basis):
    """A step is one row of a pivoted Cholesky factorisation."""

    def __init__(self, candidates: Candidates, penalty: float, capacity: int, bias: bool) -> None:
        gram, means, count = candidates.gram, candidates.means, len(candidates)
        self._gram = gram if bias else gram + np.outer(means, np.r_[means, candidates.target_means])
        norms = self._gram.diagonal()
        penalty = max(candidates.least_penalty(penalty), RESOLUTION * norms.max())
        floor = np.full(count, penalty / 2)  # no norm can fall below the penalty, but by rounding
        super().__init__(norms, self._gram[:, count:].T, penalty, capacity, floor)

    def start_with(self, units: list[int]) -> None:
        frame = self._frame[: len(units)]
        frame[:, : self._mixes.start] = self._gram.take(units, axis=0)
        R = own_factor(frame, units, self.alpha)
        np.fill_diagonal(frame[:, self._mixes], 1.0)
        dtrsm(1.0, R, frame.T, side=True, overwrite_b=True)
        frame[:, units] = R
        along = frame[:, self._candidates]
        self._norms -= np.einsum("kj,kj->j", along, along)
        self._correlations -= dgemm(1.0, frame.T, frame[:, self._targets])[self._candidates].T
        self._least[units], self.chosen = np.inf, list(units)

    def _new_direction(self, unit: int) -> tuple[Array, float]:
        row = _mix_rows(self._frame[: len(self), unit], self._frame)
        row[: self._mixes.start] -= self._gram[unit]
        row[self._mixes.start + len(self)] = -1.0
        length = float(self._norms[unit]) ** 0.5
        return row * (-1 / length), length


class ColumnBasis(Basis):
    """Keeps the digits that flat kernels need, for one product with the candidates a step.

    It holds each direction over the rows; its part under them is a multiple of its mix.
    """

    def __init__(self, own: Candidates, penalty: float, capacity: int, bias: bool) -> None:
        self._H, self._root, units = own.H, np.sqrt(own.share), own.layer.units
        self._is_symmetric = np.isscalar(units.spreads) and np.array_equal(units.centers, own.Z)
        self._bias = self._root * bias
        self._Y = self._without_bias(own.Y.T * self._root)
        self._vectors = np.zeros((capacity, len(self._root)))
        squares = own.variances + own.means**2
        self._trusted = squares + penalty  # each norm when it was last worked out in full
        correlations, norms = np.array([*map(self._times, self._Y)]), own.variances
        floor = _DEPENDENT * squares + np.finfo(float).tiny
        super().__init__(norms if bias else squares, correlations, penalty, capacity, floor)
        self._refresh()

    def add(self, unit: int) -> None:
        super().add(unit)
        self._refresh()

    def drop(self, unit: int) -> None:
        _reflect_out(self._own_direction(unit), self._vectors)
        super().drop(unit)

    def _times(self, vector: Array) -> Array:
        """The weighted columns' products with it. Symmetry halves the memory that is read."""
        if self._is_symmetric:
            return dsymv(1.0, self._H.T, vector * self._root, lower=True)
        return _row_products(self._H, vector * self._root)

    def _new_direction(self, unit: int) -> tuple[Array, float]:
        count, frame = len(self), self._frame[: len(self)]
        mixes, along = frame[:, self._mixes], frame[:, unit]
        vector, mix = self._H[unit] * self._root, np.zeros(mixes.shape[1])
        mix[count] = 1.0
        for again in (False, True):  # one pass leaves rounding errors that a short part magnifies
            if again and count:
                along = _row_products(self._vectors[:count], vector)
                along += self.alpha * np.einsum("ku,u->k", mixes, mix)
            vector = self._without_bias(vector - _mix_rows(along, self._vectors))
            mix -= np.einsum("k,ku->u", along, mixes)
        length = float(np.square(vector).sum() + self.alpha * (mix @ mix)) ** 0.5
        vector = np.divide(vector, length, out=self._vectors[count])
        parts = self._times(vector), _row_products(self._Y, vector), mix / length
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
            parts, mixes = self._outside(self._H[units] * self._root, units)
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


def own_factor(rows: Array, units: list[int], penalty: float) -> Array:
    """The upper factor of the units' own products, with more penalty if rounding needs it."""
    while True:
        square = rows.take(units, axis=1)
        square.flat[:: len(units) + 1] += penalty
        R, failed = dpotrf(square.T, overwrite_a=True)
        if not failed:
            return R
        penalty *= 10


def _row_products(rows: Array, vector: Array) -> Array:
    return dgemv(1.0, rows.T, vector, trans=True)


def _mix_rows(shares: Array, rows: Array) -> Array:
    """`shares @ rows[:len(shares)]`. The hot loops use SciPy's BLAS alone: one thread pool."""
    return dgemv(1.0, rows[: len(shares)].T, shares) if len(shares) else np.zeros(rows.shape[1])


def _reflect_out(direction: Array, rows: Array) -> Array:
    """Turn `rows` in place so that all but the last are orthogonal to `direction`.

    This is a Householder reflection. Returns the row for `direction`.
    """
    last = len(direction) - 1
    own = _mix_rows(direction, rows)
    if last:
        change = own + np.copysign(1.0, direction[last]) * rows[last]
        scale = -1 / (1 + abs(direction[last]))
        # `dger` splits the rows among threads unlike `dgemv`, which spoils both caches.
        dgemm(scale, change[:, None], direction[None, :last], 1.0, rows[:last].T, overwrite_c=True)
    return own
