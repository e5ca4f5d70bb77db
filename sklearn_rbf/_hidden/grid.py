"""Centres on a regular grid over the data's bounding box."""

from __future__ import annotations

from decimal import Decimal

import numpy as np

from sklearn_rbf._data import Array

# Beyond this a grid is mostly empty cells, and solving for it takes minutes.
_LARGEST_GRID = 10_000


def points_a_side(n_centers: int, n_features: int) -> int:
    """The most that give at most `n_centers` in all, but at least two. Refuses a huge grid."""
    side = max(2, int(n_centers ** (1 / max(n_features, 1)) + 1e-9))
    if (size := side**n_features) > _LARGEST_GRID:
        shown = f"{size:,}" if size < 10**15 else f"{Decimal(size):.2e}"
        raise ValueError(
            f"A grid with {side} points along each of {n_features} features has {shown} centres, "
            f"and the limit is {_LARGEST_GRID:,}. Use centers='kmeans', or fewer centres or "
            "features."
        )
    return side


def grid_centers(X: Array, varies: Array, n_centers: int) -> Array:
    """A grid along the features that vary, with `points_a_side` on each.

    If even two a side outnumber the rows, only the corners that are nearest to a row are kept.
    """
    n_features = int(varies.sum())
    side = points_a_side(n_centers, n_features)
    low, extent = X.min(axis=0), np.ptp(X, axis=0)
    if side**n_features > len(X):
        # A row half-way goes to the lower corner whatever the rounding.
        is_high = (X - low)[:, varies] > (0.5 + 1e-7) * extent[varies]
        places = np.unique(is_high, axis=0).astype(float)
    else:
        places = np.indices((side,) * n_features).reshape(n_features, side**n_features).T
    centers = np.tile(low, (len(places), 1))
    centers[:, varies] += places / (side - 1) * extent[varies]
    return centers
