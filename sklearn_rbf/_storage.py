"""Networks as `.npz` files without pickle. docs/saving.md describes the format."""

import json
import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from sklearn_rbf._compute.kernel import Kernel
from sklearn_rbf._data import Array
from sklearn_rbf._estimators.source import network_of
from sklearn_rbf._network import (
    BoundedNetwork,
    Cells,
    ClampedNetwork,
    ClassifierNetwork,
    Head,
    HiddenLayer,
    InputMap,
    PatchNetwork,
    PatchUnits,
    PipelineNetwork,
    RBFNetwork,
    ScaledNetwork,
    SingleNetwork,
    SumNetwork,
    Tail,
    Warp,
)

FORMAT = "sklearn_rbf network"
VERSION = 1


def _fields(*alike: str, **renamed: str) -> dict[str, str]:
    """Each stored name, and the attribute that holds it."""
    return dict(zip(alike, alike)) | renamed


# The stored names are the format, and never change. If an attribute is renamed, write
# `stored_name="new_attribute"`; anything that older readers cannot follow raises VERSION.
_LABELS = _fields("feature_names", "flat_output", made_by="owner")
_RECORDS: dict[str, tuple[type, dict[str, str]]] = {
    "single": (SingleNetwork, _fields("layer", "weights", "tail", "tail_weights") | _LABELS),
    "sum": (SumNetwork, _fields("members", "shares") | _LABELS),
    "scaled": (ScaledNetwork, _fields("offset", "factor", "inner") | _LABELS),
    "bounded": (BoundedNetwork, _fields("inner", "low", "high", "margin") | _LABELS),
    "clamped": (ClampedNetwork, _fields("inner", "low", "high", "margin") | _LABELS),
    "classifier": (ClassifierNetwork, _fields("head", "classes", scores="inner") | _LABELS),
    "patches": (
        PatchNetwork,
        _fields("coarse", "cells", "units", "weights", "tail_weights") | _LABELS,
    ),
    "cells": (Cells, _fields("boxes", "child", "core", "margin")),
    "patch_units": (PatchUnits, _fields("sites", "members", "shifts", "radii", "degree")),
    "layer": (HiddenLayer, _fields("input_map", "kernel", "centers", "spreads", "mass")),
    "input_map": (InputMap, _fields("offset", "linear", "warp")),
    "warp": (Warp, _fields("nodes", "slopes")),
    "kernel": (Kernel, _fields("name", "exponent")),
    "tail": (Tail, _fields("degree", "shift", "basis")),
    "head": (Head, _fields("sharpness", "bias", "floor")),
}
_KINDS = {record: kind for kind, (record, _) in _RECORDS.items()}


def save_network(model_or_network: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted network to one versioned ``.npz`` file that holds no pickle.

    A file already at `path` is replaced only once the new one is complete.

    Parameters
    ----------
    model_or_network : estimator, Pipeline or RBFNetwork
        A fitted estimator of this library, its ``network_``, or a fitted pipeline of linear
        scalers that ends in one.
    path : str or path-like
        Used as it is; no suffix is added.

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
    tree = _encode(network_of(model_or_network, "The model"), "network", entries)
    entries["network"] = np.array(json.dumps(tree))
    _write_atomically(Path(path).resolve(), entries)


def load_network(path: str | os.PathLike[str]) -> RBFNetwork:
    """Read a network that `save_network` wrote, in this release or any earlier one.

    Parameters
    ----------
    path : str or path-like

    Returns
    -------
    RBFNetwork
        It has ``predict`` and ``gradient``, and serves as a transfer source. A classifier's also
        has ``predict_proba``, ``decision_function`` and ``classes``.

    Raises
    ------
    ValueError
        If the file is cut off, damaged, of another kind, or from a newer format version.
    """
    entries = _read(path)
    if str(entries.get("format")) != FORMAT or not str(entries.get("version")).isdigit():
        raise ValueError(f"{path} is not a network file. Give a file that save_network wrote.")
    if (version := int(entries["version"])) > VERSION:
        raise ValueError(
            f"{path} has format version {version}, which is newer than this release reads "
            f"({VERSION}). Upgrade sklearn_rbf."
        )
    try:
        network = _decode(json.loads(str(entries["network"])), entries)
        # The compiled loops trust the arrays' shapes, and one row tries them before a large job.
        with np.errstate(all="ignore"):
            network.outputs(np.zeros((1, network.n_features)))
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise ValueError(
            f"{path} is damaged: its parts do not make a network ({error!r}). Save the model again."
        ) from error
    return network


def _encode(value: Any, place: str, arrays: dict[str, Array]) -> Any:
    """`value` as JSON. Its arrays go into `arrays`, named by their `place` in the tree."""
    _refuse_code(value)
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, tuple):
        return [_encode(item, f"{place}.{index}", arrays) for index, item in enumerate(value)]
    if isinstance(value, np.ndarray) and value.dtype.kind in "OT":  # NumPy would pickle these
        return {"kind": "objects", "items": _encode(tuple(value), place, arrays)}
    if isinstance(value, np.ndarray):
        arrays[place] = value
        return {"kind": "array", "entry": place}
    if (kind := _KINDS.get(type(value))) is None:
        raise ValueError(
            f"{place} is a {type(value).__name__}, which a network file cannot hold. Pickle the "
            "estimator instead."
        )
    return {"kind": kind} | {
        name: _encode(getattr(value, attribute), f"{place}.{name}", arrays)
        for name, attribute in _RECORDS[kind][1].items()
    }


def _refuse_code(value: Any) -> None:
    if isinstance(value, PipelineNetwork):
        raise value.refusal("cannot be saved")
    if isinstance(value, Kernel) and value.profile is not None:
        raise ValueError(
            "A kernel of your own cannot be saved, because its profile is code and a network file "
            "holds none. Use a built-in kernel, or pickle the estimator."
        )


def _decode(node: Any, arrays: Mapping[str, Array]) -> Any:
    if isinstance(node, list):
        return tuple(_decode(item, arrays) for item in node)
    if not isinstance(node, dict):
        return node
    if node["kind"] == "array":
        return arrays[node["entry"]]
    if node["kind"] == "objects":
        return np.array(node["items"], dtype=object)
    record, fields = _RECORDS[node["kind"]]
    return record(**{attribute: _decode(node[name], arrays) for name, attribute in fields.items()})


def _write_atomically(path: Path, entries: dict[str, Any]) -> None:
    # Not tempfile, whose files only their owner may read.
    draft = path.with_name(f".{os.urandom(8).hex()}.part")
    try:
        with draft.open("xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            np.savez(file, **entries)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _read(path: str | os.PathLike[str]) -> dict[str, Array]:
    with open(path, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                return dict(archive)
        except MemoryError:
            raise
        except Exception as error:  # damage shows as any of a dozen types, from zipfile to tokenize
            raise ValueError(
                f"{path} is cut off, damaged or not a network file. Give a whole file that "
                "save_network wrote."
            ) from error
