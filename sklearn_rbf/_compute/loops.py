"""The fused loop: distance, profile and sum, on a tile of units that stays in cache.

Distances are sums of exact differences, which stay right at any offset. LLVM vectorises only
innermost loops, which would load and store the running sums for every feature. So that step is
spelled out on vector types, which LLVM maps onto whatever the processor has.
"""

from functools import partial
from itertools import product
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target

from sklearn_rbf._compute.jit import apply_profile, compiled, inlined
from sklearn_rbf._data import Array

# The running sums of a few points by a panel of units fill half of the vector registers.
_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2]
POINTS, LANES = 4, 32 if "+avx512f" in _FEATURES else 8
_VECTOR, _FUSE = ir.VectorType(ir.DoubleType(), LANES), ("contract",)


def as_panels(by_unit: Array) -> Array:
    """(..., n_units, n_features) values as (..., n_panels, n_features, LANES), padded with 0."""
    *stack, n_units, n_features = by_unit.shape
    padded = np.concatenate([by_unit, np.zeros((*stack, -n_units % LANES, n_features))], axis=-2)
    return padded.reshape(*stack, padded.shape[-2] // LANES, LANES, n_features).mT.copy()


@inlined
def _distances(context: Any, Z: Any, panels: Any, stretch: Any, Q: Any, norm: Any) -> Any:
    """`Q[r, j]` is the sum over features of `|Z[r] - center j|**norm`, times any `stretch`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        kinds = signature.args
        arrays = [context.make_array(kinds[k])(context, builder, args[k]) for k in range(4)]
        n_points, n_features = cgutils.unpack_tuple(builder, arrays[0].shape)
        n_panels, number = builder.extract_value(arrays[1].shape, 0), n_points.type
        unary, times = ir.FunctionType(_VECTOR, [_VECTOR]), partial(builder.fmul, flags=_FUSE)
        fabs = cgutils.get_or_insert_function(builder.module, unary, f"llvm.fabs.v{LANES}f64")

        def item(k: int, *index: Any) -> Any:
            return cgutils.get_item_pointer(context, builder, kinds[k], arrays[k], index)

        def lanes(k: int, *index: Any) -> Any:
            return builder.bitcast(item(k, *index), _VECTOR.as_pointer())

        def measure(p: Any, norm: int, is_stretched: bool) -> None:
            totals = [cgutils.alloca_once_value(builder, _VECTOR(0.0)) for _ in range(POINTS)]
            with cgutils.for_range(builder, n_features) as feature:
                place = p, feature.index, number(0)
                for r, total in enumerate(totals):
                    is_there = builder.icmp_signed("<", number(r), n_points)  # a group may be short
                    row = builder.select(is_there, number(r), number(0))
                    point = _splat(builder, builder.load(item(0, row, feature.index)))
                    gap = builder.fsub(point, builder.load(lanes(1, *place), align=8))
                    term = builder.call(fabs, [gap]) if norm == 1 else times(gap, gap)
                    if is_stretched:
                        term = times(term, builder.load(lanes(2, *place), align=8))
                    builder.store(builder.fadd(builder.load(total), term, flags=_FUSE), total)
            for r, total in enumerate(totals):
                target = lanes(3, number(r), builder.mul(p, number(LANES)))
                builder.store(builder.load(total), target, align=8)

        for norm, is_stretched in product((1, 2), (False, True)):  # a loop for each
            has_norm = builder.icmp_signed("==", args[4], number(norm))
            fits = builder.icmp_signed("!=" if is_stretched else "==", arrays[2].nitems, number(0))
            is_wanted = builder.and_(has_norm, fits)
            with builder.if_then(is_wanted), cgutils.for_range(builder, n_panels) as panel:
                measure(panel.index, norm, is_stretched)

    return types.void(Z, panels, stretch, Q, types.intp), build


def _splat(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_VECTOR(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(0))


@compiled
def sweep(Z: Array, layout: Any, n_units: int, weights: Array, out: Array, back: Array) -> None:
    """Add the first units' profiles times `weights[o]` to `out[i, o]`; with none, list them there.

    Unless `back` is empty, the points are the last units, and `back[o]` gets their sums at all.
    """
    panels, stretch, scale, norm, address, a = layout
    # A tile of centres stays in the second cache, and its distances in the first.
    tile = 512 if Z.shape[1] <= 64 else 128
    memory = np.empty(POINTS * tile + LANES)  # with room to start on a whole vector
    Q = memory[-np.intp(memory.ctypes.data) // 8 % LANES :][: POINTS * tile].reshape(POINTS, tile)
    for start in range(0, n_units, tile):
        stop = min(start + tile, n_units)
        own = slice(start // LANES, (stop + LANES - 1) // LANES)
        for i in range(len(Z)):
            if i % POINTS == 0:
                _distances(Z[i:], panels[own], stretch[own], Q, norm)
            q = Q[i % POINTS, : stop - start]
            apply_profile(address, q, scale[start:stop], len(q), a)
            if len(weights) == 0:
                row = out[i, start:stop]
                for j in range(len(q)):
                    row[j] = q[j]
            for o in range(len(weights)):
                w, total = weights[o, start:stop], 0.0
                for j in range(len(q)):
                    total += w[j] * q[j]
                out[i, o] += total
            for o in range(len(back)):
                sums, weight = back[o, start:stop], weights[o, n_units - len(Z) + i]
                for j in range(len(q)):
                    sums[j] += weight * q[j]


@compiled
def signed_sums(Z: Array, centers: Array, factors: Array, force: Array, out: Array) -> None:
    """`Geometry.chain` for the Manhattan norm, with centres and factors feature by feature."""
    for i in range(len(Z)):
        for o in range(force.shape[1]):
            for f in range(len(centers)):
                x, c, own, total = Z[i, f], centers[f], factors[f], 0.0
                for j in range(len(c)):
                    pull = force[i, o, j] * own[j]
                    total += (pull if x > c[j] else 0.0) - (pull if x < c[j] else 0.0)
                out[i, o, f] = total


@compiled
def sweep_triangles(Z: Array, panels: Array, norm: int, address: int, a: float, out: Array) -> None:
    """The lower triangle of each block's profiles at its own points, for spreads of one."""
    n = Z.shape[1]
    Q, ones = np.empty((POINTS, panels.shape[1] * LANES)), np.ones(n)
    for k in range(len(Z)):
        for i in range(n):
            if i % POINTS == 0:
                reached = panels[k][: (i + POINTS - 1) // LANES + 1]
                _distances(Z[k][i:], reached, reached[:0], Q, norm)
            q, row = Q[i % POINTS], out[k, i]
            apply_profile(address, q, ones, min((i + 8) // 8 * 8, n), a)  # in whole vectors
            for j in range(i + 1):
                row[j] = q[j]


@compiled
def signed_pairs(Z: Array, force: Array, out: Array) -> None:
    """`signed_sums` within blocks, where each pair of a lower triangle serves both of its points.

    `Z` and `out` are (n_blocks, n_features, size).
    """
    for k in range(len(Z)):
        for i in range(Z.shape[2]):
            for f in range(Z.shape[1]):
                x, z, own, others, total = Z[k, f, i], Z[k, f], force[k, i], out[k, f], 0.0
                for j in range(i):
                    pull = own[j]
                    pull = (pull if x > z[j] else 0.0) - (pull if x < z[j] else 0.0)
                    total += pull
                    others[j] -= pull
                others[i] += total
