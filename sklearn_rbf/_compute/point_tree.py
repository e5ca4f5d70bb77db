"""A k-d tree down to single points, and the two searches that lay out patches.

Nodes are in preorder: a node with `count` points is followed by its `2 * count - 2` descendants,
and holds the points from `start` on. Boxes are (n_nodes, 2, n_dimensions): low corners, then high.
"""

import numpy as np

from sklearn_rbf._compute.jit import compiled
from sklearn_rbf._data import Array

# Just off the middle, and just unequal, so that rounding never breaks a tie on a grid.
_MIDDLE, _UNEQUAL = 0.5 + 1e-4 * np.sqrt(2), 1e-6
# Thresholds tried, each a third of the last, before all points are let through.
_ATTEMPTS = 60
_GOLDEN = (np.sqrt(5) - 1) / 2


@compiled
def _partition(points: Array, order: Array, first: int, last: int, axis: int, cut: float) -> int:
    """Move the points below the cut to the front, without a branch that depends on them."""
    below = first
    for i in range(first, last):
        is_below = points[i, axis] < cut
        for f in range(points.shape[1]):
            points[i, f], points[below, f] = points[below, f], points[i, f]
        order[i], order[below] = order[below], order[i]
        below += is_below
    return below - first


@compiled
def grow(
    points: Array, order: Array, boxes: Array, start: Array, count: Array, nodes: Array
) -> None:
    """Split the nodes from `nodes[0]` to `nodes[1]` across their longest sides, in place."""
    for node in range(nodes[0], nodes[1]):
        first, n = start[node], count[node]
        axis, longest = 0, 0.0
        for f in range(points.shape[1]):
            low = high = points[first, f]
            for i in range(first + 1, first + n):
                low, high = min(low, points[i, f]), max(high, points[i, f])
            boxes[node, 0, f], boxes[node, 1, f] = low, high
            if high - low > longest * (1 + _UNEQUAL):
                axis, longest = f, high - low
        if n > 1:
            cut = boxes[node, 0, axis] + _MIDDLE * longest
            below = _partition(points, order, first, first + n, axis, cut)
            below = below if 0 < below < n else n // 2  # points that coincide
            start[node + 1], count[node + 1] = first, below
            start[node + 2 * below], count[node + 2 * below] = first + below, n - below


@compiled
def rank(points: Array, boxes: Array, start: Array, count: Array) -> tuple[Array, Array, Array]:
    """Each node's rival, that rival's reach, and the greatest reach at or below the node.

    Of its children's two representatives, a node keeps the more central one. The other is its
    rival, and their distance is that point's reach: the size of the region that it stands for.
    """
    kept, rival = start.copy(), start.copy()
    reach, greatest = np.zeros(len(start)), np.zeros(len(start))
    for node in range(len(start) - 1, -1, -1):
        if count[node] == 1:
            continue
        left, right = node + 1, node + 2 * count[node + 1]
        a, b, lead, squared = kept[left], kept[right], 0.0, 0.0
        for f in range(points.shape[1]):
            low, high = boxes[node, 0, f], boxes[node, 1, f]
            middle = low + (_MIDDLE + f * np.sqrt(3) * 1e-4) * (high - low)
            lead += (points[a, f] - middle) ** 2 - (points[b, f] - middle) ** 2
            squared += (points[a, f] - points[b, f]) ** 2
        kept[node], rival[node] = (a, b) if lead <= 0 else (b, a)
        reach[node] = np.sqrt(squared) * (1 + _UNEQUAL * (node * _GOLDEN % 1))
        greatest[node] = max(reach[node], max(greatest[left], greatest[right]))
    return rival, reach, greatest


@compiled
def _points_in(box: Array, boxes: Array, start: Array, count: Array, found: Array) -> int:
    """How many points lie in the box; `found` receives as many of them as it has room for."""
    node = total = 0
    while node < len(start):
        apart, within = False, True
        for f in range(box.shape[1]):
            low, high = boxes[node, 0, f], boxes[node, 1, f]
            apart |= (high < box[0, f]) | (low > box[1, f])
            within &= (low >= box[0, f]) & (high <= box[1, f])
        if within:
            for i in range(min(count[node], len(found) - total)):
                found[total + i] = start[node] + i
            total += count[node]
        node += 2 * count[node] - 1 if apart or within else 1
    return total


@compiled
def count_points(regions: Array, boxes: Array, start: Array, count: Array, totals: Array) -> None:
    for r in range(len(regions)):
        totals[r] = _points_in(regions[r], boxes, start, count, totals[:0])


@compiled
def _rivals_above(
    least: float,
    region: Array,
    softening: float,
    points: Array,
    boxes: Array,
    count: Array,
    ranks: tuple[Array, Array, Array],
    found: Array,
    scores: Array,
) -> int:
    """The points outside the region whose reach over squared distance is at least `least`."""
    rival, reach, greatest = ranks
    node = total = 0
    while node < len(count):
        to_box, to_rival, within, outside = 0.0, 0.0, True, False
        for f in range(region.shape[1]):
            low, high, x = boxes[node, 0, f], boxes[node, 1, f], points[rival[node], f]
            to_box += max(0.0, max(region[0, f] - high, low - region[1, f])) ** 2
            to_rival += max(0.0, max(region[0, f] - x, x - region[1, f])) ** 2
            within &= (low >= region[0, f]) & (high <= region[1, f])
            outside |= (x < region[0, f]) | (x > region[1, f])
        if (
            within
            or count[node] == 1
            or greatest[node] < least * (np.sqrt(to_box) + softening) ** 2
        ):
            node += 2 * count[node] - 1
            continue
        score = reach[node] / (np.sqrt(to_rival) + softening) ** 2
        if outside and score >= least:
            slot = total if total < len(found) else scores.argmin()
            if total < len(found) or score > scores[slot]:
                found[slot], scores[slot] = rival[node], score
            total += 1
        node += 1
    return total


@compiled
def _keep_best(found: Array, scores: Array, best: Array) -> float:
    """Fill `best` in order of score, and return the last one's. Counting beats sorting."""
    worst = 0.0
    for i in range(len(found)):
        score, ahead = scores[i], 0
        for j in range(len(found)):
            ahead += (scores[j] > score) | ((scores[j] == score) & (j < i))
        if ahead < len(best):
            best[ahead] = found[i]
        if ahead == len(best) - 1:
            worst = score
    return worst


@compiled
def choose_members(
    regions: Array,
    softenings: Array,
    points: Array,
    boxes: Array,
    start: Array,
    count: Array,
    ranks: tuple[Array, Array, Array],
    members: Array,
) -> None:
    """Fill each row of `members` with its region's points, and then the best-scoring others."""
    size = members.shape[1]
    found, scores, level = np.empty(8 * size, members.dtype), np.empty(8 * size), 0.1
    for r in range(len(regions)):
        inside = _points_in(regions[r], boxes, start, count, members[r])
        wanted, total, softening = size - inside, 0, softenings[r]
        if wanted <= 0:
            continue
        # Any threshold that passes enough points gives the same ones; the last is a good guess.
        for attempt in range(_ATTEMPTS, -1, -1):
            least = level / softening if attempt else 0.0
            total = _rivals_above(
                least, regions[r], softening, points, boxes, count, ranks, found, scores
            )
            if total >= wanted:
                break
            level /= 3
        total = min(total, len(found))
        level = max(0.8 * softening * _keep_best(found[:total], scores, members[r, inside:]), 1e-6)
