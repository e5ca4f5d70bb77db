"""The innermost step of every distance, held in vector registers.

LLVM vectorises only innermost loops, which would load and store the running sums for every feature.
This step is therefore spelled out on vector types, which LLVM maps onto whatever the processor has.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

# Four points by eight units fill half of the sixteen AVX2 registers, and reuse each load.
POINTS, LANES = 4, 8

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_FUSE = ("contract",)


def _distance_step(norm: int, stretched: bool) -> Any:
    """`step(Z, i, panels, stretch, p, Q)` sets `Q[r, LANES * p + j]` for r < POINTS, j < LANES.

    The value is the sum over f of `|Z[i + r, f] - panels[p, f, j]|**norm`, each term times
    `stretch[p, f, j]` if `stretched`. All arrays are C-ordered.
    """

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        arrays = {
            k: context.make_array(signature.args[k])(context, builder, args[k])
            for k in (0, 2, 3, 5)
        }
        zero, i, p = (context.get_constant(types.intp, 0), args[1], args[4])

        def address(k: int, *index: Any) -> Any:
            return cgutils.get_item_pointer(context, builder, signature.args[k], arrays[k], index)

        def lanes(k: int, *index: Any) -> Any:
            return builder.bitcast(address(k, *index), _VECTOR.as_pointer())

        totals = [cgutils.alloca_once_value(builder, _VECTOR([0.0] * LANES)) for _ in range(POINTS)]
        with cgutils.for_range(builder, builder.extract_value(arrays[0].shape, 1)) as feature:
            centers = builder.load(lanes(2, p, feature.index, zero), align=8)
            factor = builder.load(lanes(3, p, feature.index, zero), align=8) if stretched else None
            for r, total in enumerate(totals):
                point = builder.load(address(0, builder.add(i, i.type(r)), feature.index))
                gap = builder.fsub(_splat(builder, point), centers)
                term = builder.fmul(gap, gap, flags=_FUSE) if norm == 2 else _absolute(builder, gap)
                if factor is not None:
                    term = builder.fmul(term, factor, flags=_FUSE)
                builder.store(builder.fadd(builder.load(total), term, flags=_FUSE), total)
        for r, total in enumerate(totals):
            builder.store(
                builder.load(total), lanes(5, i.type(r), builder.mul(p, p.type(LANES))), align=8
            )
        return context.get_dummy_value()

    def typed(context: Any, Z: Any, i: Any, panels: Any, stretch: Any, p: Any, Q: Any) -> Any:
        return types.void(Z, types.intp, panels, stretch, types.intp, Q), build

    return intrinsic(typed)


def _splat(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_VECTOR(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)([0] * LANES))


def _absolute(builder: Any, vector: Any) -> Any:
    signature = ir.FunctionType(_VECTOR, [_VECTOR])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.fabs.v{LANES}f64")
    return builder.call(function, [vector])


euclidean_step, stretched_euclidean_step = _distance_step(2, False), _distance_step(2, True)
manhattan_step, stretched_manhattan_step = _distance_step(1, False), _distance_step(1, True)
