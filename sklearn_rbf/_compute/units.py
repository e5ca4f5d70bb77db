"""Many units at many points: activations, weighted sums and gradients, in bounded memory.

Large jobs run in the compiled loops and small ones on NumPy blocks. Only the size decides, never
what the process did before, so the same call always gives the same bits.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sklearn_rbf._compute.geometry import Geometry
from sklearn_rbf._compute.kernel import Kernel
from sklearn_rbf._compute.threads import row_blocks, serial_blas, thread_map
from sklearn_rbf._data import Array

# Loading numba takes most of a second, which a job of some milliseconds never repays.
COMPILED_PAIRS = 1_000_000
# A NumPy block and its temporaries stay in the second cache.
_NUMPY_BLOCK = 2**15
# A millisecond or so of work: enough to hide a thread's hand-over, and quick to interrupt.
_COMPILED_BLOCK = 2**20
# From this many features, a matrix product makes gradients faster than the fused loop does.
_PRODUCT_FEATURES = 16


@dataclass(frozen=True, eq=False)
class Units:
    """Radial units, in the same coordinates as the points `Z` that they are evaluated at.

    `spreads` is one number, one per unit, or one per unit and feature. A caller that makes many
    small calls gives their total number of point-unit pairs as `workload`, to earn compiled speed.
    """

    kernel: Kernel
    centers: Array
    spreads: Array | float
    workload: float = 0

    def __len__(self) -> int:
        return len(self.centers)

    def activations(self, Z: Array, *, out: Array | None = None, lower: bool = False) -> Array:
        """The (n_points, n_units) matrix; with `lower`, only its lower triangle need be filled."""
        result = np.zeros((len(Z), len(self))) if out is None else out
        if not self._compiles(Z):
            for block in row_blocks(len(Z), _NUMPY_BLOCK // max(len(self), 1)):
                stop = block.stop if lower else len(self)
                result[block, :stop] = self.value_at(self.scaled_distances(Z[block], stop))
            return result
        from sklearn_rbf._compute.loops import fill

        layout = self.compiled_layout("value")
        thread_map(
            lambda b: fill(_own(Z[b]), *layout, b.stop if lower else len(self), result[b]),
            self._compiled_blocks(Z),
        )
        return result

    def weighted_sum(self, Z: Array, weights: Array) -> Array:
        """`activations(Z) @ weights`, without the matrix."""
        result = np.zeros((len(Z), weights.shape[1]))
        if not self._compiles(Z):
            for block in row_blocks(len(Z), _NUMPY_BLOCK // max(len(self), 1)):
                result[block] = self.value_at(self.scaled_distances(Z[block])) @ weights
            return result
        from sklearn_rbf._compute.loops import add_sums

        layout, by_output = self.compiled_layout("value"), _own(weights.T)
        thread_map(
            lambda b: add_sums(_own(Z[b]), *layout, by_output, result[b]), self._compiled_blocks(Z)
        )
        return result

    def weighted_gradient(self, Z: Array, weights: Array) -> Array:
        """The gradient of `weighted_sum` at each point, as (n_points, n_outputs, n_features)."""
        return self._gradient(Z, _own(weights.T)[None])

    def pointwise_gradient(self, Z: Array, weights: Array) -> Array:
        """The gradient at `Z[i]` of its activations weighted by `weights[i]`, shaped like `Z`."""
        return self._gradient(Z, np.require(weights, float, ["C", "W"])[:, None])[:, 0]

    def scaled_distances(self, Z: Array, n_units: int | None = None) -> Array:
        """The profile's argument, `(distance / spread)**norm`, on NumPy."""
        return self._geometry.distances(Z, n_units)

    def value_at(self, q: Array) -> Array:
        return self.kernel.formula.value(q, self._parameter)

    def slope_at(self, q: Array) -> Array:
        return self.kernel.formula.slope(q, self._parameter)

    def chain_to_points(self, Z: Array, force: Array) -> Array:
        """Carry derivatives with respect to `scaled_distances` to the points, on NumPy.

        `force` is (n_points, n_outputs, n_units); the result is (n_points, n_outputs, n_features).
        """
        return self._geometry.chain(Z, force)

    def compiled_layout(self, part: str) -> tuple[Any, ...]:
        """The arguments that describe these units to a compiled loop, for "value" or "slope"."""
        from sklearn_rbf._compute.jit import profile_address

        address = profile_address(self.kernel.name, part)
        return *self._by_feature, self._geometry.norm, address, self._parameter

    def _gradient(self, Z: Array, weights: Array) -> Array:
        result = np.zeros((len(Z), weights.shape[1], Z.shape[1]))

        def weights_of(block: slice) -> Array:
            return weights[block] if len(weights) > 1 else weights

        if not len(self):
            return result
        compiles, is_product = self._compiles(Z), self._geometry.norm == 2
        if compiles and not (is_product and Z.shape[1] >= _PRODUCT_FEATURES):
            from sklearn_rbf._compute.loops import add_gradients

            layout = self.compiled_layout("slope")
            thread_map(
                lambda b: add_gradients(_own(Z[b]), *layout, weights_of(b), result[b]),
                self._compiled_blocks(Z),
            )
            return result

        def chain(block: slice) -> None:
            slopes = self._slopes(Z[block], compiles)
            result[block] = self.chain_to_points(Z[block], slopes[:, None] * weights_of(block))

        if compiles:
            with serial_blas():
                thread_map(chain, row_blocks(len(Z), 8 * _NUMPY_BLOCK // weights[0].size))
        else:
            width = len(self) * (1 if is_product else 1 + Z.shape[1] // 4)
            for block in row_blocks(len(Z), _NUMPY_BLOCK // width):
                chain(block)
        return result

    def _slopes(self, Z: Array, compiles: bool) -> Array:
        if not compiles:
            return self.slope_at(self.scaled_distances(Z))
        from sklearn_rbf._compute.loops import fill

        slopes = np.empty((len(Z), len(self)))
        fill(_own(Z), *self.compiled_layout("slope"), len(self), slopes)
        return slopes

    def _compiles(self, Z: Array) -> bool:
        pairs = max(len(Z) * len(self), self.workload)
        return pairs >= COMPILED_PAIRS and self.kernel.profile is None and len(self) > 0

    def _compiled_blocks(self, Z: Array) -> list[slice]:
        cost = (len(self) + 32) * (1 + Z.shape[1] // 16)  # a row's overhead is worth 32 units
        return row_blocks(len(Z), max(128, _COMPILED_BLOCK // cost))

    @cached_property
    def _parameter(self) -> float:
        return self.kernel.parameter(self.centers.shape[1])

    @cached_property
    def _geometry(self) -> Geometry:
        norm, spreads = self.kernel.formula.norm, np.asarray(self.spreads, dtype=float)
        if spreads.ndim < 2:
            spreads = np.full(len(self), spreads)[:, None]
        return Geometry(self.centers, spreads**-norm, norm)

    @cached_property
    def _by_feature(self) -> tuple[Array, Array, Array]:
        """The centres, stretch and scale of the compiled loops."""
        centers, factors = _own(self.centers.T), _own(self._geometry.factors.T)
        if self._geometry.is_stretched:
            return centers, factors, np.ones(len(self))
        return centers, np.empty((0, 0)), factors[0]


def _own(values: Array) -> Array:
    """A copy in the one form that the loops are compiled for."""
    return np.array(values, dtype=float, order="C")
