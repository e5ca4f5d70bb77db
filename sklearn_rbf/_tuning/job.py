"""What a training routine is given, and what it returns."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple, Self, TypedDict

import numpy as np

from sklearn_rbf._compute.kernel import Kernel
from sklearn_rbf._data import Array, Rows
from sklearn_rbf._network import Head, Posterior, RBFNetwork
from sklearn_rbf._tuning.losses import Loss
from sklearn_rbf._tuning.progress import tracked
from sklearn_rbf._tuning.request import Metric, Safeguard
from sklearn_rbf._tuning.validation import HeldOut, Validation


@dataclass(frozen=True)
class Job:
    """The loss that automatic choices go by, the seed, and whether to show progress."""

    loss: Loss
    seed: int = 0
    verbose: bool = False

    def validation(self, rows: Rows) -> Validation:
        return Validation(rows, self.loss)

    def fit(self, method: Callable[[Rows], Fit], rows: Rows) -> Fit:
        """The method's fit, or a second one if validation finds that copies should count."""
        fit, validation = method(rows), self.validation(rows)
        if (recounted := validation.recounted(fit.held_out, fit.network.evaluate)) is None:
            return fit
        rival = method(recounted)
        return fit if validation.suffers_from(rival.held_out(), fit.held_out()) else rival

    @property
    def quiet(self) -> Self:
        """For trial fits."""
        return replace(self, verbose=False)

    def rng(self, purpose: str) -> np.random.Generator:
        """A fresh stream for each purpose, so that a skipped search does not change later draws."""
        return np.random.default_rng([self.seed, *purpose.encode()])

    def steps[Step](self, steps: Iterable[Step], label: str) -> Iterable[Step]:
        """The steps of a long loop, shown on the fit's progress bar if there is one."""
        return tracked(steps, label) if self.verbose else steps


class Kriging(NamedTuple):
    """What a unit on every sample knows of its errors. Variances share one unknown factor."""

    posterior: Posterior
    noise: float  # of a typical new row
    residuals: Array  # of the first rows, each left out with its whole site or group
    variances: Array  # of those


class Chosen(TypedDict, total=False):
    """What a method chose or found. The shell shows each entry as an attribute, with a `_`."""

    kernel: str | Kernel
    metric: Metric
    spread: float | Array | str
    overlap: float | Array | str
    alpha: float
    degree: int
    solver: str
    n_centers: int
    safeguard: Safeguard  # travels with the width, and is not shown
    linear_share: float
    fuzziness: float
    gradient_weight: float | Array
    learning_rate: float
    n_iter: int
    loss_curve: Array | list[float]
    members: list[str]
    shares: Array
    rho: float | Array
    gain: float | Array
    C: float | Array
    epsilon: float | Array
    n_outliers: int | Array


@dataclass(frozen=True, eq=False)
class Fit:
    """What every method returns."""

    network: RBFNetwork
    chosen: Chosen
    held_out: Callable[[], HeldOut]  # worked out only when it is asked for
    state: Any = None  # what the estimator keeps, for error bars or for further batches
    head: Head | None = None  # where the usual calibration would be wrong for these outputs
    optimism: float = 0.0  # the nats by which tuning many parameters flatters `held_out`

    is_fair: bool = False  # whether `held_out` had no say in the input map

    misfit: Array | None = None  # from a method that has weighed a linear model itself
    ridge: tuple[int, float] | None = None  # how many first rows a linear part saw, and its alpha

    def __post_init__(self) -> None:
        if not hasattr(self.held_out, "cache_info"):
            object.__setattr__(self, "held_out", cache(self.held_out))
