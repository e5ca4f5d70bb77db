"""Cholesky factors of large matrices, in place and a panel at a time.

One LAPACK call could run for a minute; panels of about a second let Ctrl-C and a progress bar in.
Matrices are lower triangles in C order, which LAPACK sees as upper ones.
"""

import numpy as np

from sklearn_rbf._compute.lapack import add_gram, add_product, factor_definite, solve_triangle
from sklearn_rbf._compute.threads import Progress, row_blocks
from sklearn_rbf._data import Array

# Wide enough for matrix products to run at full speed.
_PANEL = 512


def factor_in_place(A: Array, progress: Progress = iter) -> bool:
    """Overwrite the triangle with its factor. Returns whether the matrix was positive definite."""
    U = A.T
    for panel in progress(row_blocks(len(U), _PANEL)):
        done, rest = slice(panel.start), slice(panel.stop, None)
        add_gram(U[panel, panel], U[done, panel], -1)
        if not factor_definite(U[panel, panel]):
            return False
        if panel.stop < len(U):
            add_product(U[panel, rest], U[done, panel], U[done, rest], -1)
            solve_triangle(U[panel, panel], U[panel, rest], transposed=True)
    return True


def inverse_diagonal(factor: Array, progress: Progress = iter) -> Array:
    """The diagonal of the factored matrix's inverse, with no second matrix."""
    n = len(factor)
    diagonal = np.empty(n)
    for panel in progress(row_blocks(n, _PANEL)):
        size, rest = panel.stop - panel.start, n - panel.start
        columns = np.eye(size, rest)  # of the factor's inverse, which are zero above the panel
        solve_triangle(factor[panel.start :, panel.start :].T, columns.T, transposed=True)
        diagonal[panel] = np.einsum("ij,ij->i", columns, columns)
    return diagonal
