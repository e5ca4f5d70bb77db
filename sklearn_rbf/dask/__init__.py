"""Fit and predict on Dask arrays and data frames, which may be larger than memory."""

try:
    import dask.array  # noqa: F401
except ImportError as error:
    raise ImportError(
        "sklearn_rbf.dask needs Dask. Install it with: pip install 'dask[complete]'"
    ) from error

from sklearn_rbf.dask._models import fit, predict

__all__ = ["fit", "predict"]
