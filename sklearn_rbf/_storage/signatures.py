"""What a stored field may hold, as a line of text in its annotation.

A signature is a kind of value and then its axes, as in "positive units features". An axis is a
length, a name that has one length throughout a record, or a sum of those that are already known.
"|" separates alternatives.
"""

from collections.abc import Callable
from dataclasses import fields
from functools import cache
from typing import Any, NamedTuple, get_args, get_type_hints

import numpy as np

from sklearn_rbf._compute.kernel import Kernel

# A tail's table of monomials grows with the square of its degree, and rounding rules long before.
_HIGHEST_DEGREE = 100


class Part(NamedTuple):
    """A decoded value. A record has a shape too, in which None suits any length."""

    value: Any
    shape: tuple[int | None, ...] = ()
    kind: str = ""  # of a record, or of those in a list


def _finite(value: Any) -> bool:
    is_float = type(value) in (int, float) or getattr(value, "dtype", None) == np.float64
    return is_float and bool(np.isfinite(np.asarray(value, dtype=float)).all())


_KINDS: dict[str, Callable[[Any], Any]] = {
    "none": lambda value: value is None,
    "bool": lambda value: type(value) is bool,
    "str": lambda value: type(value) is str,
    "names": lambda value: type(value) is tuple and all(type(name) is str for name in value),
    "degree": lambda value: type(value) is int and -1 <= value <= _HIGHEST_DEGREE,
    "labels": lambda value: value.size > 1 and np.array_equal(np.unique(value), value),
    "index": lambda value: type(value) is int,
    "indices": lambda value: value.dtype in (np.int32, np.int64),
    "finite": _finite,
    "positive": lambda value: _finite(value) and np.all(value > 0),
    "nonnegative": lambda value: _finite(value) and np.all(value >= 0),
    "sorted": lambda value: _finite(value) and np.all(value[1:] >= value[:-1]),
    "increasing": lambda value: _finite(value) and value.size and np.all(np.diff(value) > 0),
}


@cache
def signatures(cls: type) -> dict[str, str]:
    """Of each stored field. A plain `bool` or `str` is its own signature."""
    if cls is Kernel:  # its other fields describe code
        return {"name": "str", "exponent": "none | positive"}
    hints = get_type_hints(cls, include_extras=True)
    stored = {field.name: hints[field.name] for field in fields(cls)}
    return {name: (get_args(hint) or [hint.__name__])[-1] for name, hint in stored.items()}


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
