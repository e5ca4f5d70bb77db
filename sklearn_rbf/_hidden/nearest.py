"""Which centre is nearest to each point, and how far centres are from each other."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from sklearn_rbf._compute.threads import row_blocks, serial_blas, thread_map
from sklearn_rbf._data import Array

# A block of distances stays in the second cache.
_BLOCK = 2**16
# Enough blocks to hide a thread's hand-over.
_BLOCKS_A_TASK = 8
# Centres closer than this share of their extent differ by little more than rounding.
_COINCIDENT = 1e-9


def over_blocks(work: Callable[[slice], Any], n_points: int, n_centers: int) -> list[Any]:
    """`work` on blocks of points. The blocks are fixed, so the thread count changes no bit."""
    blocks = row_blocks(n_points, max(32, _BLOCK // n_centers))
    if len(blocks) == 1:
        return [work(blocks[0])]
    tasks = [blocks[task] for task in row_blocks(len(blocks), _BLOCKS_A_TASK)]
    with serial_blas():
        done = thread_map(lambda task: [work(block) for block in task], tasks)
    return [result for results in done for result in results]


def nearest_center(Z: Array, centers: Array) -> Array:
    """The index of each point's nearest centre. Centre `Z` first: this uses dot products."""
    padded = np.column_stack([Z, np.ones(len(Z))])
    planes = np.vstack([-2 * centers.T, squared_norms(centers)])
    labels = over_blocks(lambda b: (padded[b] @ planes).argmin(axis=1), len(Z), len(centers))
    return np.concatenate(labels)


def distances_between(Z: Array, centers: Array, norm: int) -> Array:
    return cdist(Z, centers, "euclidean" if norm == 2 else "cityblock")


def squared_norms(vectors: Array) -> Array:
    return np.einsum("ij,ij->i", vectors, vectors)


def center_gaps(centers: Array, norm: int = 2) -> tuple[Array, float]:
    """Each centre's distance to the nearest one elsewhere (or infinity), and the largest of all."""
    same = _coincidence(centers)

    def extremes(block: slice) -> tuple[Array, float]:
        distance = distances_between(centers[block], centers, norm)
        return np.where(distance > same, distance, np.inf).min(axis=1), distance.max()

    nearest, largest = zip(*over_blocks(extremes, len(centers), len(centers)))
    return np.concatenate(nearest), float(max(largest))


def distinct_centers(centers: Array, within: float = 0.0) -> Array:
    """The indices of the centres that have no earlier one `within` a distance, or on top."""
    same = max(within, _coincidence(centers))

    def first_match(block: slice) -> Array:
        return (cdist(centers[block], centers[: block.stop]) <= same).argmax(axis=1)

    first = np.concatenate(over_blocks(first_match, len(centers), len(centers)))
    return np.flatnonzero(first == np.arange(len(centers)))


def _coincidence(centers: Array) -> float:
    return _COINCIDENT * float(np.ptp(centers, axis=0).max())
