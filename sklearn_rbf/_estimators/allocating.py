"""A network that grows and prunes its units as it reads a stream."""

from dataclasses import dataclass

from sklearn_rbf._estimators.base import UnitParameters
from sklearn_rbf._estimators.parameters import COUNT, Rule
from sklearn_rbf._estimators.regressor import StreamingRegressor
from sklearn_rbf._methods.allocation.stream import continue_stream, fit_allocating


@dataclass(eq=False, repr=False, kw_only=True)
class ResourceAllocatingRBF(StreamingRegressor, UnitParameters):
    """A network for streams, which adds units where it errs and prunes those that it does not need.

    A row that is both far from all centres and badly predicted gets a unit (Platt 1991). Weights
    follow by recursive least squares, which forgets as fast as the stream drifts.

    Parameters
    ----------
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

    Attributes
    ----------
    kernel_, metric_, overlap_
        The choices. Passing them back gives the same model.
    centers_ : ndarray of shape (n_centers_, n_features)
        Training rows, oldest first.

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

    overlap: float | str = "auto"
    max_centers: int = 100
    horizon: float | str | None = "auto"

    _train = staticmethod(fit_allocating)
    _continue = staticmethod(continue_stream)
