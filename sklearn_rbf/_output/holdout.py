"""What a linear fit would miss each row by without that row or its group, with no refit."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sklearn_rbf._compute.interpolation import precisions_of, unspent
from sklearn_rbf._compute.threads import row_blocks
from sklearn_rbf._compute.triangles import diagonal_of
from sklearn_rbf._data import Array, Rows

# Groups of one size are solved together, up to this many rows at once.
_STACKED_ROWS = 2048
# Of a diagonal: lets a block be inverted even if the other groups predict nothing of it.
_JITTER = 1e-14


class LeftOut(NamedTuple):
    """For the first rows of a fit. There may be further axes in front, such as one for alpha."""

    residuals: Array  # (n_rows, n_outputs); NaN where the other rows predict nothing
    leverage: Array  # (n_rows,): each row's share in its own fitted output


def left_out_of_ridge(residuals: Array, leverage: Array) -> LeftOut:
    """Each fitted residual grows by `1 / (1 - leverage)`."""
    return LeftOut(residuals / unspent(leverage)[..., None], leverage)


def left_out_of_system(weights: Array, precisions: Array, noise: Array) -> LeftOut:
    """With a unit on every row, a residual is the unit's weight over its precision (Rippa)."""
    return LeftOut(weights / precisions[..., None], 1 - noise * np.nan_to_num(precisions))


def group_stacks(group: Array) -> list[Array]:
    """Each group's rows, as (n_groups, size) arrays of groups that have one size."""
    order = np.argsort(group, kind="stable")
    _, starts, sizes = np.unique(group[order], return_index=True, return_counts=True)
    stacks = []
    for size in np.unique(sizes):
        alike = order[starts[sizes == size, None] + np.arange(size)]
        stacks += [alike[block] for block in row_blocks(len(alike), _STACKED_ROWS // size)]
    return stacks


def groups_left_out(rows: Rows, residuals: Array, F: Array) -> LeftOut:
    """`groups_left_out_of_ridge`, where all of `F` is at hand."""
    return groups_left_out_of_ridge(rows, lambda index: (residuals[index], F[index]))


def groups_left_out_of_ridge(rows: Rows, fitted: Callable[[Array], tuple[Array, Array]]) -> LeftOut:
    """Group G's residuals grow by `inv(I - S[G, G])`, where `S = F F' diag(weight)`.

    `fitted(index)` gives some rows' residuals and their part of `F`. The rows must hold whole
    groups. A row's leverage is that which would give its residual the same variance.
    """
    residuals, growth = np.empty(rows.Y.shape), np.empty(len(rows))
    for stack in group_stacks(rows.group):
        root = np.sqrt(rows.weight[stack])[:, :, None]
        missed, F = (part.reshape(*stack.shape, -1) * root for part in fitted(stack.ravel()))
        if F.shape[1] <= F.shape[2]:
            inverse = _inverse_of_rest(F @ F.mT)
            missed, growth[stack] = inverse @ missed, diagonal_of(inverse)
        else:  # Woodbury's identity, for a group with more rows than there are weights
            spread = F @ _inverse_of_rest(F.mT @ F)
            missed, growth[stack] = missed + spread @ (F.mT @ missed), 1 + np.vecdot(spread, F)
        residuals[stack] = missed / root
    leverage = 1 - 1 / np.maximum(np.abs(growth), 1)
    return LeftOut(residuals + 0 * unspent(leverage)[:, None], leverage)


class HeldGroups:
    """The inverses of `B[G, G]`, where `B` maps y to the weights of a unit on every row."""

    def __init__(self, B: Array, group: Array) -> None:
        self.blocks, self.precisions = [], np.empty(len(B))
        for stack in group_stacks(group):
            block = B[stack[:, :, None], stack[:, None]]
            diagonal_of(block)[:] += _JITTER * np.abs(B.diagonal()[stack]) + 1e-300
            self.blocks.append((stack, inverse := np.linalg.inv(block)))
            self.precisions[stack] = 1 / diagonal_of(inverse)
        own = np.abs(self.precisions) / (np.abs(B.diagonal()) + 1e-300)
        self.precisions = precisions_of(self.precisions, 1 - own)

    def solve(self, values: Array) -> Array:
        """Applied to the weights, this gives the held-out residuals."""
        result = np.empty(values.shape)
        for stack, inverse in self.blocks:
            result[stack] = inverse @ values[stack]
        return result

    def sandwich(self, B: Array, left: Array, right: Array) -> Array:
        """`B D B`, where D is the symmetric part of `left @ right.T` within each group."""
        scaled = np.empty(B.shape)
        for stack, _ in self.blocks:
            halves = left[stack], right[stack]
            scaled[stack] = np.dstack(halves) @ (np.dstack(halves[::-1]).mT @ B[stack]) / 2
        return B @ scaled

    def left_out(self, weights: Array, noise: Array) -> LeftOut:
        alone = left_out_of_system(weights, self.precisions, noise)
        return LeftOut(self.solve(weights) + 0 * alone.residuals, alone.leverage)


def _inverse_of_rest(S: Array) -> Array:
    return np.linalg.inv((1 + _JITTER) * np.eye(S.shape[1]) - S)
