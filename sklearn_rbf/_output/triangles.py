"""Upper triangular square roots, kept in Fortran order as LAPACK wants them."""

from __future__ import annotations

import numpy as np

from sklearn_rbf._compute.lapack import blas, lapack
from sklearn_rbf._data import Array

# A few roundings of the diagonal, and more if that was not enough.
_JITTERS = (0.0, *np.logspace(-15, 0, 16))
_PANEL = 32


def is_definite(matrix: Array) -> bool:
    """Factor the upper triangle of a Fortran-ordered matrix in place; say whether that worked."""
    return not len(matrix) or lapack("dpotrf", "U", len(matrix), matrix, len(matrix)) == 0


def square_root(matrix: Array, floor: Array | float = 0.0) -> Array:
    """`R` with `R'R = matrix + diag(floor)`, from its upper triangle, singular or not."""
    diagonal = matrix.diagonal() + floor
    empty = diagonal <= 0
    for jitter in _JITTERS:
        root = np.array(matrix, order="F")
        np.fill_diagonal(root, np.where(empty, 1.0, diagonal * (1 + jitter)))
        if is_definite(root):
            root[empty] = 0.0
            return _cleared_below(root)
    raise ValueError(
        "The kernel's matrix is not positive definite. Give a kernel of your own "
        "positive_definite=False, or a higher min_degree."
    )


def triangle_of(rows: Array) -> Array:
    """`R` with `R'R = rows' rows`, by Householder's reflections."""
    return with_rows(np.zeros((rows.shape[1], rows.shape[1]), order="F"), rows)


def with_rows(triangle: Array, rows: Array, *, triangular: bool = False) -> Array:
    """The triangle of `triangle` stacked on `rows`, which may be upper `triangular` too."""
    top, bottom = np.array(triangle, order="F"), np.array(rows, order="F")
    height, width = bottom.shape
    if height and width:
        panel = min(_PANEL, width)
        reflectors, work = np.empty((2, panel * width))
        shape = height, width, height * triangular, panel
        lapack("dtpqrt", *shape, top, width, bottom, height, reflectors, panel, work)
    return top


def divide_rows(rows: Array, triangle: Array) -> Array:
    """`rows @ inv(triangle)`, in the memory of `rows` if they are in C order."""
    rows, triangle = np.ascontiguousarray(rows), np.asfortranarray(triangle)
    count, width = rows.shape
    if count and width:
        blas("dtrsm", "L", "U", "T", "N", width, count, 1.0, triangle, width, rows, width)
    return rows


def solve_upper(triangle: Array, values: Array) -> Array:
    """`inv(triangle) @ values`."""
    result, triangle = np.array(values, order="F"), np.asfortranarray(triangle)
    size, count = result.shape
    if size and count:
        blas("dtrsm", "L", "U", "N", "N", size, count, 1.0, triangle, size, result, size)
    return result


def _cleared_below(matrix: Array) -> Array:
    np.copyto(matrix.T, 0.0, where=~np.tri(len(matrix), dtype=bool))
    return matrix
