"""The records of a network file: each one's class, and the signature of each of its fields.

The stored names are the format, and never change. If an attribute is renamed, say so in
`ATTRIBUTES`; anything that older readers cannot follow raises the format's version.
"""

from typing import Any

import numpy as np

from sklearn_rbf._compute.kernel import Kernel
from sklearn_rbf._network import (
    SCORES,
    BoundedNetwork,
    Category,
    Cells,
    ClassifierNetwork,
    Encoding,
    ExpNetwork,
    GatedNetwork,
    Head,
    HiddenLayer,
    InputMap,
    Limits,
    NoisePattern,
    Outskirts,
    PatchNetwork,
    PatchUnits,
    Posterior,
    ScaledNetwork,
    SingleNetwork,
    SumNetwork,
    Tail,
    Uncertainty,
    Warp,
)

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
_OF_A_SUM = {"members": "network members features outputs", "shares": "finite members outputs"}


class Record:
    """Its holder sees it in this `shape`: some of its fields' axes, or a function of the record.

    `holds` checks what no signature can say.
    """

    def __init__(self, cls: type, shape: Any = "", holds: Any = None, /, **fields: str) -> None:
        self.cls, self.shape, self.holds, self.fields = cls, shape, holds, fields


def _network(cls: type, holds: Any = None, /, **fields: str) -> Record:
    def is_whole(network: Any) -> bool:
        has_outputs = network.n_outputs == 1 if network.flat_output else network.n_outputs > 0
        names = network.feature_names
        is_named = names is None or len(names) == network.n_features_in
        return network.n_features and has_outputs and is_named and (not holds or holds(network))

    return Record(
        cls, lambda n: (n.n_features, n.n_outputs), is_whole, **fields, **_OF_EVERY_NETWORK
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
    "sum": _network(SumNetwork, **_OF_A_SUM),
    "gated": _network(
        GatedNetwork,
        lambda n: n.far_share <= 1,
        **_OF_A_SUM,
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
    "limits": Record(
        Limits, "columns", _is_ordered, **_limits("columns"), retreat="none | nonnegative columns"
    ),
    # These two classes check their own indices.
    "cells": Record(
        Cells,
        lambda cells: (len(cells.leaves), cells.core.shape[1]),
        _boxes_nest,
        boxes="finite nodes 2 mapped",
        child="indices nodes",
        core="finite 2 mapped",
        margin="positive",
    ),
    "patch_units": Record(
        PatchUnits,
        lambda units: (*units.members.shape, d := units.sites.shape[1], _terms(d, units.degree)),
        sites="finite sites mapped",
        members="indices patches size",
        shifts="finite patches mapped",
        radii="positive patches",
        degree="degree",
    ),
    "layer": Record(
        HiddenLayer,
        "units features mapped",
        input_map="input_map features mapped",
        kernel="kernel",
        centers="finite units features",
        spreads="positive | positive units | positive units mapped",
        mass="none | positive units",
    ),
    "input_map": Record(
        InputMap,
        lambda input_map: (len(input_map.offset), input_map.linear.shape[-1]),
        lambda input_map: input_map.linear.size,
        offset="finite features",
        linear="finite features | finite features mapped",
        warp="none | warp features",
    ),
    "warp": Record(
        Warp, "features", nodes="increasing features nodes", slopes="nonnegative features nodes"
    ),
    "kernel": Record(Kernel, name="text", exponent="none | positive"),
    "tail": Record(
        Tail,
        lambda tail: (len(tail.shift) if tail.degree > 0 else None, len(tail)),
        degree="degree",
        shift="finite mapped",
        basis="finite mapped directions",
    ),
    "head": Record(
        Head, "classes", sharpness="positive", bias="finite classes", floor="none | positive"
    ),
    "encoding": Record(
        Encoding,
        lambda encoding: (len(encoding.fills), len(encoding.origins)),
        _names_columns,
        fills="finite columns",
        takes_gaps="flag",
        gappy="indices gappy",
        dated="indices cycles",
        periods="positive cycles",
        categories="nothing 0 | category categories",
    ),
    "category": Record(
        Category,
        "",
        _has_a_row_a_level,
        column="index",
        levels="names levels",
        table="finite rows width",
        is_text="flag",
    ),
    "uncertainty": Record(
        Uncertainty,
        "features outputs",
        noise="nonnegative outputs",
        quantiles=f"sorted {len(SCORES)} outputs",
        y_mean="finite outputs",
        y_deviation="positive outputs",
        signed_rows="nonnegative outputs",
        scale="nonnegative outputs",
        posterior="none | posterior features",
        pattern="none | noise_pattern features outputs",
        outskirts="none | outskirts features",
    ),
    "posterior": Record(
        Posterior,
        "features",
        lambda posterior: len(posterior.noise),
        layer="layer sites features mapped",
        degree="degree",
        noise="nonnegative sites",
        is_local="flag",
    ),
    "noise_pattern": Record(
        NoisePattern,
        "features outputs",
        lambda pattern: len(pattern.knots),
        knots="sorted knots outputs",
        curve="finite knots outputs",
        frame="input_map features features",
        slopes="finite features+features outputs",
        probes="layer probes features mapped",
        sums="finite probes 1+outputs",
        gains="finite 2 outputs",
        limits="sorted 2 outputs",
    ),
    "outskirts": Record(
        Outskirts, "features", landmarks="layer units features mapped", edge="nonnegative"
    ),
}
KINDS = {record.cls: kind for kind, record in RECORDS.items()}
