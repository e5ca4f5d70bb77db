"""Input maps for methods that cannot learn their own."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from sklearn_rbf._compute.threads import serial_blas
from sklearn_rbf._data import Rows
from sklearn_rbf._network.input_map import InputMap
from sklearn_rbf._tuning.job import Job, is_auto
from sklearn_rbf._tuning.kernel_search.stages import Search, Wishes
from sklearn_rbf._tuning.metric.fixed_maps import fixed_map, standardized_map

# A network of few units resolves no finer detail than a full network on this many rows.
_SAMPLE = 1200
_EFFORT = 0.3  # blocks of about 250 rows


def candidate_maps(rows: Rows, job: Job, metric: Any) -> list[InputMap]:
    """The maps that `metric` allows, simplest first: one, unless it is "auto".

    A map is learned by a small Matern network, which suits rough and smooth targets alike.
    """
    if (given := fixed_map(rows, metric)) is not None:
        return [given]
    with serial_blas():
        search = Search(rows.head(_SAMPLE), job, Wishes("matern32", metric), _EFFORT)
        best = search.run()
    learned = search.setting(best).input_map
    if learned.warp is None:  # as it would be if passed back through `metric`
        learned = replace(learned, offset=rows.x_moments[0])
    if is_auto(metric) and not best.map.is_uniform:
        return [standardized_map(rows), learned]
    return [learned]
