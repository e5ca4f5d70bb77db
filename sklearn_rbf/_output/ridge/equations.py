"""A least-squares problem, gathered from row blocks into a record of fixed size.

With `A = sqrt(weight) [P H Y]` (tail, activations, targets), the record is the triangle `R` of
`A = Q R`. Summing `A'A` is the fastest way to it, but loses half the digits. Where the kernel is
too flat for that, the blocks are reflected into the triangle instead. Of the targets' own corner
only the norms are kept, as one row.
"""

from collections.abc import Callable, Iterable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np

from sklearn_rbf._compute.lapack import add_gram, factor_definite
from sklearn_rbf._compute.memory import require_memory
from sklearn_rbf._compute.threads import Progress, row_blocks, serial_blas, thread_map
from sklearn_rbf._compute.triangles import column_norms, square_root, with_rows
from sklearn_rbf._compute.units import COMPILED_PAIRS
from sklearn_rbf._data import Array, Rows
from sklearn_rbf._network import HiddenLayer, Tail

# Reflections are three times slower than sums, which below this much work is a millisecond or two.
_REFLECTED_WORK = 2e7
# Sums include the outputs' products, so with this many outputs a column they are the slower way.
_MANY_OUTPUTS = 4
# Sums are accurate enough if no direction is weaker than this share of the diagonal.
_SUMMABLE = 1e-10
# Rows a column in the sample: enough to show every direction within a small factor.
_SAMPLE_ROWS = 3
# BLAS runs at speed from about this many rows.
_LEAST_BLOCK = 1024
# Narrow problems are gathered in lanes, one thread each; wide ones leave the threads to BLAS.
_LANES, _NARROW = 8, 1024
# Square matrices alive at once between gathering and solving.
_COPIES = 10
# Up to this many activations, 64 MB, are kept between passes; more are made afresh each time.
_KEPT = 2**23


@dataclass(frozen=True, eq=False)
class Equations:
    """All that least squares needs of the rows. Adding two gives that of both sets of rows."""

    triangle: Array  # its columns are the tail's terms, the units, then the outputs
    n_rows: int

    def __add__(self, other: Equations) -> Equations:
        merged = with_rows(self.triangle, other.triangle, triangular=True)
        return Equations(merged, self.n_rows + other.n_rows)

    def __reduce__(self) -> tuple[Any, ...]:
        """The zeros would double a pickle."""
        shape = self.triangle.shape[1], len(self.triangle)
        return _unpacked, (self.triangle.T[np.tri(*shape, dtype=bool)], shape, self.n_rows)


def _unpacked(entries: Array, shape: tuple[int, int], n_rows: int) -> Equations:
    lower = np.zeros(shape)
    lower[np.tri(*shape, dtype=bool)] = entries
    return Equations(lower.T, n_rows)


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
        self._rows, self._layer, self._tail, self._progress = rows, layer, tail, progress
        self._units = slice(len(tail), len(tail) + len(layer))
        self._width = self._units.stop + rows.Y.shape[1]
        # Weights and targets are brought to size one.
        (mean, deviation), self._heaviest = rows.y_moments, float(rows.weight.max())
        self._level = mean * (len(tail) > 0)
        self._size = deviation + np.abs(mean - self._level)
        count = max(1, len(rows) // max(_LEAST_BLOCK, COMPILED_PAIRS // max(len(layer), 1) + 1))
        # Interleaved, so that the first blocks are a fair sample even of sorted rows.
        self._blocks = [slice(start, None, count) for start in range(count)]
        self._n_sampled = min(count, -(-_SAMPLE_ROWS * self._width * count // len(rows)))

    def equations(self, damping: Array | float = 0.0) -> Equations:
        """`damping` is the least penalty that they will be solved with.

        It is alpha, or alpha times a penalty matrix, and only saves time. Infinity asks for the
        fast way, which is accurate enough for a `RidgePath` that is not `precise`.
        """
        if self._rows.Y.shape[1] > _MANY_OUTPUTS * self._units.stop:
            return self._reflected
        if np.ndim(damping) == 0 and damping == np.inf:
            return self._summed
        is_large = len(self._rows) * self._width**2 > _REFLECTED_WORK
        return self._summed if is_large and self._is_summable(damping) else self._reflected

    @cached_property
    def _reflected(self) -> Equations:
        lanes = self._in_lanes(with_rows, self._blocks, self._units.stop + 1)
        return self._record(reduce(partial(with_rows, triangular=True), lanes))

    @cached_property
    def _summed(self) -> Equations:
        rest = self._in_lanes(add_gram, self._blocks[self._n_sampled :], self._width)
        triangle, size = square_root(reduce(np.add, rest, self._sample)), self._units.stop
        triangle[size, size:] = column_norms(triangle[size:, size:])
        return self._record(np.asfortranarray(triangle[: size + 1]))

    @cached_property
    def _sample(self) -> Array:
        """The upper triangle of `A'A` for the first blocks."""
        sampled = self._blocks[: self._n_sampled]
        return reduce(np.add, self._in_lanes(add_gram, sampled, self._width))

    def _is_summable(self, damping: Array | float) -> bool:
        units, sizes = self._units, self._sample.diagonal()
        damping = damping * (self._n_sampled / len(self._blocks) / self._heaviest)
        test = np.array(self._sample[: units.stop, : units.stop], order="F")
        # The diagonal is lifted for units that the rows hardly reach.
        shift = -_SUMMABLE * np.maximum(sizes, 1e-6 * sizes.max() or 1.0)[: units.stop]
        if np.ndim(damping):
            test[units, units] += damping
        else:
            shift[units] += damping
        np.fill_diagonal(test, test.diagonal() + shift)
        return factor_definite(test)

    def _in_lanes(self, add: Callable[..., Array], blocks: list[slice], height: int) -> list[Array]:
        """Totals that start as zeros, and between them `add` every block of `A`."""
        step = _LANES if self._width <= _NARROW else 1
        totals = [np.zeros((height, self._width), order="F") for _ in blocks[:step]]

        def work(task: tuple[int, slice]) -> None:
            totals[task[0]] = add(totals[task[0]], self._block(task[1]))

        with serial_blas() if len(totals) > 1 else nullcontext():
            for first in self._progress(range(0, len(blocks), step)):
                thread_map(work, list(enumerate(blocks[first : first + step])))
        return totals

    def _block(self, index: slice) -> Array:
        rows, layer, first = self._rows, self._layer, self._units.start
        Z = layer.input_map(rows.X[index])
        memory = np.empty(len(Z) * self._width + first)
        A = memory[: len(Z) * self._width].reshape(len(Z), -1)
        if layer.mass is None:
            # The same memory, shifted so that the units' columns come first, saves a copy.
            layer.units.activations(Z, out=memory[first:].reshape(A.shape))
        else:
            A[:, self._units] = layer.activations(Z)
        A[:, :first] = self._tail.matrix(Z)
        A[:, self._units.stop :] = (rows.Y[index] - self._level) / self._size
        if (weight := rows.weight[index]).min() < self._heaviest:
            A *= np.sqrt(weight / self._heaviest)[:, None]
        return A

    def _record(self, triangle: Array) -> Equations:
        """For the true weights and targets. The level is a multiple of the bias."""
        targets = triangle[:, self._units.stop :]
        targets *= self._size
        targets[0] += triangle[0, 0] * self._level
        triangle *= np.sqrt(self._heaviest)
        return Equations(triangle, len(self._rows))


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
