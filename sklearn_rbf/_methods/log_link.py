"""From a fit to the logarithm of y, back to y."""

from dataclasses import replace

import numpy as np

from sklearn_rbf._data import Array, Rows
from sklearn_rbf._tuning.validation import HeldOut


def logged(rows: Rows) -> Rows:
    """The scatter of repeats is carried over to first order."""
    return replace(rows, Y=np.log(rows.Y), scatter=rows.scatter / rows.Y / rows.Y)


def gain_to_mean(held: HeldOut) -> Array:
    """The factor by which the exponentials of held-out logarithms fall short of y in total.

    A factor within its own standard error of one is left at one (James and Stein).
    """
    top, share = held.rows.Y.max(axis=0), held.rows.weight / held.rows.weight.sum()
    actual, predicted = (np.exp(np.minimum(logs - top, 0)) for logs in (held.rows.Y, held.filled()))
    total = share @ predicted
    ratio = share @ actual / total
    variance = share @ ((actual - ratio * predicted) / total) ** 2 / held.rows.effective_count
    return ratio ** (1 - variance / np.maximum((ratio - 1) ** 2, variance + 1e-300))
