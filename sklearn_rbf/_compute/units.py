"""Many units at many points: activations, weighted sums and gradients, in bounded memory.

Large jobs run in the compiled loops and small ones on NumPy blocks. Only the size decides, never
what the process did before, so the same call always gives the same bits.
"""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property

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
# From this many columns of weights, a matrix product makes their sums faster than the loop does.
_PRODUCT_COLUMNS = 12
# Rows in a strip of a symmetric product, and the strips whose sums wait to be added in order.
_STRIP, _STRIPS = 256, 16
# A unit that fades has vanished this many spreads away, and squares overflow beyond the second.
_FADED, _FARTHEST = 1e100, 1e152
_NONE = np.empty((0, 0))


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
        is_compiled = self._compiles(Z)

        def fill(b: slice) -> None:
            count = b.stop if lower else len(self)
            if is_compiled:
                self._sweep(Z[b], "value", count, result[b])
            else:
                result[b, :count] = self.value_at(self.geometry.distances(Z[b], count))

        self._each_block(fill, Z)
        return result

    def weighted_sum(self, Z: Array, weights: Array, part: str = "value") -> Array:
        """`activations(Z) @ weights`, without the matrix; or the same of each unit's "slope"."""
        Z, result = self.within_reach(Z), np.zeros((len(Z), weights.shape[1]))
        if weights.shape[1] >= _PRODUCT_COLUMNS or not self._compiles(Z):
            return self._reduced(Z, part, lambda b, H: H @ weights, result)
        by_output = _plain(weights.T)
        self._each_block(lambda b: self._sweep(Z[b], part, len(self), result[b], by_output), Z)
        return result

    def sum_at_centers(self, weights: Array) -> Array:
        """`weighted_sum` at the centres, where one spread lets each pair serve both ways."""
        if not self._compiles(self.centers):
            return self.weighted_sum(self.centers, weights)
        result, by_output = np.zeros(weights.shape), _plain(weights.T)

        def add(b: slice) -> Array:
            back = np.zeros((len(by_output), b.stop))
            self._sweep(self.centers[b], "value", b.stop, result[b], by_output, back)
            return back[:, : b.start].T

        strips = row_blocks(len(self), _STRIP)
        for step in row_blocks(len(strips), _STRIPS):
            for back in thread_map(add, strips[step]):
                result[: len(back)] += back
        return result

    def weighted_gradient(self, Z: Array, weights: Array) -> Array:
        """The gradient of `weighted_sum` at each point, as (n_points, n_outputs, n_features)."""
        Z, geometry = self.within_reach(Z), self.geometry
        if len(Z) < weights.shape[1]:  # then each unit's own gradients are the smaller table
            return (self.slope_at(geometry.distances(Z))[:, None] * geometry.rises(Z) @ weights).mT
        if geometry.norm == 1 or not len(self):
            return self._chained(Z, _plain(weights.T))
        table = (weights[:, :, None] * geometry.expansion[:, None, :-1]).reshape(len(self), -1)
        return geometry.combine(Z, self.weighted_sum(Z, table, "slope"))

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

    def _chained(self, Z: Array, weights: Array) -> Array:
        """Gradients, with (n_outputs, n_units) weights."""
        geometry, result = self.geometry, np.zeros((len(Z), len(weights), Z.shape[1]))
        is_signed = geometry.norm == 1 and self._compiles(Z)

        def chain(b: slice, slopes: Array) -> Array:
            own = slopes[:, None]  # fresh memory can cost more than the product
            force = _plain(np.multiply(own, weights, out=own if len(weights) == 1 else None))
            if not is_signed:
                return geometry.chain(Z[b], force)
            from sklearn_rbf._compute.loops import signed_sums

            factors = np.broadcast_to(geometry.factors, self.centers.shape)
            signed_sums(_plain(Z[b]), _plain(self.centers.T), _plain(factors.T), force, result[b])
            return result[b]

        return self._reduced(Z, "slope", chain, result)

    def _reduced(
        self, Z: Array, part: str, reduce: Callable[[slice, Array], Array], result: Array
    ) -> Array:
        """Fill the result with `reduce` of each block and its matrix of values or slopes."""
        is_compiled, profile = self._compiles(Z), getattr(self.kernel.formula, part)

        def work(b: slice) -> None:
            if is_compiled:
                self._sweep(Z[b], part, len(self), H := np.empty((b.stop - b.start, len(self))))
            else:
                H = profile(self.geometry.distances(Z[b]), self._parameter)
            result[b] = reduce(b, H)

        with serial_blas() if is_compiled else nullcontext():
            self._each_block(work, Z, growth=1)
        return result

    def _each_block(self, work: Callable[[slice], None], Z: Array, growth: int = 8) -> None:
        """Compiled blocks grow by up to this factor, while there are enough of them to share."""
        if self._compiles(Z):
            cost = (len(self) + 32) * (1 + Z.shape[1] // 16)  # a row's overhead is worth 32 units
            size = max(64, _COMPILED_BLOCK // cost)
            thread_map(work, row_blocks(len(Z), min(max(size, len(Z) // 16), growth * size)))
        elif len(self):
            for block in row_blocks(len(Z), _NUMPY_BLOCK // len(self)):
                work(block)

    def _compiles(self, Z: Array) -> bool:
        pairs = max(len(Z) * len(self), self.workload) if len(self) else 0
        return compiles(self.kernel, pairs, Z.shape[1])

    def _sweep(
        self,
        Z: Array,
        part: str,
        n_units: int,
        out: Array,
        weights: Array = _NONE,
        back: Array = _NONE,
    ) -> None:
        from sklearn_rbf._compute import jit, loops

        address = jit.profile_address(self.kernel.name, part)
        layout = *self._panels, self.geometry.norm, address, self._parameter
        loops.sweep(_plain(Z), layout, n_units, weights, out, back)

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
    def _panels(self) -> tuple[Array, Array, Array]:
        """The centres, stretch and scale of the compiled loop."""
        from sklearn_rbf._compute.loops import as_panels

        centers, factors = as_panels(self.centers), self.geometry.factors
        if self.geometry.is_stretched:
            return centers, as_panels(factors), np.ones(len(self))
        return centers, np.empty((0, 0, 0)), _plain(factors[:, 0])


def compiles(kernel: Kernel, pairs: float, n_features: int) -> bool:
    """Whether so many pairs of a point and a unit go to the compiled loops."""
    is_large = pairs * max(1, n_features // 32) >= COMPILED_PAIRS
    return is_large and kernel.profile is None and can_compile()


def can_compile() -> bool:
    """Asking loads numba, so ask last."""
    from sklearn_rbf._compute.jit import ENABLED

    return ENABLED


def _plain(values: Array) -> Array:
    """The values in the one form that the loops are compiled for."""
    return np.require(values, float, ["C", "W", "A"])
