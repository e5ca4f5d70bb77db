"""What each parameter accepts."""

from collections.abc import Collection
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Protocol, runtime_checkable

import numpy as np

from sklearn_rbf._compute.kernel import Kernel
from sklearn_rbf._compute.profiles import PROFILES
from sklearn_rbf._data.as_numbers import as_numbers
from sklearn_rbf._network import InputMap
from sklearn_rbf._tuning.metric.fixed_maps import METRICS


@runtime_checkable
class Splitter(Protocol):
    def split(self, X: Any, y: Any, groups: Any) -> Any: ...


@dataclass(frozen=True)
class Rule:
    """Accepts listed words (or None), finite numbers in a range, arrays, or records of a type."""

    words: tuple[str | None, ...] = ()
    at_least: float = -np.inf
    above: float = -np.inf
    at_most: float = np.inf
    integer: bool = False
    array: bool = False
    types: tuple[type, ...] = ()

    def check(self, name: str, value: Any) -> None:
        if not self._accepts(as_numbers(value, name)):
            raise ValueError(f"{name} must be {self._describe()}; got {value!r}.")

    def _accepts(self, value: Any) -> bool:
        if value is None or isinstance(value, str):
            return value in self.words
        if isinstance(value, self.types):
            return True
        if isinstance(value, Real):
            is_right_kind = isinstance(value, Integral) or not self.integer
            return self._takes_numbers and is_right_kind and self._in_range(np.array(value))
        if not self.array:
            return False
        try:
            values = np.asarray(value, dtype=float)
        except TypeError, ValueError:
            return False
        return values.ndim > 0 and values.size > 0 and self._in_range(values)

    def _in_range(self, values: Any) -> bool:
        is_enough = (values >= self.at_least) & (values > self.above)
        return bool(np.all(np.isfinite(values) & is_enough & (values <= self.at_most)))

    @property
    def _takes_numbers(self) -> bool:
        return max(self.at_least, self.above) > -np.inf

    def _describe(self) -> str:
        options = [repr(word) for word in self.words]
        if self._takes_numbers:
            low = f">= {self.at_least:g}" if self.at_least > self.above else f"> {self.above:g}"
            high = f" and <= {self.at_most:g}" if self.at_most < np.inf else ""
            options.append(f"{'an integer' if self.integer else 'a number'} {low}{high}")
        if self.array:
            options.append("an array of such" if self._takes_numbers else "a finite array")
        options += dict.fromkeys(f"a {kind.__name__}" for kind in self.types)
        *others, last = options
        return f"{', '.join(others)} or {last}" if others else last


FLAG = Rule(types=(bool, np.bool_))
COUNT = Rule(at_least=1, integer=True)
AUTO_COUNT = Rule(("auto",), at_least=1, integer=True)
AUTO_POSITIVE = Rule(("auto",), above=0)

# One meaning for each word. An estimator adds its own words, or widens these, in `_rules`.
SHARED_RULES = {
    "kernel": Rule(("auto", *PROFILES), types=(Kernel,)),
    "metric": Rule(METRICS, array=True, types=(InputMap,)),
    "spread": AUTO_POSITIVE,
    "overlap": AUTO_POSITIVE,
    "alpha": Rule(("auto",), at_least=0),
    "degree": Rule(("auto",), at_least=-1, integer=True),
    "n_centers": AUTO_COUNT,
    "max_centers": AUTO_COUNT,
    "categorical_features": Rule(("from_dtype", None), types=(Collection,)),
    "loss": Rule(("squared_error", "huber")),
    "link": Rule(("identity", "log")),
    "cv": Rule(("auto", "time"), at_least=2, integer=True, types=(Splitter, list)),
    "fit_intercept": FLAG,
    "normalize": FLAG,
    "class_weight": Rule((None, "balanced"), types=(dict,)),
    "random_state": Rule(
        (None,), at_least=0, integer=True, types=(np.random.RandomState, np.random.Generator)
    ),
    "verbose": Rule(at_least=0, integer=True, types=FLAG.types),
}
