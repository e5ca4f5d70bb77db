"""Transfer from a fitted model to a new domain."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import _safe_indexing

from sklearn_rbf._data import Array
from sklearn_rbf._estimators.base import UnitParameters
from sklearn_rbf._estimators.parameters import Rule
from sklearn_rbf._estimators.regressor import RBFRegressor
from sklearn_rbf._estimators.source import private_source
from sklearn_rbf._methods.transfer.correction import PROGRAMME_SOLVERS, fit_transfer
from sklearn_rbf._methods.transfer.families import TUNING_ROWS, Source
from sklearn_rbf._network import RBFNetwork
from sklearn_rbf._network.wrappers import ForeignNetwork, PipelineNetwork, foreign_outputs
from sklearn_rbf._tuning.error_bars import with_uncertainty
from sklearn_rbf._tuning.importance import importances
from sklearn_rbf._tuning.losses import SquaredLoss
from sklearn_rbf._tuning.request import is_auto


@dataclass(eq=False, repr=False, kw_only=True)
class TransferRBFRegressor(RBFRegressor, UnitParameters):
    """Adapt a fitted model to a new domain from a few rows, without the rows that it was fitted on.

    The model is ``rho * source(x) + p.g(x) + b``. The units ``g`` keep the source's centres if it
    has any, and ``p`` minimises ``||p||**2 / 2`` plus `C` times the epsilon-insensitive loss. With
    `rho`, `C`, `epsilon` and `overlap` all numbers, it is exactly that quadratic programme.

    While `C` and `overlap` are both "auto", the fit may also add a plane and units at the target's
    rows, give the source a gain of any size or sign, and in noise set aside grossly wrong rows.
    While `rho` is "auto", a network's output levels off where it runs far beyond its usual range.

    Parameters
    ----------
    source : regressor, Pipeline, RBFNetwork, callable or None, default=None
        Any fitted regressor or pipeline, or a function of X. It survives ``clone``, is never
        refitted, and takes X as it is given here. Saving, export and gradients need a source of
        this library. With None, the units come from fuzzy c-means on the data.
    rho : float in [0, 1] or "auto", default="auto"
        How much of the source's output is kept. This and the next three may be one per output.
    C : float or "auto", default="auto"
        The cost of errors, in y's units, as in ``SVR``.
    epsilon : float or "auto", default="auto"
        Errors smaller than this cost nothing; in y's units.
    overlap : float or "auto", default="auto"
        Multiplies the source's spreads to give those of ``g``.
    fit_intercept : bool, default=True
    solver : {"auto", "cvxpy", "interior_point"}, default="auto"
        "auto" is cvxpy, except for large problems.
    kernel : str, Kernel or "auto", default="auto"
        The kernel of units that do not come from the source.
    metric : str or array-like, default="auto"
        The input map of those units.
    n_centers : int or "auto", default="auto"
        The number of those units in a layer.
    categorical_features : "from_dtype", list or None, default="from_dtype"
        The columns that are categories, by name, position or mask; by default, text and categories.
        A source of this library has settled that already.

    Attributes
    ----------
    network_ : RBFNetwork
        The whole model, with its own copy of the source.
    rho_, C_, epsilon_, overlap_ : float or ndarray of shape (n_outputs,)
    gain_ : float or ndarray of shape (n_outputs,)
        The source's multiplier: `rho_`, or a number outside [0, 1] where the fit chose one.
    outliers_ : ndarray of bool, shaped like y
        Which of the given rows were set aside, in their order.
    n_outliers_ : int or ndarray of shape (n_outputs,)
        How many distinct rows were set aside.
    solver_ : str
    weights_, intercept_ : ndarray or float
        ``p`` and ``b``. These, the centres, kernel and metric are shown if ``g`` is one layer.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_rbf import KMeansRBFRegressor, TransferRBFRegressor
    >>> X = np.linspace(0, 10, 200)[:, None]
    >>> source = KMeansRBFRegressor().fit(X, np.sin(2 * X[:, 0]))
    >>> y = np.sin(2 * X[:, 0]) + 0.2 * X[:, 0]
    >>> model = TransferRBFRegressor(source).fit(X[::20], y[::20])
    >>> model.score(X, y) > 0.99
    True
    """

    _rules = {
        "rho": Rule(("auto",), at_least=0, at_most=1, array=True),
        "C": Rule(("auto",), above=0, array=True),
        "epsilon": Rule(("auto",), at_least=0, array=True),
        "overlap": Rule(("auto",), above=0, array=True),
        "solver": Rule(("auto", *PROGRAMME_SOLVERS)),
    }

    source: BaseEstimator | RBFNetwork | Callable | None = field(default=None, kw_only=False)
    rho: float | str | ArrayLike = "auto"
    C: float | str | ArrayLike = "auto"
    epsilon: float | str | ArrayLike = "auto"
    overlap: float | str | ArrayLike = "auto"
    fit_intercept: bool = True
    solver: str = "auto"
    n_centers: int | str = "auto"

    def _fit(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> None:
        source, job = private_source(self.source), self._job(SquaredLoss())
        ours = replace(source, owner="the source") if isinstance(source, RBFNetwork) else None
        numbers, y, weight = self._check_training_data(X, y, sample_weight, like=ours)
        Y = y.reshape(len(y), -1)
        if ours and Y.shape[1] != ours.n_outputs:
            raise ValueError(
                f"y has {Y.shape[1]} output(s), but the source has {ours.n_outputs}. Give y the "
                "source's outputs, in the same order."
            )
        rows, site = self._prepare(numbers, y, Y, weight, groups, job, merge_outputs=False)
        origin = np.unique(site, return_index=True)[1][-len(rows) :]  # a given row for each
        inner = ours.inner if isinstance(ours, PipelineNetwork) else ours
        known = None if inner is None else Source(inner.evaluate(rows.X), inner)
        if callable(source):
            known = Source(foreign_outputs(source, X, Y.shape)[origin], None)
        method = partial(fit_transfer, request=self._request(), job=job, source=known)
        fit = job.fit(method, rows) if is_auto(self.C) else method(rows)
        self._warn_about_spread(fit.network, rows)
        # The one layer that is added to the source is shown, unless there are more.
        members: Any = getattr(fit.network, "members", ())
        is_one = ours and np.any(fit.chosen["gain"]) and len(members) == 2
        self._show(members[1] if is_one else fit.network, fit.chosen, y.ndim == 1)
        self.outliers_ = (fit.state[site] & (site >= 0)[:, None]).reshape(y.shape)
        network = with_uncertainty(fit, rows, self._request()).network
        if callable(source):
            gain = np.full(Y.shape[1], fit.chosen["gain"])
            network = ForeignNetwork((), network.n_features, network, source, gain)
        elif isinstance(ours, PipelineNetwork):
            network = replace(ours, inner=replace(network, encoding=ours.inner.encoding))
        if isinstance(network, PipelineNetwork):
            self._typical = _safe_indexing(X, origin[:TUNING_ROWS])
        self.network_ = self._labelled(network, y.ndim == 1)

    @cached_property
    def feature_importances_(self) -> Array:
        """Each column's share of the effect on the output; worked out when it is first read."""
        network = self._fitted_network()
        if not isinstance(network, PipelineNetwork):
            return super().feature_importances_
        # Only the user's own form of X will do, so the number of its row stands for each value.
        evaluate = partial(_at_mixed, network, self._typical)
        mixer: Any = SimpleNamespace(encoding=None, evaluate=evaluate)
        return importances(mixer, np.indices(np.shape(self._typical))[0])

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters; never the source's, since it is not refitted."""
        return super().get_params(deep=False)

    def set_params(self, **params: Any) -> Self:
        """Set parameters. The source can be replaced, but not changed."""
        if nested := [name for name in params if name.startswith("source__")]:
            raise ValueError(
                f"{nested[0]} would have no effect, because the source is never refitted. Fit "
                "another source, and set that."
            )
        return super().set_params(**params)

    def __sklearn_clone__(self) -> Self:
        bare = copy(self)
        bare.source = None
        twin = super(TransferRBFRegressor, bare).__sklearn_clone__()
        twin.source = self.source  # still fitted
        return twin


def _at_mixed(network: RBFNetwork, X: Any, index: Array) -> Array:
    """The outputs where each column of X is taken at its own column of row numbers."""
    if not hasattr(X, "columns"):
        return network.predict(np.take_along_axis(np.asarray(X), index, axis=0))
    columns = (getattr(X[name], "array", X[name])[own] for name, own in zip(X.columns, index.T))
    return network.predict(type(X)(dict(zip(X.columns, columns))))
