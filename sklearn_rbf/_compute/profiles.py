"""The formula and the facts of each named kernel.

A profile is a function of `q`: the squared scaled distance `t**2` under the Euclidean norm, and
`t` itself under the Manhattan norm. Its slope is the derivative with respect to `q`, and `a` is its
exponent. Both are plain arithmetic, so NumPy runs them on blocks and numba compiles the same text.
Its bend is the second derivative, which only a kernel that can be fitted to slopes has.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

# Keeps log(q) and 1/t finite at a centre, where they are multiplied by zero.
TINY = 1e-300


# The compiled path swaps these two for versions that vectorise.
def exp(x: Any) -> Any:
    return np.exp(x)


def log(x: Any) -> Any:
    return np.log(x)


@dataclass(frozen=True)
class Profile:
    value: Callable[[Any, float], Any]
    slope: Callable[[Any, float], Any]
    bend: Callable[[Any, float], Any] | None = None
    norm: int = 2  # 2 is Euclidean, 1 is Manhattan
    min_degree: int = -1  # the least tail that makes the kernel matrix definite
    definite: bool = True  # whether any tail does
    power: int = 0  # a spread only multiplies the kernel by spread**-power; 0 if it shapes it
    exponential: bool = False  # value(q + c) is value(q) * value(c)
    exponent: Callable[[int], float] = lambda n_dimensions: 0.0  # `a`, unless the user sets it

    @property
    def has_width(self) -> bool:
        return not self.power

    @property
    def decays(self) -> bool:
        """Whether a unit fades with distance, rather than growing."""
        return self.min_degree < 0


def over_root(q: Any) -> Any:
    """`1 / t`, and zero at a centre."""
    return (q > 0.0) / np.sqrt(q + TINY)


def _reflected_sigmoid(q: Any, a: float) -> Any:
    decay = exp(-q)
    return decay / (1.0 + decay)


def _reflected_sigmoid_slope(q: Any, a: float) -> Any:
    decay = exp(-q)
    return -decay / ((1.0 + decay) * (1.0 + decay))


def _matern32(q: Any, a: float) -> Any:
    t = np.sqrt(3.0 * q)
    return (1.0 + t) * exp(-t)


def _matern52(q: Any, a: float) -> Any:
    t = np.sqrt(5.0 * q)
    return (1.0 + t + (5.0 / 3.0) * q) * exp(-t)


def _matern52_slope(q: Any, a: float) -> Any:
    t = np.sqrt(5.0 * q)
    return (-5.0 / 6.0) * (1.0 + t) * exp(-t)


def _wendland(q: Any, a: float) -> Any:
    t = np.sqrt(q)
    return (1.0 + a * t) * exp(a * log(np.maximum(1.0 - t, TINY)))


def _wendland_slope(q: Any, a: float) -> Any:
    return -0.5 * a * (a + 1.0) * exp((a - 1.0) * log(np.maximum(1.0 - np.sqrt(q), TINY)))


def _wendland_bend(q: Any, a: float) -> Any:
    return 0.25 * a * (a * a - 1.0) * np.maximum(1.0 - np.sqrt(q), 0.0) ** (a - 2.0) * over_root(q)


_DECAY = Profile(lambda q, a: exp(-q), lambda q, a: -exp(-q), lambda q, a: exp(-q))
PROFILES = {
    "gaussian": replace(_DECAY, exponential=True),
    "laplacian": replace(_DECAY, bend=None, norm=1, exponential=True),
    "reflected_sigmoid": Profile(_reflected_sigmoid, _reflected_sigmoid_slope, definite=False),
    "matern12": Profile(
        lambda q, a: exp(-np.sqrt(q)), lambda q, a: -0.5 * exp(-np.sqrt(q)) * over_root(q)
    ),
    "matern32": Profile(
        _matern32,
        lambda q, a: -1.5 * exp(-np.sqrt(3.0 * q)),
        lambda q, a: 0.75 * 3**0.5 * exp(-np.sqrt(3.0 * q)) * over_root(q),
    ),
    "matern52": Profile(_matern52, _matern52_slope, lambda q, a: 25 / 12 * exp(-np.sqrt(5.0 * q))),
    # This exponent is the least that is positive definite in the dimension.
    "wendland": Profile(
        _wendland, _wendland_slope, _wendland_bend, exponent=lambda n: n // 2 + 3.0
    ),
    "inverse_multiquadric": Profile(
        lambda q, a: 1.0 / np.sqrt(1.0 + q) if a == 0.5 else exp(-a * log(1.0 + q)),
        lambda q, a: -a * exp(-(a + 1.0) * log(1.0 + q)),
        lambda q, a: a * (a + 1.0) * (1.0 + q) ** -(a + 2.0),
        exponent=lambda n: 0.5,
    ),
    "inverse_quadratic": Profile(
        lambda q, a: 1.0 / (1.0 + q),
        lambda q, a: -1.0 / (1.0 + q) / (1.0 + q),
        lambda q, a: 2.0 * (1.0 + q) ** -3.0,
    ),
    "multiquadric": Profile(
        lambda q, a: -np.sqrt(1.0 + q),
        lambda q, a: -0.5 / np.sqrt(1.0 + q),
        lambda q, a: 0.25 * (1.0 + q) ** -1.5,
        min_degree=0,
    ),
    "linear": Profile(
        lambda q, a: -np.sqrt(q), lambda q, a: -0.5 * over_root(q), min_degree=0, power=1
    ),
    "thin_plate_spline": Profile(
        lambda q, a: 0.5 * q * log(q + TINY),
        lambda q, a: 0.5 * log(q + TINY) + 0.5,
        min_degree=1,
        power=2,
    ),
    "cubic": Profile(
        lambda q, a: q * np.sqrt(q),
        lambda q, a: 1.5 * np.sqrt(q),
        lambda q, a: 0.75 * over_root(q),
        min_degree=1,
        power=3,
    ),
    "quintic": Profile(
        lambda q, a: -q * q * np.sqrt(q),
        lambda q, a: -2.5 * q * np.sqrt(q),
        lambda q, a: -3.75 * np.sqrt(q),
        min_degree=2,
        power=5,
    ),
}
