"""Dask arrays and data frames as aligned row blocks."""

from typing import Any

import dask.array as da
import numpy as np


def is_frame(values: Any) -> bool:
    return hasattr(values, "to_dask_array")


def as_array(values: Any) -> Any:
    """A Dask array whose blocks' lengths are known."""
    if is_frame(values):
        return values.astype(float).to_dask_array(lengths=True)
    values = da.asarray(values)
    return values.copy().compute_chunk_sizes() if np.isnan(values.shape).any() else values


def as_table(X: Any) -> Any:
    if X.ndim != 2:
        raise ValueError(f"X must be 2D, one row a sample; got {X.ndim}D. Reshape your data.")
    return X.rechunk({1: -1})


def aligned(values: Any, X: Any, name: str) -> Any:
    if values is None:
        raise ValueError("sklearn_rbf.dask.fit requires y to be passed, but the target y is None.")
    values = as_array(values)
    if values.shape[:1] != X.shape[:1] or values.ndim > (2 if name == "y" else 1):
        raise ValueError(
            f"{name} has shape {values.shape}, but X has {len(X)} rows. Give one for each row."
        )
    return values.rechunk((X.chunks[0], *values.shape[1:]))
