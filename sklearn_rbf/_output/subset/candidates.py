"""Candidate units and their targets, as columns and as the columns' products.

Rows are weighted by their share of the total weight, so errors are weighted means, and a penalty
is `alpha` over the total weight. Centring the columns is the same as a free, unpenalised bias.
Products make a step's cost free of the number of rows, but square the condition number.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg.blas import dgemm

from sklearn_rbf._compute.lapack import add_gram
from sklearn_rbf._compute.threads import Progress, row_blocks
from sklearn_rbf._compute.triangles import mirror
from sklearn_rbf._data import Array
from sklearn_rbf._network import HiddenLayer

# The largest candidate matrix that is held whole is this many squared: 288 MB.
WHOLE_MATRIX = 6000
# Up to this many candidates, all their products cost less than a hundred steps on the columns.
FEW_CANDIDATES = 2000
# Of the largest variance: products keep no digits below this, so it is the least penalty.
RESOLUTION = 1e-12
# Activations are known to a few hundred roundings, once centred and summed.
_ROUNDING = 1e-13
# 32 MB of activations at a time keep the matrix product at full speed, and 134 MB are kept.
_BLOCK, _KEPT = 2**22, 2**24


@dataclass(frozen=True, eq=False)
class Candidates:
    """Approximate `Y` at the mapped points `Z` with some of the layer's units and a bias."""

    layer: HiddenLayer
    Z: Array
    Y: Array
    share: Array  # of each row in the total weight
    steps: Progress = iter

    def __len__(self) -> int:
        return len(self.layer)

    def subset(self, units: list[int]) -> Candidates:
        """The same targets with these candidates alone, numbered in this order."""
        return replace(self, layer=self.layer.take(units))

    def needs_columns(self, penalty: float) -> bool:
        """Whether they are the faster form, or the only accurate one, and there is room."""
        if self.H.shape[1] < len(self.Z):
            return False
        return len(self) > FEW_CANDIDATES or bool(penalty < 10 * RESOLUTION * self.variances.mean())

    def least_penalty(self, penalty: float) -> float:
        """What the penalty must be raised to, where a unit is constant or a sum of the others."""
        least = (_ROUNDING * np.abs(self.means).max()) ** 2 + 1e-200
        if not self.needs_columns(penalty):
            least = max(least, RESOLUTION * self.gram.diagonal().max())
        return max(penalty, float(least))

    @cached_property
    def H(self) -> Array:
        """(n_candidates, n_rows) activations, neither weighted nor centred; or the first rows'."""
        is_whole = len(self) * len(self.Z) <= WHOLE_MATRIX**2
        return self.activations(slice(None if is_whole else _KEPT // len(self)))

    def activations(self, rows: slice) -> Array:
        units, Z = self.layer.units, self.Z[rows]
        if np.ndim(units.spreads):
            return np.ascontiguousarray(units.activations(Z).T)
        # With one spread, rows and centres can change places, which saves a transposition.
        return replace(units, centers=Z).activations(units.centers)

    @cached_property
    def means(self) -> Array:
        return np.sum([np.einsum("ji,i->j", H, self.share[b]) for b, H in self._blocks()], axis=0)

    @cached_property
    def variances(self) -> Array:
        squares = [np.einsum("ji,ji,i->j", H, H, self.share[b]) for b, H in self._blocks()]
        return np.maximum(np.sum(squares, axis=0) - self.means**2, 0.0)

    @cached_property
    def target_means(self) -> Array:
        return np.einsum("i,io->o", self.share, self.Y)

    @cached_property
    def targets(self) -> Array:
        """(n_outputs, n_rows), centred and weighted."""
        return (self.Y - self.target_means).T * np.sqrt(self.share)

    @cached_property
    def gram(self) -> Array:
        """Each candidate's covariances with the candidates and then the targets."""
        own, crossed = np.zeros((len(self),) * 2), np.zeros((len(self), len(self.targets)))
        for rows, H in self._blocks():
            H = H - self.means[:, None]
            H *= np.sqrt(self.share[rows])
            add_gram(own.T, H.T)
            crossed += dgemm(1.0, H.T, self.targets[:, rows].T, trans_a=True)
        return np.hstack([mirror(own), crossed])

    def _blocks(self) -> Iterator[tuple[slice, Array]]:
        for rows in self.steps(row_blocks(len(self.Z), _BLOCK // len(self))):
            yield rows, self.H[:, rows] if rows.stop <= self.H.shape[1] else self.activations(rows)
