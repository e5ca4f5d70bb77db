"""The fits on the first 1, 2, 3, ... of some ordered units, all from one triangular factor."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg.blas import dgemm, dtrmm, dtrsm

from sklearn_rbf._compute.lapack import invert_triangle
from sklearn_rbf._compute.triangles import with_rows
from sklearn_rbf._data import Array, Rows
from sklearn_rbf._network import HiddenLayer
from sklearn_rbf._output.holdout import LeftOut, groups_left_out, left_out_of_ridge
from sklearn_rbf._output.subset.basis import Basis, ColumnBasis, ProductBasis, own_factor
from sklearn_rbf._output.subset.candidates import Candidates


@dataclass(frozen=True, eq=False)
class NestedFits:
    candidates: Candidates
    units: list[int]
    penalty: float

    def __len__(self) -> int:
        return len(self.units)

    def of(self, units: Sequence[int]) -> NestedFits:
        return replace(self, units=list(units))

    def basis(self, capacity: int, *, bias: bool = True) -> Basis:
        """Of these units, with room for `capacity`; with `bias`, that is fitted already."""
        kind = ColumnBasis if self.candidates.needs_columns(self.penalty) else ProductBasis
        basis = kind(self.candidates, self.penalty, capacity, bias)
        if self.units:
            basis.start_with(self.units)
        return basis

    @property
    def layer(self) -> HiddenLayer:
        return self.candidates.subset(self.units).layer

    @property
    def penalised_error(self) -> float:
        return float(self._factor[2].sum())

    @cached_property
    def errors(self) -> Array:
        """Each output's squared error after each unit, without the penalty."""
        _, along, left = self._factor
        errors = np.tile(left, (len(self), 1))
        errors[:-1] += (along[:0:-1] ** 2).cumsum(axis=0)[::-1]
        if self.penalty:  # each unit adds a row and a column to a quadratic form
            form = dgemm(self.penalty, self._inverse, self._inverse, trans_a=True)
            added = dtrmm(2.0, form, along, lower=True) - form.diagonal()[:, None] * along
            errors -= (along * added).cumsum(axis=0)
        return np.maximum(errors, 0.0)

    def weights(self) -> tuple[Array, Array]:
        """The weights of all the units, and the bias."""
        weights = dtrsm(1.0, *self._factor[:2])
        return weights, self.candidates.target_means - self.candidates.means[self.units] @ weights

    def left_out(
        self, sizes: Sequence[int], rows: Rows, optimism: Array | float = 0
    ) -> Iterator[LeftOut]:
        """For the candidates' first `rows`, for each of the increasing `sizes`.

        The formula is exact for units that were fixed beforehand. A unit that was picked for its
        fit to these rows follows them more closely than its leverage shows: `optimism` is that
        extra influence, as a multiple of the leverage. Outputs that share the pick share it too.
        """
        own, units, n = self.candidates, self.units[: sizes[-1]], len(rows)
        H = own.H[units, :n] if n <= own.H.shape[1] else own.subset(units).activations(slice(n))
        H -= own.means[units, None]
        inverse, along = self._inverse[: len(units), : len(units)], self._factor[1]
        directions = dtrmm(1.0, inverse, H.T, side=True, overwrite_b=True)
        share, residual, leverage = own.share[:n], own.Y[:n] - own.target_means, np.zeros(n)
        optimism = optimism / own.Y.shape[1] ** 0.5
        for done, size in zip([0, *sizes], sizes):
            new = directions[:, done:size]
            residual -= dgemm(1.0, new, along[done:size])
            leverage += share * np.einsum("ik,ik->i", new, new)
            missed = residual * (1 + optimism * leverage)[:, None]
            if rows.is_grouped:
                F = np.column_stack([np.ones(n), directions[:, :size]])
                yield groups_left_out(rows, missed, F * np.sqrt(share / rows.weight)[:, None])
            else:
                yield left_out_of_ridge(missed, share + leverage)

    @cached_property
    def _factor(self) -> tuple[Array, Array, Array]:
        """The ordered units' triangular factor, and each target's coordinates and error."""
        own, units, count = self.candidates, self.units, len(self)
        penalty = own.least_penalty(self.penalty)
        if own.needs_columns(self.penalty):
            H = (own.H[units] - own.means[units, None]) * np.sqrt(own.share)
            damping = np.zeros((count + 1, count + len(own.targets)))
            np.fill_diagonal(damping[:count], penalty**0.5)
            R = with_rows(damping, np.vstack([H, own.targets]).T)
            return R[:count, :count], R[:count, count:], R[count, count:] ** 2
        products = own.gram.take(units, axis=0)
        R = own_factor(products, units, penalty)
        along = dtrsm(1.0, R, products[:, len(own) :], trans_a=True)
        left = np.einsum("oi,oi->o", own.targets, own.targets) - (along**2).sum(axis=0)
        return R, along, np.maximum(left, 0)

    @cached_property
    def _inverse(self) -> Array:
        invert_triangle(inverse := np.array(self._factor[0], order="F"))
        return inverse
