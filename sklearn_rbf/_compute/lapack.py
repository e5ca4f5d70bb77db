"""SciPy's BLAS and LAPACK, in place and without the GIL, which its Python wrappers keep."""

from __future__ import annotations

import ctypes
from functools import cache
from typing import Any

import numpy as np
from scipy.linalg import cython_blas, cython_lapack

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def blas(name: str, *arguments: Any) -> None:
    """Call a routine with Fortran's arguments. Fortran sees a C-ordered array as its transpose."""
    _routine(cython_blas, name, len(arguments))(*map(_by_reference, arguments))


def lapack(name: str, *arguments: Any) -> int:
    """Like `blas`, but returns the routine's last argument, `info`."""
    info = ctypes.c_int()
    routine = _routine(cython_lapack, name, len(arguments) + 1)
    routine(*map(_by_reference, arguments), ctypes.byref(info))
    return info.value


@cache
def _routine(module: Any, name: str, n_arguments: int) -> Any:
    capsule = module.__pyx_capi__[name]
    address = _capsule_pointer(capsule, _capsule_name(capsule))
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * n_arguments)(address)


def _by_reference(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.ctypes.data
    if isinstance(value, str):
        return value.encode()
    return ctypes.byref(ctypes.c_double(value) if isinstance(value, float) else ctypes.c_int(value))
