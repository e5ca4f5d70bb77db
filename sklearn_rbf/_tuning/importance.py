"""How far each of the user's columns moves a network's outputs."""

import numpy as np

from sklearn_rbf._data import Array, Rows
from sklearn_rbf._network.network import RBFNetwork

# Rows that stand for the data: their effects are then known to about a tenth.
PROBES = 256
# Each is tried with this many other values of a column, or fewer if there are many columns.
_SWAPS, _MOST_NUMBERS = 8, 2**22


def probe(rows: Rows, origins: Array) -> Array:
    """Rows drawn by weight, with each user's column shuffled apart, so that none is a true row."""
    totals, count = np.cumsum(rows.weight), min(PROBES, 2 * len(rows))
    # The offset keeps off the totals themselves, where rounding would decide.
    drawn = np.searchsorted(totals, (np.arange(count) + 0.382) / count * totals[-1])
    index = np.random.default_rng(0).permuted(np.tile(drawn, (origins.max() + 1, 1)), axis=1)
    return rows.X[index[origins].T, np.arange(len(origins))]


def importances(network: RBFNetwork, X: Array) -> Array:
    """The RMS change of the outputs when a column takes another row's value, as shares of one."""
    origins = network.encoding.origins if network.encoding else np.arange(X.shape[1])
    n_columns = origins.max() + 1
    n_tried = np.clip(_MOST_NUMBERS // (n_columns * len(origins)), PROBES // 8, _SWAPS * PROBES)
    swap, own = np.divmod(np.arange(n_tried), len(X))
    outputs, other = network.evaluate(X), (own + swap + 1) % len(X)
    scale = np.ptp(outputs, axis=0)
    effects = np.empty(n_columns)
    for column in range(n_columns):
        change = network.evaluate(np.where(origins == column, X[other], X[own])) - outputs[own]
        effects[column] = np.linalg.norm(change / np.where(scale > 0, scale, np.inf))
    return effects / (effects.sum() or 1.0)
