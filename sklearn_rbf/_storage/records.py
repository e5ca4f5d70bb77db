"""The records of a network file, and what their fields may hold.

A field's annotation gives its signature: a kind of value and then its axes, as in "positive units
features". An axis is a length, a name that has one length throughout a record, or a sum of those
that are already known. "|" separates alternatives.
"""

from collections.abc import Callable
from dataclasses import fields
from functools import cache
from typing import Any, NamedTuple, get_args, get_type_hints

import numpy as np

from sklearn_rbf import _network as net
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
def signatures(cls: Any) -> dict[str, str]:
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


class Record(NamedTuple):
    cls: type
    shape: str | Callable[[Any], tuple] = ""  # as its holder sees it: its fields' axes, or computed
    holds: Callable[[Any], Any] = lambda value: True


def _network(cls: type, holds: Callable[[Any], Any] = lambda value: True) -> Record:
    def is_whole(network: net.RBFNetwork) -> Any:
        has_outputs = network.n_outputs == 1 if network.flat_output else network.n_outputs > 0
        names = network.feature_names
        is_named = names is None or len(names) == network.n_features_in
        return network.n_features and has_outputs and is_named and holds(network)

    return Record(cls, lambda network: (network.n_features, network.n_outputs), is_whole)


def _takes_its_slopes(network: net.SingleNetwork) -> bool:
    layer = network.layer
    can = np.ndim(layer.spreads) == 0 and layer.mass is None and bool(layer.kernel.formula.bend)
    return can or network.slope_weights is None


def _shares_its_layer(network: net.PatchNetwork) -> bool:
    layer = network.main_layer
    is_alike = layer.input_map.linear.shape[-1] == network.units.sites.shape[1]
    return isinstance(network.coarse, net.SingleNetwork) and not np.ndim(layer.spreads) and is_alike


def _patches_shape(units: net.PatchUnits) -> tuple[int, ...]:
    """Without `units.tail`, which takes the square of the dimension in memory."""
    d = units.sites.shape[1]
    return *units.members.shape, d, len(net.Tail(units.degree, np.empty(0), np.empty((0, d))))


def _boxes_nest(cells: net.Cells) -> bool:
    """Each box has a volume and lies in its parent, and the core lies well inside the root."""
    low, high = np.moveaxis(cells.boxes, 1, 0)
    parent = np.repeat(np.flatnonzero(cells.child), 2)
    inside = (low[parent] <= low[1:]) & (high[1:] <= high[parent])
    around = (low[0] < cells.core[0]) & (cells.core[0] <= cells.core[1]) & (cells.core[1] < high[0])
    return bool((low < high).all() and inside.all() and around.all())


def _names_columns(encoding: net.Encoding) -> bool:
    """Its columns exist, and only the cycles may name one twice."""
    lists = encoding.gappy.tolist(), encoding.categorical, {*encoding.dated}
    columns = {*range(len(encoding.fills))}
    return all(len(columns.intersection(own)) == len(own) for own in lists)


def _has_a_row_a_level(category: net.Category) -> bool:
    levels = category.levels if category.is_text else np.array(category.levels, float)
    is_distinct = len(set(category.levels)) == len(levels)
    return category.table.size > 0 and is_distinct and len(levels) == len(category.table) - 2


RECORDS = {
    "single": _network(net.SingleNetwork, _takes_its_slopes),
    "sum": _network(net.SumNetwork),
    "gated": _network(net.GatedNetwork, lambda r: r.far_share <= 1),
    "scaled": _network(net.ScaledNetwork),
    "exp": _network(net.ExpNetwork),
    "classifier": _network(net.ClassifierNetwork),
    "patches": _network(net.PatchNetwork, _shares_its_layer),
    "cells": Record(net.Cells, lambda r: (len(r.leaves), r.core.shape[1]), _boxes_nest),
    "patch_units": Record(net.PatchUnits, _patches_shape),
    "layer": Record(net.HiddenLayer, "units features mapped"),
    "input_map": Record(
        net.InputMap,
        lambda r: (len(r.offset), r.linear.shape[-1]),
        lambda r: r.linear.size,
    ),
    "warp": Record(net.Warp, "features"),
    "kernel": Record(Kernel),
    "tail": Record(net.Tail, lambda r: (len(r.shift) if r.degree > 0 else None, len(r))),
    "head": Record(net.Head, "classes"),
    "limits": Record(net.Limits, "columns", lambda r: (r.low <= r.high).all()),
    "encoding": Record(net.Encoding, lambda r: (len(r.fills), len(r.origins)), _names_columns),
    "category": Record(net.Category, "", _has_a_row_a_level),
    "uncertainty": Record(net.Uncertainty, "features outputs"),
    "posterior": Record(net.Posterior, "features", lambda r: len(r.noise)),
    "noise_pattern": Record(net.NoisePattern, "features outputs", lambda r: len(r.knots)),
    "outskirts": Record(net.Outskirts, "features"),
}
KINDS = {record.cls: kind for kind, record in RECORDS.items()}
