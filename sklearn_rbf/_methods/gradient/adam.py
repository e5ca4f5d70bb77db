"""Adam (Kingma and Ba 2015), with a running average of the parameters."""

import numpy as np

from sklearn_rbf._data import Array

# A short memory of squared gradients suits runs of a few thousand steps.
_FORGET_FIRST, _FORGET_SECOND = 0.1, 0.01
# Added to squared gradients: no division by zero, and no slow subnormal numbers.
_FLOOR = 1e-16
CONSTANTS = np.array([_FORGET_FIRST, _FORGET_SECOND, _FLOOR], np.float32)
# The average forgets all but about the last tenth of the steps.
_AVERAGE_PACE = 10


class Adam:
    """Moves `values`, whose last axis holds parameters, each at its rate and within its bound."""

    def __init__(self, values: Array, rates: Array, bounds: Array | float = np.inf) -> None:
        zeros = np.zeros_like(values)
        self.state = np.stack([values, zeros, zeros, values], axis=-2)
        self.values, self._first, self._second, self.average = np.moveaxis(self.state, -2, 0)
        self.limits = np.array(np.broadcast_arrays(rates, bounds), values.dtype)

    def step(self, gradient: Array, rate: float, blend: float) -> None:
        rates, bounds = self.limits
        self._first += _FORGET_FIRST * (gradient - self._first)
        self._second += _FORGET_SECOND * (gradient * gradient + _FLOOR - self._second)
        self.values -= rate * rates * self._first / np.sqrt(self._second)
        np.minimum(np.maximum(self.values, -bounds), bounds, out=self.values)
        self.average += blend * (self.values - self.average)

    def restart(self, values: Array) -> None:
        self.values[:] = self.average[:] = values
        self._first[:] = 0


def schedule(steps: Array, rates: Array) -> Array:
    """For steps counted from 1: the rate, with Adam's bias correction, and the average's blend."""
    correction = np.sqrt(1 - (1 - _FORGET_SECOND) ** steps) / (1 - (1 - _FORGET_FIRST) ** steps)
    blend = np.minimum(1, _AVERAGE_PACE / steps)
    return np.column_stack([rates * correction, blend]).astype(np.float32)
