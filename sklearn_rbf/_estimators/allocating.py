"""A network that grows and prunes its units as it reads a stream."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from sklearn_rbf._compute.kernel import Kernel, as_kernel
from sklearn_rbf._data import Rows
from sklearn_rbf._estimators.parameters import COUNT, Rule
from sklearn_rbf._estimators.regressor import RBFRegressor
from sklearn_rbf._methods.allocation.scales import Settings
from sklearn_rbf._methods.allocation.shuffled import train_allocating
from sklearn_rbf._methods.allocation.stream import continue_stream
from sklearn_rbf._tuning.job import Fit, Job
from sklearn_rbf._tuning.losses import SquaredLoss


class ResourceAllocatingRBF(RBFRegressor):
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

    def __init__(
        self,
        *,
        kernel: str | Kernel = "auto",
        metric: Any = "auto",
        overlap: float | str = "auto",
        max_centers: int = 100,
        horizon: float | str | None = "auto",
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.kernel = kernel
        self.metric = metric
        self.overlap = overlap
        self.max_centers = max_centers
        self.horizon = horizon
        self.random_state = random_state
        self.verbose = verbose

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from the next rows of the stream, in their order.

        The model is the same however the stream is cut into batches, and it may go on from `fit`.
        Of the parameters, only `max_centers` may change on the way. If this fails, the estimator is
        left as it was.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), optional
            Multiplies a row's squared error, and zero leaves a row out.

        Returns
        -------
        self
        """
        stream = vars(self).get("_stream")
        with self._fitting(fresh=stream is None):
            X, y, weight = self._check_training_data(X, y, sample_weight, reset=stream is None)
            Y = y.reshape(len(y), -1)
            if stream is not None and Y.shape[1] != self.network_.n_outputs:
                raise ValueError(
                    f"y has {Y.shape[1]} outputs, but the stream so far had "
                    f"{self.network_.n_outputs}. Call fit to start again."
                )
            rows = Rows(X, Y, weight, np.zeros(Y.shape)).take(weight > 0)
            job, is_flat = self._job(SquaredLoss()), y.ndim == 1
            self._stream, fit = continue_stream(stream, rows, job, self._settings())
            self._store(fit, is_flat if stream is None else self.network_.flat_output)
        return self

    def _train(self, rows: Rows, job: Job) -> Fit:
        self._stream, fit = train_allocating(rows, job, self._settings())
        return fit

    def _settings(self) -> Settings:
        kernel = as_kernel(self.kernel)
        return Settings(kernel, self.metric, self.overlap, self.max_centers, self.horizon)
