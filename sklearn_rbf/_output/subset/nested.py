"""The fits on the first 1, 2, 3, ... of some ordered units, all from one triangular factor."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from scipy.linalg.blas import dgemm, dtrmm, dtrsm
from scipy.linalg.lapack import dtrtri

from sklearn_rbf._data import Array, Rows
from sklearn_rbf._network import HiddenLayer
from sklearn_rbf._output.holdout import LeftOut, groups_left_out, left_out_of_ridge
from sklearn_rbf._output.subset.candidates import Candidates


class NestedFits:
    def __init__(self, candidates: Candidates, units: list[int], penalty: float) -> None:
        self.candidates, self.units, self.penalty = candidates, list(units), penalty
        self._R, self._along, self._left = candidates.factor(self.units, penalty)
        self.penalised_error = float(self._left.sum())

    def __len__(self) -> int:
        return len(self.units)

    @property
    def layer(self) -> HiddenLayer:
        return self.candidates.problem.with_units(self.units).layer

    def errors(self) -> Array:
        """The squared error after each unit, without the penalty, summed over the outputs."""
        return self.errors_by_output.sum(axis=1)

    @cached_property
    def errors_by_output(self) -> Array:
        errors = np.tile(self._left, (len(self), 1))
        errors[:-1] += (self._along[:0:-1] ** 2).cumsum(axis=0)[::-1]
        if self.penalty:
            inverse = self._inverse * self.penalty**0.5
            for error, along in zip(errors.T, self._along.T):
                error -= ((inverse * along).cumsum(axis=1) ** 2).sum(axis=0)
        return np.maximum(errors, 0.0)

    def weights(self) -> tuple[Array, Array]:
        """The weights of all the units, and the bias."""
        weights = dtrsm(1.0, self._R, self._along)
        means = self.candidates.means[self.units]
        return weights, self.candidates.problem.target_means - means @ weights

    def left_out(
        self, sizes: Sequence[int], rows: Rows, optimism: Array | float = 0
    ) -> Iterator[LeftOut]:
        """For the problem's first `rows`, for each of the increasing `sizes`.

        The formula is exact for units that were fixed beforehand. A unit that was picked for its
        fit to these rows follows them more closely than its leverage shows: `optimism` is that
        extra influence, as a multiple of the leverage. Outputs that share the pick share it too.
        """
        problem, units, n_rows = self.candidates.problem, self.units[: sizes[-1]], len(rows)
        H = self.candidates.activations(units, n_rows)
        H -= self.candidates.means[units, None]
        directions = _times_triangle(H, self._inverse[: len(units), : len(units)])
        Y, share = problem.Y[:n_rows], problem.share[:n_rows]
        residual, leverage, done = Y - problem.target_means, np.zeros(len(Y)), 0
        optimism = optimism / Y.shape[1] ** 0.5
        for size in sizes:
            new = directions[done:size]
            residual -= _combined(new, self._along[done:size])
            leverage += share * np.einsum("ki,ki->i", new, new)
            missed = residual * (1 + optimism * leverage)[:, None]
            if rows.is_grouped:
                F = (
                    np.vstack([np.ones(n_rows), directions[:size]]).T
                    * np.sqrt(share / rows.weight)[:, None]
                )
                yield groups_left_out(rows, missed, F)
            else:
                yield left_out_of_ridge(missed, share + leverage)
            done = size

    @cached_property
    def _inverse(self) -> Array:
        return dtrtri(self._R)[0]


def _combined(rows: Array, shares: Array) -> Array:
    """`rows.T @ shares` on SciPy's BLAS, whose threads NumPy's would have to wait for."""
    if rows.strides[0] < rows.strides[1]:
        return dgemm(1.0, rows, shares, trans_a=True)
    return dgemm(1.0, rows.T, shares)


def _times_triangle(H: Array, upper: Array) -> Array:
    """`upper.T @ H`, in the place of `H` whichever its order."""
    if H.flags.f_contiguous:
        return dtrmm(1.0, upper, H, trans_a=True, overwrite_b=True)
    return dtrmm(1.0, upper, H.T, side=True, overwrite_b=True).T
