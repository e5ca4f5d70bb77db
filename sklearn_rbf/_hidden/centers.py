"""Centres in the user's coordinates: on a grid, or from any way of clustering the mapped rows."""

from collections.abc import Callable
from decimal import Decimal

import numpy as np

from sklearn_rbf._data import Array, Rows
from sklearn_rbf._hidden.nearest import distinct_centers
from sklearn_rbf._network import InputMap

# From a sample, its mapped points and a count to at most that many centres.
type Clustering = Callable[[Rows, Array, int], Array]

# Centres from this many rows each give the same error as centres from all of them.
_ROWS_A_CENTER, _LEAST_SAMPLE = 20, 4000
# Beyond this a grid is mostly empty cells, and solving for it takes minutes.
_LARGEST_GRID = 10_000


def grid_side(n_centers: int, n_features: int) -> int:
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
    """A grid along the features that vary, with `grid_side` on each.

    If even two a side outnumber the rows, only the corners that are nearest to a row are kept.
    """
    n_features = int(varies.sum())
    side = grid_side(n_centers, n_features)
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


def center_sample_size(n_centers: int) -> int:
    """How many of the shuffled rows a clustering looks at."""
    return max(_LEAST_SAMPLE, _ROWS_A_CENTER * n_centers)


def place_centers(rows: Rows, input_map: InputMap, count: int, cluster: Clustering | None) -> Array:
    """At most `count` distinct centres; the first rows, if there is nothing to `cluster`.

    Where some merge, the rest are placed afresh, so that asking for their number gives these ones.
    """
    if cluster is None or count >= len(rows):
        return rows.X[:count][distinct_centers(input_map(rows.X[:count]))]
    sample = rows.head(center_sample_size(count))
    means = cluster(sample, input_map(sample.X), count)
    if len(kept := distinct_centers(means)) < count:
        return place_centers(rows, input_map, len(kept), cluster)
    return input_map.inverse(means)
