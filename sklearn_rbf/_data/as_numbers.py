"""The user's columns as numbers that keep their meaning.

A plain cast counts a time in whatever unit it is stored in, and takes NaT, or what lies under a
mask, for a number. Here a date is seconds since 1970 in UTC, and a time span is seconds. A gap
in X becomes NaN, and anywhere else it is refused.
"""

from datetime import UTC, date, datetime, time, timedelta
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import check_array

from sklearn_rbf._data import Array

# Squares of numbers beyond this overflow.
_LARGEST = 1e150
_PLAIN = frozenset({float, int, bool, str, type(None), np.float64, np.float32, np.int64})


def check_values(values: Any, name: str, *, gaps: bool = False, **options: Any) -> Array:
    """Targets, weights or slopes as finite floats, with NaN among them if there may be `gaps`."""
    options |= {"ensure_2d": False, "ensure_all_finite": "allow-nan" if gaps else True}
    return check_array(as_numbers(values, name), dtype=float, input_name=name, **options)


def check_weights(sample_weight: Any, n_samples: int) -> Array:
    if sample_weight is None:
        return np.ones(n_samples)
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_samples, sample_weight)
    weight = check_values(sample_weight, "sample_weight")
    if weight.shape != (n_samples,):
        raise ValueError(
            f"sample_weight has shape {weight.shape}, expected ({n_samples},): one weight a row."
        )
    if (weight < 0).any():
        raise ValueError("Negative values in sample_weight. Use 0 to leave a row out.")
    if not weight.any():
        raise ValueError("sample_weight is all zero. At least one weight must be above zero.")
    check_magnitude(sample_weight=weight)
    return weight


def check_magnitude(**arrays: Array) -> None:
    for name, values in arrays.items():
        largest = max(values.max(), -values.min())
        if np.isnan(largest):
            largest = np.fmax.reduce(np.abs(values), axis=None)
        if largest > _LARGEST or 0 < largest < 1 / _LARGEST:
            raise ValueError(
                f"The largest value in {name} is {largest:.3g}, whose square does not fit a float. "
                f"Rescale {name} to between {1 / _LARGEST:g} and {_LARGEST:g}."
            )


def as_numbers(values: Any, name: str) -> Any:
    """An array with times as seconds; the values themselves if they hold no time."""
    if isinstance(values, list | tuple):  # NumPy would give all the items one type and unit
        return _item_by_item(values, name)
    if hasattr(values, "columns"):
        return _column_by_column(values, name)
    is_scalar = isinstance(values, np.generic) or not hasattr(values, "__array__")
    if is_scalar and not isinstance(values, complex):
        return _one_number(values, name)
    # The base of a type with a time zone is UTC.
    array = np.asanyarray(values, getattr(getattr(values, "dtype", None), "base", None))
    if np.ma.is_masked(array):
        _allow_gap(name, "masked values")
        cells = np.asarray(as_numbers(np.ma.getdata(array), name))
        cells = cells.astype(float if cells.dtype.kind in "biuf" else object)
        return np.where(np.ma.getmaskarray(array), np.nan, cells)
    if array.dtype.kind == "c":
        raise ValueError(
            f"Complex data not supported in {name}. Give the real and imaginary parts as two "
            "real columns."
        )
    if array.dtype.kind in "mM":
        return _seconds(np.asarray(array), name)
    if array.dtype == object:
        items = array.ravel().tolist()
        if (numbers := _item_by_item(items, name)) is not items:
            return np.array(numbers, dtype=object).reshape(array.shape)
    return values


def _item_by_item(items: Any, name: str) -> Any:
    if _PLAIN.issuperset(map(type, items)):
        return items
    numbers = [as_numbers(item, name) for item in items]
    return items if all(new is old for new, old in zip(numbers, items)) else numbers


def columns_of(frame: Any) -> list[Any]:
    """Of pandas, polars or Arrow."""
    if hasattr(frame, "iloc"):
        return [column for _, column in frame.items()]
    return frame.get_columns() if hasattr(frame, "get_columns") else frame.columns


def _column_by_column(frame: Any, name: str) -> Any:
    if hasattr(frame, "iloc") and all(dtype.kind in "biuf" for dtype in frame.dtypes):
        return frame  # pandas' columns are slow to take out
    columns = columns_of(frame)
    if (numbers := _item_by_item(columns, name)) is columns:
        return frame
    floats = partial(check_values, name=name, gaps=name == "X", ensure_min_samples=0)
    return np.column_stack([floats(own) for own in numbers])


def _one_number(value: Any, name: str) -> Any:
    if hasattr(value, "start_time"):  # a period of pandas
        value = value.start_time
    if isinstance(value, time):
        value = datetime.combine(date(1970, 1, 1), value)
    if not isinstance(value, date | timedelta | np.datetime64 | np.timedelta64):
        return value
    if hasattr(value, "to_numpy"):  # pandas has nanoseconds, which Python's own types drop
        value = value.to_numpy()
    elif isinstance(value, datetime) and value.tzinfo:
        value = value.astimezone(UTC).replace(tzinfo=None)
    kind = np.timedelta64 if isinstance(value, timedelta | np.timedelta64) else np.datetime64
    return float(_seconds(kind(value), name))


def _seconds(times: Any, name: str) -> Any:
    """Whole seconds and their fraction are converted apart, so that every unit rounds alike."""
    if np.isnat(times).any():
        _allow_gap(name, "NaT, a missing date or time span")
    whole = times.astype(f"{times.dtype.kind}8[s]")
    if np.datetime_data(times.dtype)[0] in ("Y", "M", "generic"):  # which cannot be divided
        return np.where(np.isnat(times), np.nan, whole.astype(float))
    return whole.astype(float) + (times - whole) / np.timedelta64(1, "s")


def _allow_gap(name: str, what: str) -> None:
    if name != "X":
        raise ValueError(f"{name} contains {what}. Use only the complete rows, or fill the gaps.")
