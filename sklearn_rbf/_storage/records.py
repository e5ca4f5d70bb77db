"""The records of a network file: each one's class, and the signature of each of its fields.

The stored names are the format, and never change. If an attribute is renamed, say so in
`ATTRIBUTES`; anything that older readers cannot follow raises the format's version.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sklearn_rbf._compute.kernel import Kernel
from sklearn_rbf._network import (
    BoundedNetwork,
    Cells,
    ClassifierNetwork,
    Head,
    HiddenLayer,
    InputMap,
    Limits,
    PatchNetwork,
    PatchUnits,
    ScaledNetwork,
    SingleNetwork,
    SumNetwork,
    Tail,
    Warp,
)
from sklearn_rbf._network.encoding import Category, Encoding
from sklearn_rbf._network.exponential import ExpNetwork
from sklearn_rbf._network.gated import GatedNetwork
from sklearn_rbf._network.outskirts import Outskirts
from sklearn_rbf._network.posterior import Posterior
from sklearn_rbf._network.uncertainty import SCORES, NoisePattern, Uncertainty

ATTRIBUTES = {"made_by": "owner", "scores": "inner"}
_OF_EVERY_NETWORK = {
    "feature_names": "none | names columns",
    "encoding": "none | encoding columns features",
    "flat_output": "flag",
    "made_by": "text",
    "knows_times": "flag",
    "input_limits": "none | limits features",
    "output_limits": "none | limits outputs",
    "uncertainty": "none | uncertainty features outputs",
}


class Record(NamedTuple):
    cls: type
    fields: dict[str, str]
    shape: Callable[[Any], tuple[int | None, ...]] = lambda record: ()  # as its holder sees it
    holds: Callable[[Any], Any] = lambda record: True  # what no signature can say


def _network(cls: type, holds: Callable[[Any], Any] = lambda n: True, **fields: str) -> Record:
    return Record(
        cls,
        fields | _OF_EVERY_NETWORK,
        lambda n: (n.n_features, n.n_outputs),
        lambda n: (
            n.n_features
            and (n.n_outputs == 1 if n.flat_output else n.n_outputs)
            and (n.feature_names is None or len(n.feature_names) == n.n_features_in)
            and holds(n)
        ),
    )


def _limits(axis: str) -> dict[str, str]:
    return {"low": f"finite {axis}", "high": f"finite {axis}", "margin": f"positive {axis}"}


def _is_ordered(limits: Any) -> bool:
    return bool((limits.low <= limits.high).all())


def _shares_its_layer(network: PatchNetwork) -> bool:
    return (
        isinstance(network.coarse, SingleNetwork)
        and np.ndim(network.coarse.layer.spreads) == 0
        and network.coarse.layer.input_map.linear.shape[-1] == network.units.sites.shape[1]
    )


def _takes_slopes(layer: HiddenLayer) -> bool:
    return np.ndim(layer.spreads) == 0 and layer.mass is None and bool(layer.kernel.formula.bend)


def _terms(n_directions: int, degree: int) -> int:
    """Without `PatchUnits.tail`, which takes the square of the dimension in memory."""
    return len(Tail(degree, np.empty(0), np.empty((0, n_directions))))


def _boxes_nest(cells: Cells) -> bool:
    """Each box has a volume and lies in its parent, and the core lies well inside the root."""
    low, high = np.moveaxis(cells.boxes, 1, 0)
    parent = np.repeat(np.flatnonzero(cells.child), 2)
    inside = (low[parent] <= low[1:]) & (high[1:] <= high[parent])
    around = (low[0] < cells.core[0]) & (cells.core[0] <= cells.core[1]) & (cells.core[1] < high[0])
    return bool((low < high).all() and inside.all() and around.all())


def _measures(uncertainty: Uncertainty) -> tuple[int | None, int]:
    parts = uncertainty.posterior, uncertainty.pattern, uncertainty.outskirts
    widths = (RECORDS[KINDS[type(part)]].shape(part)[0] for part in parts if part)
    return next(widths, None), len(uncertainty.noise)


def _names_columns(encoding: Encoding) -> bool:
    """Its columns exist, and only the cycles may name one twice."""
    lists = encoding.gappy.tolist(), encoding.categorical, {*encoding.dated}
    columns = {*range(len(encoding.fills))}
    return all(len(columns.intersection(own)) == len(own) for own in lists)


def _has_a_row_a_level(category: Category) -> bool:
    levels = category.levels if category.is_text else np.array(category.levels, float)
    return (
        category.table.size > 0
        and len(set(category.levels)) == len(levels) == len(category.table) - 2
    )


RECORDS: dict[str, Record] = {
    "single": _network(
        SingleNetwork,
        lambda n: n.slope_weights is None or _takes_slopes(n.layer),
        slope_weights="none | finite units outputs mapped",
        layer="layer units features mapped",
        weights="finite units outputs",
        tail="tail mapped terms",
        tail_weights="finite terms outputs",
    ),
    "sum": _network(
        SumNetwork,
        members="network members features outputs",
        shares="finite members outputs",
    ),
    "gated": _network(
        GatedNetwork,
        lambda n: n.far_share <= 1,
        members="network members features outputs",
        shares="finite members outputs",
        outskirts="outskirts features",
        far_share="nonnegative",
    ),
    "scaled": _network(
        ScaledNetwork,
        offset="finite features",
        factor="positive features",
        inner="network features outputs",
    ),
    "bounded": _network(
        BoundedNetwork, _is_ordered, inner="network features outputs", **_limits("outputs")
    ),
    "exp": _network(
        ExpNetwork, inner="network features outputs", gain="positive outputs", shift="finite"
    ),
    "limits": Record(
        Limits,
        _limits("columns") | {"retreat": "none | nonnegative columns"},
        lambda limits: limits.low.shape,
        _is_ordered,
    ),
    "classifier": _network(
        ClassifierNetwork,
        head="head classes",
        classes="labels classes",
        scores="network features classes",
    ),
    "patches": _network(
        PatchNetwork,
        _shares_its_layer,
        coarse="network features outputs",
        cells="cells patches mapped",
        units="patch_units patches size mapped terms",
        weights="finite patches outputs size",
        tail_weights="finite patches outputs terms",
    ),
    # These two classes check their own indices.
    "cells": Record(
        Cells,
        {
            "boxes": "finite nodes 2 mapped",
            "child": "indices nodes",
            "core": "finite 2 mapped",
            "margin": "positive",
        },
        lambda cells: (len(cells.leaves), cells.core.shape[1]),
        _boxes_nest,
    ),
    "patch_units": Record(
        PatchUnits,
        {
            "sites": "finite sites mapped",
            "members": "indices patches size",
            "shifts": "finite patches mapped",
            "radii": "positive patches",
            "degree": "degree",
        },
        lambda units: (*units.members.shape, d := units.sites.shape[1], _terms(d, units.degree)),
    ),
    "layer": Record(
        HiddenLayer,
        {
            "input_map": "input_map features mapped",
            "kernel": "kernel",
            "centers": "finite units features",
            "spreads": "positive | positive units | positive units mapped",
            "mass": "none | positive units",
        },
        lambda layer: (*layer.centers.shape, layer.input_map.linear.shape[-1]),
    ),
    "input_map": Record(
        InputMap,
        {
            "offset": "finite features",
            "linear": "finite features | finite features mapped",
            "warp": "none | warp features",
        },
        lambda input_map: (len(input_map.offset), input_map.linear.shape[-1]),
        lambda input_map: input_map.linear.size,
    ),
    "warp": Record(
        Warp,
        {"nodes": "increasing features nodes", "slopes": "nonnegative features nodes"},
        lambda warp: (len(warp.nodes),),
    ),
    "kernel": Record(Kernel, {"name": "text", "exponent": "none | positive"}),
    "tail": Record(
        Tail,
        {"degree": "degree", "shift": "finite mapped", "basis": "finite mapped directions"},
        lambda tail: (len(tail.shift) if tail.degree > 0 else None, len(tail)),
    ),
    "head": Record(
        Head,
        {"sharpness": "positive", "bias": "finite classes", "floor": "none | positive"},
        lambda head: (len(head.bias),),
    ),
    "encoding": Record(
        Encoding,
        {
            "fills": "finite columns",
            "takes_gaps": "flag",
            "gappy": "indices gappy",
            "dated": "indices cycles",
            "periods": "positive cycles",
            "categories": "nothing 0 | category categories",
        },
        lambda encoding: (len(encoding.fills), len(encoding.origins)),
        _names_columns,
    ),
    "category": Record(
        Category,
        {
            "column": "index",
            "levels": "names levels",
            "table": "finite rows width",
            "is_text": "flag",
        },
        holds=_has_a_row_a_level,
    ),
    "uncertainty": Record(
        Uncertainty,
        {
            "noise": "nonnegative outputs",
            "quantiles": f"sorted {len(SCORES)} outputs",
            "y_mean": "finite outputs",
            "y_deviation": "positive outputs",
            "signed_rows": "nonnegative outputs",
            "scale": "nonnegative outputs",
            "posterior": "none | posterior features",
            "pattern": "none | noise_pattern features outputs",
            "outskirts": "none | outskirts features",
        },
        _measures,
    ),
    "posterior": Record(
        Posterior,
        {
            "layer": "layer sites features mapped",
            "degree": "degree",
            "noise": "nonnegative sites",
            "is_local": "flag",
        },
        lambda posterior: posterior.layer.centers.shape[1:],
        lambda posterior: len(posterior.noise),
    ),
    "noise_pattern": Record(
        NoisePattern,
        {
            "knots": "sorted knots outputs",
            "curve": "finite knots outputs",
            "frame": "input_map features features",
            "slopes": "finite terms outputs",
            "probes": "layer probes features mapped",
            "sums": "finite probes totals",
            "gains": "finite 2 outputs",
            "limits": "sorted 2 outputs",
        },
        lambda pattern: (len(pattern.frame.offset), pattern.knots.shape[1]),
        lambda pattern: (
            len(pattern.knots)
            and len(pattern.slopes) == 2 * len(pattern.frame.offset)
            and pattern.sums.shape[1] == 1 + pattern.knots.shape[1]
        ),
    ),
    "outskirts": Record(
        Outskirts,
        {"landmarks": "layer units features mapped", "edge": "nonnegative"},
        lambda outskirts: outskirts.landmarks.centers.shape[1:],
    ),
}
KINDS = {record.cls: kind for kind, record in RECORDS.items()}
