"""Lazy predictions."""

from copy import deepcopy
from dataclasses import replace
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.typing import DaskCollection
from sklearn.base import BaseEstimator

from sklearn_rbf._data import Array
from sklearn_rbf._estimators.base import RBFEstimator
from sklearn_rbf._estimators.source import flattened, network_of
from sklearn_rbf._network import PipelineNetwork, RBFNetwork
from sklearn_rbf.dask._collections import as_table, is_frame
from sklearn_rbf.dask._pairing import refuse_shuffled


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
    predicted = [dask.delayed(_predict_block)(model, part, empty) for part in parts]
    return da.concatenate(
        [
            da.from_delayed(block, (length, *empty.shape[1:]), meta=empty)
            for block, length in zip(predicted, lengths)
        ]
    )


def _empty_result(model: Any, X: Any, parts: Any) -> Array:
    """One row shows the result's type, and raises now what every block would raise later."""
    *_, last = flattened(model)
    if not isinstance(last, RBFEstimator | RBFNetwork):  # who knows which rows it accepts
        heads = (dask.delayed(_first_row)(part).compute() for part in parts)
        return np.asarray(model.predict(next(filter(len, heads), X._meta)))[:0]
    network = network_of(model, "estimator")
    if isinstance(network, PipelineNetwork):  # whose first steps may want more than numbers
        network = replace(network.inner, feature_names=None, flat_output=network.flat_output)
        return network.predict(np.ones((1, network.n_features_in)))[:0]
    row: Any = np.ones((1, X.shape[1]))
    return network.predict(type(X._meta)(row, columns=X.columns) if is_frame(X) else row)[:0]


def _first_row(part: Any) -> Any:
    return getattr(part, "iloc", part)[:1]


def _predict_block(model: Any, X: Any, empty: Array) -> Array:
    return model.predict(X) if len(X) else empty
