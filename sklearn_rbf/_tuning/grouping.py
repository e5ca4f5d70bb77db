"""From the user's `groups` and `cv` to a number for each row; rows of one are held out together."""

from numbers import Real
from typing import Any

import numpy as np

from sklearn_rbf._data import Array

# Long enough for a block to be unlike its neighbours, and short enough to leave most of the rows.
_TIME_BLOCKS = 10


def number_groups(cv: Any, groups: Any, X: Array, y: Any, weight: Array) -> Array | None:
    """None if single sites are to be left out."""
    labels = None if groups is None else _numbered(groups, len(X))
    if not isinstance(cv, str):
        labels = _folds_of(cv, X, y, labels)
    elif labels is None and cv == "time" and (count := np.count_nonzero(weight)) > 1:
        labels = (np.cumsum(weight > 0) - 1).clip(0) * _TIME_BLOCKS // count
    if labels is not None and not np.ptp(labels[weight > 0]):
        raise ValueError(
            "The rows are all in one group, so none can be left out. Give at least two groups, or "
            "none. To keep routed groups from this estimator, use set_fit_request(groups=False)."
        )
    return labels


def _numbered(groups: Any, n_rows: int) -> Array:
    labels: Any = np.ma.asarray(groups, dtype=object if isinstance(groups, list | tuple) else None)
    if labels.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"groups has shape {labels.shape}, but X has {n_rows} rows. Give one label a row."
        )
    is_missing, labels = np.ma.getmaskarray(labels).ravel(), np.asarray(labels).ravel()
    if labels.dtype == object:  # labels of mixed types cannot be sorted as they are
        # NaN, NaT and pandas' NA are each not plainly equal to themselves.
        is_missing |= [label is None or str(label == label) != "True" for label in labels]
        labels = np.array([_sort_key(label) for label in labels])
    if (is_missing := is_missing | (labels != labels)).any():
        raise ValueError(
            f"groups has no label in row {is_missing.argmax()}. Give every row one, if only a "
            "label of its own."
        )
    return np.unique(labels, return_inverse=True)[1]


def _sort_key(label: Any) -> str:
    return repr(float(label) if isinstance(label, Real) and float(label) == label else label)


def _folds_of(cv: Any, X: Array, y: Any, groups: Array | None) -> Array:
    from sklearn.model_selection import check_cv  # slow to import

    tests = [np.arange(len(X))[test] for _, test in check_cv(cv).split(X, y, groups)]
    if not np.array_equal(np.sort(np.concatenate(tests)), np.arange(len(X))):
        raise ValueError(
            "cv must put each row in exactly one test set. Use a splitter such as KFold or "
            "GroupKFold, or cv='time' for rows in time order."
        )
    labels = np.empty(len(X), np.intp)
    labels[np.concatenate(tests)] = np.repeat(np.arange(len(tests)), list(map(len, tests)))
    return labels
