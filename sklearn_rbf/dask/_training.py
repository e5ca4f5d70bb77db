"""Fitting on a sample, with the weights from all the rows."""

from typing import Any, cast

import numpy as np
from dask.typing import DaskCollection
from sklearn.base import clone
from sklearn.utils.validation import validate_data

from sklearn_rbf._data.table import Table
from sklearn_rbf._estimators.regularized import RegularizedRBF
from sklearn_rbf._estimators.two_stage import KMeansRBFRegressor
from sklearn_rbf._hidden.centers import center_sample_size
from sklearn_rbf._tuning import budget
from sklearn_rbf._tuning.losses import SquaredLoss
from sklearn_rbf._tuning.metric.fixed_maps import LEARNED_METRICS
from sklearn_rbf._tuning.request import Request, is_auto
from sklearn_rbf.dask._collections import is_frame
from sklearn_rbf.dask._passes import Blocks


def fit(
    estimator: KMeansRBFRegressor | RegularizedRBF,
    X: DaskCollection,
    y: DaskCollection,
    sample_weight: DaskCollection | None = None,
) -> KMeansRBFRegressor | RegularizedRBF:
    """Fit a copy of `estimator` on rows that stay with the workers.

    Centres and automatic choices come from a sample, the same one that a local fit draws. The
    weights come from all the rows, a block at a time.

    Parameters
    ----------
    estimator : KMeansRBFRegressor or RegularizedRBF
        `RegularizedRBF` with ``max_centers="auto"`` takes 2,000 centres beyond 65,536 rows.
    X : Dask array or data frame of shape (n_samples, n_features)
    y : Dask array, series or data frame of shape (n_samples,) or (n_samples, n_outputs)
    sample_weight : Dask array or series of shape (n_samples,), optional

    Returns
    -------
    estimator
        An ordinary fitted estimator. The one given is left as it was.

    Examples
    --------
    >>> import dask.array as da
    >>> import sklearn_rbf.dask
    >>> X = da.random.default_rng(0).random((2000, 2), chunks=(500, 2))
    >>> model = sklearn_rbf.KMeansRBFRegressor(n_centers=30)
    >>> model = sklearn_rbf.dask.fit(model, X, X[:, 0] * X[:, 1])
    >>> model.predict([[0.5, 0.4]]).round(3)
    array([0.2])
    """
    model = _trainable_copy(estimator)
    with model._fitting():
        _refuse_categories(model, X)
        blocks = Blocks(X, y, sample_weight)
        columns = cast(Any, X)._meta if is_frame(X) else np.empty((0, blocks.n_features))
        validate_data(model, columns, skip_check_array=True)
        job, request = model._job(SquaredLoss()), Request.parse(**vars(model))
        # More rows than any choice looks at.
        size = 1 + max(
            budget.SAMPLED_ROWS, center_sample_size(request.max_centers or request.n_centers or 0)
        )
        rows = blocks.sample(size, job.seed, as_local=_makes_choices(request))
        model._table = Table(rows.X)
        model._note(rows)
        trained = model._trained(rows, job)
        if rows.population:
            rows.population.source = None  # the model must not hold the data's graph
        model._store(trained.network, trained.chosen, blocks.flat_output)
    return model


def _trainable_copy(estimator: Any) -> Any:
    if not isinstance(estimator, KMeansRBFRegressor | RegularizedRBF):
        raise ValueError(
            f"sklearn_rbf.dask.fit takes KMeansRBFRegressor or RegularizedRBF, not "
            f"{type(estimator).__name__}. Fit others on a sample; predict takes any model."
        )
    if not is_auto(estimator.cv):
        raise ValueError("sklearn_rbf.dask.fit leaves out sites. Use cv='auto', or fit a sample.")
    if getattr(estimator, "loss", None) == "huber" or getattr(estimator, "link", None) == "log":
        raise ValueError(
            "sklearn_rbf.dask.fit takes neither loss='huber' nor link='log'. Fit a sample, or give "
            "it log y."
        )
    if estimator.solver in ("lms", "patches"):
        raise ValueError(
            f"solver={estimator.solver!r} cannot be split over blocks of rows. Use solver='auto'."
        )
    return clone(estimator)


def _refuse_categories(model: Any, X: Any) -> None:
    """An encoding is learned from all the rows at once."""
    dtypes = X.dtypes.items() if is_frame(X) else ()
    found = [name for name, dtype in dtypes if str(dtype).startswith(("categor", "str"))]
    if found or not isinstance(model.categorical_features, str | None):
        raise ValueError(
            f"sklearn_rbf.dask.fit takes numbers and dates, not the categories "
            f"{found or model.categorical_features}. Encode them first, or fit a sample locally; "
            "sklearn_rbf.dask.predict takes any table."
        )


def _makes_choices(request: Request) -> bool:
    is_learned = isinstance(request.metric, str) and request.metric in LEARNED_METRICS
    given = request.centers, request.spread, request.alpha
    return is_learned or any(isinstance(value, str | None) for value in given)
