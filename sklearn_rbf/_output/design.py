"""The tail's terms and the activations, for methods that pass over the rows many times."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TypeVar

import numpy as np

from sklearn_rbf._compute.threads import row_blocks
from sklearn_rbf._compute.units import COMPILED_PAIRS
from sklearn_rbf._data import Array, Rows
from sklearn_rbf._network.layer import HiddenLayer
from sklearn_rbf._network.tail import Tail

Block = TypeVar("Block")

# Up to this many activations, 64 MB, are kept between passes; more are made afresh each time.
_KEPT = 2**23


def design_blocks(
    rows: Rows, layer: HiddenLayer, tail: Tail, prepare: Callable[[slice, Array], Block]
) -> Callable[[], Iterable[Block]]:
    """A function that gives one pass: `prepare(index, [P H])` for each block of rows."""

    def one_pass() -> Iterable[Block]:
        for index in row_blocks(len(rows), COMPILED_PAIRS // len(layer) + 1):
            Z = layer.input_map(rows.X[index])
            yield prepare(index, np.hstack([tail.matrix(Z), layer.activations(Z)]))

    if len(rows) * len(layer) > _KEPT:
        return one_pass
    kept = list(one_pass())
    return lambda: kept
