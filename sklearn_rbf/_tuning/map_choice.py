"""Input maps for methods that cannot learn their own."""

import numpy as np

from sklearn_rbf._compute.kernel import Kernel
from sklearn_rbf._compute.threads import serial_blas
from sklearn_rbf._data import Rows
from sklearn_rbf._network import InputMap
from sklearn_rbf._tuning import budget
from sklearn_rbf._tuning.job import Job
from sklearn_rbf._tuning.kernel_search.stages import search_kernel
from sklearn_rbf._tuning.metric.fixed_maps import centred, fixed_map, standardized_map
from sklearn_rbf._tuning.request import Metric, Request

_EFFORT = 0.3  # blocks of about 250 rows


def candidate_maps(rows: Rows, job: Job, metric: Metric) -> list[InputMap]:
    """The maps that `metric` allows, simplest first: one, unless it is "auto".

    A map is learned by a small Matern network, which suits rough and smooth targets alike.
    """
    if (given := fixed_map(rows, metric)) is not None:
        return [given]
    kernel = Kernel("matern32")
    request = Request(kernel=kernel, chooses_kernel=False, metric=metric, effort=_EFFORT)
    with serial_blas():
        search, best = search_kernel(rows.head(budget.MAP_ROWS), request, job)
    learned = centred(search.setting(best).input_map, rows)
    keeps_all = np.array_equal(learned.linear.astype(bool), rows.x_moments[1] > 0)
    if metric is None and not (best.map.is_uniform and keeps_all):
        return [standardized_map(rows), learned]
    return [learned]
