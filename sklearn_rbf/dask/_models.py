"""Fitting on a sample with the weights from all the rows, and lazy predictions."""

from copy import deepcopy
from dataclasses import replace
from typing import Any, cast

import dask
import dask.array as da
import numpy as np
from dask.typing import DaskCollection
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import validate_data

from sklearn_rbf._data import Array
from sklearn_rbf._data.table import Table
from sklearn_rbf._estimators.base import RBFEstimator
from sklearn_rbf._estimators.regularized import RegularizedRBF
from sklearn_rbf._estimators.source import flattened, network_of
from sklearn_rbf._estimators.two_stage import KMeansRBFRegressor
from sklearn_rbf._hidden.centers import center_sample_size
from sklearn_rbf._network import PipelineNetwork, RBFNetwork
from sklearn_rbf._tuning import budget
from sklearn_rbf._tuning.losses import SquaredLoss
from sklearn_rbf._tuning.metric.fixed_maps import LEARNED_METRICS
from sklearn_rbf._tuning.request import Request, is_auto
from sklearn_rbf.dask._pairing import as_table, is_frame, refuse_shuffled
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
    _refuse_unsplittable(estimator, X)
    model = clone(estimator)
    with model._fitting():
        blocks = Blocks(X, y, sample_weight)
        columns = cast(Any, X)._meta if is_frame(X) else np.empty((0, blocks.n_features))
        validate_data(model, columns, skip_check_array=True)
        job, request = model._job(SquaredLoss()), model._request()
        # More rows than any choice looks at.
        n_centers = request.max_centers or request.n_centers or 0
        size = 1 + max(budget.SAMPLED_ROWS, center_sample_size(n_centers))
        rows = blocks.sample(size, job.seed, as_local=_makes_choices(request))
        model._table = Table(rows.X)
        model._note(rows)
        trained = model._trained(rows, job)
        if rows.population:
            rows.population.source = None  # the model must not hold the data's graph
        model._store(trained.network, trained.chosen, blocks.flat_output)
    return model


def _refuse_unsplittable(estimator: Any, X: Any) -> None:
    if not isinstance(estimator, KMeansRBFRegressor | RegularizedRBF):
        raise ValueError(
            f"sklearn_rbf.dask.fit takes KMeansRBFRegressor or RegularizedRBF, not "
            f"{type(estimator).__name__}. Fit others on a sample; predict takes any model."
        )
    if not is_auto(estimator.cv):
        raise ValueError("sklearn_rbf.dask.fit leaves out sites. Use cv='auto', or fit a sample.")
    if estimator.loss == "huber" or getattr(estimator, "link", None) == "log":
        raise ValueError(
            "sklearn_rbf.dask.fit takes neither loss='huber' nor link='log'. Fit a sample, or give "
            "it log y."
        )
    if estimator.solver in ("lms", "patches"):
        raise ValueError(
            f"solver={estimator.solver!r} cannot be split over blocks of rows. Use solver='auto'."
        )
    # An encoding is learned from all the rows at once.
    dtypes = X.dtypes.items() if is_frame(X) else ()
    found = [name for name, dtype in dtypes if str(dtype).startswith(("categor", "str"))]
    if found or not isinstance(estimator.categorical_features, str | None):
        raise ValueError(
            f"sklearn_rbf.dask.fit takes numbers and dates, not the categories "
            f"{found or estimator.categorical_features}. Encode them first, or fit a sample "
            "locally; sklearn_rbf.dask.predict takes any table."
        )


def _makes_choices(request: Request) -> bool:
    is_learned = isinstance(request.metric, str) and request.metric in LEARNED_METRICS
    given = request.centers, request.spread, request.alpha
    return is_learned or any(isinstance(value, str | None) for value in given)


def predict(estimator: BaseEstimator | RBFNetwork, X: DaskCollection) -> da.Array:
    """The predictions of any fitted estimator, pipeline or network, as a lazy Dask array.

    Parameters
    ----------
    estimator : fitted estimator or RBFNetwork
    X : Dask array or data frame of shape (n_samples, n_features)
        Persist a shuffled frame first, so that its rows keep one order.

    Returns
    -------
    Dask array of shape (n_samples,) or (n_samples, n_outputs)
        One block for each block or partition of X.
    """
    refuse_shuffled(X, "X")
    rows: Any = X if is_frame(X) else as_table(da.asarray(X))
    # The network is immutable and small, so refitting the estimator cannot change the result.
    frozen = getattr(estimator, "network_", None) or deepcopy(estimator)
    model = dask.delayed(frozen, traverse=False)
    parts = rows.to_delayed() if is_frame(X) else rows.to_delayed()[:, 0]
    empty = _empty_result(getattr(estimator, "best_estimator_", estimator), rows, parts)
    lengths = [np.nan] * len(parts) if is_frame(X) else rows.chunks[0]
    blocks = (dask.delayed(_predict_block)(model, part, empty) for part in parts)
    shapes = ((length, *empty.shape[1:]) for length in lengths)
    return da.concatenate([da.from_delayed(*pair, meta=empty) for pair in zip(blocks, shapes)])


def _empty_result(model: Any, X: Any, parts: Any) -> Array:
    """One row shows the result's type, and raises now what every block would raise later."""
    *_, last = flattened(model)
    if not isinstance(last, RBFEstimator | RBFNetwork):  # who knows which rows it accepts
        heads = ((part.iloc if is_frame(X) else part)[:1].compute() for part in parts)
        return np.asarray(model.predict(next(filter(len, heads), X._meta)))[:0]
    network = network_of(model, "estimator")
    if isinstance(network, PipelineNetwork):  # whose first steps may want more than numbers
        network = replace(network.inner, feature_names=None, flat_output=network.flat_output)
        return network.predict(np.ones((1, network.n_features_in)))[:0]
    row: Any = np.ones((1, X.shape[1]))
    return network.predict(type(X._meta)(row, columns=X.columns) if is_frame(X) else row)[:0]


def _predict_block(model: Any, X: Any, empty: Array) -> Array:
    return model.predict(X) if len(X) else empty
