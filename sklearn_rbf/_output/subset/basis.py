"""An orthonormal basis of the chosen units, kept up to date as units come and go.

The penalty stands as `sqrt(alpha) I` under the candidates, so "error" here is the penalised one.
The candidates are never deflated: a step changes their norms and correlations by one rank.
"""

from abc import ABC, abstractmethod

import numpy as np
from scipy.linalg.blas import dgemm, dgemv

from sklearn_rbf._data import Array

# Gains this close are tied and the first candidate wins, so that rounding decides nothing.
_TIE = 1e-7


class Basis(ABC):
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
        own = mix_rows(self._own_direction(unit), self._frame)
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
        self._account(self._reflect(direction), 1.0)
        self._least[unit] = self._floor[unit]
        mixes = self._frame[:last, self._mixes]
        mixes[:, place] = mixes[:, last]
        mixes[:, last] = 0.0
        self.chosen[place] = self.chosen[last]
        self.chosen.pop()

    @abstractmethod
    def _new_direction(self, unit: int) -> tuple[Array, float]:
        """The frame's row for a candidate's part outside the basis, and that part's length."""

    def _reflect(self, direction: Array) -> Array:
        return reflect_out(direction, self._frame)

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


def mix_rows(shares: Array, rows: Array) -> Array:
    """`shares @ rows[:len(shares)]`. The hot loops use SciPy's BLAS alone: one thread pool."""
    return dgemv(1.0, rows[: len(shares)].T, shares) if len(shares) else np.zeros(rows.shape[1])


def reflect_out(direction: Array, rows: Array) -> Array:
    """Turn `rows` in place so that all but the last are orthogonal to `direction`.

    This is a Householder reflection. Returns the row for `direction`.
    """
    last = len(direction) - 1
    own = mix_rows(direction, rows)
    if last:
        change = own + np.copysign(1.0, direction[last]) * rows[last]
        scale = -1 / (1 + abs(direction[last]))
        # `dger` splits the rows among threads unlike `dgemv`, which spoils both caches.
        dgemm(scale, change[:, None], direction[None, :last], 1.0, rows[:last].T, overwrite_c=True)
    return own
