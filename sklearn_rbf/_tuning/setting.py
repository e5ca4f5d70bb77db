"""What the solvers of a unit on every sample (direct, patches, capped) are given and give back.

Each has `fit_*(rows, job, setting) -> Fit`, and `*_uncertainty(rows, job, setting, network)`, which
runs only when it is asked for.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sklearn_rbf._compute.kernel import Kernel
from sklearn_rbf._data import Array, Rows
from sklearn_rbf._network.input_map import InputMap
from sklearn_rbf._network.layer import HiddenLayer

# An interpolant must meet its data to this share of y's standard deviation.
EXACT = 1e-6
# A smoother promises no exactness, but rounding must stay below what a plot would show.
_ROUGHLY = 1e-3


@dataclass(frozen=True, eq=False)
class Setting:
    """Every choice of a full network. Row i's noise is `alpha / weight[i]`; 0 interpolates.

    A kernel that ignores its spread gets one near the data's extent, to keep its values in range,
    and `alpha` goes with that spread.
    """

    input_map: InputMap
    kernel: Kernel
    spread: float
    alpha: float
    degree: int

    def layer(self, centers: Array) -> HiddenLayer:
        return HiddenLayer(self.input_map, self.kernel, centers, self.spread)


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """Leave-one-out residuals and kriging variances, the latter up to one common factor."""

    residuals: Array  # (n_rows, n_outputs), NaN where there is none
    residual_variances: Array  # (n_rows,), with the row's own noise
    variances: Callable[[Array], Array]  # of the noise-free function, at any number of raw rows


class Unsolvable(ValueError):
    """Rounding defeats the system: the kernel is too flat for these rows."""


def require_exact(rows: Rows, misses: Array, *, smoothed: bool = False) -> None:
    """Raise `Unsolvable` unless the (n, n_outputs) `misses` of the equations are negligible."""
    mean, scale = rows.y_moments
    worst = (np.abs(misses).max(axis=0) / (scale + 1e-8 * np.abs(mean))).max()
    if not worst <= (_ROUGHLY if smoothed else EXACT):
        raise Unsolvable(f"misses its own data by {worst:.2g} of y's standard deviation")
