"""What kriging says that a unit on every sample cannot know, up to one common factor."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated

import numpy as np
from scipy.spatial import KDTree

from sklearn_rbf._compute.interpolation import InterpolationSystem
from sklearn_rbf._compute.kernel import Kernel
from sklearn_rbf._compute.memory import require_memory
from sklearn_rbf._compute.threads import row_blocks, serial_blas, thread_map
from sklearn_rbf._compute.triangles import diagonal_of
from sklearn_rbf._data import Array, WithoutCaches
from sklearn_rbf._network.layer import HiddenLayer
from sklearn_rbf._network.tail import Tail

# Activations in a block of variances: 16 MB, yet enough rows for BLAS to run at speed.
_BLOCK = 2**21
# Far sites are screened by near ones, so a cell of sites needs only a ring of others round it.
# A few from all over tell of the trend.
_CELL, _RING, _FAR = 64, 192, 32
# The neighbours that a covariance between many places is worked out from, in all.
_JOINT_SITES = 4000
# Of the kernel's size: what a variance loses to cancellation, and noise that hides any rounding.
_ROUNDING, _NUGGETS = 1e-14, (0.0, 1e-13, 1e-10, 1e-6)


@dataclass(frozen=True, eq=False)
class Posterior(WithoutCaches):
    """A Gaussian process with the layer's kernel, observed at its centres with this noise.

    It is factored on first use, and the factor is never stored.
    """

    layer: Annotated[HiddenLayer, "layer sites features mapped"]
    degree: Annotated[int, "degree"]
    noise: Annotated[Array, "nonnegative sites"]
    is_local: bool = False  # whether only near sites count, because all are too many to factor

    def variances(self, X: Array) -> Array:
        """Of the noise-free function at each row."""
        Z, variances = self.layer.input_map(X), np.empty(len(X))
        if self.is_local:

            def measure(part: tuple[Array, Array]) -> None:
                variances[part[0]] = _variances(*self.factored(part[1]), Z[part[0]])

            with serial_blas():
                thread_map(measure, list(self.neighbourhoods(Z)))
        else:
            variances = _variances(*self._whole, Z)
        # What rounding hides is unknown, not zero, except at a site.
        if (is_lost := variances < _ROUNDING * self._size).any():
            gaps = self._tree.query(Z[is_lost])[0]
            variances[is_lost] = _ROUNDING * self._size * (gaps / (gaps + self._spacing)) ** 2
        return variances

    def correlations(self, X: Array) -> Array:
        """Between the function's values at the rows."""
        require_memory(
            8.0 * len(X) * (3 * len(X) + 3 * len(self.noise[:_JOINT_SITES])),
            f"The covariance of {len(X):,} rows",
            "Ask for fewer rows at a time, or use return_std.",
        )
        Z = self.layer.input_map(X)
        if self.is_local:
            count = min(_JOINT_SITES // len(Z) + 1, _RING, len(self.noise))
            system, tail = self.factored(np.unique(self._tree.query(Z, count)[1]))
        else:
            system, tail = self._whole
        covariances = system.covariances(Z, tail.matrix(Z))
        # Twice what rounding can take away, so that the result stays positive definite.
        diagonal_of(covariances)[:] += 2 * _ROUNDING * self._size
        deviations = np.sqrt(np.abs(covariances.diagonal()))
        return (covariances / deviations / deviations[:, None]).clip(-1, 1)

    def neighbourhoods(self, Z: Array) -> Iterator[tuple[Array, Array]]:
        """The points whose nearest site is in one cell, and the sites that count there."""
        tree = self._tree
        cell = self._cells[tree.query(Z)[1]]
        order = cell.argsort(kind="stable")
        for points in np.split(order, np.flatnonzero(np.diff(cell[order])) + 1):
            own = tree.indices[cell[points[0]] * _CELL :][:_CELL]
            # A cell of the tree's order may be in two pieces, so each site has a part of the ring.
            near = tree.query(tree.data[own[::8]], min(_RING // 3, tree.n))[1]
            yield points, np.union1d(own, np.r_[near.ravel(), tree.indices[:: tree.n // _FAR + 1]])

    def factored(self, sites: Array | slice) -> tuple[InterpolationSystem, Tail]:
        """The system of some sites. A Gaussian stands in for a kernel that is no covariance."""
        units = replace(self.layer.units, centers=self.layer.units.centers[sites])
        if not units.kernel.formula.definite:
            units = replace(units, kernel=Kernel("gaussian"))
        tail = Tail.spanning(units.centers, max(self.degree, units.kernel.formula.min_degree))
        terms = tail.matrix(units.centers)
        for nugget in _NUGGETS:
            system = InterpolationSystem(units, terms, self.noise[sites] + nugget * self._size)
            if system.ok:
                return system, tail
        return InterpolationSystem(units, terms, self.noise[sites] + self._size, pivoted=True), tail

    @cached_property
    def _whole(self) -> tuple[InterpolationSystem, Tail]:
        require_memory(
            8.0 * len(self.noise) ** 2,
            f"Kriging on {len(self.noise):,} rows",
            "Fit with max_centers, or predict without error bars.",
        )
        return self.factored(slice(None))

    @cached_property
    def _size(self) -> float:
        units = self.layer.units
        return float(np.abs(units.activations(units.centers[:1])).max()) or 1.0

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.layer.units.centers)

    @cached_property
    def _cells(self) -> Array:
        return self._tree.indices.argsort() // _CELL

    @cached_property
    def _spacing(self) -> float:
        gaps = self._tree.query(self._tree.data[:_CELL], [2])[0]
        return float(np.nan_to_num(np.median(gaps), posinf=1.0)) or 1.0


def _variances(system: InterpolationSystem, tail: Tail, Z: Array) -> Array:
    blocks = row_blocks(len(Z), _BLOCK // max(system.freedom, 1))
    return np.concatenate([system.variances(Z[b], tail.matrix(Z[b])) for b in blocks])
