"""Many units at many points: activations, weighted sums and gradients, in bounded memory.

Large jobs run in the compiled loops and small ones on NumPy blocks. Only the size decides, never
what the process did before, so the same call always gives the same bits.
"""

from collections.abc import Callable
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
# From this many features times outputs, a matrix product makes gradients faster than the loop does.
_PRODUCT_COLUMNS = 12
# Rows in a strip of a symmetric product, and the strips whose sums wait to be added in order.
_STRIP, _STRIPS = 256, 16
_GRADIENT_COST = 3  # in evaluations
# A unit that fades has vanished this many spreads away, and squares overflow beyond the second.
_FADED, _FARTHEST = 1e100, 1e152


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
        Z, result = self.within_reach(Z), np.zeros((len(Z), len(self))) if out is None else out
        if not self._compiles(Z):
            for block in row_blocks(len(Z), _NUMPY_BLOCK // max(len(self), 1)):
                stop = block.stop if lower else len(self)
                result[block, :stop] = self.value_at(self.geometry.distances(Z[block], stop))
            return result
        from sklearn_rbf._compute.loops import fill

        layout = self.compiled_layout("value")
        thread_map(
            lambda b: fill(_plain(Z[b]), layout, b.stop if lower else len(self), result[b]),
            self._compiled_blocks(Z),
        )
        return result

    def weighted_sum(self, Z: Array, weights: Array) -> Array:
        """`activations(Z) @ weights`, without the matrix."""
        Z, result = self.within_reach(Z), np.zeros((len(Z), weights.shape[1]))
        if not self._compiles(Z):
            for block in row_blocks(len(Z), _NUMPY_BLOCK // max(len(self), 1)):
                result[block] = self.value_at(self.geometry.distances(Z[block])) @ weights
            return result
        from sklearn_rbf._compute.loops import add_sums

        layout, by_output, none = self.compiled_layout("value"), _plain(weights.T), np.empty((0, 0))
        thread_map(
            lambda b: add_sums(_plain(Z[b]), layout, by_output, result[b], none),
            self._compiled_blocks(Z),
        )
        return result

    def sum_at_centers(self, weights: Array) -> Array:
        """`weighted_sum` at the centres, where one spread lets each pair serve both ways."""
        if not self._compiles(self.centers):
            return self.weighted_sum(self.centers, weights)
        from sklearn_rbf._compute.loops import add_sums

        (centers, stretch, scale, *rest), by_output = (
            self.compiled_layout("value"),
            _plain(weights.T),
        )
        result, strips = np.zeros(weights.shape), row_blocks(len(self), _STRIP)

        def add(b: slice) -> Array:
            layout, back = (
                (centers, stretch, scale[: b.stop], *rest),
                np.zeros((len(by_output), b.stop)),
            )
            add_sums(_plain(self.centers[b]), layout, by_output, result[b], back)
            return back[:, : b.start].T

        for step in row_blocks(len(strips), _STRIPS):
            for back in thread_map(add, strips[step]):
                result[: len(back)] += back
        return result

    def weighted_gradient(self, Z: Array, weights: Array) -> Array:
        """The gradient of `weighted_sum` at each point, as (n_points, n_outputs, n_features)."""
        Z = self.within_reach(Z)
        if self._fuses_gradient(Z, weights.shape[1]):
            return self._fused_gradient(Z, _plain(weights.T)[None])
        chain = self.geometry.weighted_chain(weights)
        return self._chained_gradient(Z, weights.shape[1], lambda b, slopes: chain(Z[b], slopes))

    def pointwise_gradient(self, Z: Array, weights: Array) -> Array:
        """The gradient at `Z[i]` of its activations weighted by `weights[i]`, shaped like `Z`."""
        forces = _plain(weights)[:, None]
        if self._fuses_gradient(Z, 1):
            return self._fused_gradient(Z, forces)[:, 0]
        return self._chained_gradient(
            Z, 1, lambda b, slopes: self.geometry.chain(Z[b], slopes[:, None] * forces[b])
        )[:, 0]

    def slope_sum(self, Z: Array, moments: Array, *, gradient: bool = False) -> Array:
        """The sum of each unit's derivative as its centre moves by `moments[unit, output]`.

        Or that sum's gradient. Units must share one spread.
        """
        Z, pulls = self.within_reach(Z), -2 * moments / self.spreads**2
        result = np.zeros((len(Z), moments.shape[1], *Z.shape[1:] * gradient))
        offsets = np.einsum("jof,jf->oj", pulls, self.centers)
        for block in row_blocks(len(Z), _NUMPY_BLOCK // len(self)):
            q = self.geometry.distances(Z[block])
            along = np.tensordot(Z[block], pulls.T, axes=1) - offsets
            if gradient:
                result[block] = np.tensordot(self.slope_at(q), pulls, axes=1)
                result[block] += self.geometry.chain(Z[block], along * self.bend_at(q)[:, None])
            else:
                result[block] = np.vecdot(along, self.slope_at(q)[:, None])
        return result

    def within_reach(self, Z: Array) -> Array:
        """Points too far to measure, moved in if the units have faded there, and otherwise NaN."""
        if np.abs(Z).max(initial=0) <= self._reach:
            return Z
        near = Z.clip(-self._reach, self._reach)
        return near if self.kernel.formula.decays else np.where(near == Z, Z, np.nan)

    @cached_property
    def _reach(self) -> float:
        faded = _FADED * float(np.max(self.spreads, initial=0))
        return min(faded, _FARTHEST) + np.abs(self.centers).max(initial=0)

    def value_at(self, q: Array) -> Array:
        return self.kernel.formula.value(q, self._parameter)

    def slope_at(self, q: Array) -> Array:
        return self.kernel.formula.slope(q, self._parameter)

    def bend_at(self, q: Array) -> Array:
        assert self.kernel.formula.bend is not None
        return self.kernel.formula.bend(q, self._parameter)

    def compiled_layout(self, part: str) -> tuple[Any, ...]:
        """The arguments that describe these units to a compiled loop, for "value" or "slope"."""
        from sklearn_rbf._compute.jit import profile_address

        address = profile_address(self.kernel.name, part)
        return *self._by_feature, self.geometry.norm, address, self._parameter

    def _fuses_gradient(self, Z: Array, n_outputs: int) -> bool:
        is_product = self.geometry.norm == 2 and Z.shape[1] * n_outputs >= _PRODUCT_COLUMNS
        return self._compiles(Z, _GRADIENT_COST) and not is_product

    def _fused_gradient(self, Z: Array, weights: Array) -> Array:
        from sklearn_rbf._compute.loops import add_gradients

        layout = self.compiled_layout("slope")
        result = np.zeros((len(Z), weights.shape[1], Z.shape[1]))

        def add(b: slice) -> None:
            add_gradients(
                _plain(Z[b]), layout, weights[b] if len(weights) > 1 else weights, result[b]
            )

        thread_map(add, self._compiled_blocks(Z))
        return result

    def _chained_gradient(
        self, Z: Array, n_outputs: int, chain: Callable[[slice, Array], Array]
    ) -> Array:
        """`chain` turns a block's slopes into its gradients."""
        result = np.zeros((len(Z), n_outputs, Z.shape[1]))
        if not self._compiles(Z, _GRADIENT_COST):
            width = len(self) * (1 if self.geometry.norm == 2 else 1 + Z.shape[1] // 4)
            for b in row_blocks(len(Z) if width else 0, _NUMPY_BLOCK // max(width, 1)):
                result[b] = chain(b, self.slope_at(self.geometry.distances(Z[b])))
            return result
        from sklearn_rbf._compute.loops import fill

        layout = self.compiled_layout("slope")

        def work(b: slice) -> None:
            slopes = np.empty((b.stop - b.start, len(self)))
            fill(_plain(Z[b]), layout, len(self), slopes)
            result[b] = chain(b, slopes)

        with serial_blas():
            thread_map(work, row_blocks(len(Z), min(256, _COMPILED_BLOCK // len(self))))
        return result

    def _compiles(self, Z: Array, cost: int = 1) -> bool:
        pairs = max(len(Z) * len(self) * cost * max(1, Z.shape[1] // 32), self.workload)
        is_large = pairs >= COMPILED_PAIRS and len(self) > 0
        return is_large and self.kernel.profile is None and can_compile()

    def _compiled_blocks(self, Z: Array) -> list[slice]:
        cost = (len(self) + 32) * (1 + Z.shape[1] // 16)  # a row's overhead is worth 32 units
        size = max(128, _COMPILED_BLOCK // cost)
        # Each block packs the centres afresh, so blocks grow while there are enough to share.
        return row_blocks(len(Z), min(max(size, len(Z) // 16), 8 * size))

    @cached_property
    def _parameter(self) -> float:
        return self.kernel.parameter(self.centers.shape[1])

    @cached_property
    def geometry(self) -> Geometry:
        norm, spreads = self.kernel.formula.norm, np.asarray(self.spreads, dtype=float)
        if spreads.ndim < 2:
            spreads = np.full(len(self), spreads)[:, None]
        return Geometry(self.centers, spreads**-norm, norm)

    @cached_property
    def _by_feature(self) -> tuple[Array, Array, Array]:
        """The centres, stretch and scale of the compiled loops."""
        centers, factors = _plain(self.centers.T), _plain(self.geometry.factors.T)
        if self.geometry.is_stretched:
            return centers, factors, np.ones(len(self))
        return centers, np.empty((0, 0)), factors[0]


def can_compile() -> bool:
    """Asking loads numba, so ask last."""
    from sklearn_rbf._compute.jit import ENABLED

    return ENABLED


def _plain(values: Array) -> Array:
    """The values in the one form that the loops are compiled for."""
    return np.require(values, float, ["C", "W", "A"])
