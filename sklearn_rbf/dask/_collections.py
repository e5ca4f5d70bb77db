"""Dask arrays and data frames as aligned row blocks."""

from typing import Any

import dask
import dask.array as da
import numpy as np

from sklearn_rbf._data import Array
from sklearn_rbf._data.as_numbers import as_numbers
from sklearn_rbf.dask._pairing import Labels, paired_labels


def is_frame(values: Any) -> bool:
    return hasattr(values, "to_dask_array")


def _as_array(values: Any, labels: Labels | None) -> Any:
    """A Dask array whose blocks' lengths are known."""
    if labels:
        floats, width = dask.delayed(_floats), values.shape[1:]
        pairs = zip(labels.parts, labels.lengths)
        return da.concatenate([da.from_delayed(floats(p), (n, *width), float) for p, n in pairs])
    values = da.asarray(values)
    return values.copy().compute_chunk_sizes() if np.isnan(values.shape).any() else values


def _floats(part: Any) -> Array:
    return np.asarray(as_numbers(part, "A partition").astype(float))


def as_table(X: Any) -> Any:
    if X.ndim != 2:
        raise ValueError(f"X must be 2D, one row a sample; got {X.ndim}D. Reshape your data.")
    return X.rechunk({1: -1})


def aligned(X: Any, y: Any, sample_weight: Any) -> list[Any]:
    """Dask arrays with the same row blocks."""
    if y is None:
        raise ValueError("sklearn_rbf.dask.fit requires y to be passed, but the target y is None.")
    is_level = sample_weight is None or np.isscalar(sample_weight)
    others = {"y": y} if is_level else {"y": y, "sample_weight": sample_weight}
    labels = paired_labels(X=X, **others)
    X = as_table(_as_array(X, labels.get("X")))
    if not len(X):
        raise ValueError("X has no rows. Check the filter or the files that it comes from.")
    columns = [X]
    for name, given in others.items():
        values = _as_array(given, labels.get(name))
        if values.shape[:1] != X.shape[:1] or values.ndim > (2 if name == "y" else 1):
            raise ValueError(
                f"{name} has shape {values.shape}, but X has {len(X)} rows. Give one for each row."
            )
        columns.append(values.rechunk((X.chunks[0], *values.shape[1:])))
    if is_level:
        level = 1.0 if sample_weight is None else sample_weight
        columns.append(da.full(len(X), level, chunks=X.chunks[:1]))
    return columns
