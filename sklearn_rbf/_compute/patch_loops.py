"""Loops over pairs of a point and a patch. A patch's units are a row of `members`."""

import numpy as np

from sklearn_rbf._compute.jit import apply_profile, compiled
from sklearn_rbf._data import Array


@compiled
def locate(Z: Array, supports: Array, child: Array, point: Array, leaf: Array) -> int:
    """Count the pairs of a point and a leaf whose support holds it, and list those that fit."""
    waiting, total = np.empty(len(child), np.intp), 0
    for i in range(len(Z)):
        waiting[0], depth = 0, 1
        while depth:
            depth -= 1
            node, inside = waiting[depth], True
            for f in range(Z.shape[1]):
                inside &= (supports[node, 0, f] < Z[i, f]) & (Z[i, f] < supports[node, 1, f])
            if inside and child[node]:
                waiting[depth], waiting[depth + 1] = child[node], child[node] + 1
                depth += 2
            elif inside:
                if total < len(point):
                    point[total], leaf[total] = i, node
                total += 1
    return total


@compiled
def _gather(sites: Array, members: Array, centers: Array) -> None:
    for j in range(len(members)):
        for f in range(len(centers)):
            centers[f, j] = sites[members[j], f]


@compiled
def fill_rows(
    Z: Array,
    patch: Array,
    sites: Array,
    members: Array,
    scale: float,
    norm: int,
    address: int,
    a: float,
    out: Array,
) -> None:
    """`out[p, i]` starts with the profile of `patch[p]`'s units at `Z[p, i]`.

    An `address` of zero leaves the scaled distances, for a profile that runs on NumPy.
    """
    size = members.shape[1]
    centers, scales = np.empty((Z.shape[2], size)), np.full(size, scale)
    for p in range(len(patch)):
        _gather(sites, members[patch[p]], centers)
        for i in range(Z.shape[1]):
            q = out[p, i]
            for j in range(size):
                q[j] = 0.0
            for f in range(len(centers)):
                x, c = Z[p, i, f], centers[f]
                for j in range(size):
                    q[j] += (x - c[j]) * (x - c[j]) if norm == 2 else abs(x - c[j])
            if address:
                apply_profile(address, q, scales, size, a)
            else:
                for j in range(size):
                    q[j] *= scale


@compiled
def pull_rows(
    Z: Array, patch: Array, sites: Array, members: Array, norm: int, force: Array, out: Array
) -> None:
    """`out[p, o]` is the sum of `force[p, o]` times the gradients of `|Z[p] - c|**norm`."""
    centers = np.empty((Z.shape[1], members.shape[1]))
    for p in range(len(patch)):
        _gather(sites, members[patch[p]], centers)
        for o in range(force.shape[1]):
            for f in range(len(centers)):
                x, c, own, total = Z[p, f], centers[f], force[p, o], 0.0
                for j in range(len(c)):
                    total += own[j] * (2 * (x - c[j]) if norm == 2 else np.sign(x - c[j]))
                out[p, o, f] = total
