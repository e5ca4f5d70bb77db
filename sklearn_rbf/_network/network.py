"""What every network offers its user."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cache, cached_property, partial
from numbers import Real
from typing import Annotated, Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from sklearn_rbf._compute.threads import row_blocks
from sklearn_rbf._data import Array, WithoutCaches, warn_user
from sklearn_rbf._data.as_numbers import as_numbers
from sklearn_rbf._data.table import read_table
from sklearn_rbf._network.encoding import Encoding
from sklearn_rbf._network.frozen import FrozenModel
from sklearn_rbf._network.layer import HiddenLayer
from sklearn_rbf._network.limits import Limits
from sklearn_rbf._network.uncertainty import DeferredUncertainty, Forecast, Uncertainty

_Uncertain = Uncertainty | DeferredUncertainty
# Numbers in a block of queries: 8 MB, of which a few copies are alive at a time.
_QUERY_BLOCK = 2**20
# These become floats a block at a time, and any other type at once.
_KEPT_TYPES = [np.dtype(code) for code in "dfeqihbQIHB?"]


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class RBFNetwork(FrozenModel, WithoutCaches, ABC):
    """An immutable fitted network, ``f(x) = sum_j w_j phi(||T(x) - c_j|| / s_j) + p(x)``.

    Every fitted estimator has one as ``network_``, and `load_network` returns one. It may be a
    single hidden layer or a composite of several.

    Attributes
    ----------
    n_features_in, n_features, n_outputs : int
        The user's columns, the numbers that they are encoded as, and the outputs.
    encoding : record or None
        How categories, gaps and dates become numbers. Its ``origins`` give each number's column.
        Only that of the outermost network is applied.
    feature_names : tuple of str or None
        The columns that it was fitted on, which data frames are checked against.
    flat_output : bool
        Whether y was one-dimensional, so that results have no axis for outputs.
    owner : str
        The estimator that made it, which messages name.
    input_limits, output_limits : records with ``low``, ``high`` and ``margin``, or None
        Where a self-tuned network's inputs and outputs level off.
    uncertainty : record or None
        What a regressor's deviations and intervals are made from.
    """

    feature_names: Annotated[tuple[str, ...] | None, "none | names columns"] = None
    flat_output: bool = False
    owner: str = "RBFNetwork"
    encoding: Annotated[Encoding | None, "none | encoding columns features"] = None
    knows_times: bool = True  # False for files from before times were counted in seconds
    input_limits: Annotated[Limits | None, "none | limits features"] = None
    output_limits: Annotated[Limits | None, "none | limits outputs"] = None
    uncertainty: Annotated[_Uncertain | None, "none | uncertainty features outputs"] = None

    @property
    def n_features(self) -> int:
        return self.main_layer.centers.shape[1]

    @property
    def n_features_in(self) -> int:
        return len(self.encoding.fills) if self.encoding else self.n_features

    n_features_in_ = n_features_in

    @property
    def n_outputs(self) -> int:
        return self._parts[0].n_outputs

    @property
    def main_layer(self) -> HiddenLayer:
        """The layer that carries most of the network, in the coordinates of its checked rows."""
        return self._parts[0].main_layer

    @abstractmethod
    def _outputs(self, X: Array) -> Array: ...

    @abstractmethod
    def _jacobians(self, X: Array) -> Array: ...

    def outputs(self, X: Array) -> Array:
        """The (n_samples, n_outputs) values at a block of checked float rows."""
        values = self._outputs(self.input_limits(X) if self.input_limits else X)
        return self.output_limits(values) if self.output_limits else values

    def jacobians(self, X: Array) -> Array:
        """The (n_samples, n_outputs, n_features) gradients at a block of checked float rows."""
        inside = self.input_limits(X) if self.input_limits else X
        slopes = self._jacobians(inside)
        if self.input_limits:
            self.input_limits.pull_back(X, slopes)
        if self.output_limits:
            self.output_limits.pull_back(self._outputs(inside), slopes.mT)
        return slopes

    def predict(self, X: ArrayLike, return_std: bool = False) -> Any:
        """The value at each row of X, as (n_samples,) or (n_samples, n_outputs).

        With `return_std`, also the deviation of a new observation about each value.
        """
        if return_std:
            return self.foresee(X, lambda forecast: forecast.deviations())
        values = self.answer(self.evaluate, X)
        return values[:, 0] if self.flat_output else values

    def predict_interval(self, X: ArrayLike, coverage: float = 0.95) -> Array:
        """Bounds for this share of new observations, as (n_samples, [n_outputs,] 2)."""
        if not (isinstance(coverage, Real) and 0 < coverage < 1):
            raise ValueError(
                f"coverage must be a number between 0 and 1, such as 0.95; got {coverage!r}."
            )
        return self.foresee(X, lambda forecast: forecast.bounds(float(coverage)))[1]

    def foresee(
        self, X: Any, ask: Callable[[Forecast], Array], include_noise: bool = True, axis: int = 1
    ) -> tuple[Array, Array]:
        """The values at the user's rows, and an answer whose `axis` is that of the outputs."""
        forecast: Any = None

        def asked(X: Array) -> Array:
            nonlocal forecast
            forecast = self.forecast(X, include_noise)
            return ask(forecast) if np.isfinite(forecast.values).all() else forecast.values

        answer = self.answer(asked, X)
        if self.flat_output:
            return forecast.values[:, 0], answer.squeeze(axis)
        return forecast.values, answer

    def forecast(self, X: Array, include_noise: bool = True) -> Forecast:
        """The distribution at checked rows. A kind that changes rows or values must follow suit."""
        if self.uncertainty is None:
            raise ValueError(
                "This network has no intervals: it classifies, is part of another, or comes from a "
                "version 1 file. Use a regressor that this release fitted."
            )
        return self.uncertainty.resolved().forecast(X, self.evaluate(X), include_noise)

    def gradient(self, X: ArrayLike) -> Array:
        """The gradient in X's units, as (n_samples, [n_outputs,] n_features_in).

        It is zero for a category and at a gap.
        """
        width = self._row_width * self.n_outputs
        values = self.answer(partial(_in_blocks, self._slopes_by_column, width=width), X)
        return values[:, 0] if self.flat_output else values

    predict_gradient = gradient  # the estimators' name for it

    def _slopes_by_column(self, X: Array) -> Array:
        slopes, encoding = self.jacobians(X), self.encoding
        return encoding.pull_back(X, slopes) if encoding and not encoding.is_plain else slopes

    def answer(self, function: Callable[[Array], Array], X: Any) -> Array:
        """The function at the user's rows, once they are checked; never NaN or infinite."""
        X = self.check_rows(X)
        with np.errstate(over="ignore", invalid="ignore"):
            values = function(X)
            if math.isfinite(values.sum()) or np.isfinite(values).all():
                return values
        row = np.isfinite(values).reshape(len(X), -1).all(axis=1).argmin()
        raise ValueError(
            f"Row {row} of X, whose largest value is {np.abs(X[row]).max():.3g}, is so far from "
            "the training data that the network overflows. Use rows nearer to the data, or a "
            "kernel that fades with distance."
        )

    def evaluate(self, X: Array) -> Array:
        """`outputs` for any number of checked rows, in bounded memory."""
        return _in_blocks(self.outputs, X, self._row_width + self.n_outputs)

    def check_rows(self, X: Any) -> Array:
        """X encoded as finite numbers, after scikit-learn's checks of its columns."""
        encoding = self.encoding
        is_plain = self.feature_names is None and (encoding is None or encoding.is_plain)
        if is_plain and is_clean(X) and X.shape[1:] == (self.n_features_in,):
            return X
        if (self._has_scaler or not self.knows_times) and as_numbers(X, "X") is not X:
            raise ValueError(
                "X holds dates or time spans, but this network stands behind a scaler or comes "
                "from a version 1 file, and neither records the unit that it counted them in. "
                "Give them as numbers in that unit, or fit again without the scaler."
            )
        columns = _stand_in(self.owner)()
        columns.n_features_in_ = self.n_features_in
        if self.feature_names is not None:
            columns.feature_names_in_ = np.array(self.feature_names, dtype=object)
        categorical = encoding.categorical if encoding else None
        table = read_table(columns, X, categorical, reset=False, kept=_KEPT_TYPES)
        if encoding is None or not encoding.takes_gaps:
            table.refuse_gaps()
        elif new := sorted(set(table.gappy) - set(encoding.gappy)):
            warn_user(
                f"X has gaps in {table.describe(new)}, where the training rows had none. They are "
                "filled with a typical value."
            )
        return encoding(table) if encoding else table.values

    @cached_property
    def _parts(self) -> tuple[RBFNetwork, ...]:
        """The networks that this one holds, and is as large as unless it says otherwise."""
        values = (getattr(self, field.name) for field in fields(self))
        return tuple(value for value in values if isinstance(value, RBFNetwork))

    @property
    def _row_width(self) -> int:
        """How many numbers a query row needs at once."""
        return max(part._row_width for part in self._parts)

    @property
    def _has_scaler(self) -> bool:
        return any(part._has_scaler for part in self._parts)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.n_features_in} features, {self.n_outputs} outputs>"


def is_clean(values: Any) -> bool:
    """Whether this is a plain finite float array. scikit-learn's checks outlast a small job."""
    if type(values) is not np.ndarray or values.dtype != float or not values.size:
        return False
    with np.errstate(all="ignore"):
        return math.isfinite(values.sum())


@cache
def _stand_in(owner: str) -> Any:
    """An estimator class for `validate_data`, which reads columns and a name from one."""
    return type(owner, (BaseEstimator,), {})


def _in_blocks(function: Callable[[Array], Array], X: Array, width: int) -> Array:
    first, *rest = row_blocks(len(X), _QUERY_BLOCK // width)
    values = function(np.asarray(X[first], dtype=float))
    if not rest:
        return values
    result = np.empty((len(X), *values.shape[1:]))
    result[first] = values
    for block in rest:
        result[block] = function(np.asarray(X[block], dtype=float))
    return result
