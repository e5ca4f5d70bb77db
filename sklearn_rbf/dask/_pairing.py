"""Refusing X, y and weights whose rows may not stand in one order.

Rows are paired by position, but Dask does not promise a position: a shuffle runs again for each
selection of columns and each pass, and orders the rows as they happen to arrive.
"""

import re
from typing import Any, NamedTuple

import dask
import numpy as np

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


def paired_labels(**inputs: Any) -> dict[str, Labels]:
    """The labels of each data frame or series, once all the inputs are known to pair."""
    for name, values in inputs.items():
        refuse_shuffled(values, name)
    found = {name: _labels(values) for name, values in inputs.items() if _has_labels(values)}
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
        if unlabelled and _was_sorted(inputs[name]):
            raise ValueError(
                f"from_pandas sorted the rows of {name}, and {unlabelled[0]} has no index to "
                "follow them by. Use from_pandas(..., sort=False), or give columns of one frame."
            )
    return found


def _has_labels(values: Any) -> bool:
    return hasattr(values, "loc")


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


def _was_sorted(values: Any) -> bool:
    given = (step.operand("frame") for step in _steps(values, "FromPandas") if step.sort)
    return not all(frame.index.is_monotonic_increasing for frame in given)


def _steps(values: Any, kind: str) -> list[Any]:
    steps = values.expr.walk() if dask.is_dask_collection(values) else ()
    return [step for step in steps if type(step).__name__ == kind]
