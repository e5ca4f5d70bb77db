"""A network that grows and prunes its units as it reads a stream."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

from sklearn_rbf._compute.kernel import Kernel
from sklearn_rbf._data import Rows
from sklearn_rbf._estimators.parameters import COUNT, Rule
from sklearn_rbf._estimators.regressor import StreamingRegressor
from sklearn_rbf._methods.allocation.shuffled import fit_allocating
from sklearn_rbf._methods.allocation.stream import Stream, continue_stream
from sklearn_rbf._network import InputMap
from sklearn_rbf._tuning.job import Fit, Job
from sklearn_rbf._tuning.request import Request


@dataclass(eq=False, repr=False, kw_only=True)
class ResourceAllocatingRBF(StreamingRegressor):
    """A network for streams, which adds units where it errs and prunes those that it does not need.

    A row that is both far from all centres and badly predicted gets a unit (Platt 1991). Weights
    follow by recursive least squares, which forgets as fast as the stream drifts.

    Parameters
    ----------
    kernel : str or Kernel, default="auto"
        The units' profile; "auto" is the Gaussian.
    metric : str or array-like, default="auto"
        The input map. In `fit`, "auto" chooses by validation. A stream is standardised by its first
        200 rows.
    overlap : float or "auto", default="auto"
        A new unit's spread over its distance from the nearest centre. In `fit`, "auto" chooses by
        validation; in a stream it is 2.
    max_centers : int, default=100
        The most units at any time. When they are all in use, the least useful gives way.
    horizon : float, None or "auto", default="auto"
        In `partial_fit`, the number of rows over which a row's weight fades by ``1/e``. None never
        forgets. "auto" keeps several, and uses the one that has lately predicted best.
    cv : "auto", "time", int, splitter or list of splits, default="auto"
        What tuning holds out: single rows, or the `groups` given to `fit`; blocks of consecutive
        rows; or a splitter's test sets.
    random_state : int, RandomState, Generator or None, default=0
        The order in which `fit` reads the rows.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    network_ : RBFNetwork
    kernel_, metric_, overlap_
        The choices. Passing them back gives the same model.
    n_centers_ : int
    centers_ : ndarray of shape (n_centers_, n_features)
        Training rows, oldest first.
    spreads_ : ndarray of shape (n_centers_,)
    weights_ : ndarray of shape (n_centers_,) or (n_centers_, n_outputs)
    intercept_ : float or ndarray of shape (n_outputs,)
    linear_share_ : float
        Present if a self-tuned model shares its output with ridge regression.

    Notes
    -----
    `partial_fit` gives the same model however the stream is cut into batches. Of the parameters,
    only `max_centers` may change on the way. Unless `horizon` is a number, places that the stream
    has left are remembered, so it may be sorted.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_rbf import ResourceAllocatingRBF
    >>> rng = np.random.default_rng(0)
    >>> model = ResourceAllocatingRBF(max_centers=20)
    >>> for sign in [1] * 10 + [-1] * 10:  # the process turns over half-way
    ...     X = rng.uniform(-3, 3, (100, 1))
    ...     model = model.partial_fit(X, sign * np.sin(X[:, 0]))
    >>> model.predict([[np.pi / 2]]).round(1)
    array([-1.])
    """

    _rules = {"max_centers": COUNT, "horizon": Rule(("auto", None), at_least=1)}

    kernel: str | Kernel = "auto"
    metric: str | ArrayLike | InputMap = "auto"
    overlap: float | str = "auto"
    max_centers: int = 100
    horizon: float | str | None = "auto"

    def _train(self, rows: Rows, request: Request, job: Job) -> Fit:
        return fit_allocating(rows, request, job)

    def _continue(self, state: Any, batch: Rows, request: Request, job: Job) -> Stream:
        return continue_stream(state, batch, request, job)
