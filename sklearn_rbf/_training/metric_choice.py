"""Input maps for methods that cannot learn their own."""

from __future__ import annotations

from typing import Any

from sklearn_rbf._data import Rows
from sklearn_rbf._network.input_map import InputMap
from sklearn_rbf._training.job import Job
from sklearn_rbf._training.metrics import fixed_map, standardized_map


def candidate_maps(rows: Rows, job: Job, metric: Any) -> list[InputMap]:
    """The maps that `metric` allows, simplest first: one, unless it is "auto"."""
    return [fixed_map(rows, metric) or standardized_map(rows)]
