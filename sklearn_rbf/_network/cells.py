"""Boxes that tile a region, and smooth weights over them that sum to one."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from sklearn_rbf._data import Array, WithoutCaches


@dataclass(frozen=True, eq=False)
class Cells(WithoutCaches):
    """A binary tree of boxes, each (2, n_dimensions): a low corner and a high one.

    The leaves, in their order here, are the patches. A leaf's bump is one inside its box, and falls
    to zero within `margin` times its side on either side of each face. Their joint share falls
    likewise, from one at the faces of the `core`, which holds the data, to zero at the root's.
    """

    boxes: Annotated[Array, "finite nodes 2 mapped"]
    child: Annotated[Array, "indices nodes"]  # the first of two adjacent children, or 0 for a leaf
    core: Annotated[Array, "finite 2 mapped"]
    margin: Annotated[float, "positive"]

    def __post_init__(self) -> None:
        parents = np.flatnonzero(self.child)  # compiled loops follow these unchecked
        is_tree = np.array_equal(self.child[parents], 1 + 2 * np.arange(len(parents)))
        is_tree &= bool((self.child[parents] > parents).all())
        if not is_tree or self.boxes.shape != (2 * len(parents) + 1, *self.core.shape):
            raise ValueError("The cells do not form a tree.")

    @cached_property
    def leaves(self) -> Array:
        return self.boxes[self.child == 0]

    def pairs(self, Z: Array) -> tuple[Array, Array]:
        """The points and patches of all bumps above zero, sorted by point."""
        from sklearn_rbf._compute.patch_loops import locate

        Z, (supports, child, patch_of) = np.require(Z, float, ["C", "W"]), self._search
        room = 4 * len(Z) + 64
        while True:
            point, leaf = np.empty((2, room), np.intp)
            if (total := locate(Z, supports, child, point, leaf)) <= room:
                return point[:total], patch_of[leaf[:total]]
            room = total

    def bumps(self, Z: Array, patch: Array, *, slopes: bool = False) -> Array:
        """Each patch's bump at its point; with `slopes`, its gradient follows in more columns."""
        low, high = np.moveaxis(self.leaves.take(patch, axis=0), -2, 0)
        reach = self.margin * (high - low)
        return _plateau(Z, low - reach, high + reach, 2 * reach, slopes)

    def share(self, Z: Array, *, slopes: bool = False) -> Array:
        """The weight of all patches together, in the same form."""
        low, high = self.boxes[0]
        return _plateau(Z, low, high, self.core[0] - low, slopes)

    @cached_property
    def _search(self) -> tuple[Array, Array, Array]:
        patch_of = np.cumsum(self.child == 0) - 1
        return widened(self.boxes, self.margin), self.child.astype(np.intp), patch_of


def widened(boxes: Array, margin: float) -> Array:
    """The supports of the boxes' bumps."""
    reach = margin * (boxes[:, 1] - boxes[:, 0])
    return np.stack([boxes[:, 0] - reach, boxes[:, 1] + reach], axis=1)


def _plateau(Z: Array, low: Array, high: Array, ramp: Array, slopes: bool) -> Array:
    """A product of steps up from `low` and down to `high`, with two continuous derivatives."""
    rise, fall = Z - low, high - Z
    t = np.minimum(np.maximum(np.minimum(rise, fall), 0) / ramp, 1)
    steps = np.moveaxis(t * t * t * (10 + t * (6 * t - 15)), -1, 0)
    value = np.multiply.reduce(np.ascontiguousarray(steps))[..., None]
    if not slopes:
        return value
    # The step's slope over its value, which is finite wherever the product is above zero.
    ratio = 30 * (1 - t) ** 2 / (np.where(t > 0, t, 1) * (10 + t * (6 * t - 15)))
    return np.concatenate([value, value * ratio * np.sign(fall - rise) / ramp], axis=-1)
