"""The fused loops: distance, profile and sum, on a tile of units that stays in cache.

Centres come feature by feature, shaped (n_features, n_units), so every inner loop runs along
contiguous memory. Distances are sums of exact differences, which stay right at any offset.
`stretch` is shaped like the centres where each unit has a spread per feature, and empty otherwise.
Arrays are made by `np.empty`, since `np.zeros` is slow to compile.
"""

from typing import TypeAlias

import numpy as np

from sklearn_rbf._compute.jit import apply_profile, compiled
from sklearn_rbf._compute.panels import (
    LANES,
    POINTS,
    euclidean_step,
    manhattan_step,
    stretched_euclidean_step,
    stretched_manhattan_step,
)
from sklearn_rbf._data import Array

# The centres, stretch and scale; the norm; the profile's address and its exponent.
Layout: TypeAlias = tuple[Array, Array, Array, int, int, float]


@compiled
def _tile_size(n_features: int) -> int:
    # A tile of centres stays in the second cache, and its distances in the first.
    return max(128, min(256, 2**15 // n_features // 32 * 32))


@compiled
def as_panels(by_feature: Array, start: int, stop: int) -> Array:
    """Units `start` to `stop` as (n_panels, n_features, LANES), padded with zeros."""
    panels = np.empty(((stop - start + LANES - 1) // LANES, len(by_feature), LANES))
    for f in range(len(by_feature)):
        for j in range(len(panels) * LANES):
            panels[j // LANES, f, j % LANES] = by_feature[f, start + j] if start + j < stop else 0.0
    return panels


@compiled
def padded(Z: Array) -> Array:
    """The points, with zero rows added to make whole groups."""
    result = np.empty(((len(Z) + POINTS - 1) // POINTS * POINTS, Z.shape[1]))
    for i in range(len(result)):
        for f in range(Z.shape[1]):
            result[i, f] = Z[i, f] if i < len(Z) else 0.0
    return result


@compiled
def distances(Z: Array, i: int, panels: Array, stretch: Array, norm: int, Q: Array) -> None:
    """`Q[r, j]` is the sum over features of `|z - c|**norm`, from `Z[i + r]` to unit j."""
    if stretch.size:
        for p in range(len(panels)):
            if norm == 2:
                stretched_euclidean_step(Z, i, panels, stretch, p, Q)
            else:
                stretched_manhattan_step(Z, i, panels, stretch, p, Q)
    elif norm == 2:
        for p in range(len(panels)):
            euclidean_step(Z, i, panels, stretch, p, Q)
    else:
        for p in range(len(panels)):
            manhattan_step(Z, i, panels, stretch, p, Q)


@compiled
def fill(Z: Array, layout: Layout, n_units: int, out: Array) -> None:
    """`out[i, j]` is the activation of unit j < n_units at `Z[i]`."""
    centers, stretch, scale, norm, address, a = layout
    tile, points = _tile_size(len(centers)), padded(Z)
    Q = np.empty((POINTS, tile))
    for start in range(0, n_units, tile):
        stop = min(start + tile, n_units)
        panels, stretches = as_panels(centers, start, stop), as_panels(stretch, start, stop)
        for i in range(len(Z)):
            if i % POINTS == 0:
                distances(points, i, panels, stretches, norm, Q)
            q, found = out[i, start:stop], Q[i % POINTS]
            for j in range(len(q)):
                q[j] = found[j]
            apply_profile(address, q, scale[start:stop], len(q), a)


@compiled
def add_sums(Z: Array, layout: Layout, weights: Array, out: Array, back: Array) -> None:
    """Add the sum of activations times `weights[o]` to `out[i, o]`.

    Unless `back` is empty, the points are the last units, and `back[o]` gets their sums at all.
    """
    centers, stretch, scale, norm, address, a = layout
    tile, points = _tile_size(len(centers)), padded(Z)
    Q = np.empty((POINTS, tile))
    for start in range(0, len(scale), tile):
        stop = min(start + tile, len(scale))
        panels, stretches = as_panels(centers, start, stop), as_panels(stretch, start, stop)
        for i in range(len(Z)):
            if i % POINTS == 0:
                distances(points, i, panels, stretches, norm, Q)
            q = Q[i % POINTS, : stop - start]
            apply_profile(address, q, scale[start:stop], len(q), a)
            for o in range(len(weights)):
                w, total = weights[o, start:stop], 0.0
                for j in range(len(q)):
                    total += w[j] * q[j]
                out[i, o] += total
            for o in range(len(back)):
                sums, own = back[o, start:stop], weights[o, len(scale) - len(Z) + i]
                for j in range(len(q)):
                    sums[j] += own * q[j]


@compiled
def _force_along(x: float, c: Array, force: Array, norm: int) -> float:
    """The sum of `force` times the derivative of `|x - c|**norm`."""
    total = 0.0
    if norm == 2:
        for j in range(len(c)):
            total += force[j] * (x - c[j])
        return 2.0 * total
    for j in range(len(c)):
        total += (force[j] if x > c[j] else 0.0) - (force[j] if x < c[j] else 0.0)
    return total


@compiled
def add_gradients(Z: Array, layout: Layout, weights: Array, out: Array) -> None:
    """Add the gradient of the weighted sum to `out[i, o]`.

    `weights` is (1, n_outputs, n_units), or has a first axis as long as `Z`.
    """
    centers, stretch, scale, norm, address, a = layout
    tile, points = _tile_size(len(centers)), padded(Z)
    Q = np.empty((POINTS, tile))
    for start in range(0, len(scale), tile):
        stop = min(start + tile, len(scale))
        panels, stretches = as_panels(centers, start, stop), as_panels(stretch, start, stop)
        force, stretched = np.empty(tile), np.empty(tile)
        s = scale[start:stop]
        for i in range(len(Z)):
            if i % POINTS == 0:
                distances(points, i, panels, stretches, norm, Q)
            slope = Q[i % POINTS, : stop - start]
            apply_profile(address, slope, s, len(slope), a)
            for o in range(weights.shape[1]):
                w = weights[min(i, len(weights) - 1), o, start:stop]
                for j in range(len(slope)):
                    force[j] = slope[j] * s[j] * w[j]
                for f in range(len(centers)):
                    c = centers[f, start:stop]
                    if len(stretch):
                        own = stretch[f, start:stop]
                        for j in range(len(slope)):
                            stretched[j] = force[j] * own[j]
                    out[i, o, f] += _force_along(
                        Z[i, f], c, stretched if len(stretch) else force, norm
                    )
