"""What a linear fit would have missed each row by, had it not seen that row: no refit is needed."""

from typing import NamedTuple

import numpy as np

from sklearn_rbf._data import Array

# A row that decides its own output to within this has no held-out prediction.
_FULL_LEVERAGE = 1 - 1e-9


class LeftOut(NamedTuple):
    """For the first rows of a fit. There may be further axes in front, such as one for alpha."""

    residuals: Array  # (n_rows, n_outputs); NaN where the other rows predict nothing
    leverage: Array  # (n_rows,): each row's share in its own fitted output


def unspent(leverage: Array) -> Array:
    """The other rows' share in a row's output; NaN where they have none."""
    return np.where(leverage < _FULL_LEVERAGE, 1 - leverage, np.nan)


def left_out_of_ridge(residuals: Array, leverage: Array) -> LeftOut:
    """Each fitted residual grows by `1 / (1 - leverage)`."""
    return LeftOut(residuals / unspent(leverage)[..., None], leverage)


def precisions_of(diagonal: Array, tail_leverage: Array) -> Array:
    """The diagonal of the map from y to weights, with NaN for rows that the tail alone fits.

    One over a row's precision is the kriging variance of its held-out residual.
    """
    return np.where(np.isnan(unspent(tail_leverage)) | (diagonal == 0), np.nan, diagonal)


def left_out_of_system(weights: Array, precisions: Array, noise: Array) -> LeftOut:
    """With a unit on every row, a residual is the unit's weight over its precision (Rippa)."""
    return LeftOut(weights / precisions[..., None], 1 - noise * np.nan_to_num(precisions))
