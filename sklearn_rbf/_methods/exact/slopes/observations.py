"""Values and slopes as the equations of one system (Hermite interpolation).

Each slope adds an equation, and a unit that is the kernel's derivative. With `r = z - z'`,
`q = |r|**2`, and a direction `u` at `z` or `v` at `z'`, the kernel's derivatives are

    along u:  2 phi'(q) r.u        along both:  -2 phi'(q) u.v - 4 phi''(q) (r.u) (r.v)
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sklearn_rbf._compute.kernel import Kernel
from sklearn_rbf._compute.threads import row_blocks
from sklearn_rbf._compute.units import Units
from sklearn_rbf._data import Array, Rows, moments
from sklearn_rbf._network import InputMap, Tail

# A block of the matrix and its temporaries stay in the second cache.
_BLOCK = 2**15
# An imaginary step gives a derivative with no cancellation.
_STEP = 1e-30


@dataclass(frozen=True, eq=False, kw_only=True)
class SlopedRows(Rows):
    slopes: Array  # (n, n_outputs, n_features): the weighted mean of the rows merged into each
    slope_weight: Array  # shaped alike; 0 where there is no slope

    of = Rows.of  # type: ignore[assignment]  # a pickle compares with rows that have no slopes

    @classmethod
    def merged(cls, rows: Rows, site: Array, gradients: Array, weight: Array) -> SlopedRows:
        """From each given row's `site` among the prepared rows, slopes (or NaN) and weight."""
        given = weight[:, None, None] * ~np.isnan(gradients)
        total, sums = np.zeros((2, len(rows), *gradients.shape[1:]))
        np.add.at(total, site, given)
        np.add.at(sums, site, given * np.nan_to_num(gradients))
        return cls(*rows.columns, slopes=sums / np.where(total > 0, total, 1), slope_weight=total)

    def take(self, index: Array | slice) -> SlopedRows:
        columns = super().take(index).columns
        return SlopedRows(
            *columns, slopes=self.slopes[index], slope_weight=self.slope_weight[index]
        )

    @cached_property
    def lengths(self) -> Array:
        """A step along each feature, which turns its slopes into y's units."""
        deviation = self.x_moments[1]
        usual = np.median(deviation[deviation > 0]) if deviation.any() else 1.0
        return np.where(deviation > 0, deviation, usual)

    @cached_property
    def y_moments(self) -> tuple[Array, Array]:
        """On a surface with its normals y is constant, and only the slopes show its scale."""
        mean, deviation = moments(self.Y, self.weight)
        rise = np.abs(self.slopes * self.lengths).max(axis=(0, 2))
        deviation = np.maximum(deviation, rise / len(self))
        return mean, np.where(deviation > 0, deviation, 1.0)


@dataclass(frozen=True, eq=False)
class Observations:
    """The equations of outputs that lack the same slopes. Each site's value comes first."""

    outputs: Array
    site: Array
    feature: Array  # -1 for a value
    weight: Array
    targets: Array  # (n_equations, n_outputs), where a slope is the rise over its feature's length
    points: Array  # (n_sites, n_mapped)
    directions: Array  # (n_equations, n_mapped): that length, mapped; 0 for a value

    @classmethod
    def of(cls, rows: SlopedRows, input_map: InputMap, lengths: Array) -> Iterator[Observations]:
        points, n = input_map(rows.X), len(rows)
        axes = input_map.linear if input_map.linear.ndim == 2 else np.diag(input_map.linear)
        steps = np.tile(lengths, (n, 1))
        if input_map.warp:
            steps *= input_map.warp.derivative(rows.X - input_map.offset)
        patterns, pattern = np.unique(rows.slope_weight, axis=1, return_inverse=True)
        for k, weight in enumerate(patterns.swapaxes(0, 1)):
            outputs, (site, feature) = np.flatnonzero(pattern == k), weight.nonzero()
            rises = rows.slopes[site, :, feature] * lengths[feature, None]
            yield cls(
                outputs,
                np.r_[:n, site],
                np.r_[np.full(n, -1), feature],
                np.r_[rows.weight, weight[site, feature] / lengths[feature] ** 2],
                np.vstack([rows.Y, rises])[:, outputs],
                points,
                np.vstack([0 * points, steps[site, feature, None] * axes[feature]]),
            )

    def mapped(self, linear: Array) -> Observations:
        return replace(self, points=self.points @ linear, directions=self.directions @ linear)

    @property
    def reach(self) -> Array:
        """Points that span the directions in which something is known."""
        return self.points[self.site] + self.directions

    def terms(self, tail: Tail) -> Array:
        """The tail's, in each equation."""
        n = len(self.points)
        slopes = tail.gradient(self.points, np.eye(len(tail)))[self.site[n:]]
        return np.vstack([tail.matrix(self.points), np.vecdot(slopes, self.directions[n:, None])])

    def matrix(self, kernel: Kernel) -> Array:
        """For units of spread one."""
        units = Units(kernel, self.points, 1.0)
        n, q = len(units), units.geometry.distances(self.points)
        slope, bend, site = 2 * units.slope_at(q), 4 * units.bend_at(q), self.site[n:]
        U, along = self.directions[n:], self._along()[n:]
        A = np.empty((len(self.site),) * 2)
        A[:n, :n], A[n:, :n] = units.value_at(q), slope[site] * along
        A[:n, n:] = A[n:, :n].T
        for b in row_blocks(len(site), _BLOCK // len(A)):
            both = (bend[site[b]] * along[b])[:, site] * along[:, site[b]].T
            A[n:, n:][b] = both - slope[site[b]][:, site] * (U[b] @ U.T)
        return A

    def pull_back(self, kernel: Kernel, G: Array) -> Array:
        """From a symmetric gradient at `matrix`, that at a matrix that `mapped` applies next."""
        Z, U, along = self.points, self.directions, self._along()
        units = Units(kernel, Z, 1.0)
        n, q, sites = len(Z), units.geometry.distances(Z), np.ix_(self.site, self.site)
        slope, bend = 2 * units.slope_at(q), 4 * units.bend_at(q)
        third = 4 * units.bend_at(q + 1j * _STEP).imag / _STEP * (q > 0)
        by_site = np.eye(n)[self.site]  # sums over each site's equations
        crossed = (G * along[:, self.site].T) @ by_site
        to_along = 2 * (slope[self.site] * G[:, :n] + bend[self.site] * crossed)
        to_q = slope * G[:n, :n] + bend * (by_site.T @ (2 * G[:, :n] * along))
        to_q -= bend * (by_site.T @ (G * (U @ U.T)) @ by_site)
        to_q += 2 * third * (by_site.T @ (along * crossed))
        to_q = (to_q + to_q.T) / 2
        # Each of these is a gradient with respect to the inner product of the mapped space.
        to_product = Z.T @ (to_q.sum(axis=1)[:, None] * Z - to_q @ Z)
        to_product += U.T @ (to_along.sum(axis=1)[:, None] * Z[self.site] - to_along @ Z)
        to_product -= U.T @ (G * slope[sites]) @ U
        return to_product + to_product.T

    def _along(self) -> Array:
        """`r.u` from each site to each equation."""
        heights = self.directions @ self.points.T
        return heights[np.arange(len(heights)), self.site, None] - heights
