"""The fused loops: distance, profile and sum, on a tile of units that stays in cache.

Centres come feature by feature, shaped (n_features, n_units), so every inner loop runs along
contiguous memory. Distances are sums of exact differences, which stay right at any offset.
`stretch` is shaped like the centres where each unit has a spread per feature, and empty otherwise.
"""

from __future__ import annotations

import numpy as np

from sklearn_rbf._compute.jit import apply_profile, compiled
from sklearn_rbf._data import Array


@compiled
def _tile_size(n_features: int) -> int:
    # About 24 kB of centres fit the first cache; shorter tiles cost more in loop overhead.
    return max(256, min(1024, 3072 // n_features // 32 * 32))


@compiled
def distances(z: Array, centers: Array, stretch: Array, norm: int, start: int, q: Array) -> None:
    """The sum over features of `|z - c|**norm`, for `len(q)` units from `start`."""
    count, stop, done = len(q), start + len(q), 0
    for j in range(count):
        q[j] = 0.0
    if len(stretch):
        for f in range(len(z)):
            x, c, s = z[f], centers[f, start:stop], stretch[f, start:stop]
            for j in range(count):
                gap = x - c[j]
                q[j] += s[j] * (gap * gap if norm == 2 else abs(gap))
        return
    while done + 4 <= len(z):  # four features a pass save loads and stores of q
        x0, x1, x2, x3 = z[done], z[done + 1], z[done + 2], z[done + 3]
        c0, c1 = centers[done, start:stop], centers[done + 1, start:stop]
        c2, c3 = centers[done + 2, start:stop], centers[done + 3, start:stop]
        if norm == 2:
            for j in range(count):
                g0, g1, g2, g3 = x0 - c0[j], x1 - c1[j], x2 - c2[j], x3 - c3[j]
                q[j] += g0 * g0 + g1 * g1 + g2 * g2 + g3 * g3
        else:
            for j in range(count):
                q[j] += abs(x0 - c0[j]) + abs(x1 - c1[j]) + abs(x2 - c2[j]) + abs(x3 - c3[j])
        done += 4
    for f in range(done, len(z)):
        x, c = z[f], centers[f, start:stop]
        if norm == 2:
            for j in range(count):
                q[j] += (x - c[j]) * (x - c[j])
        else:
            for j in range(count):
                q[j] += abs(x - c[j])


@compiled
def fill(
    Z: Array,
    centers: Array,
    stretch: Array,
    scale: Array,
    norm: int,
    address: int,
    a: float,
    n_units: int,
    out: Array,
) -> None:
    """`out[i, j]` is the activation of unit j < n_units at `Z[i]`."""
    tile = _tile_size(len(centers))
    for start in range(0, n_units, tile):
        stop = min(start + tile, n_units)
        for i in range(len(Z)):
            q = out[i, start:stop]
            distances(Z[i], centers, stretch, norm, start, q)
            apply_profile(address, q, scale[start:stop], len(q), a)


@compiled
def add_sums(
    Z: Array,
    centers: Array,
    stretch: Array,
    scale: Array,
    norm: int,
    address: int,
    a: float,
    weights: Array,
    out: Array,
) -> None:
    """Add the sum of activations times `weights[o]` to `out[i, o]`."""
    tile = _tile_size(len(centers))
    for start in range(0, len(scale), tile):
        stop = min(start + tile, len(scale))
        q = np.empty(stop - start)
        for i in range(len(Z)):
            distances(Z[i], centers, stretch, norm, start, q)
            apply_profile(address, q, scale[start:stop], len(q), a)
            for o in range(len(weights)):
                w, total = weights[o, start:stop], 0.0
                for j in range(len(q)):
                    total += w[j] * q[j]
                out[i, o] += total


@compiled
def _pull(x: float, c: Array, force: Array, norm: int) -> float:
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
def add_gradients(
    Z: Array,
    centers: Array,
    stretch: Array,
    scale: Array,
    norm: int,
    address: int,
    a: float,
    weights: Array,
    out: Array,
) -> None:
    """Add the gradient of the weighted sum to `out[i, o]`.

    `weights` is (1, n_outputs, n_units), or has a first axis as long as `Z`.
    """
    tile = _tile_size(len(centers))
    for start in range(0, len(scale), tile):
        stop = min(start + tile, len(scale))
        slope, force, stretched = np.empty(stop - start), np.empty(stop - start), np.empty(tile)
        s = scale[start:stop]
        for i in range(len(Z)):
            distances(Z[i], centers, stretch, norm, start, slope)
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
                    out[i, o, f] += _pull(Z[i, f], c, stretched if len(stretch) else force, norm)
