"""What the user asked for, parsed once, and the setting that tuning turns it into.

From here on, None stands for "auto".
"""

from dataclasses import dataclass, field, fields, replace
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np

from sklearn_rbf._compute.kernel import Kernel
from sklearn_rbf._data import Array
from sklearn_rbf._data.as_numbers import as_numbers
from sklearn_rbf._network import HiddenLayer, InputMap

type Metric = str | Array | InputMap | None

# The spread of a kernel that has no width: the data's extent, which keeps its values in range.
EXTENT = "extent"


class Safeguard(NamedTuple):
    """What tuning found that a network's limits and linear part are made from."""

    misfit: Array  # each output's held-out error over its deviation
    linear_share: float


@dataclass(frozen=True, eq=False, kw_only=True)
class Request:
    """Every estimator's parameters. A method reads those that it has."""

    kernel: Kernel = field(default_factory=lambda: Kernel("gaussian"))
    chooses_kernel: bool = True  # if so, `kernel` is for methods that have no choice to make
    safeguard: Safeguard | None = None  # comes with another model's tuned width
    metric: Metric = None
    spread: float | Array | str | None = None  # a string names a rule
    overlap: Any = None  # this and transfer's own three are numbers, or one for each output
    alpha: float | None = None
    degree: int | None = None
    centers: str | Array = "kmeans"
    n_centers: int | None = None
    max_centers: int | None = None
    normalize: bool = False
    fit_intercept: bool = True
    fuzziness: float | None = None
    solver: str | None = None
    learning_rate: float | None = None
    max_iter: int | None = None
    early_stopping: bool = True
    goal: float | None = None
    selection: str = "refined"
    max_candidates: int | None = None
    population_size: int = 1
    horizon: float | None = None
    effort: float = 1.0
    rho: Any = None
    C: Any = None
    epsilon: Any = None

    @classmethod
    def parse(cls, **parameters: Any) -> Self:
        """From checked parameters. Those of the shell alone, such as `verbose`, are passed over."""
        known = parameters.keys() & {field.name for field in fields(cls)}
        given = {name: _parsed(parameters[name]) for name in known if not is_auto(parameters[name])}
        if given.get("horizon", 0) is None:
            given["horizon"] = np.inf
        carriers: list[Any] = [parameters.get(name) for name in ("overlap", "spread", "kernel")]
        given["safeguard"] = next((x.safeguard for x in carriers if hasattr(x, "safeguard")), None)
        if isinstance(given.get("kernel"), str):
            given["kernel"] = Kernel(str(given["kernel"]))
        request = cls(**given, chooses_kernel=not given.keys() & {"kernel", "spread"})
        # Lengths and centres that the user gives are in the user's own units.
        lengths = [x for x in (request.centers, request.spread) if not isinstance(x, str | None)]
        if lengths and request.metric is None:
            request = replace(request, metric="euclidean")
        if isinstance(request.centers, np.ndarray):
            request = replace(request, n_centers=len(request.centers))
        elif isinstance(request.spread, np.ndarray) and request.n_centers is None:
            request = replace(request, n_centers=len(request.spread))
        return request if request.kernel.formula.has_width else replace(request, spread=EXTENT)

    @property
    def length(self) -> float | None:
        """The spread, if it is one number."""
        return float(self.spread) if isinstance(self.spread, Real) else None

    @property
    def spans_data(self) -> bool:
        """Whether every spread is the data's extent."""
        return isinstance(self.spread, str) and self.spread == EXTENT

    @property
    def fixed_overlap(self) -> float | None:
        """Only a rule's spreads have an overlap left to choose."""
        if self.overlap is not None and not self.spans_data:
            return float(self.overlap)
        return None if isinstance(self.spread, str | None) and not self.spans_data else 1.0

    @property
    def is_self_tuned(self) -> bool:
        """If not, the user has said how wide units are, and the model is its textbook formula."""
        if self.selection == "newrb":
            return False
        return self.alpha is None if self.spans_data else self.fixed_overlap is None

    @property
    def may_mix(self) -> bool:
        """Whether the weights are free enough to share the output with a linear part."""
        is_free = self.alpha is None and self.goal is None and self.solver in (None, "ridge")
        return is_free and self.fit_intercept and self.early_stopping

    def degree_for(self, kernel: Kernel) -> int:
        return max(kernel.formula.min_degree, 0) if self.degree is None else self.degree


def is_auto(value: object) -> bool:
    """Whether a parameter, which may be an array, is "auto"."""
    return isinstance(value, str) and value == "auto"


def _parsed(value: Any) -> Any:
    value = as_numbers(value, "a parameter")
    if isinstance(value, float | np.generic):
        return np.array(value).item()
    is_array = not isinstance(value, str | Real | Kernel | InputMap | None)
    return np.array(value, dtype=float, order="C") if is_array else value


@dataclass(frozen=True, eq=False)
class Setting:
    """Row i's noise is `alpha / weight[i]`; 0 interpolates.

    A kernel that ignores its spread gets one near the data's extent, to keep its values in range,
    and `alpha` goes with that spread.
    """

    input_map: InputMap
    kernel: Kernel
    spread: float
    alpha: float
    degree: int = 0
    misfit: Array | None = None  # of each output, where the search has measured it
    optimism: float = 0.0  # the nats by which tuning the map flatters held-out outputs

    def layer(self, centers: Array) -> HiddenLayer:
        return HiddenLayer(self.input_map, self.kernel, centers, self.spread)
