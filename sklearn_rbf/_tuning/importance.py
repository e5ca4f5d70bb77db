"""How far each of the user's columns moves a network's outputs."""

import numpy as np

from sklearn_rbf._data import Array, Rows
from sklearn_rbf._network import Encoding, RBFNetwork

# A column is known by this many of its values, spread evenly over a sample a few times larger.
_TYPICAL, _THINNING = 101, 5
# Rows that are tried for each column: the most, unless all the trials would hold too many numbers.
_TRIED, _MOST_NUMBERS = (32, 1024), 2**22


def typical_values(rows: Rows, encoding: Encoding | None) -> Array:
    """Each user's column in its own order, so that no training row is kept."""
    totals, count = np.cumsum(rows.weight), _THINNING * min(_TYPICAL, 2 * len(rows) + 1)
    # The offset keeps off the totals themselves, where rounding would decide.
    X = rows.X[np.searchsorted(totals, (np.arange(count) + 0.382) / count * totals[-1])]
    kept = slice(_THINNING // 2, None, _THINNING)
    if encoding is None or encoding.is_plain:
        return np.sort(X, axis=0)[kept].copy()
    order = np.argsort(X[:, : len(encoding.fills)], axis=0, kind="stable")[kept]
    return np.take_along_axis(X, order[:, encoding.origins], axis=0)


def importances(network: RBFNetwork, typical: Array) -> Array:
    """The RMS change of the outputs when one column takes another value, as shares of one."""
    origins = network.encoding.origins if network.encoding else np.arange(typical.shape[1])
    n_columns = int(origins.max()) + 1
    n_tried = np.clip(_MOST_NUMBERS // (n_columns * len(origins)), *_TRIED)
    # A Latin hypercube: every column meets its values equally often.
    evenly = np.linspace(0, len(typical), n_tried, endpoint=False).astype(int)
    draws = np.random.default_rng(0).permuted(np.tile(evenly, (2, n_columns, 1)), axis=2)
    X, other = (np.take_along_axis(typical, draw[origins].T, axis=0) for draw in draws)
    outputs, effects = network.evaluate(X), np.empty(n_columns)
    scale = np.ptp(outputs, axis=0)
    for column in range(n_columns):
        change = network.evaluate(np.where(origins == column, other, X)) - outputs
        effects[column] = np.linalg.norm(change / np.where(scale > 0, scale, np.inf))
    return effects / (effects.sum() or 1.0)
