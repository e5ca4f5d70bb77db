"""A least-squares problem, gathered from row blocks into a record of fixed size.

With `A = sqrt(weight) [P H Y]` (tail, activations, targets), the record is the triangle `R` of
`A = Q R`. Summing `A'A` is the fastest way to it, but loses half the digits. Where the kernel is
too flat for that, each block is first divided by the triangle of a sample of the rows, which keeps
them all at twice the cost. Of the targets' own corner only the norms are kept, as one row.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sklearn_rbf._compute.lapack import add_gram, factor_definite, multiply_by_triangle
from sklearn_rbf._compute.memory import require_memory
from sklearn_rbf._compute.threads import Progress, row_blocks, serial_blas, thread_map
from sklearn_rbf._compute.triangles import column_norms, divide_rows, square_root, with_rows
from sklearn_rbf._compute.units import COMPILED_PAIRS
from sklearn_rbf._data import Array, Rows
from sklearn_rbf._network import HiddenLayer, Tail

# Reflections are four times slower than sums, which below this much work is a millisecond or two.
_REFLECTED_WORK = 2e7
# Sums include the outputs' products, so with this many outputs a column they are the slower way.
_MANY_OUTPUTS = 4
# Sums are accurate enough if no direction is weaker than this share of the diagonal.
_SUMMABLE = 1e-10
# Lifts the sample's triangle clear of its own rounding.
_GUIDE_FLOOR = 1e-13
# Rows that outgrow their sample by this much lose digits, and are gathered again.
_MISLED = 1e5
# Rows a column in the sample: enough to show every direction within a small factor.
_SAMPLE_ROWS = 3
# BLAS runs at speed from about this many rows.
_LEAST_BLOCK = 1024
# Narrow problems are summed in lanes, one thread each; wide ones leave the threads to BLAS.
_LANES, _NARROW = 8, 1024
# Square matrices alive at once between gathering and solving.
_COPIES = 10


# Up to this many activations, 64 MB, are kept between passes; more are made afresh each time.
_KEPT = 2**23


@dataclass(frozen=True, eq=False)
class Equations:
    """All that least squares needs of the rows. Adding two gives that of both sets of rows."""

    triangle: Array  # its columns are the tail's terms, the units, then the outputs
    n_terms: int
    n_units: int
    n_rows: int

    def __add__(self, other: Equations) -> Equations:
        merged = with_rows(self.triangle, other.triangle, triangular=True)
        return Equations(merged, self.n_terms, self.n_units, self.n_rows + other.n_rows)

    def __reduce__(self) -> tuple[Any, ...]:
        """The zeros would double a pickle."""
        entries = self.triangle.T[_filled(self.triangle)]
        return _unpacked, (entries, self.triangle.shape, self.n_terms, self.n_units, self.n_rows)


def _unpacked(entries: Array, shape: tuple[int, int], *counts: int) -> Equations:
    triangle = np.zeros(shape, order="F")
    triangle.T[_filled(triangle)] = entries
    return Equations(triangle, *counts)


def _filled(triangle: Array) -> Array:
    return np.tri(triangle.shape[1], len(triangle), dtype=bool)


def require_equations(n_units: int, name: str = "n_centers") -> None:
    require_memory(
        8.0 * _COPIES * n_units**2, f"Solving for {n_units:,} units", f"Use a smaller {name}."
    )


def gather_equations(
    rows: Rows, layer: HiddenLayer, tail: Tail, *, damping: Array | float = 0.0
) -> Equations:
    """The equations of `rows`, in memory that does not grow with them; see `Gatherer`."""
    return Gatherer(rows, layer, tail).equations(damping)


class Gatherer:
    """Gathers the equations as accurately as they are asked for, and never twice the same way."""

    def __init__(
        self, rows: Rows, layer: HiddenLayer, tail: Tail, progress: Progress = iter
    ) -> None:
        require_equations(len(layer))
        self._design, self._progress = _Design(rows, layer, tail), progress
        size = max(_LEAST_BLOCK, COMPILED_PAIRS // max(len(layer), 1) + 1)
        count = max(1, len(rows) // size)
        # Interleaved, so that the first blocks are a fair sample even of sorted rows.
        self._blocks = [slice(start, None, count) for start in range(count)]
        self._n_sampled = min(count, -(-_SAMPLE_ROWS * self._design.width * count // len(rows)))
        self._sampled_share = self._n_sampled / count

    def equations(self, damping: Array | float = 0.0) -> Equations:
        """`damping` is the least penalty that they will be solved with.

        It is alpha, or alpha times a penalty matrix, and only saves time. Infinity asks for the
        fast way, which is accurate enough for a `RidgePath` that is not `precise`.
        """
        if self._design.rows.Y.shape[1] > _MANY_OUTPUTS * self._design.units.stop:
            return self._reflected
        if np.ndim(damping) == 0 and damping == np.inf:
            return self._summed
        if len(self._design.rows) * self._design.width**2 <= _REFLECTED_WORK:
            return self._reflected
        return self._summed if self._is_summable(damping) else self._guided

    @cached_property
    def _reflected(self) -> Equations:
        triangle = np.zeros((self._design.units.stop + 1, self._design.width))
        for block in self._blocks:
            triangle = with_rows(triangle, self._design.block(block))
        return self._design.equations(triangle)

    @cached_property
    def _summed(self) -> Equations:
        products, rest = self._sample, self._blocks[self._n_sampled :]
        if rest:
            products = products + _sum_products(self._design, rest, self._progress)
        return self._design.equations(square_root(products))

    @cached_property
    def _guided(self) -> Equations:
        triangle, growth = self._guided_by(self._sample)
        if growth * self._sampled_share > _MISLED:
            triangle = self._guided_by(triangle.T @ triangle)[0]
        return self._design.equations(triangle)

    def _guided_by(self, products: Array) -> tuple[Array, float]:
        """The triangle, and by how much the rows outgrow `products` in some direction."""
        guide = square_root(products, _GUIDE_FLOOR * _sizes(products))
        quotient = _sum_products(self._design, self._blocks, self._progress, guide)
        multiply_by_triangle(square_root(quotient), guide)
        return guide, quotient.diagonal().max()

    @cached_property
    def _sample(self) -> Array:
        return _sum_products(self._design, self._blocks[: self._n_sampled], iter)

    def _is_summable(self, damping: Array | float) -> bool:
        units = self._design.units
        damping = damping * (self._sampled_share / self._design.heaviest)
        test = np.array(self._sample[: units.stop, : units.stop], order="F")
        shift = -_SUMMABLE * _sizes(self._sample)[: units.stop]
        if np.ndim(damping):
            test[units, units] += damping
        else:
            shift[units] += damping
        np.fill_diagonal(test, test.diagonal() + shift)
        return factor_definite(test)


class _Design:
    """Blocks of `A`, with weights and targets brought to size one."""

    def __init__(self, rows: Rows, layer: HiddenLayer, tail: Tail) -> None:
        self.rows, self.layer, self.tail = rows, layer, tail
        self.units = slice(len(tail), len(tail) + len(layer))
        self.width = self.units.stop + rows.Y.shape[1]
        self.heaviest = float(rows.weight.max())
        mean, deviation = rows.y_moments
        self.level = mean * (len(tail) > 0)
        self.size = deviation + np.abs(mean - self.level)

    def block(self, index: slice) -> Array:
        Z = self.layer.input_map(self.rows.X[index])
        size, first = len(Z) * self.width, self.units.start
        memory = np.empty(size + first)
        A = memory[:size].reshape(len(Z), self.width)
        if self.layer.mass is None:
            # The same memory, shifted so that the units' columns come first, saves a copy.
            self.layer.units.activations(Z, out=memory[first:].reshape(A.shape))
        else:
            A[:, self.units] = self.layer.activations(Z)
        A[:, :first] = self.tail.matrix(Z)
        A[:, self.units.stop :] = (self.rows.Y[index] - self.level) / self.size
        if (weight := self.rows.weight[index]).min() < self.heaviest:
            A *= np.sqrt(weight / self.heaviest)[:, None]
        return A

    def equations(self, triangle: Array) -> Equations:
        """The record for the true weights and targets. The level is a multiple of the bias."""
        size = self.units.stop
        if len(triangle) > size + 1:
            triangle[size, size:] = column_norms(triangle[size:, size:])
            triangle = np.array(triangle[: size + 1], order="F")
        targets = triangle[:, size:]
        targets *= self.size
        targets[0] += triangle[0, 0] * self.level
        triangle *= np.sqrt(self.heaviest)
        return Equations(triangle, len(self.tail), len(self.layer), len(self.rows))


def _sizes(products: Array) -> Array:
    """The diagonal, lifted for units that the rows hardly reach."""
    return np.maximum(products.diagonal(), 1e-6 * products.diagonal().max() or 1.0)


def _sum_products(
    design: _Design, blocks: list[slice], progress: Progress, guide: Array | None = None
) -> Array:
    """The upper triangle of `A'A`, with `A` divided by `guide` first if there is one."""
    width = design.width
    n_lanes = max(1, min(_LANES, len(blocks))) if width <= _NARROW else 1
    totals = [np.zeros((width, width), order="F") for _ in range(n_lanes)]

    def add(task: tuple[Array, slice]) -> None:
        A = design.block(task[1])
        add_gram(task[0], A if guide is None else divide_rows(A, guide))

    with serial_blas() if n_lanes > 1 else nullcontext():
        for start in progress(range(0, len(blocks), n_lanes)):
            thread_map(add, list(zip(totals, blocks[start:])))
    for other in totals[1:]:
        totals[0] += other
    return totals[0]


def design_blocks(
    rows: Rows, layer: HiddenLayer, tail: Tail, prepare: Callable[[slice, Array], Any]
) -> Callable[[], Iterable[Any]]:
    """A function that gives one pass: `prepare(index, [P H])` for each block of rows."""

    def one_pass() -> Iterable[Any]:
        for index in row_blocks(len(rows), COMPILED_PAIRS // len(layer) + 1):
            Z = layer.input_map(rows.X[index])
            yield prepare(index, np.hstack([tail.matrix(Z), layer.activations(Z)]))

    if len(rows) * len(layer) > _KEPT:
        return one_pass
    kept = list(one_pass())
    return lambda: kept
