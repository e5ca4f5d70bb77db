"""Adam steps on Gaussian units with a spread per feature, fused and in single precision.

The arithmetic is that of `Committee` and `Adam` in `_methods/gradient`, which run any kernel on
NumPy. Here one member takes many steps without the GIL, so members can run side by side.
"""

from typing import Any

import numpy as np

from sklearn_rbf._compute.jit import compiled
from sklearn_rbf._data import Array

_F: Any = np.float32
# Activations beyond this are below 1e-13; stopping there also keeps subnormal numbers away.
_FARTHEST = _F(32)


@compiled
def _decay(q: float) -> float:
    """`exp(-q)` for |q| up to `_FARTHEST`: the series at q / 32, squared five times."""
    x = min(q, _FARTHEST) * _F(-1 / 32)
    e = _F(1 / 24) + x * (_F(1 / 120) + x * _F(1 / 720))
    e = _F(1) + x * (_F(1) + x * (_F(1 / 2) + x * (_F(1 / 6) + x * e)))
    e *= e
    e *= e
    e *= e
    e *= e
    return e * e


@compiled
def _expand(centers: Array, logs: Array, coefficients: Array) -> None:
    """The coefficients of `z**2`, `z` and 1 in each unit's squared distance."""
    d, m = centers.shape
    constant = coefficients[2 * d]
    constant[:] = 0
    for f in range(d):
        c, log, square, linear = centers[f], logs[f], coefficients[f], coefficients[d + f]
        for j in range(m):
            stretch = _decay(-log[j])
            square[j] = stretch
            linear[j] = _F(-2) * stretch * c[j]
            constant[j] += stretch * c[j] * c[j]


@compiled
def _chain(
    centers: Array, coefficients: Array, pull: Array, d_centers: Array, d_logs: Array
) -> None:
    """From derivatives with respect to the coefficients to those of centres and log-stretches."""
    d, m = centers.shape
    constant = pull[2 * d]
    for f in range(d):
        c, stretch, square, linear = centers[f], coefficients[f], pull[f], pull[d + f]
        d_c, d_log = d_centers[f], d_logs[f]
        for j in range(m):
            gap = constant[j] * c[j] - linear[j]
            d_c[j] = _F(2) * stretch[j] * gap
            d_log[j] = stretch[j] * (square[j] + c[j] * (gap - linear[j]))


@compiled
def _forward(q: Array, weights: Array, bias: Array, h: Array, outputs: Array) -> None:
    for j in range(len(q)):
        h[j] = _decay(q[j])
    for o in range(len(weights)):
        w, total = weights[o], bias[o]
        for j in range(len(q)):
            total += w[j] * h[j]
        outputs[o] = total


@compiled
def _judge(outputs: Array, y: Array, logits: bool) -> float:
    """One row's loss. The outputs are replaced by its derivatives."""
    loss, top, total = _F(0), outputs[0], _F(0)
    if not logits:
        for o in range(len(y)):
            outputs[o] -= y[o]
            loss += outputs[o] * outputs[o]
        return loss / 2
    for o in range(len(y)):
        top = max(top, outputs[o])
    for o in range(len(y)):
        loss += y[o] * min(top - outputs[o], _FARTHEST)
        outputs[o] = _decay(top - outputs[o])
        total += outputs[o]
    for o in range(len(y)):
        outputs[o] = outputs[o] / total - y[o]
    return loss + np.log(total)


@compiled
def _backward(h: Array, weights: Array, errors: Array, d_weights: Array, d_q: Array) -> None:
    for o in range(len(weights)):
        w, d_w, error = weights[o], d_weights[o], errors[o]
        for j in range(len(h)):
            pull = error * h[j]
            d_w[j] += pull
            d_q[j] = (d_q[j] if o else _F(0)) - pull * w[j]


@compiled
def _adam(state: Array, gradient: Array, limits: Array, schedule: Array, constants: Array) -> None:
    values, first, second, average = state[0], state[1], state[2], state[3]
    rates, bounds = limits[0], limits[1]
    rate, blend = schedule[0], schedule[1]
    forget_first, forget_second, floor = constants[0], constants[1], constants[2]
    for p in range(len(values)):
        g = gradient[p]
        first[p] += forget_first * (g - first[p])
        second[p] += forget_second * (g * g + floor - second[p])
    for p in range(len(values)):
        value = values[p] - rate * rates[p] * first[p] / np.sqrt(second[p])
        values[p] = min(max(value, -bounds[p]), bounds[p])
        average[p] += blend * (values[p] - average[p])


@compiled
def descend(
    Z: Array,
    Y: Array,
    logits: bool,
    batches: Array,
    state: Array,
    limits: Array,
    schedule: Array,
    constants: Array,
    losses: Array,
) -> None:
    """One step on each row of `batches`; `losses` receives each batch's summed loss."""
    size, d, n_outputs = batches.shape[1], Z.shape[1], Y.shape[1]
    m = (state.shape[1] - n_outputs) // (2 * d + n_outputs)
    gradient = np.empty(state.shape[1], _F)
    units, bias = state[0, :-n_outputs], state[0, -n_outputs:]
    table, d_table = units.reshape(-1, m), gradient[:-n_outputs].reshape(-1, m)
    coefficients, pull = np.empty((2 * d + 1, m), _F), np.empty((2 * d + 1, m), _F)
    powers, Q = np.ones((size, 2 * d + 1), _F), np.empty((size, m), _F)
    h, errors = np.empty(m, _F), np.empty(n_outputs, _F)
    weights, d_weights, d_bias = table[2 * d :], d_table[2 * d :], gradient[-n_outputs:]
    for step, batch in enumerate(batches):
        for i, row in enumerate(batch):
            for f in range(d):
                powers[i, f], powers[i, d + f] = Z[row, f] * Z[row, f], Z[row, f]
        _expand(table[:d], table[d : 2 * d], coefficients)
        np.dot(powers, coefficients, Q)
        gradient[2 * d * m :] = 0
        losses[step] = 0.0
        for i, row in enumerate(batch):
            _forward(Q[i], weights, bias, h, errors)
            losses[step] += _judge(errors, Y[row], logits)
            _backward(h, weights, errors, d_weights, Q[i])
            for o in range(n_outputs):
                d_bias[o] += errors[o]
        np.dot(powers.T, Q, pull)
        _chain(table[:d], coefficients, pull, d_table[:d], d_table[d : 2 * d])
        _adam(state, gradient, limits, schedule[step], constants)
