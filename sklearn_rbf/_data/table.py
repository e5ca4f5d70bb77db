"""The user's X as one matrix: a gap is NaN, a time is seconds, and a category its level's code."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from sklearn_rbf._data import Array
from sklearn_rbf._data.as_numbers import as_numbers, columns_of

# How the names of categorical types start, in pandas, polars and Arrow.
_DECLARED = "categor", "enum", "dictionary"


class Levels(NamedTuple):
    names: tuple[str, ...]  # in order, with numbers written out
    is_text: bool
    is_ordered: bool = False  # by the user, and not just sorted


@dataclass(frozen=True, eq=False)
class Table:
    values: Array  # (n_rows, n_columns)
    levels: dict[int, Levels] = field(default_factory=dict)  # of the columns that are categories
    times: tuple[int, ...] = ()  # a data frame's columns of dates or time spans
    names: Sequence[str] | None = None

    @cached_property
    def gappy(self) -> Array:
        """The columns that have a gap."""
        return np.flatnonzero(() if self.is_finite else np.isnan(self.values).any(axis=0))

    @cached_property
    def is_finite(self) -> bool:
        """By one sum, which takes no memory. Huge values may be doubted wrongly."""
        with np.errstate(all="ignore"):
            return bool(np.isfinite(self.values.sum()))

    def describe(self, columns: Any) -> str:
        """These columns, for a message."""
        labels = [str(j) if self.names is None else repr(self.names[j]) for j in columns]
        more = f" and {len(labels) - 5:,} more" if len(labels) > 5 else ""
        return f"column{'s' * (len(labels) > 1)} {', '.join(labels[:5])}{more}"

    def refuse_gaps(self) -> None:
        if len(self.gappy):
            raise ValueError(
                f"Input X contains NaN or another gap, in {self.describe(self.gappy)}. A model "
                "that interpolates, has lengths or centres in X's own units, or comes from a "
                "version 1 file takes none. Fill the gaps, drop those rows, or fit a model that "
                "tunes itself, such as RegularizedRBF()."
            )


def read_table(
    estimator: Any, X: Any, categorical: Any, *, reset: bool = True, kept: Sequence = (float,)
) -> Table:
    """X's columns are noted on the estimator, or else checked against it.

    `categorical` is a value of `categorical_features`. Plain numbers may keep a type in `kept`.
    """
    checked = partial(check_array, ensure_all_finite=False, estimator=estimator, input_name="X")
    is_frame = hasattr(X, "columns")
    # scikit-learn's checks outlast a small job.
    if not (is_frame or (type(X) is np.ndarray and X.dtype == float and X.ndim == 2 and X.size)):
        X = as_numbers(X, "X")
        if isinstance(X, list | tuple) and (array := np.array(X)).dtype.kind not in "US":
            X = array
        X = checked(np.array(X, object) if isinstance(X, list | tuple) else X, dtype=None)
    validate_data(estimator, X, reset=reset, skip_check_array=True)
    table = Table(X, names=getattr(estimator, "feature_names_in_", None))
    chosen, dtypes = _chosen(categorical, table), getattr(X, "dtypes", [getattr(X, "dtype", None)])
    if chosen or not all(getattr(own, "kind", "O") in "biuf" for own in dtypes):
        table = _by_column(table, chosen)
        checked(table.values)  # for one with no rows
    elif is_frame or X.dtype not in kept:
        table = Table(checked(X, dtype=kept) if is_frame else X.astype(float), names=table.names)
    if not table.is_finite and len(infinite := np.flatnonzero(np.isinf(table.values).any(axis=0))):
        raise ValueError(
            f"Input X contains infinity, in {table.describe(infinite)}. Give a finite number, or "
            "NaN for a gap."
        )
    return table


def _chosen(categorical: Any, table: Table) -> set[int] | None:
    """The columns that are categories; None if their types are to say."""
    if isinstance(categorical, str):
        return None
    if categorical is None or not len(categorical):
        return set()
    given, places = np.asarray(categorical), range(table.values.shape[1])
    if given.dtype == bool and given.shape == (len(places),):
        return set(np.flatnonzero(given).tolist())
    known: Any = dict(zip(places, places))
    if table.names is not None:
        known |= dict(zip(table.names, places))
    if given.dtype == bool or given.ndim != 1 or not known.keys() >= set(given.tolist()):
        raise ValueError(
            f"categorical_features must be names of X's columns, positions from 0 to "
            f"{places[-1]}, or a mask of length {len(places)}; got {categorical!r}."
        )
    return {known[key] for key in given.tolist()}


def _by_column(given: Table, chosen: set[int] | None) -> Table:
    is_frame = hasattr(given.values, "columns")
    values, levels, times = np.empty(given.values.shape), {}, []
    for j, column in enumerate(columns_of(given.values) if is_frame else given.values.T):
        cells = as_numbers(column, "X")
        dtype = getattr(column, "dtype", getattr(column, "type", ""))
        if chosen is None:  # in an array, text that spells numbers stands for them
            is_declared = str(dtype).lower().startswith(_DECLARED)
            is_category = is_frame and (is_declared or _has_text(cells))
        else:
            is_category = j in chosen
        if not is_category:
            try:
                values[:, j] = _floats(cells)
                times += [j] * (is_frame and cells is not column)
                continue
            except (TypeError, ValueError) as error:
                if chosen is not None:
                    raise ValueError(
                        f"X's {given.describe([j])} is taken for numbers, but: {error}. Give "
                        "numbers, or fit with it among the categorical_features."
                    ) from None
        values[:, j], levels[j] = _coded(cells, dtype)
    return Table(values, levels, tuple(times), given.names)


def _has_text(cells: Any) -> bool:
    cells = np.asarray(cells)
    return cells.dtype.kind in "OU" and any(isinstance(cell, str) for cell in cells)


def _floats(cells: Any) -> Array:
    cells = np.asarray(cells)
    try:
        return cells.astype(float)
    except TypeError, ValueError:
        return np.array([cell if _level_name(cell) else np.nan for cell in cells], dtype=float)


def _coded(cells: Any, dtype: Any) -> tuple[Array, Levels]:
    cells = np.asarray(cells).tolist()
    names = [cell if type(cell) is str else _level_name(cell) for cell in cells]
    examples = dict(zip(names, cells))
    examples.pop("", None)
    is_text = not all(isinstance(cell, Real | np.bool_) for cell in examples.values())
    distinct = sorted(examples, key=str if is_text else examples.__getitem__)
    if is_ordered := bool(getattr(dtype, "ordered", False)) and hasattr(dtype, "categories"):
        declared = map(_level_name, np.asarray(as_numbers(dtype.categories, "X")).tolist())
        places = {name: place for place, name in enumerate(declared)}
        distinct.sort(key=lambda name: places.get(name, 0))
    codes = {name: float(code) for code, name in enumerate(distinct)} | {"": np.nan}
    return np.array([codes[name] for name in names]), Levels(tuple(distinct), is_text, is_ordered)


def _level_name(cell: Any) -> str:
    """One name for 1, 1.0 and True, since a gap changes a column's type; "" for a gap."""
    if cell is None or str(cell == cell) != "True":  # neither NaN nor pandas' NA equals itself
        return ""
    is_whole = isinstance(cell, Real | np.bool_) and float(cell).is_integer()
    return str(int(cell) if is_whole else cell)
