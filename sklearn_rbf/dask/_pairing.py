"""X, y and weights as aligned row blocks, unless their rows may not stand in one order.

Rows are paired by position, but Dask does not promise a position: a shuffle runs again for each
selection of columns and each pass, and orders the rows as they happen to arrive.
"""

import re
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np

from sklearn_rbf._data import Array
from sklearn_rbf._data.as_numbers import as_numbers

# Tasks of a data frame's shuffle or join: on disk, as plain tasks, and between workers.
_SHUFFLE = re.compile("diskshuffle-|taskshuffle-|simpleshuffle-|shuffle-transfer-|hash-join-")
_REMEDY = (
    "Put X, y and the weights in one frame, call frame = frame.persist(), and select them then"
)


class Labels(NamedTuple):
    """What pairing needs to know of a frame's index."""

    parts: list[Any]  # fixed here, since Dask may divide a frame anew for each use
    lengths: tuple[int, ...]
    digest: int  # of the labels in their order, however they are partitioned
    repeat: bool  # within a partition
    stores: frozenset[str]  # the persisted frames that the rows come from


def refuse_shuffled(values: Any, name: str) -> None:
    keys = values.__dask_graph__() if dask.is_dask_collection(values) else ()
    if any(_SHUFFLE.search(str(key)) for key in keys):
        raise ValueError(
            f"{name} comes from a shuffle, such as set_index, sort_values or merge, which may put "
            "the rows in another order each time it runs. Call frame = frame.persist() before you "
            "select columns, or write the frame to Parquet and read it back."
        )


def _paired_labels(**inputs: Any) -> dict[str, Labels]:
    """The labels of each data frame or series, once all the inputs are known to pair."""
    for name, values in inputs.items():
        refuse_shuffled(values, name)
    found = {name: _labels(values) for name, values in inputs.items() if hasattr(values, "loc")}
    unlabelled = [name for name in inputs if name not in found]
    for name, own in found.items():
        first = next(iter(found))
        if sum(own.lengths) == sum(found[first].lengths) and own.digest != found[first].digest:
            raise ValueError(
                f"{first} and {name} have different indexes, so their rows may not pair; "
                f"from_pandas sorts by the index. {_REMEDY}; or, if the rows do stand in one "
                f"order, give {name} as an array."
            )
        if own.repeat and own.stores != found[first].stores:
            raise ValueError(
                f"{first} and {name} were persisted apart and their index repeats, so nothing "
                f"shows that their rows pair. {_REMEDY}."
            )
        given = (step.operand("frame") for step in _steps(inputs[name], "FromPandas") if step.sort)
        if unlabelled and not all(frame.index.is_monotonic_increasing for frame in given):
            raise ValueError(
                f"from_pandas sorted the rows of {name}, and {unlabelled[0]} has no index to "
                "follow them by. Use from_pandas(..., sort=False), or give columns of one frame."
            )
    return found


def _labels(values: Any) -> Labels:
    parts = values.to_delayed() if dask.is_dask_collection(values) else [values]
    summaries = dask.compute(*map(dask.delayed(_of_partition), parts))
    start = digest = 0
    for length, total, moment, _ in summaries:
        start, digest = start + length, digest + moment + start * total
    lengths, *_, repeats = zip(*summaries)
    stores = frozenset(step._name for step in _steps(values, "FromGraph"))
    return Labels(parts, lengths, digest % 2**64, any(repeats), stores)


def _of_partition(part: Any) -> tuple[int, int, int, bool]:
    import pandas

    hashes = pandas.util.hash_pandas_object(part.index).to_numpy()
    moment = hashes @ np.arange(len(part), dtype=np.uint64)
    return len(part), int(hashes.sum()), int(moment), part.index.has_duplicates


def _steps(values: Any, kind: str) -> list[Any]:
    steps = values.expr.walk() if dask.is_dask_collection(values) else ()
    return [step for step in steps if type(step).__name__ == kind]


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
    labels = _paired_labels(X=X, **others)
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
