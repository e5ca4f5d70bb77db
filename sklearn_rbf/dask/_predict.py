"""Lazy predictions."""

from copy import deepcopy
from typing import Any

import dask
import dask.array as da
import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from sklearn_rbf._data import Array
from sklearn_rbf.dask._collections import as_table, is_frame


def predict(estimator: Any, X: Any) -> Any:
    """The predictions of any fitted estimator, pipeline or network, as a lazy Dask array.

    Parameters
    ----------
    estimator : fitted estimator or RBFNetwork
    X : Dask array or data frame of shape (n_samples, n_features)

    Returns
    -------
    Dask array of shape (n_samples,) or (n_samples, n_outputs)
        One block for each block or partition of X.
    """
    X = X if is_frame(X) else as_table(da.asarray(X))
    empty = _empty_result(estimator, X.shape[1], X.columns if is_frame(X) else None)
    # The network is immutable and small, so refitting the estimator cannot change the result.
    frozen = getattr(estimator, "network_", None) or deepcopy(estimator)
    model = dask.delayed(frozen, traverse=False)
    parts = X.to_delayed() if is_frame(X) else X.to_delayed()[:, 0]
    lengths = [np.nan] * len(parts) if is_frame(X) else X.chunks[0]
    predicted = [dask.delayed(_predict_block)(model, part, empty) for part in parts]
    return da.concatenate(
        [
            da.from_delayed(block, (length, *empty.shape[1:]), meta=empty)
            for block, length in zip(predicted, lengths)
        ]
    )


def _empty_result(model: Any, n_features: int, names: Any) -> Array:
    """A made-up row shows the result's type, and raises now what every block would raise later."""
    model = getattr(model, "best_estimator_", model)
    if isinstance(model, Pipeline):  # whose first steps may want more than numbers
        check_is_fitted(last := model[-1])
        return _empty_result(last, last.n_features_in_, getattr(last, "feature_names_in_", None))
    row: Any = np.ones((1, n_features))
    if names is not None:
        import pandas

        row = pandas.DataFrame(row, columns=names)
    return model.predict(row)[:0]


def _predict_block(model: Any, X: Any, empty: Array) -> Array:
    return model.predict(X) if len(X) else empty
