"""Transfer from a fitted model to a new domain."""

from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_consistent_length
from sklearn.utils.validation import validate_data

from sklearn_rbf._compute.kernel import Kernel
from sklearn_rbf._data import Array
from sklearn_rbf._data.as_numbers import check_values
from sklearn_rbf._estimators.base import check_magnitude, check_weights
from sklearn_rbf._estimators.parameters import Rule
from sklearn_rbf._estimators.regressor import RBFRegressor
from sklearn_rbf._estimators.source import source_network
from sklearn_rbf._methods.transfer.correction import PROGRAMME_SOLVERS, fit_transfer
from sklearn_rbf._network import InputMap, PipelineNetwork, RBFNetwork, SumNetwork
from sklearn_rbf._tuning.job import Fit
from sklearn_rbf._tuning.losses import SquaredLoss
from sklearn_rbf._tuning.request import is_auto


@dataclass(eq=False, repr=False, kw_only=True)
class TransferRBFRegressor(RBFRegressor):
    """Adapt a fitted model to a new domain from a few rows, without the rows that it was fitted on.

    The model is ``rho * source(x) + p.g(x) + b``. The units ``g`` keep the source's centres, and
    ``p`` minimises ``||p||**2 / 2`` plus `C` times the epsilon-insensitive loss. With `rho`, `C`,
    `epsilon` and `overlap` all numbers, it is exactly that quadratic programme.

    While `C` and `overlap` are both "auto", the fit may also add units at the target's rows, scale
    the source up, and set aside grossly wrong rows. While `rho` is "auto", the source's output
    levels off where it runs far beyond its usual range.

    Parameters
    ----------
    source : regressor, Pipeline, RBFNetwork or None, default=None
        A fitted regressor of this library, a network, or a fitted pipeline that ends in one; bare
        or in a ``FrozenEstimator``. It survives ``clone`` and is never refitted. With None, the
        units come from fuzzy c-means on the data. X must have its columns, in its units.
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
    cv : "auto", "time", int, splitter or list of splits, default="auto"
        What tuning holds out: single rows, or the `groups` given to `fit`; blocks of consecutive
        rows; or a splitter's test sets.
    random_state : int, RandomState or None, default=0
    verbose : bool, default=False

    Attributes
    ----------
    network_ : RBFNetwork
        The whole model, with its own copy of the source.
    rho_, C_, epsilon_, overlap_ : float or ndarray of shape (n_outputs,)
    gain_ : float or ndarray of shape (n_outputs,)
        The source's multiplier: `rho_`, or more than 1 where the fit scaled the source up.
    outliers_ : ndarray of bool, shaped like y
        Which of the given rows were set aside, in their order.
    n_outliers_ : int or ndarray of shape (n_outputs,)
        How many distinct rows were set aside.
    solver_ : str
    kernel_, metric_, n_centers_, centers_, spreads_, weights_, intercept_
        The units ``g`` with ``p`` and ``b``, where they are one layer.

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

    source: Any = field(default=None, kw_only=False)
    rho: float | str | ArrayLike = "auto"
    C: float | str | ArrayLike = "auto"
    epsilon: float | str | ArrayLike = "auto"
    overlap: float | str | ArrayLike = "auto"
    fit_intercept: bool = True
    solver: str = "auto"
    kernel: str | Kernel = "auto"
    metric: str | ArrayLike | InputMap = "auto"
    n_centers: int | str = "auto"

    def _fit(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> None:
        source = None if self.source is None else source_network(self.source)
        X, y, weight = self._check_against(source, X, y, sample_weight)
        job = self._job(SquaredLoss())
        Y = y.reshape(len(y), -1)
        rows, site = self._prepare(X, y, Y, weight, groups, job, merge_outputs=False)
        inner = source.inner if isinstance(source, PipelineNetwork) else source
        method = partial(fit_transfer, request=self._request(), job=job, source=inner)
        fit = job.fit(method, rows) if is_auto(self.C) else method(rows)
        self._warn_about_spread(network := fit.network, rows)
        self._show(_correction(fit), fit.chosen, y.ndim == 1)
        self.outliers_ = (fit.state[site] & (site >= 0)[:, None]).reshape(y.shape)
        if isinstance(source, PipelineNetwork):
            network = PipelineNetwork(source.steps, self.n_features_in_, network)
        self.network_ = self._labelled(network, y.ndim == 1)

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

    def _check_against(
        self, source: RBFNetwork | None, X: Any, y: Any, sample_weight: Any
    ) -> tuple[Array, Array, Array]:
        """The training data, with X as the source's units take it."""
        if not isinstance(source, PipelineNetwork):
            checked, y, weight = self._check_training_data(X, y, sample_weight)
            if source is not None:
                replace(source, owner="the source").check_rows(X)
        else:
            validate_data(self, X, y, skip_check_array=True)  # its steps may take text or gaps
            checked = source.check_rows(X).astype(float)
            y = check_values(y, "y")
            check_consistent_length(checked, y)
            check_magnitude(X=checked, y=y)
            weight = check_weights(sample_weight, len(y))
        if source is not None and (n_outputs := y[0].size) != source.n_outputs:
            raise ValueError(
                f"y has {n_outputs} output(s), but the source has {source.n_outputs}. Give y the "
                "source's outputs, in the same order."
            )
        return checked, y, weight


def _correction(fit: Fit) -> RBFNetwork:
    """The one layer that is added to the source, or the whole network if there are more."""
    network = fit.network
    has_source = bool(np.any(fit.chosen["gain"]))
    if has_source and isinstance(network, SumNetwork) and len(network.members) == 2:
        return network.members[1]
    return network
