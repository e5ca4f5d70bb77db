"""The points in a k-d tree, which says how many lie in a box and which stand for the rest."""

from functools import cached_property

import numpy as np

from sklearn_rbf._compute.threads import row_blocks, thread_map
from sklearn_rbf._data import Array

# Subtrees and searches of about a millisecond or more each are handed to the threads.
_SUBTREE, _COUNTS = 16_384, 1024


class PointTree:
    """`points` are `Z[order]`, in which neighbours in the list are near in space."""

    def __init__(self, Z: Array) -> None:
        from sklearn_rbf._compute.point_tree import grow

        n, d = Z.shape
        self.points, self.order = np.array(Z, dtype=float, order="C"), np.arange(n)
        self.boxes = np.empty((2 * n - 1, 2, d))
        self.start, self.count = np.zeros((2, 2 * n - 1), np.int32)
        self.count[0] = n

        def split(node: int) -> list[int]:
            size = int(self.count[node])
            stop = node + (1 if size > _SUBTREE else 2 * size - 1)
            grow(self.points, self.order, *self._nodes, np.array([node, stop]))
            return [node + 1, node + 2 * int(self.count[node + 1])] if size > _SUBTREE else []

        level = [0]
        while level:
            level = [child for children in thread_map(split, level) for child in children]

    def counts(self, regions: Array) -> Array:
        from sklearn_rbf._compute.point_tree import count_points

        totals = np.empty(len(regions), np.int32)
        blocks = row_blocks(len(regions), _COUNTS)
        thread_map(lambda b: count_points(regions[b], *self._nodes, totals[b]), blocks)
        return totals

    def neighbourhoods(self, regions: Array, softenings: Array, size: int) -> Array:
        """`size` points for each region: all inside it, and others that thin out with distance.

        An outer point scores its reach over `(distance + softening)**2`. So a dense line or cluster
        nearby cannot crowd out the few far points that say what lies across a gap.
        """
        from sklearn_rbf._compute.point_tree import choose_members

        members = np.zeros((len(regions), size), np.int32)
        tree = self.points, *self._nodes, self._ranks
        blocks = row_blocks(len(regions), _COUNTS // 8)
        thread_map(lambda b: choose_members(regions[b], softenings[b], *tree, members[b]), blocks)
        return members

    def spread_out(self, size: int) -> Array:
        """The points of greatest reach, which cover the data evenly whatever their density."""
        rival, reach, _ = self._ranks
        by_point = np.full(len(self.points), np.inf)  # the root's representative is no rival
        by_point[rival[self.count > 1]] = reach[self.count > 1]
        return np.sort(np.argpartition(by_point, -size)[-size:])

    @property
    def _nodes(self) -> tuple[Array, Array, Array]:
        return self.boxes, self.start, self.count

    @cached_property
    def _ranks(self) -> tuple[Array, Array, Array]:
        from sklearn_rbf._compute.point_tree import rank

        return rank(self.points, *self._nodes)
