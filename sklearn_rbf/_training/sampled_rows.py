"""A sample that stands in for more rows than one process can hold."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

from sklearn_rbf._data import Array, Rows
from sklearn_rbf._network.layer import HiddenLayer
from sklearn_rbf._network.tail import Tail
from sklearn_rbf._output.equations import Equations, Gatherer
from sklearn_rbf._training.job import Job

# No choice looks at more rows than this, except where the centres need more.
SAMPLED_ROWS = 2**16


@dataclass(frozen=True, eq=False)
class SampledRows(Rows):
    """Choices are made on these rows, but the scales and the equations are those of all of them."""

    all_x_moments: tuple[Array, Array]
    gather: Callable[[HiddenLayer, Tail], Equations]

    @property
    def x_moments(self) -> tuple[Array, Array]:
        return self.all_x_moments


def equations_source(
    rows: Rows, job: Job, layer: HiddenLayer, tail: Tail
) -> Callable[[Array | float], Equations]:
    """The equations of all rows for a least penalty, as `Gatherer.equations` takes it."""
    if not isinstance(rows, SampledRows):
        return Gatherer(rows, layer, tail, partial(job.steps, label="equations")).equations
    gathered = cache(partial(rows.gather, layer, tail))  # one pass, accurate enough for any penalty
    return lambda damping: gathered()
