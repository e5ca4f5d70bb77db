"""The bordered systems of many patches at once. They have one size, so LAPACK gets stacks."""

import numpy as np

from sklearn_rbf._compute.threads import row_blocks
from sklearn_rbf._data import Array
from sklearn_rbf._methods.exact.solver import Unsolvable
from sklearn_rbf._network import HiddenLayer, PatchUnits

# Numbers in a stack of matrices: 4 MB.
_STACK = 2**19
# Squared sizes: monomials that a patch's sites cannot tell apart to 1e-6 are left out.
_TAIL_RANK = 1e-12
# A row with this much noise, against the kernel, has no say; more could overflow.
_MOST_NOISE = 1e50
# Noise at the level of the kernel's rounding. Among thousands of patches under a flat kernel, some
# would otherwise meet a pivot that is nearly zero by chance.
JITTER = 4e-15


def stacks(units: PatchUnits) -> list[Array]:
    count, size = units.members.shape
    return [np.arange(b.start, b.stop) for b in row_blocks(count, _STACK // size**2)]


class PatchSystems:
    """`[[H + diag(noise), Q], [Q', 0]]` for some patches, with `Q = monomials @ to_tail`.

    LU with pivoting takes any kernel and degree, and is as exact at the data as rounding lets.
    """

    def __init__(
        self,
        layer: HiddenLayer,
        units: PatchUnits,
        noise: Array,
        patch: Array,
        jitter: float = JITTER,
    ) -> None:
        self.members = units.members[patch]
        self.points = units.sites.take(self.members, axis=0)
        terms = units.monomials(self.points, patch)
        n_patches, size, n_terms = terms.shape
        self.matrices = np.empty((n_patches, size + n_terms, size + n_terms))
        H = units.profile(layer, self.points, patch, out=self.matrices)
        self.scale = scale = np.abs(H[:, -1]).max(axis=1, keepdims=True)
        scale[scale == 0] = 1.0
        diagonal = np.einsum("pii->pi", self.matrices)
        self._jitter = jitter * abs(H[0, 0, 0])
        diagonal[:, :size] += np.minimum(noise[self.members], _MOST_NOISE * scale) + self._jitter
        squares, directions = np.linalg.eigh(terms.mT @ terms)
        spanned = squares > _TAIL_RANK * squares[:, -1:]
        self.to_tail = (
            directions * (scale * spanned / np.sqrt(np.where(spanned, squares, 1)))[:, None]
        )
        self.border = terms @ self.to_tail
        self.matrices[:, :size, size:], self.matrices[:, size:, :size] = self.border, self.border.mT
        self.matrices[:, size:, size:] = 0
        diagonal[:, size:] = scale * ~spanned  # an unspanned term gets a weight of zero

    def fit(self, Y: Array) -> tuple[Array, Array, Array]:
        """The units' weights and the tails', by output, and the misses of the true equations."""
        n_patches, size, n_terms = self.border.shape
        targets = np.zeros((n_patches, size + n_terms, Y.shape[1]))
        own = Y.take(self.members, axis=0)
        level = own[:, :1] * (n_terms > 0)  # kept out of the solve, with its rounding
        targets[:, :size] = own - level
        solution = self.solve(targets)
        weights, tail_weights = solution[:, :size], self.to_tail @ solution[:, size:]
        tail_weights[:, :1] += level
        misses = self.matrices[:, :size] @ solution - targets[:, :size] - self._jitter * weights
        return weights.mT, tail_weights.mT, misses

    def solve(self, right: Array) -> Array:
        try:
            return np.linalg.solve(self.matrices.mT, right)  # symmetric, in LAPACK's order
        except np.linalg.LinAlgError:
            raise Unsolvable("has a singular matrix") from None
