"""The rows as the units see them: behind a fixed input map, or one that is being trained.

Each mapped coordinate starts at unit variance, so that one rate suits the centres in all of them.
"""

from __future__ import annotations

import numpy as np

from sklearn_rbf._data import Array, Rows, moments
from sklearn_rbf._methods.gradient.adam import Adam
from sklearn_rbf._network.input_map import InputMap
from sklearn_rbf._tuning.metric.warp_basis import WarpBasis

# Descent amplifies the last digit, which a change of units alters. This grid hides it, and is
# finer than descent resolves.
_GRID = 2.0**16
# Adam's rates. The matrix's goes with the root of the rows per feature, which can support it.
_MATRIX_RATE, _SLOPE_RATE = 0.002, 0.25
# A piece's slope stays within this of its start, in logs, so that the warp can be inverted.
_SLOPE_BOUND = 6.0
N_PIECES = 16


def single(values: Array) -> Array:
    """Standardised values in single precision, the same whatever units they came from."""
    return np.ascontiguousarray(np.rint(values * _GRID) / _GRID, dtype=np.float32)


class FixedInputs:
    """`Z` is `(input_map(X) - shift) / scale`."""

    def __init__(self, rows: Rows, input_map: InputMap) -> None:
        mapped = input_map(rows.X)
        self.shift, deviation = moments(mapped, rows.weight)
        self.scale = np.where(deviation > 0, deviation, deviation.max() or 1.0)
        self.Z = single((mapped - self.shift) / self.scale)
        # The log of each coordinate's length in the map, against the longest.
        relative = np.maximum(deviation / self.scale.max(), 1 / _GRID)
        self.sizes = single(np.log(relative))
        self.input_map = input_map
        self.projector = _projector(input_map, self.scale)

    def at(self, index: Array | slice) -> Array:
        return self.Z[index]


class LearnedInputs:
    """`Z` is `(curves @ exp(log_slopes)) @ matrix`, where both factors are parameters."""

    projector = None

    def __init__(self, curves: Array, *, full: bool) -> None:
        """`curves` is (n_rows, n_features, n_pieces), and sums to unit variance over the pieces."""
        n_rows, d, n_pieces = curves.shape
        self.curves = single(curves)
        varies = self.curves.any(axis=(0, 2))
        self.sizes = np.where(varies, 0, -np.log(_GRID)).astype(np.float32)
        self._full = full
        matrix = np.eye(d).ravel() if full else np.empty(0)
        counts = [matrix.size, d * n_pieces]
        self.adam = Adam(
            np.r_[matrix, np.zeros(d * n_pieces)].astype(np.float32),
            np.repeat([_MATRIX_RATE * np.sqrt(n_rows / d), _SLOPE_RATE], counts),
            np.repeat([np.inf, _SLOPE_BOUND], counts),
        )
        # A constant feature stays out of the other coordinates, and they out of its own.
        self._free = np.outer(varies, varies) if full else None

    def parts(self, values: Array) -> tuple[Array | None, Array]:
        """The matrix, if there is one, and the slopes."""
        d, n_pieces = self.curves.shape[1:]
        slopes = np.exp(values[-d * n_pieces :]).reshape(d, n_pieces)
        return (values[: d * d].reshape(d, d) if self._full else None), slopes

    def at(self, index: Array | slice) -> Array:
        """The rows under the averaged parameters."""
        return self.forward(self.adam.average, self.curves[index])[1]

    def forward(self, values: Array, curves: Array) -> tuple[Array, Array]:
        """The warped points, and the mapped ones."""
        matrix, slopes = self.parts(values)
        bent = np.einsum("ifp,fp->if", curves, slopes)
        return bent, bent if matrix is None else bent @ matrix

    def gradient(self, values: Array, curves: Array, bent: Array, d_points: Array) -> Array:
        matrix, slopes = self.parts(values)
        d_bent = d_points if matrix is None else d_points @ matrix.T
        d_slopes = (d_bent.T[:, None] @ curves.transpose(1, 0, 2))[:, 0] * slopes
        if matrix is None:
            return d_slopes.ravel()
        return np.concatenate([bent.T @ d_points * self._free, d_slopes], axis=None)


Inputs = FixedInputs | LearnedInputs


class MapFamily:
    """The input maps that `LearnedInputs` ranges over, and the way back from its parameters."""

    def __init__(self, rows: Rows, *, full: bool, warped: bool) -> None:
        self._offset, deviation = rows.x_moments
        centred = (rows.X - self._offset) * (deviation > 0)
        self._basis = WarpBasis.at_quantiles(centred, N_PIECES) if warped else None
        if self._basis is None:
            curves, self._slopes = centred[:, :, None], np.ones((len(deviation), 1))
        else:
            # Halfway, in logs, between the feature itself and its ranks: long tails start tame.
            widths = np.diff(self._basis.edges)
            self._slopes = np.sqrt(widths.max(axis=1, keepdims=True) / widths)
            curves = self._basis.values(centred) * self._slopes
        curves -= np.tensordot(rows.weight / rows.weight.sum(), curves, axes=1)
        deviation = moments(curves.sum(axis=2), rows.weight)[1] * (deviation > 0)
        self._scale = np.divide(1, deviation, out=np.zeros(len(deviation)), where=deviation > 0)
        self.inputs = LearnedInputs(curves * self._scale[:, None], full=full)

    def input_map(self, lengths: Array) -> InputMap:
        """The trained map, with each coordinate multiplied by its entry of `lengths`."""
        matrix, slopes = self.inputs.parts(self.inputs.adam.average.astype(float))
        warp = None if self._basis is None else self._basis.warp(self._slopes * slopes)
        scale = self._scale * slopes[:, 0] if warp is None else self._scale
        linear = scale if matrix is None else scale[:, None] * matrix
        return InputMap(self._offset, linear * lengths, warp)


def _projector(input_map: InputMap, scale: Array) -> Array | None:
    """Onto the directions that a matrix can reach, if it leaves others for centres to stray in."""
    if input_map.linear.ndim == 1:
        return None
    matrix = input_map.linear / scale
    size = np.abs(matrix).max(axis=1, keepdims=True)
    matrix = matrix / np.where(size > 0, size, 1.0)
    rank = np.linalg.matrix_rank(matrix)
    if rank == matrix.any(axis=0).sum():
        return None
    reached = np.linalg.svd(matrix, full_matrices=False)[2][:rank]
    return (reached.T @ reached).astype(np.float32)
