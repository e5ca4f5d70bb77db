"""The prepared training rows."""

from sklearn_rbf._data.rows import Array, Rows, merge_rows, moments, prepare_rows

__all__ = ["Array", "Rows", "merge_rows", "moments", "prepare_rows"]
