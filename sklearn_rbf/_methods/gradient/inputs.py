"""The rows as the units see them: behind a fixed input map, or one that is being trained.

Each mapped coordinate starts at unit variance, so that one rate suits the centres in all of them.
"""

from dataclasses import replace

import numpy as np

from sklearn_rbf._data import Array, Rows, moments
from sklearn_rbf._methods.gradient.adam import Adam
from sklearn_rbf._methods.gradient.committee import Parts
from sklearn_rbf._network import InputMap, SingleNetwork
from sklearn_rbf._tuning.metric.fixed_maps import standardized_map
from sklearn_rbf._tuning.metric.learned_map import LearnedMap, rounded

# Descent amplifies the last digit, which a change of units alters. This grid hides it, and is
# finer than descent resolves.
_BITS = 16
# Adam's rates. The matrix's goes with the root of the rows per feature, which can support it.
_MATRIX_RATE, _SLOPE_RATE = 0.002, 0.25
# A piece's slope stays within this of its start, in logs, so that the warp can be inverted.
_SLOPE_BOUND = 6.0
PIECES = 16


def single(values: Array) -> Array:
    """Standardised values in single precision, the same whatever units they came from."""
    return np.ascontiguousarray(rounded(values, _BITS), dtype=np.float32)


class FixedInputs:
    """`Z` is `(input_map(X) - shift) / scale`."""

    def __init__(self, rows: Rows, input_map: InputMap) -> None:
        mapped = input_map(rows.X)
        self.shift, deviation = moments(mapped, rows.weight)
        self.scale = np.where(deviation > 0, deviation, deviation.max() or 1.0)
        self.Z = single((mapped - self.shift) / self.scale)
        # The log of each coordinate's length in the map, against the longest.
        relative = np.maximum(deviation / self.scale.max(), 2.0**-_BITS)
        self.sizes = single(np.log(relative))
        self.input_map = input_map
        self.projector = _projector(input_map, self.scale)

    def at(self, index: Array | slice) -> Array:
        return self.Z[index]

    def parts_of(self, network: SingleNetwork) -> Parts:
        """A network for standardised outputs, as one member."""
        layer = network.layer
        centers = (layer.units.centers - self.shift) / self.scale
        logs = layer.kernel.formula.norm * np.log(self.scale / layer.spreads)
        parts = centers.T, logs.T, network.weights.T, network.tail_weights
        return Parts(*(part[None] for part in parts))


class LearnedInputs:
    """`Z` is a `LearnedMap` of the standardised rows, whose parameters `adam` moves."""

    projector = None

    def __init__(self, rows: Rows, *, full: bool, warped: bool) -> None:
        self._frame = standardized_map(rows)
        points, varies = rounded(self._frame(rows.X)), self._frame.linear > 0
        self.names = ["slopes" if warped else "scales"] + ["mixing"] * full
        shape = LearnedMap(np.zeros(len(varies)), ties=rows.ties)
        for name in self.names:
            shape = shape.with_group(name, points, PIECES)
        # Halfway, in logs, between the feature itself and its ranks: long tails start tame.
        shape, curves = shape.updated(ranking=np.array([0.5])), shape.curves(points)
        curves = curves - np.tensordot(rows.weight / rows.weight.sum(), curves, axes=1)
        deviation = moments(shape(curves), rows.weight)[1]
        self._start = replace(shape, base=rounded(-np.log(np.where(deviation > 0, deviation, 1.0))))
        self.curves = curves.astype(np.float32)
        # A category's numbers are together as long as one feature.
        self.sizes = single(np.log(np.where(varies, moments(points, rows.weight)[1], 2.0**-_BITS)))
        # A constant feature stays out of the other coordinates, and they out of its own.
        may_mix = np.outer(varies, varies) if full else np.empty(0)
        mixing = _MATRIX_RATE * np.sqrt(len(rows) / len(varies)) * may_mix
        n_slopes = shape.groups[self.names[0]].size
        self.adam = Adam(
            np.zeros(n_slopes + mixing.size, np.float32),
            np.r_[np.full(n_slopes, _SLOPE_RATE), mixing.ravel()],
            np.repeat([_SLOPE_BOUND, np.inf], [n_slopes, mixing.size]),
        )

    def map_at(self, values: Array) -> LearnedMap:
        return self._start.with_flat(self.names, values)

    def at(self, index: Array | slice) -> Array:
        """The rows under the averaged parameters."""
        return self.map_at(self.adam.average)(self.curves[index])

    def input_map(self) -> InputMap:
        return self.map_at(self.adam.average.astype(float)).after(self._frame, 1.0)


Inputs = FixedInputs | LearnedInputs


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
