"""SciPy's BLAS and LAPACK, in place and without the GIL, which its Python wrappers keep.

Matrices are views in Fortran order, so pass `A.T` for one in C order, and all of one precision.
Symmetric and triangular ones are read and written in their upper triangle. The routines that a
Cholesky factor and its inverse need also take stacks of matrices, along a first axis.
"""

import ctypes
from ctypes import PYFUNCTYPE, c_char, c_char_p, c_double, c_float, c_void_p, py_object, pythonapi
from functools import cache
from typing import Any

import numpy as np
import scipy
from scipy.linalg import cython_blas, cython_lapack

from sklearn_rbf._compute.threads import Progress, row_blocks
from sklearn_rbf._data import Array

_capsule_name = PYFUNCTYPE(c_char_p, py_object)(("PyCapsule_GetName", pythonapi))
_capsule_pointer = PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", pythonapi))
# SciPy may be built with 64-bit integers.
_IS_WIDE = scipy.show_config("dicts")["Build Dependencies"]["blas"].get("cython blas ilp64")
_INTEGER: Any = ctypes.c_int64 if _IS_WIDE else ctypes.c_int
_PANEL = 32


def add_gram(C: Array, A: Array, scale: float = 1.0) -> Array:
    """`C += scale A'A`, with `A` in either order. Returns `C`."""
    form, stored = ("N", A.mT) if A.flags.c_contiguous else ("T", A)
    _call("syrk", "U", form, C.shape[-1], A.shape[-2], scale, *_matrix(stored), 1, *_matrix(C))
    return C


def add_product(C: Array, A: Array, B: Array, scale: float) -> None:
    """`C += scale A'B`."""
    sizes = *C.shape[-2:], A.shape[-2]
    _call("gemm", "T", "N", *sizes, scale, *_matrix(A), *_matrix(B), 1, *_matrix(C))


def add_symmetrised(C: Array, A: Array, B: Array, scale: float) -> None:
    """`C += scale (A'B + B'A)`."""
    _call("syr2k", "U", "T", *A.shape[:-3:-1], scale, *_matrix(A), *_matrix(B), 1, *_matrix(C))


def times_symmetric(B: Array, A: Array) -> Array:
    """`B A`, for a symmetric `A`."""
    C, sizes = np.zeros(B.mT.shape).mT, B.shape[-2:]
    if sizes[0] == 1:  # ten times quicker
        _call("symv", "U", sizes[1], 1, *_matrix(A), np.ascontiguousarray(B), 1, 0, C, 1)
    else:
        _call("symm", "R", "U", *sizes, 1, *_matrix(A), *_matrix(B), 0, *_matrix(C))
    return C


def solve_triangle(R: Array, B: Array, *, transposed: bool = False) -> None:
    """`B = inv(R) B`, or `inv(R') B`."""
    _call("trsm", "L", "U", "NT"[transposed], "N", *B.shape[-2:], 1, *_matrix(R), *_matrix(B))


def factor_definite(A: Array) -> bool:
    """Cholesky's factor. Returns whether the matrix was positive definite."""
    return not _call("potrf", "U", A.shape[-1], *_matrix(A), 0)


def factor_pivoted(A: Array) -> Array | None:
    """The LDL' factor. Returns its pivots, or None if the matrix was singular."""
    pivots, work = np.empty(len(A), _INTEGER), np.empty(2 * _PANEL * len(A))
    return None if _call("sytrf", "U", len(A), *_matrix(A), pivots, work, len(work), 0) else pivots


def solve_factored(A: Array, pivots: Array | None, B: Array) -> None:
    """`B = inv(A) B`, from either factor."""
    name, extra = ("potrs", ()) if pivots is None else ("sytrs", (pivots,))
    _call(name, "U", *B.shape, *_matrix(A), *extra, *_matrix(B), 0)


def invert_triangle(R: Array, progress: Progress = iter) -> None:
    """`R = inv(R)`, mostly by products, which run several times as fast as LAPACK's routine."""
    n = R.shape[-1]
    if n <= (128 if R.ndim == 2 else 64):  # a stack shares the cost of further calls
        return _call("trtri", "U", "N", n, *_matrix(R), 0)
    for panel in progress(row_blocks(n, min(-(-n // 16) * 8, 512))):
        invert_triangle(square := R[..., panel, panel])
        if (B := R[..., : panel.start, panel]).size:
            _call("trmm", "L", "U", "N", "N", *B.shape[-2:], -1, *_matrix(R), *_matrix(B))
            _call("trmm", "R", "U", "N", "N", *B.shape[-2:], 1, *_matrix(square), *_matrix(B))


def invert_factored(A: Array, pivots: Array | None = None) -> None:
    """The inverse, from either factor."""
    if pivots is not None:
        return _call("sytri", "U", len(A), *_matrix(A), pivots, np.empty(len(A)), 0)
    invert_triangle(A)
    _call("lauum", "U", A.shape[-1], *_matrix(A), 0)


def absorb_rows(R: Array, rows: Array, *, triangular: bool) -> None:
    """`R` becomes the triangle of itself stacked on `rows`.

    Columns beyond the square are reflected along, and `rows` are left with the rest of those.
    """
    size, panel = len(R), max(1, min(_PANEL, len(R)))
    reflectors, work = np.empty(panel * size), np.empty(panel * R.shape[1])
    shape = size, len(rows) * triangular, panel
    _call("tpqrt", len(rows), *shape, *_matrix(R), *_matrix(rows), reflectors, panel, work, 0)
    if beyond := R.shape[1] - size:
        turned = *_matrix(rows), reflectors, panel, *_matrix(R[:, size:]), *_matrix(rows[:, size:])
        _call("tpmqrt", "L", "T", len(rows), beyond, *shape, *turned, work, 0)


def _matrix(A: Array) -> tuple[Array, int]:
    if A.size and A.shape[-2] > 1 and A.strides[-2] != A.itemsize:
        raise TypeError("LAPACK needs contiguous columns.")
    return A, max(A.strides[-1] // A.itemsize, A.shape[-2], 1)


def _call(name: str, *values: Any) -> Any:
    """Pass each value as the type that the routine declares. Returns the last, LAPACK's `info`."""
    first = next(own for own in values if isinstance(own, np.ndarray))
    routine, kinds = _routine("ds"[first.itemsize == 4] + name)
    pointers: list[Any] = []
    steps, info = {}, 0
    for value, (kind, dtype) in zip(values, kinds, strict=True):
        if not isinstance(value, np.ndarray):
            value = kind(ord(value) if isinstance(value, str) else value)
            pointers.append(ctypes.byref(value))
        elif value.dtype != dtype or value.shape[:-2] != first.shape[:-2]:
            raise TypeError(f"{name} was given an array of {value.dtype} and shape {value.shape}.")
        else:
            steps[len(pointers)] = value.strides[0]
            pointers.append(value.ctypes.data)
    for _ in range(len(first) if first.ndim == 3 else 1):
        routine(*pointers)
        info = info or value.value
        for place, step in steps.items():
            pointers[place] += step
    return info


@cache
def _routine(name: str) -> tuple[Any, list[Any]]:
    capsule = (cython_blas.__pyx_capi__ | cython_lapack.__pyx_capi__)[name]
    signature = _capsule_name(capsule)  # such as "void (char *, int *, scipy_d *)"
    words = signature.decode().partition("(")[2].split(",")
    real = c_float if name[0] == "s" else c_double
    kinds = [real if f"_{name[0]} *" in w else c_char if "char" in w else _INTEGER for w in words]
    function = ctypes.CFUNCTYPE(None, *[c_void_p] * len(kinds))
    return function(_capsule_pointer(capsule, signature)), [(k, np.dtype(k)) for k in kinds]
