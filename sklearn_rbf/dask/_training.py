"""Fitting on a sample, with the weights from all the rows."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import validate_data

from sklearn_rbf._estimators.regularized import RegularizedRBF
from sklearn_rbf._estimators.two_stage import KMeansRBFRegressor
from sklearn_rbf._methods.two_stage.placement import center_sample_size
from sklearn_rbf._tuning.job import Fit, Job, is_auto
from sklearn_rbf._tuning.losses import SquaredLoss
from sklearn_rbf._tuning.sampled_rows import SAMPLED_ROWS, SampledRows
from sklearn_rbf.dask._blocks import Blocks
from sklearn_rbf.dask._collections import is_frame

# `max_centers="auto"`: as many as a worker solves for in under a gigabyte.
_AUTO_CENTERS = 2000


def fit(estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> Any:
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
        blocks = Blocks(X, y, sample_weight)
        columns = X._meta if is_frame(X) else np.empty((0, blocks.n_features))
        validate_data(model, columns, skip_check_array=True)
        job = model._job(SquaredLoss())
        size = _sample_size(model)
        rows = blocks.sample(size, job.seed, as_local=_makes_choices(model))
        trained = _train(model, rows, job, is_complete=len(rows) < size)
        rows.gather.source = None  # the model must not hold the data's graph
        model._warn_about_spread(trained.network, rows)
        model._store(trained, flat_output=blocks.flat_output)
    return model


def _trainable_copy(estimator: Any) -> Any:
    if not isinstance(estimator, KMeansRBFRegressor | RegularizedRBF):
        raise ValueError(
            f"sklearn_rbf.dask.fit takes KMeansRBFRegressor or RegularizedRBF, not "
            f"{type(estimator).__name__}. Fit others on a sample; predict takes any model."
        )
    if estimator.solver in ("lms", "patches"):
        raise ValueError(
            f"solver={estimator.solver!r} cannot be split over blocks of rows. Use solver='auto'."
        )
    return clone(estimator)


def _train(model: Any, rows: SampledRows, job: Job, *, is_complete: bool) -> Fit:
    if not isinstance(model, RegularizedRBF):
        return model._train(rows, job)
    given = model.max_centers
    if is_auto(given) and not is_complete:  # any other solver would see the sample alone
        model.max_centers = _AUTO_CENTERS
    trained = model._train(rows, job)
    model.max_centers = given
    return trained


def _sample_size(model: Any) -> int:
    """More rows than any choice looks at."""
    count = model.max_centers if isinstance(model, RegularizedRBF) else model.n_centers
    return 1 + max(SAMPLED_ROWS, 0 if is_auto(count) else center_sample_size(int(count)))


def _makes_choices(model: Any) -> bool:
    given = (getattr(model, "centers", "auto"), model.spread, model.alpha)
    metric = model._effective_metric()
    is_learned = isinstance(metric, str) and metric not in ("euclidean", "standardized")
    return is_learned or any(isinstance(value, str) for value in given)
