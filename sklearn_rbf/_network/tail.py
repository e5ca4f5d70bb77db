"""The polynomial tail."""

from dataclasses import dataclass
from functools import cache
from itertools import combinations_with_replacement
from math import comb
from typing import Annotated

import numpy as np

from sklearn_rbf._data import Array, moments

# Data thinner than this, relative to their extent, are flat: the rest is rounding, even float32's.
_FLAT = 1e-6


@dataclass(frozen=True, eq=False)
class Tail:
    """Monomials up to `degree` in `(z - shift) @ basis`; the constant comes first."""

    degree: Annotated[int, "degree"]
    shift: Annotated[Array, "finite mapped"]
    basis: Annotated[Array, "finite mapped directions"]

    @classmethod
    def constant(cls, present: bool = True) -> Tail:
        """The bias alone, or no tail at all."""
        return cls(0 if present else -1, np.empty(0), np.empty((0, 0)))

    @classmethod
    def spanning(cls, Z: Array, degree: int) -> Tail:
        """The tail in the directions that the points span, so that it is level in the others."""
        if degree < 1:
            return cls.constant(degree == 0)
        shift, deviation = moments(Z, np.ones(len(Z)))
        scale = np.divide(1, deviation, out=np.zeros_like(deviation), where=deviation > 0)
        _, sizes, directions = np.linalg.svd((Z - shift) * scale, full_matrices=False)
        spanned = sizes > _FLAT * sizes[0]
        basis = scale[:, None] * directions[spanned].T * (np.sqrt(len(Z)) / sizes[spanned])
        return cls(degree, shift, basis)

    def __len__(self) -> int:
        return comb(self.basis.shape[1] + self.degree, self.degree) if self.degree >= 0 else 0

    def matrix(self, Z: Array) -> Array:
        """The (n_points, n_terms) values of the monomials."""
        if self.degree < 1:
            return np.ones((len(Z), len(self)))
        return self._padded(Z)[:, self._factors()].prod(axis=2)

    def gradient(self, Z: Array, weights: Array) -> Array:
        """The gradient of `matrix(Z) @ weights`, as (n_points, n_outputs, n_features)."""
        if self.degree < 1:
            return np.zeros((len(Z), weights.shape[1], Z.shape[1]))
        padded, factors = self._padded(Z), self._factors()
        directions = np.vstack([np.zeros(Z.shape[1]), self.basis.T])
        gradient = np.zeros((len(Z), weights.shape[1], Z.shape[1]))
        for place in range(self.degree):  # the product rule
            others = padded[:, np.delete(factors, place, axis=1)].prod(axis=2)
            change = weights[:, :, None] * directions[factors[:, place], None]
            gradient += np.tensordot(others, change, axes=1)
        return gradient

    def _padded(self, Z: Array) -> Array:
        return np.hstack([np.ones((len(Z), 1)), (Z - self.shift) @ self.basis])

    def _factors(self) -> Array:
        return _monomial_factors(self.basis.shape[1], self.degree)


@cache
def _monomial_factors(n_directions: int, degree: int) -> Array:
    """Each monomial as `degree` column numbers, where column 0 holds ones."""
    return np.array(list(combinations_with_replacement(range(n_directions + 1), degree)))
