"""The public `Kernel` record."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass

import numpy as np

from sklearn_rbf._compute.profiles import PROFILES, Profile
from sklearn_rbf._data import Array

_NORMS = {"euclidean": 2, "manhattan": 1}
# Balances truncation against rounding in a central difference.
_STEP = 6e-6


@dataclass(frozen=True)
class Kernel:
    """A named kernel with a parameter, or a radial profile of your own.

    Parameters
    ----------
    name : str, default="custom"
        A built-in kernel, or any label when `profile` is given.
    exponent : float, optional
        The `a` of ``"inverse_multiquadric"``, ``(1 + t**2) ** -a``; 1/2 if not given.
    profile : callable, optional
        Maps an array of ``t = distance / spread`` to activations. It runs on NumPy.
    derivative : callable, optional
        The derivative of `profile`; central differences if not given.
    norm : {"euclidean", "manhattan"}, default="euclidean"
        The distance that `profile` is applied to.
    min_degree : int, default=-1
        The least degree of tail that `profile` needs; -1 if it fades with distance.
    positive_definite : bool, default=True
        Whether `profile` is positive definite, given that tail. If not, `alpha` penalises the
        weights' own norm.

    Examples
    --------
    >>> from sklearn_rbf import Kernel
    >>> Kernel("inverse_multiquadric", exponent=2)([0.0, 1.0])
    array([1.  , 0.25])
    >>> Kernel(profile=lambda t: 1 / (1 + t))([0.0, 3.0])
    array([1.  , 0.25])
    """

    name: str = "custom"
    _: KW_ONLY
    exponent: float | None = None
    profile: Callable[[Array], Array] | None = None
    derivative: Callable[[Array], Array] | None = None
    norm: str = "euclidean"
    min_degree: int = -1
    positive_definite: bool = True

    def __post_init__(self) -> None:
        if self.norm not in _NORMS:
            raise ValueError(f"norm must be one of {list(_NORMS)}, not {self.norm!r}.")
        takes_exponent = self.name == "inverse_multiquadric"
        if self.exponent is not None and not (takes_exponent and 0 < self.exponent < np.inf):
            raise ValueError("Only 'inverse_multiquadric' takes an exponent, which must be > 0.")
        if self.profile is not None:
            return
        if self.name not in PROFILES:
            raise ValueError(
                f"Unknown kernel {self.name!r}. Use one of {sorted(PROFILES)}, or "
                "Kernel(profile=...) for your own."
            )
        own = (self.derivative, self.norm, self.min_degree, self.positive_definite)
        if own != (None, "euclidean", -1, True):
            raise ValueError(
                "derivative, norm, min_degree and positive_definite describe a profile of your "
                f"own, and {self.name!r} is built in. Leave them out, or give profile=."
            )

    def __call__(self, t: Array, n_dimensions: int = 3) -> Array:
        """The activation at scaled distances `t`. Only Wendland's depends on the dimension."""
        q = np.abs(np.asarray(t, dtype=float)) ** self.formula.norm
        return self.formula.value(q, self.parameter(n_dimensions))

    def __repr__(self) -> str:
        shown = {"exponent": self.exponent, "profile": getattr(self.profile, "__name__", None)}
        given = "".join(f", {key}={value}" for key, value in shown.items() if value is not None)
        return f"Kernel({self.name!r}{given})"

    @property
    def formula(self) -> Profile:
        """The kernel's arithmetic and facts, in the form that the loops use."""
        if self.profile is None:
            return PROFILES[self.name]
        facts = _NORMS[self.norm], self.min_degree, self.positive_definite
        return Profile(self._own_value, self._own_slope, None, *facts)

    @property
    def shown(self) -> str | Kernel:
        """The simplest value of a `kernel` parameter that means this kernel."""
        return self.name if self.profile is None and self.exponent is None else self

    def parameter(self, n_dimensions: int) -> float:
        """The exponent that the formula is evaluated with."""
        return float(self.exponent or self.formula.exponent(n_dimensions))

    def _own_value(self, q: Array, a: float) -> Array:
        assert self.profile is not None
        values = np.asarray(self.profile(q ** (1 / _NORMS[self.norm])), dtype=float)
        if values.shape != np.shape(q) or not np.isfinite(values).all():
            raise ValueError(
                "A kernel's profile must return one finite value for each distance, zero included."
            )
        return values

    def _own_slope(self, q: Array, a: float) -> Array:
        assert self.profile is not None
        order = _NORMS[self.norm]
        t = np.where(q > 0, q, 1.0) ** (1 / order)
        if self.derivative is None:
            step = np.minimum(t, _STEP * np.maximum(t, 1.0))
            change = (self.profile(t + step) - self.profile(t - step)) / (2 * step)
        else:
            change = self.derivative(t)
        return (q > 0) * change / (order * t ** (order - 1))
