"""Recursive least squares in information form, for several rates of forgetting at once.

Column 0 is the bias. Unlike the covariance form, this one cannot wind up in directions that the
stream has left, and removing a unit is exact.
"""

from dataclasses import dataclass, replace

import numpy as np

from sklearn_rbf._data import Array

# Of each diagonal entry: keeps the equations definite whatever the rounding of their sums.
_FLOOR = 1e-10


@dataclass(frozen=True, eq=False)
class FadingSums:
    """Sums over the rows so far, in which a row fades by `1/e` over each of the `horizons`."""

    horizons: Array
    products: Array  # (n_horizons, n_columns, n_columns): of the activations
    crossed: Array  # (n_horizons, n_columns, n_outputs): of the activations and the targets

    @classmethod
    def empty(cls, horizons: Array, n_columns: int, n_outputs: int) -> FadingSums:
        shape = len(horizons), n_columns
        return cls(horizons, np.zeros((*shape, n_columns)), np.zeros((*shape, n_outputs)))

    def with_rows(self, H: Array, Y: Array, weight: Array) -> FadingSums:
        fade = np.exp(-len(H) / self.horizons)[:, None, None]
        weighted = self._weighted(H, weight)
        products, crossed = fade * self.products + weighted @ H, fade * self.crossed + weighted @ Y
        return replace(self, products=products, crossed=crossed)

    def with_columns(self, mix: Array, H: Array, new: Array, Y: Array, weight: Array) -> FadingSums:
        """Add columns whose values at the latest rows are `new`.

        Earlier rows are gone. At those, the columns are taken to be `mix`es of the present ones.
        """
        rest = new - H @ mix
        weighted = self._weighted(rest, weight)
        with_old = weighted @ H
        across = mix.T @ self.products + with_old
        among = across @ mix + (with_old @ mix).transpose(0, 2, 1) + weighted @ rest
        products = np.block([[self.products, across.transpose(0, 2, 1)], [across, among]])
        crossed = np.concatenate([self.crossed, mix.T @ self.crossed + weighted @ Y], axis=1)
        return FadingSums(self.horizons, (products + products.transpose(0, 2, 1)) / 2, crossed)

    def take(self, columns: Array) -> FadingSums:
        products = self.products.take(columns, axis=1).take(columns, axis=2)
        return replace(self, products=products, crossed=self.crossed.take(columns, axis=1))

    def forgetting(self, horizons: Array, n_rows: int) -> FadingSums:
        """These unfaded sums over `n_rows`, as each of the `horizons` would hold them."""
        kept = np.minimum(horizons / n_rows, 1.0)[:, None, None]
        return FadingSums(horizons, kept * self.products, kept * self.crossed)

    def solve(self, alpha: float, H: Array, weight: Array) -> tuple[Array, Array]:
        """For each horizon, the ridge weights, and the leverages of the latest rows `H`."""
        sides = np.concatenate([self.crossed, self._weighted(H, weight)], axis=2)
        solved = np.linalg.solve(penalised(self.products, alpha), sides)
        weights, influence = np.split(solved, [self.crossed.shape[2]], axis=2)
        return weights.copy(), np.einsum("ij,hji->hi", H, influence)

    def _weighted(self, H: Array, weight: Array) -> Array:
        ages = np.arange(len(H))[::-1]
        return H.T * (weight * np.exp(-ages / self.horizons[:, None]))[:, None]


def penalised(products: Array, alpha: float) -> Array:
    """Products with `alpha` on the diagonal, but for the bias's entry."""
    result, units = products.copy(), np.arange(1, products.shape[-1])
    result[..., units, units] += alpha + _FLOOR * products[..., units, units]
    return result
