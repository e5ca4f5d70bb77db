"""A unit of spread one on every point of many small blocks, each of which sees only its own.

A whole stack of blocks goes through each call, since threads that come back to Python after every
block spend their time waiting for the GIL.
"""

from functools import cached_property

import numpy as np
from scipy.spatial.distance import pdist, squareform

from sklearn_rbf._compute.kernel import Kernel
from sklearn_rbf._compute.lapack import times_symmetric
from sklearn_rbf._compute.triangles import diagonal_of, mirror
from sklearn_rbf._compute.units import compiles
from sklearn_rbf._data import Array


class BlockUnits:
    """`Z` is (n_blocks, size, n_features), and matrices are lower triangles in a like stack.

    `workload` is as in `Units`.
    """

    def __init__(self, kernel: Kernel, Z: Array, workload: float) -> None:
        self._kernel, self._Z, self._norm = kernel, np.ascontiguousarray(Z), kernel.formula.norm
        self._parameter = kernel.parameter(Z.shape[2])
        self._compiles = compiles(kernel, workload, Z.shape[2])

    def fill(self, out: Array, part: str = "value") -> Array:
        """With each unit's "value" or "slope" at each point."""
        if self._compiles:
            from sklearn_rbf._compute import jit, loops

            address, panels = jit.profile_address(self._kernel.name, part), loops.as_panels(self._Z)
            loops.sweep_triangles(self._Z, panels, self._norm, address, self._parameter, out)
            return out
        profile = getattr(self._kernel.formula, part)
        for matrix, q in zip(out, self._distances):
            matrix[:] = squareform(profile(q, self._parameter), checks=False)
        diagonal_of(out)[:] = profile(np.zeros(1), self._parameter)
        return out

    def gradient(self, G: Array, spare: Array) -> Array:
        """Of the sum of the values times the symmetric `G`, by the points. It uses both up."""
        Z, force = self._Z, np.multiply(G, self.fill(spare, "slope"), out=G)
        diagonal_of(force)[:] = 0
        if self._norm == 2:
            Z = Z - Z[:, :1]
            sums = times_symmetric(np.dstack([Z, np.ones(Z.shape[:2])]).mT, force.mT).mT
            return 4 * (sums[:, :, -1:] * Z - sums[:, :, :-1])
        by_feature, pulls = Z.mT.copy(), np.zeros(Z.mT.shape)
        if self._compiles:
            from sklearn_rbf._compute.loops import signed_pairs

            signed_pairs(by_feature, force, pulls)
            return 2 * pulls.mT
        force, ones = mirror(force), np.ones(Z.shape[1])
        for f, z in enumerate(by_feature.swapaxes(0, 1)):
            ahead = np.multiply(force, z[:, :, None] > z[:, None], out=spare)
            pulls[:, f] = ahead @ ones - ones @ ahead
        return 2 * pulls.mT

    @cached_property
    def _distances(self) -> list[Array]:
        return [pdist(own, "sqeuclidean" if self._norm == 2 else "cityblock") for own in self._Z]
