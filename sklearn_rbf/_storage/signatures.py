"""What a stored field may hold, as a line of text.

A signature is a kind of value and then its axes, as in "positive units features". An axis is a
length, a name that has one length throughout a record, or a sum of those that are already known.
"|" separates alternatives.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sklearn_rbf._data import Array

# A tail's table of monomials grows with the square of its degree, and rounding rules long before.
_HIGHEST_DEGREE = 100


class Part(NamedTuple):
    """A decoded value. A record has a shape too, in which None suits any length."""

    value: Any
    shape: tuple[int | None, ...] = ()
    kind: str = ""  # of a record, or of those in a list


def _finite(value: Any) -> bool:
    is_float = (
        value.dtype == float if isinstance(value, np.ndarray) else type(value) in (int, float)
    )
    return is_float and bool(np.isfinite(np.asarray(value, dtype=float)).all())


def _labels(value: Array) -> bool:
    return len(value) > 1 and np.array_equal(np.unique(value), value)


_KINDS: dict[str, Callable[[Any], Any]] = {
    "none": lambda value: value is None,
    "flag": lambda value: type(value) is bool,
    "text": lambda value: type(value) is str,
    "names": lambda value: type(value) is tuple and all(type(name) is str for name in value),
    "degree": lambda value: type(value) is int and -1 <= value <= _HIGHEST_DEGREE,
    "labels": lambda value: isinstance(value, np.ndarray) and _labels(value),
    "index": lambda value: type(value) is int,
    "indices": lambda value: isinstance(value, np.ndarray) and value.dtype in (np.int32, np.int64),
    "finite": _finite,
    "positive": lambda value: _finite(value) and np.all(value > 0),
    "nonnegative": lambda value: _finite(value) and np.all(value >= 0),
    "sorted": lambda value: _finite(value) and np.all(value[1:] >= value[:-1]),
    "increasing": lambda value: _finite(value) and value.size and np.all(np.diff(value) > 0),
}


def _length(axis: str, settled: dict[str, int], found: int) -> int:
    terms = axis.split("+")
    return sum(int(term) if term.isdigit() else settled.setdefault(term, found) for term in terms)


def matches(part: Part, signature: str, lengths: dict[str, int]) -> bool:
    """Whether the part suits the signature. If so, `lengths` gains the axes that it settles."""
    for kind, *axes in map(str.split, signature.split("|")):
        settled = dict(lengths)
        fits = len(axes) == len(part.shape) and all(
            length == _length(axis, settled, length)
            for axis, length in zip(axes, part.shape)
            if length is not None
        )
        if fits and (_KINDS[kind](part.value) if kind in _KINDS else kind == part.kind):
            lengths.update(settled)
            return True
    return False
