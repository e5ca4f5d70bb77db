"""Triangular square roots: upper ones in Fortran order, or what is the same, lower ones in C order.

One LAPACK call could run for a minute, so large matrices go in panels that let Ctrl-C in.
"""

import numpy as np

from sklearn_rbf._compute import lapack
from sklearn_rbf._compute.threads import Progress, row_blocks
from sklearn_rbf._data import Array

# A few roundings of the diagonal, and more if that was not enough.
_JITTERS = (0.0, *np.logspace(-15, 0, 16))
# Wide enough for matrix products to run at full speed.
_PANEL = 512
_ABOVE = ~np.tri(64, dtype=bool)  # the diagonal, in a strip that stays in cache


def factor_in_place(A: Array, progress: Progress = iter) -> bool:
    """Overwrite the lower triangle with its Cholesky factor. Returns whether there is one."""
    U, n = A.mT, A.shape[-1]
    for panel in progress(row_blocks(n, _PANEL)):
        done, rest, square = slice(panel.start), slice(panel.stop, None), U[..., panel, panel]
        if panel.start:
            lapack.add_gram(square, U[..., done, panel], -1)
        if not lapack.factor_definite(square):
            return False
        if panel.stop < n:
            lapack.add_product(U[..., panel, rest], U[..., done, panel], U[..., done, rest], -1)
            lapack.solve_triangle(square, U[..., panel, rest], transposed=True)
    return True


def inverse_diagonal(factor: Array, progress: Progress = iter) -> Array:
    """The diagonal of the factored matrix's inverse. It uses the factor up."""
    lapack.invert_triangle(factor.T, progress)
    diagonal = np.zeros(len(factor))
    for strip in row_blocks(len(factor), len(_ABOVE)):
        rows = factor[strip, : strip.stop]
        rows[:, strip][_ABOVE[: len(rows), : len(rows)]] = 0
        diagonal[: strip.stop] += np.einsum("ij,ij->j", rows, rows)
    return diagonal


def square_root(matrix: Array, floor: Array | float = 0.0) -> Array:
    """`R` with `R'R = matrix + diag(floor)`, from its upper triangle, singular or not."""
    diagonal = matrix.diagonal() + floor
    empty = diagonal <= 0
    for jitter in _JITTERS:
        root = np.array(matrix, order="F")
        np.fill_diagonal(root, np.where(empty, 1.0, diagonal * (1 + jitter)))
        if lapack.factor_definite(root):
            root[empty] = 0.0
            np.copyto(root.T, 0.0, where=~np.tri(len(root), dtype=bool))
            return root
    raise ValueError(
        "The kernel's matrix is not positive definite. Give a kernel of your own "
        "positive_definite=False, or a higher min_degree."
    )


def with_rows(triangle: Array, rows: Array, *, triangular: bool = False) -> Array:
    """The triangle of `triangle` stacked on `rows`, which may be upper `triangular` too.

    One that is wider than high ends in targets, whose products with each other are of no use. Its
    last row holds, for each, the norm of the part that the columns before them do not reach.
    """
    top, rows, size = np.array(triangle, order="F"), np.array(rows, order="F"), len(triangle) - 1
    if len(top) == top.shape[1]:
        lapack.absorb_rows(top, rows, triangular=triangular)
        return top
    if size:
        lapack.absorb_rows(top[:size], rows[:size] if triangular else rows, triangular=triangular)
    top[size, size:] = column_norms(np.vstack([top[size, size:], rows[:, size:]]))
    return top


def column_norms(values: Array) -> Array:
    """Even where the squares would overflow."""
    size = np.abs(values).max(axis=0, initial=np.finfo(float).tiny)
    return size * np.linalg.norm(values / size, axis=0)


def divide_rows(rows: Array, triangle: Array) -> Array:
    """`rows @ inv(triangle)`, in the memory of `rows` if they are in C order."""
    rows = np.ascontiguousarray(rows)
    lapack.solve_triangle(np.asfortranarray(triangle), rows.T, transposed=True)
    return rows


def solve_upper(triangle: Array, values: Array) -> Array:
    """`inv(triangle) @ values`."""
    result = np.array(values, order="F")
    lapack.solve_triangle(np.asfortranarray(triangle), result)
    return result


def mirror(lower: Array) -> Array:
    """Copy the lower triangle onto the upper, in place."""
    for strip in row_blocks(lower.shape[-1], len(_ABOVE)):
        lower[..., strip, strip.stop :] = lower[..., strip.stop :, strip].mT
        square, size = lower[..., strip, strip], strip.stop - strip.start
        np.copyto(square, square.mT, where=_ABOVE[:size, :size])
    return lower


def diagonal_of(A: Array) -> Array:
    """A view to write to, for a matrix or a stack of them."""
    return np.einsum("...ii->...i", A)
