"""The loss of several small networks at once, and its gradient.

Each member is trained to predict y alone, and their mean is the model. Unit j of a member gives
`phi(sum_f exp(logs[f, j]) * |z[f] - centers[f, j]|**norm)`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from sklearn_rbf._compute.kernel import Kernel
from sklearn_rbf._compute.threads import row_blocks
from sklearn_rbf._data import Array

# Single-precision products leave squared distances about this uncertain, and even negative.
_NEAREST = 1e-6
# Exponential kernels are below 1e-13 from here on, and soon give slow subnormal numbers.
_FARTHEST = 32.0
# Activations that stay in the second cache.
_BLOCK = 2**16

# From derivatives of the distances to those of the centres, log-stretches and (if asked) points.
Backward = Callable[[Array, bool], tuple[Array, Array, Any]]


class Parts(NamedTuple):
    """Views of the members' parameters, with the members on the first axis."""

    centers: Array  # (n_members, n_dimensions, width)
    logs: Array  # (n_members, n_dimensions, width)
    weights: Array  # (n_members, n_outputs, width)
    bias: Array  # (n_members, 1, n_outputs)

    def packed(self) -> Array:
        return np.concatenate([part.reshape(len(part), -1) for part in self], axis=1)


@dataclass(frozen=True)
class Committee:
    """The arithmetic; parameters come as (n_members, n_parameters), in any precision."""

    kernel: Kernel
    n_dimensions: int
    n_outputs: int
    logits: bool = False  # whether the outputs go through a softmax and are scored by log loss

    def parts(self, values: Array) -> Parts:
        d, n_outputs = self.n_dimensions, self.n_outputs
        table = values[:, :-n_outputs].reshape(len(values), 2 * d + n_outputs, -1)
        bias = values[:, None, -n_outputs:]
        return Parts(table[:, :d], table[:, d : 2 * d], table[:, 2 * d :], bias)

    def outputs(self, values: Array, Z: Array) -> Array:
        """Each member's outputs at the same points, as (n_members, n_points, n_outputs)."""
        parts = self.parts(values)
        blocks = row_blocks(len(Z), max(64, _BLOCK // parts.centers[:, 0].size))
        layers = (self.activations(self._distances(parts, Z[None, b])[0]) for b in blocks)
        return np.concatenate([H @ parts.weights.mT + parts.bias for H in layers], axis=1)

    def gradient(
        self, values: Array, Z: Array, Y: Array, *, to_points: bool = False
    ) -> tuple[float, Array, Any]:
        """The summed loss (half the squared error, or the log loss) and its gradients for `values`
        and for `Z`. Each member has its own batch, on the first axis of `Z` and `Y`.
        """
        parts = self.parts(values)
        Q, backward = self._distances(parts, Z)
        H = self.activations(Q)
        loss, errors = self._judge(H @ parts.weights.mT + parts.bias, Y)
        d_weights = errors.mT @ H
        # A product over one output is an outer product, at which BLAS is slow.
        force = errors * -parts.weights if self.n_outputs == 1 else errors @ -parts.weights
        formula = self.kernel.formula
        force *= H if formula.exponential else -formula.slope(Q, self._exponent)
        d_centers, d_logs, d_points = backward(force, to_points)
        gradient = Parts(d_centers, d_logs, d_weights, errors.sum(axis=1)).packed()
        return loss, gradient, d_points

    def activations(self, Q: Array) -> Array:
        """Clips the scaled distances `Q` in place."""
        formula = self.kernel.formula
        Q.clip(_NEAREST, _FARTHEST if formula.exponential else np.inf, out=Q)
        return formula.value(Q, self._exponent).astype(Q.dtype, copy=False)

    def _judge(self, outputs: Array, Y: Array) -> tuple[float, Array]:
        if not self.logits:
            errors = outputs - Y
            return float(np.vdot(errors, errors)) / 2, errors
        gaps = np.maximum(outputs - outputs.max(axis=2, keepdims=True), -_FARTHEST)
        odds = np.exp(gaps)
        total = odds.sum(axis=2, keepdims=True)
        return float(np.log(total).sum() - np.vdot(Y, gaps)), odds / total - Y

    @property
    def _exponent(self) -> float:
        return self.kernel.parameter(self.n_dimensions)

    def _distances(self, parts: Parts, Z: Array) -> tuple[Array, Backward]:
        measure = _euclidean if self.kernel.formula.norm == 2 else _manhattan
        return measure(parts.centers, np.exp(parts.logs), Z)


def _euclidean(centers: Array, stretch: Array, Z: Array) -> tuple[Array, Backward]:
    """Squared distances are linear in `z**2`, `z` and 1, so both passes are matrix products."""
    d, moment = Z.shape[2], stretch * centers
    constant = (moment * centers).sum(axis=1, keepdims=True)
    coefficients = np.concatenate([stretch, -2 * moment, constant], axis=1)
    powers = np.concatenate([Z * Z, Z, np.ones_like(Z[:, :, :1])], axis=2)

    def backward(force: Array, to_points: bool) -> tuple[Array, Array, Any]:
        pull = powers.mT @ force
        square, linear = pull[:, :d], pull[:, d:-1]
        gap = pull[:, -1:] * centers - linear
        d_points = None
        if to_points:
            d_powers = force @ coefficients[:, :-1].mT
            d_points = 2 * Z * d_powers[:, :, :d] + d_powers[:, :, d:]
        return 2 * stretch * gap, stretch * (square + centers * (gap - linear)), d_points

    return powers @ coefficients, backward


def _manhattan(centers: Array, stretch: Array, Z: Array) -> tuple[Array, Backward]:
    """Feature by feature, so that memory stays that of one matrix of activations."""
    features = range(Z.shape[2])

    def gaps(f: int) -> Array:
        return Z[:, :, f, None] - centers[:, None, f]

    def backward(force: Array, to_points: bool) -> tuple[Array, Array, Any]:
        d_centers, d_logs, d_points = (np.empty_like(like) for like in (centers, centers, Z))
        for f in features:
            gap = gaps(f)
            pull = np.sign(gap) * force
            d_centers[:, f] = -pull.sum(axis=1)
            d_logs[:, f] = np.einsum("kij,kij->kj", pull, gap)
            d_points[:, :, f, None] = pull @ stretch[:, f, :, None]
        return stretch * d_centers, stretch * d_logs, d_points

    return reduce(np.add, (np.abs(gaps(f)) * stretch[:, None, f] for f in features)), backward
