"""The user's columns as the numbers that a network takes, as in `Encoding`."""

from typing import Any

import numpy as np
from onnx import TensorProto

from sklearn_rbf._network import GAP, UNSEEN, Category, Encoding, RBFNetwork
from sklearn_rbf.onnx._graph import Tensor

# How a gap among strings reaches ONNX Runtime, unless a level has that name.
_GAPS = dict.fromkeys(["", "nan", "None", "<NA>"], GAP)


def text_columns(network: RBFNetwork) -> dict[int, Category]:
    categories = network.encoding.categories if network.encoding else ()
    return {category.column: category for category in categories if category.is_text}


def joined(columns: list[Tensor], texts: dict[int, Category]) -> Tensor:
    """One float matrix, in which text has become its row in the category's table."""
    for j, category in texts.items():
        rows = _GAPS | {name: row for row, name in enumerate(category.levels)}
        table = {"keys_strings": list(rows), "values_int64s": list(rows.values())}
        columns[j] = columns[j].op(
            "LabelEncoder", domain="ai.onnx.ml", default_int64=UNSEEN, **table
        )
    first, *others = (column.as_float() for column in columns)
    return first.op("Concat", *others, axis=1) if others else first


def encoded(encoding: Encoding, X: Any) -> Any:
    is_gap = np.isnan(X)
    filled = is_gap.op("Where", encoding.fills, X) if encoding.takes_gaps else X
    if encoding.is_plain:
        return filled
    turns = filled.take(encoding.dated).op("Mod", encoding.periods, fmod=1) / encoding.periods
    # Older runtimes have no cosine in float64.
    waves = [np.sin(2 * np.pi * (turns + shift)) for shift in (0.25, 0)]
    parts = [is_gap.take(encoding.flagged).as_float(), *waves]
    order = list(range(len(encoding.fills) + len(encoding.flagged) + 2 * len(encoding.dated)))
    width = len(order)
    for category in encoding.categories:
        rows = _table_rows(category, X.take([category.column]))
        parts.append(rows.op("Cast", to=TensorProto.INT64).reshape(-1).look_up(category.table))
        order[category.column], *rest = range(width, width := width + category.table.shape[1])
        order += rest
    return filled.op("Concat", *parts, axis=1).take(order)


def _table_rows(category: Category, values: Tensor) -> Tensor:
    if category.is_text:
        return values
    levels = np.array(category.levels, float)
    steps = np.arange(len(levels))[:, None] - UNSEEN
    found = values.row_by_row(lambda value: value.op("Equal", levels).as_float() @ steps)
    return np.isnan(values).op("Where", float(GAP), found + UNSEEN)
