"""How large the data are, how close together, and the textbook rules for how wide units are."""

import numpy as np

from sklearn_rbf._compute.threads import row_blocks
from sklearn_rbf._data import Array, moments
from sklearn_rbf._hidden.nearest import center_gaps, distances_between, nearest_center

SPREAD_RULES = ("dmax", "cluster", "nearest")

# A cluster narrower than this share of the gap to the next centre is one point, or nearly.
_POINT_LIKE = 1e-2
# The median over this many points is within about a tenth of that over all.
_PROBED = 64
_BLOCK = 2**22


def extent(Z: Array, norm: int = 2, weight: Array | None = None) -> float:
    """About the RMS distance between two points; 1 if they all coincide."""
    deviation = moments(Z, np.ones(len(Z)) if weight is None else weight)[1]
    size = deviation.max()
    return float(size * np.linalg.norm(np.sqrt(2) * deviation / size, norm)) if size else 1.0


def spacing(Z: Array, norm: int = 2, rank: int = 1) -> float:
    """The typical distance from one of the shuffled points to its neighbour of this rank."""
    rank, probes = min(rank, len(Z) - 1), Z[:_PROBED]
    blocks = (probes[block] for block in row_blocks(len(probes), _BLOCK // len(Z)))
    gaps = [np.partition(distances_between(own, Z, norm), rank)[:, rank] for own in blocks]
    return float(np.median(np.concatenate(gaps)))


def rule_spreads(rule: str, centers: Array, Z: Array, weight: Array, norm: int = 2) -> Array:
    """One positive spread for each centre, in the kernel's `norm`. `Z` may be a sample."""
    nearest, largest = center_gaps(centers, norm)
    if not np.isfinite(nearest).all():  # the centres are all in one place
        reach = _cluster_radii(centers[:1], Z, weight, norm)[0]
        return np.full(len(centers), reach or 1.0)
    if rule == "nearest":
        return nearest
    if rule == "dmax":
        return np.full(len(centers), largest / np.sqrt(len(centers)))
    radii = _cluster_radii(centers, Z, weight, norm)
    # A cluster with no extent of its own reaches half-way to its neighbour.
    return np.where(radii > _POINT_LIKE * nearest, radii, nearest / 2)


def _cluster_radii(centers: Array, Z: Array, weight: Array, norm: int) -> Array:
    """The weighted RMS distance from each centre of the points nearest to it; 0 if none is."""
    middle = centers.mean(axis=0)
    # Ties, which grids are full of, go to the earlier centre whatever the rounding.
    nudge = 1 + 1e-7 * np.arange(len(centers))[:, None] / len(centers)
    labels = nearest_center(Z - middle, (centers - middle) * nudge)
    share = weight / weight.max()
    distance = np.linalg.norm(Z - centers[labels], norm, axis=1)
    mass = np.bincount(labels, share, len(centers))
    squares = np.bincount(labels, share * distance**2, len(centers))
    return np.sqrt(squares / np.where(mass > 0, mass, 1.0))
