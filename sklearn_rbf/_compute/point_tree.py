"""A k-d tree down to single points, and the two searches that lay out patches.

Nodes are in preorder: a node of `size` points is followed by its `2 * size - 2` descendants,
and holds the points from `start` on. Boxes are (n_nodes, 2, n_dimensions): low corners, then high.
"""

from typing import NamedTuple, Self

import numpy as np

from sklearn_rbf._compute.jit import compiled
from sklearn_rbf._compute.threads import row_blocks, thread_map
from sklearn_rbf._data import Array

# Just off the middle, and just unequal, so that rounding never breaks a tie on a grid.
_MIDDLE, _UNEQUAL = 0.5 + 1e-4 * np.sqrt(2), 1e-6
# Thresholds tried, each a third of the last, before all points are let through.
_ATTEMPTS = 60
_GOLDEN = (np.sqrt(5) - 1) / 2


class PointTree(NamedTuple):
    """Of its children's two representatives, a node keeps the more central one.

    The other is its rival, and their distance is that point's reach: the size of the region that
    it stands for.
    """

    points: Array  # `Z[order]`, in which neighbours in the list are near in space
    order: Array
    boxes: Array
    start: Array
    size: Array
    rival: Array
    reach: Array
    greatest: Array  # reach, at or below the node

    @classmethod
    def of(cls, Z: Array) -> Self:
        (n, d), points = Z.shape, np.array(Z, dtype=float, order="C")
        start, size, rival, kept = (np.zeros(2 * n - 1, np.int32) for _ in range(4))
        size[0], boxes, reaches = n, np.empty((len(size), 2, d)), np.zeros((2, len(size)))
        tree = cls(points, np.arange(n), boxes, start, size, rival, *reaches)
        _grow(tree)
        _rank(tree, kept)
        return tree

    def counts(self, regions: Array) -> Array:
        """How many points lie in each box."""
        totals = np.empty(len(regions), np.int32)
        thread_map(lambda b: _count(self, regions[b], totals[b]), row_blocks(len(regions), 1024))
        return totals

    def neighbourhoods(self, regions: Array, softenings: Array, size: int) -> Array:
        """`size` points for each region: all inside it, and others that thin out with distance.

        An outer point scores its reach over `(distance + softening)**2`. So a dense line or cluster
        nearby cannot crowd out the few far points that say what lies across a gap.
        """
        members, blocks = np.zeros((len(regions), size), np.int32), row_blocks(len(regions), 128)
        thread_map(lambda b: _choose_members(self, regions[b], softenings[b], members[b]), blocks)
        return members

    def spread_out(self, size: int) -> Array:
        """The points of greatest reach, which cover the data evenly whatever their density."""
        by_point = np.full(len(self.points), np.inf)  # the root's representative is no rival
        by_point[self.rival[self.size > 1]] = self.reach[self.size > 1]
        return np.sort(np.argpartition(by_point, -size)[-size:])


@compiled
def _grow(tree: PointTree) -> None:
    """Split each node across its longest side, moving its points in place."""
    points, order, boxes, start, size = tree[:5]
    for node in range(len(start)):
        first, n, axis, longest = start[node], size[node], 0, 0.0
        for f in range(points.shape[1]):
            low = high = points[first, f]
            for i in range(first + 1, first + n):
                low, high = min(low, points[i, f]), max(high, points[i, f])
            boxes[node, 0, f], boxes[node, 1, f] = low, high
            if high - low > longest * (1 + _UNEQUAL):
                axis, longest = f, high - low
        if n == 1:
            continue
        cut, j = boxes[node, 0, axis] + _MIDDLE * longest, first
        for i in range(first, first + n):  # without a branch that depends on the points
            is_below = points[i, axis] < cut
            for f in range(points.shape[1]):
                points[i, f], points[j, f] = points[j, f], points[i, f]
            order[i], order[j] = order[j], order[i]
            j += is_below
        below = j - first if first < j < first + n else n // 2  # points that coincide
        start[node + 1], size[node + 1] = first, below
        start[node + 2 * below], size[node + 2 * below] = first + below, n - below


@compiled
def _rank(tree: PointTree, kept: Array) -> None:
    points, _, boxes, start, size, rival, reach, greatest = tree
    for node in range(len(start) - 1, -1, -1):
        if size[node] == 1:
            kept[node] = start[node]
            continue
        left, right = node + 1, node + 2 * size[node + 1]
        a, b, lead, squared = kept[left], kept[right], 0.0, 0.0
        for f in range(points.shape[1]):
            low, high = boxes[node, 0, f], boxes[node, 1, f]
            middle = low + (_MIDDLE + f * np.sqrt(3) * 1e-4) * (high - low)
            lead += (points[a, f] - middle) ** 2 - (points[b, f] - middle) ** 2
            squared += (points[a, f] - points[b, f]) ** 2
        kept[node], rival[node] = (a, b) if lead <= 0 else (b, a)
        reach[node] = np.sqrt(squared) * (1 + _UNEQUAL * (node * _GOLDEN % 1))
        greatest[node] = max(reach[node], max(greatest[left], greatest[right]))


@compiled
def _points_in(tree: PointTree, box: Array, found: Array) -> int:
    """How many points lie in the box; `found` receives as many of them as it has room for."""
    boxes, start, size, node, total = tree.boxes, tree.start, tree.size, 0, 0
    while node < len(start):
        apart, within = False, True
        for f in range(box.shape[1]):
            low, high = boxes[node, 0, f], boxes[node, 1, f]
            apart |= (high < box[0, f]) | (low > box[1, f])
            within &= (low >= box[0, f]) & (high <= box[1, f])
        if within:
            for i in range(min(size[node], len(found) - total)):
                found[total + i] = start[node] + i
            total += size[node]
        node += 2 * size[node] - 1 if apart or within else 1
    return total


@compiled
def _count(tree: PointTree, regions: Array, totals: Array) -> None:
    for r in range(len(regions)):
        totals[r] = _points_in(tree, regions[r], totals[:0])


@compiled
def _rivals_above(
    tree: PointTree, least: float, region: Array, softening: float, found: Array, scores: Array
) -> int:
    """The points outside the region whose reach over squared distance is at least `least`."""
    points, _, boxes, _, size, rival, reach, greatest = tree
    node = total = 0
    while node < len(size):
        to_box, to_rival, within, outside = 0.0, 0.0, True, False
        for f in range(region.shape[1]):
            low, high, x = boxes[node, 0, f], boxes[node, 1, f], points[rival[node], f]
            to_box += max(0.0, max(region[0, f] - high, low - region[1, f])) ** 2
            to_rival += max(0.0, max(region[0, f] - x, x - region[1, f])) ** 2
            within &= (low >= region[0, f]) & (high <= region[1, f])
            outside |= (x < region[0, f]) | (x > region[1, f])
        is_faint = greatest[node] < least * (np.sqrt(to_box) + softening) ** 2
        if within or is_faint or size[node] == 1:
            node += 2 * size[node] - 1
            continue
        score = reach[node] / (np.sqrt(to_rival) + softening) ** 2
        if outside and score >= least:
            slot = total if total < len(found) else scores.argmin()
            if total < len(found) or score > scores[slot]:
                found[slot], scores[slot] = rival[node], score
            total += 1
        node += 1
    return min(total, len(found))


@compiled
def _choose_members(tree: PointTree, regions: Array, softenings: Array, members: Array) -> None:
    """Fill each row of `members` with its region's points, and then the best-scoring others."""
    size = members.shape[1]
    found, scores, level = np.empty(8 * size, members.dtype), np.empty(8 * size), 0.1
    for r in range(len(regions)):
        inside, total, softening = _points_in(tree, regions[r], members[r]), 0, softenings[r]
        # Any threshold that passes enough points gives the same ones; the last is a good guess.
        for attempt in range(_ATTEMPTS if inside < size else -1, -1, -1):
            least = level / softening if attempt else 0.0
            total = _rivals_above(tree, least, regions[r], softening, found, scores)
            if inside + total >= size:
                break
            level /= 3
        for i in range(total):  # counting beats sorting
            score, place = scores[i], inside
            for j in range(total):
                place += (scores[j] > score) | ((scores[j] == score) & (j < i))
            if place < size:
                members[r, place] = found[i]
            if place == size - 1:
                level = max(0.8 * softening * score, 1e-6)
