"""The size of the data, from which a search for a spread starts."""

from __future__ import annotations

import numpy as np

from sklearn_rbf._compute.kernel import Kernel
from sklearn_rbf._data import Rows
from sklearn_rbf._network.input_map import InputMap


def typical_distance(rows: Rows, input_map: InputMap, kernel: Kernel) -> float:
    """About the RMS distance between two mapped rows, in the kernel's norm; 1 if they coincide."""
    Z, share = input_map(rows.X), rows.weight / rows.weight.sum()
    Z -= Z[0]
    distances = np.linalg.norm(Z - share @ Z, kernel.formula.norm, axis=1)
    return float(np.sqrt(2 * share @ distances**2)) or 1.0
