"""Profiles as compiled functions, with an `exp` and a `log` that LLVM can vectorise.

Importing this module imports numba, so it is loaded only once a job is large enough to repay that.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.ccallback import CFunc
from numba.extending import intrinsic, overload, register_jitable

from sklearn_rbf._compute import profiles
from sklearn_rbf._compute.disk_cache import DiskCache

# NUMBA_DISABLE_JIT leaves loops in Python, where they can reach no profile and no vector type.
ENABLED = not numba.config.DISABLE_JIT  # type: ignore[attr-defined]

# Reordering would undo the exact steps of `exp` and `log`, but sums need it to vectorise.
_ORDERED = {"contract", "nsz", "nnan"}
_REORDERED = _ORDERED | {"reassoc"}

_LN2, _LOG2_E = math.log(2), 1 / math.log(2)
# Adding this rounds to an integer and leaves it in the low bits.
_ROUNDER = 1.5 * 2**52
_EXP_FLOOR = -700.0  # below this the result is zero, which avoids slow subnormal numbers
# The series of (exp(r) - 1) / r, economised with Chebyshev's polynomials for |r| <= ln(2) / 2.
_EXP_ODD = 1 + 1.3e-15, 0.1666666666661564, 8.33333336731422e-3, 1.98411906440587e-4, 2.76326421e-6
_EXP_EVEN = 0.5 + 6e-16, 0.04166666666657314, 1.3888888932491e-3, 2.48015043442e-5, 2.76263583e-7
_ATANH_SERIES = tuple(2 / (2 * k + 1) for k in range(10))
_SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_ONE_BITS = 1023 << 52
_TWO_52_BITS = (1023 + 52) << 52

inlined: Any = intrinsic  # whose functions are called without their first argument
_POINTER = types.CPointer(types.float64)


def compiled(function: Callable[..., Any]) -> Any:
    """Compile a serial loop that releases the GIL, and cache it on disk."""
    if not ENABLED:
        return function
    loop: Any = numba.njit(nogil=True, fastmath=_REORDERED, error_model="numpy")(function)
    loop._cache = DiskCache(function)
    return loop


def _bitcast(source: Any, target: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(target))

    return intrinsic(lambda context, value: (target(source), build))


_bits = _bitcast(types.float64, types.int64)
_from_bits = _bitcast(types.int64, types.float64)
_INLINED: Any = {"fastmath": _ORDERED, "error_model": "numpy", "forceinline": True}


@overload(profiles.exp, jit_options=_INLINED)
def _exp(x: Any) -> Any:
    # exp(x) = 2**k * exp(r) with |r| <= ln(2) / 2, for x <= 700
    def implementation(x: Any) -> Any:
        rounded = x * _LOG2_E + _ROUNDER
        r = x - (rounded - _ROUNDER) * _LN2  # which errs by no more than x's own rounding
        s, b, c = r * r, _EXP_ODD, _EXP_EVEN
        odd = b[0] + s * (b[1] + s * (b[2] + s * (b[3] + s * b[4])))
        even = c[0] + s * (c[1] + s * (c[2] + s * (c[3] + s * c[4])))
        value = _from_bits(_bits(1.0 + r * (odd + r * even)) + (_bits(rounded) << 52))
        return value if x > _EXP_FLOOR else 0.0

    return implementation


@overload(profiles.log, jit_options=_INLINED)
def _log(x: Any) -> Any:
    # log(x) = k ln(2) + 2 atanh((m - 1) / (m + 1)) with x = 2**k * m, for normal x > 0
    def implementation(x: Any) -> Any:
        biased = np.int64(np.uint64(_bits(x) + (_ONE_BITS - _SQRT_HALF_BITS)) >> np.uint64(52))
        m = _from_bits(_bits(x) - (biased << 52) + _ONE_BITS)
        k = _from_bits(biased | _TWO_52_BITS) - (2.0**52 + 1023)
        r = (m - 1.0) / (m + 1.0)
        s, c = r * r, _ATANH_SERIES
        u = s * s
        even = c[0] + u * (c[2] + u * (c[4] + u * (c[6] + u * c[8])))
        odd = c[1] + u * (c[3] + u * (c[5] + u * (c[7] + u * c[9])))
        return k * _LN2 + r * (even + s * odd)

    return implementation


register_jitable(**_INLINED)(profiles.over_root)


@inlined
def apply_profile(context: Any, address: Any, q: Any, scale: Any, count: Any, a: Any) -> Any:
    """In compiled code: `q[j] = function(q[j] * scale[j], a)` for j < count, on 1-D C arrays."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        arrays = (context.make_array(signature.args[i])(context, builder, args[i]) for i in (1, 2))
        values = [*(array.data for array in arrays), *args[3:]]
        function = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        builder.call(builder.inttoptr(args[0], function.as_pointer()), values)

    return types.void(types.intp, q, scale, types.intp, types.float64), build


@cache
def _profile_loop(name: str, part: str) -> Any:
    function = register_jitable(**_INLINED)(getattr(profiles.PROFILES[name], part))

    def loop(q: Any, scale: Any, count: int, a: float) -> None:
        for j in range(count):
            q[j] = function(q[j] * scale[j], a)

    loop.__qualname__ = f"{name}_{part}"  # which names its file in the cache
    signature = (_POINTER, _POINTER, types.intp, types.float64), types.void
    callback: Any = CFunc(loop, signature, {}, {"fastmath": _ORDERED, "error_model": "numpy"})
    callback._cache = DiskCache(loop)
    callback.compile()
    return callback


def profile_address(name: str, part: str) -> int:
    """Where `apply_profile` finds a built-in kernel's "value" or "slope"; 0 if nothing compiles."""
    return _profile_loop(name, part).address if ENABLED else 0
