"""Cholesky factors of large matrices, in place and a panel at a time.

One LAPACK call could run for a minute; panels of about a second let Ctrl-C and a progress bar in.
Matrices are lower triangles in C order, which LAPACK sees as upper ones.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TypeAlias

import numpy as np

from sklearn_rbf._compute.lapack import blas, lapack
from sklearn_rbf._compute.threads import row_blocks
from sklearn_rbf._data import Array

Progress: TypeAlias = Callable[[list[slice]], Iterable[slice]]

# Wide enough for matrix products to run at full speed.
_PANEL = 512


def factor_in_place(A: Array, progress: Progress = iter) -> bool:
    """Overwrite the triangle with its factor. Returns whether the matrix was positive definite."""
    n = len(A)
    for panel in progress(row_blocks(n, _PANEL)):
        done, size, rest = panel.start, panel.stop - panel.start, n - panel.stop
        left, corner, below = A[panel], A[panel, panel], A[panel.stop :, panel]
        if done:
            blas("dsyrk", "U", "T", size, done, -1.0, left, n, 1.0, corner, n)
        if lapack("dpotrf", "U", size, corner, n):
            return False
        if rest:
            lower = A[panel.stop :]
            blas("dgemm", "T", "N", size, rest, done, -1.0, left, n, lower, n, 1.0, below, n)
            blas("dtrsm", "L", "U", "T", "N", size, rest, 1.0, corner, n, below, n)
    return True


def inverse_diagonal(factor: Array, progress: Progress = iter) -> Array:
    """The diagonal of the factored matrix's inverse, with no second matrix."""
    n = len(factor)
    diagonal = np.empty(n)
    for panel in progress(row_blocks(n, _PANEL)):
        size, rest = panel.stop - panel.start, n - panel.start
        columns = np.eye(size, rest)  # of the factor's inverse, which are zero above the panel
        trailing = factor[panel.start :, panel.start :]
        blas("dtrsm", "L", "U", "T", "N", rest, size, 1.0, trailing, n, columns, rest)
        diagonal[panel] = np.einsum("ij,ij->i", columns, columns)
    return diagonal
