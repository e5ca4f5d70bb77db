"""The textbook rules for how wide units are, before overlap. Each scales with the data."""

from __future__ import annotations

import numpy as np

from sklearn_rbf._data import Array
from sklearn_rbf._hidden.nearest import center_gaps, nearest_center

SPREAD_RULES = ("dmax", "cluster", "nearest")

# A cluster narrower than this share of the gap to the next centre is one point, or nearly.
_POINT_LIKE = 1e-2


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
