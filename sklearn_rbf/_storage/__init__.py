"""A network as a tree of records in JSON, beside the arrays that the tree names.

docs/file-format.md describes the format.
"""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from sklearn_rbf._compute.kernel import Kernel
from sklearn_rbf._data import Array
from sklearn_rbf._estimators.source import network_of
from sklearn_rbf._network import DeferredUncertainty, PipelineNetwork, RBFNetwork, Uncertainty
from sklearn_rbf._storage.archive import Archive, write_archive
from sklearn_rbf._storage.records import KINDS, RECORDS, Part, matches, signatures

FORMAT = "sklearn_rbf network"
VERSION = 2
# The fields that version 1 lacks, with what it meant by that; and those that it names otherwise.
_ADDED_IN_2 = {"knows_times": False} | dict.fromkeys(
    ["input_limits", "output_limits", "uncertainty", "encoding", "slope_weights", "retreat"]
)
_RENAMED_IN_2 = {"made_by": "owner", "scores": "inner"}


def save_network(
    model_or_network: BaseEstimator | RBFNetwork,
    path: str | os.PathLike[str],
    *,
    intervals: bool = True,
) -> None:
    """Write a fitted network to one versioned ``.npz`` file that holds no pickle.

    A file already at `path` is replaced only once the new one is complete.

    Parameters
    ----------
    model_or_network : estimator, Pipeline or RBFNetwork
        A fitted estimator of this library, its ``network_``, or a fitted pipeline of linear
        scalers that ends in one.
    path : str or path-like
        Used as it is; no suffix is added.
    intervals : bool, default=True
        Whether to keep a regressor's deviations and intervals, which hold some training rows.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from sklearn_rbf import RBFInterpolator, load_network, save_network
    >>> model = RBFInterpolator().fit([[0.0], [1.0], [2.0]], [1.0, 3.0, 2.0])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save_network(model, pathlib.Path(folder, "model.npz"))
    ...     network = load_network(pathlib.Path(folder, "model.npz"))
    >>> network.predict([[1.0]]).round(6)
    array([3.])
    """
    entries = {"format": np.array(FORMAT), "version": np.array(VERSION)}
    tree = _encode(network_of(model_or_network, "The model"), "network", entries, intervals)
    entries["network"] = np.array(json.dumps(tree))
    try:
        _decode(tree, "network", entries.__getitem__)
    except ValueError as error:
        raise ValueError(f"No file could give this network back: {error}. Refit it.") from error
    write_archive(path, entries)


def load_network(path: str | os.PathLike[str]) -> RBFNetwork:
    """Read a network that `save_network` wrote, in this release or any earlier one.

    Parameters
    ----------
    path : str or path-like

    Returns
    -------
    RBFNetwork
        It predicts as the estimator did, and serves wherever a fitted estimator does: in a
        pipeline, in scikit-learn's inspection tools, or as a transfer source. ``fit`` does nothing.

    Raises
    ------
    ValueError
        If the file is cut off, damaged, of another kind, or from a newer format version. The
        checksums, and every shape, index and value, are checked before anything is evaluated.
    """
    with open(path, "rb") as file:
        with _blaming(path):
            archive = Archive(file)
            if str(archive.pop("format")) != FORMAT:
                raise ValueError("it names another format")
            version = int(str(archive.pop("version")))
        if version > VERSION:
            raise ValueError(
                f"{path} has format version {version}, which is newer than this release reads "
                f"({VERSION}). Upgrade sklearn_rbf."
            )
        with _blaming(path):
            upgrade = _from_version_1 if version < 2 else None
            tree = json.loads(str(archive.pop("network")), object_hook=upgrade)
            part = _decode(tree, "network", cache(archive.pop))
            if not isinstance(part.value, RBFNetwork):
                raise ValueError("it holds no network")
            if archive.unread:
                raise ValueError(f"no record names the entry {min(archive.unread)}")
    return part.value


def _from_version_1(node: dict[str, Any]) -> dict[str, Any]:
    node = _ADDED_IN_2 | {_RENAMED_IN_2.get(name, name): value for name, value in node.items()}
    if node["kind"] == "bounded":  # a transfer source, which had no limits of its own
        return node["inner"] | {"output_limits": node | {"kind": "limits"}}
    return node


@contextmanager
def _blaming(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        with np.errstate(all="ignore"):
            yield
    except MemoryError:
        raise
    except Exception as error:  # damage shows as any of a dozen types, from zipfile to tokenize
        cause = error if type(error) is ValueError else repr(error)
        raise ValueError(
            f"{path} is cut off, damaged or not a network file: {cause}. Give a whole file as "
            "save_network wrote it, or save the model again."
        ) from error


def _encode(value: Any, place: str, arrays: dict[str, Array], intervals: bool) -> Any:
    """`value` as JSON. Its arrays go into `arrays`, named by their `place` in the tree."""
    if isinstance(value, PipelineNetwork):
        raise value.refusal("cannot be saved")
    if isinstance(value, Kernel) and value.profile is not None:
        raise ValueError(
            "A kernel of your own cannot be saved, because its profile is code and a network file "
            "holds none. Use a built-in kernel, or pickle the estimator."
        )
    if isinstance(value, Uncertainty | DeferredUncertainty):
        value = value.resolved() if intervals else None
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, tuple):
        return [_encode(item, f"{place}.{i}", arrays, intervals) for i, item in enumerate(value)]
    if isinstance(value, np.ndarray) and value.dtype.kind in "OT":  # NumPy would pickle these
        return {"kind": "objects", "items": _encode(tuple(value), place, arrays, intervals)}
    if isinstance(value, np.ndarray):
        entry = next((name for name in arrays if arrays[name] is value), place)  # stored once
        arrays[entry] = value
        return {"kind": "array", "entry": entry, "shape": list(value.shape)}
    cls: Any = type(value)
    if cls not in KINDS:
        raise ValueError(
            f"{place} is a {cls.__name__}, which a network file cannot hold in full. "
            "Pickle the estimator instead."
        )
    return {"kind": KINDS[cls]} | {
        name: _encode(getattr(value, name), f"{place}.{name}", arrays, intervals)
        for name in signatures(cls)
    }


def _decode(node: Any, place: str, entry: Callable[[str], Array]) -> Part:
    if isinstance(node, list):
        items = [_decode(item, f"{place}.{index}", entry) for index, item in enumerate(node)]
        forms = {(item.shape, item.kind) for item in items} or {((), "nothing")}
        if len(forms) != 1:
            raise ValueError(f"the items of {place} do not agree")
        ((shape, kind),) = forms
        return Part(tuple(item.value for item in items), (len(items), *shape), kind)
    if not isinstance(node, dict):
        return Part(node)
    if node["kind"] == "objects":
        values = np.array(node["items"], dtype=object)
    elif node["kind"] == "array":
        values = entry(node["entry"])
    else:
        return _decode_record(node, place, entry)
    # Some arrays would pass for another valid network if they lost an axis or a column.
    if values.shape != tuple(node.get("shape", values.shape)):
        raise ValueError(f"{place} has the shape {values.shape}, and was saved as {node['shape']}")
    return Part(values, values.shape)


def _decode_record(node: dict[str, Any], place: str, entry: Callable[[str], Array]) -> Part:
    record, values = RECORDS[node["kind"]], {}
    lengths: dict[str, int] = {}
    for name, signature in signatures(record.cls).items():
        part = _decode(node[name], f"{place}.{name}", entry)
        if not matches(part, signature, lengths):
            raise ValueError(f"{place}.{name} {part.shape} is not {signature!r} with {lengths}")
        values[name] = part.value
    value = record.cls(**values)
    if not record.holds(value):
        raise ValueError(f"the fields of {place} contradict each other")
    axes = record.shape
    shape = axes(value) if callable(axes) else tuple(map(lengths.get, axes.split()))
    return Part(value, shape, "network" if isinstance(value, RBFNetwork) else node["kind"])
