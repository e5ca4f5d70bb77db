"""A smoother's system, factored in single precision and refined in double.

The rows go in last first. The end of the factor then holds the leave-one-out precisions of the
first rows, which cost the cube of their own number alone.
"""

import numpy as np

from sklearn_rbf._compute.lapack import factor_definite, solve_factored
from sklearn_rbf._compute.threads import row_blocks, thread_map
from sklearn_rbf._compute.triangles import inverse_diagonal
from sklearn_rbf._compute.units import Units
from sklearn_rbf._data import Array

# The bias absorbs a constant in the kernel, which keeps slow subnormal numbers out of the factor.
_FLOOR = 1e-3
# A correction must shrink the equations' misses by this much, until they are this share of y.
_CONTRACTION, _SOLVED = 0.1, 1e-5
# Rows that are worked out in double precision at a time.
_STRIP = 128


def solve_refined(
    units: Units, noise: Array, Y: Array, n_left_out: int, precision: type = np.float32
) -> tuple[Array, Array, Array] | None:
    """The weights, the bias and the first rows' precisions; None if rounding defeats the factor.

    The kernel must fade with distance, and Y be centred.
    """
    n, backwards = len(units), units.centers[::-1]
    A: Array = np.empty((n, n), precision)

    def fill(b: slice) -> None:
        H = Units(units.kernel, backwards[: b.stop], units.spreads, n * n).activations(backwards[b])
        np.add(H, _FLOOR, out=A[b, : b.stop])

    thread_map(fill, row_blocks(n, _STRIP)[::-1])
    A.flat[:: n + 1] += noise[::-1]
    if not factor_definite(A.T):
        return None

    def solve(values: Array) -> Array:
        size = np.abs(values).max(axis=0) + 1e-300
        scaled: Array = np.asfortranarray(values[::-1] / size, precision)
        solve_factored(A.T, None, scaled)
        return scaled[::-1] * size

    of_ones, scale = solve(np.ones((n, 1))), np.abs(Y).max(axis=0) + 1e-300
    weights, bias, misses, worst = np.zeros(Y.shape), np.zeros(Y.shape[1]), Y, 1.0
    while worst > _SOLVED:
        weights += solve(misses)
        shift = weights.sum(axis=0) / of_ones.sum()
        weights, bias = weights - of_ones * shift, bias + shift
        misses = Y - bias - units.sum_at_centers(weights) - noise[:, None] * weights
        last, worst = worst, np.abs(misses / scale).max()
        if not worst < _CONTRACTION * last:
            return None
    diagonal = inverse_diagonal(A[-n_left_out:, -n_left_out:])[::-1]
    return weights, bias, diagonal - of_ones[:n_left_out, 0] ** 2 / of_ones.sum()
