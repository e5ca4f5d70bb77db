"""A regressor of one feature: its curve, its units and its error band."""

from dataclasses import dataclass
from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from sklearn_rbf._data import Array
from sklearn_rbf._network import ClassifierNetwork, RBFNetwork
from sklearn_rbf.plot._common import (
    MOST_UNITS,
    Axes,
    Display,
    Grid,
    drawable_network,
    feature_names,
    label_axis,
    line_style,
)

_BAND = 1.96  # standard deviations that hold 95% of a normal distribution
# Units stand in a strip of this share of the axes' height, below the data.
_STRIP = 0.15


@dataclass(eq=False, repr=False, kw_only=True)
class FitDisplay(Display):
    """The fit of a regressor with one feature, with its units and its error band.

    Parameters
    ----------
    grid, prediction : ndarray of shape (n_points,)
    std : ndarray of shape (n_points,), optional
    interval : ndarray of shape (n_points, 2), optional
        The 95% band; by default 1.96 times `std` either way.
    centers : ndarray of shape (n_units,), optional
    activations : ndarray of shape (n_points, n_units), optional
        Drawn along the foot of the axes.
    samples : pair of ndarray, optional
        The data's x and y.
    feature_name : str, default="x0"
    levels : tuple of str, optional
        A category's names, which stand at 0, 1, ...

    Attributes
    ----------
    ax_, figure_, line_, band_, scatter_, centers_, units_ : matplotlib objects
        None, or an empty list, for a part that is not drawn.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_rbf import RegularizedRBF
    >>> from sklearn_rbf.plot import FitDisplay
    >>> X = np.linspace(0, 6, 20)[:, None]
    >>> y = np.sin(X[:, 0])
    >>> display = FitDisplay.from_estimator(RegularizedRBF().fit(X, y), X, y)
    >>> display.prediction.shape
    (400,)
    """

    grid: Array
    prediction: Array
    std: Array | None = None
    interval: Array | None = None
    centers: Array | None = None
    activations: Array | None = None
    samples: tuple[Array, Array] | None = None
    feature_name: str = "x0"
    levels: tuple[str, ...] = ()

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator | RBFNetwork,
        X: ArrayLike,
        y: ArrayLike | None = None,
        *,
        output: int = 0,
        units: bool = True,
        band: bool = True,
        grid_resolution: int = 400,
        ax: Axes | None = None,
        **kwargs: Any,
    ) -> Self:
        """Draw a fitted regressor over the range of X.

        Parameters
        ----------
        estimator : regressor, Pipeline or RBFNetwork
        X : array-like of shape (n_samples, 1)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs), optional
            If given, the data are drawn too.
        output : int, default=0
            Which of several outputs to draw.
        units : bool, default=True
            Mark the centres, and draw the units' shapes if they are few and fade with distance.
        band : bool, default=True
            Draw the 95% interval for a new observation.
        grid_resolution : int, default=400
        ax : matplotlib Axes, optional
        **kwargs
            Passed to ``ax.plot`` for the curve.
        """
        network = drawable_network(estimator, output)
        if isinstance(network, ClassifierNetwork):
            raise ValueError("FitDisplay draws regressors. For a classifier, use SurfaceDisplay.")
        grid, layer = Grid(network, X, 1, grid_resolution), network.main_layer
        units = units and not grid.levels[0]
        has_shapes = units and len(layer) <= MOST_UNITS and layer.kernel.formula.decays
        forecast = network.forecast(grid.rows) if band and _has_intervals(network) else None
        return cls(
            grid=grid.axes[0],
            prediction=network.evaluate(grid.rows)[:, output],
            std=forecast.deviations()[:, output] if forecast else None,
            interval=forecast.bounds(0.95)[:, output] if forecast else None,
            centers=layer.centers[:, 0] if units else None,
            activations=layer.activations(layer.input_map(grid.rows)) if has_shapes else None,
            samples=None if y is None else (grid.samples[:, 0], grid.targets(y, output)),
            feature_name=feature_names(network)[0],
            levels=grid.levels[0],
        ).plot(ax, **kwargs)

    def _draw(self, ax: Any, style: dict[str, Any]) -> None:
        style = line_style(style, label="fit", linewidth=2)
        (self.line_,) = ax.plot(self.grid, self.prediction, **style)
        self.band_ = self.scatter_ = self.centers_ = None
        self.units_: list[Any] = []
        interval = self.interval
        if interval is None and self.std is not None:
            interval = self.prediction[:, None] + self.std[:, None] * [-_BAND, _BAND]
        if interval is not None:
            tint = {"color": self.line_.get_color(), "alpha": 0.2, "linewidth": 0}
            self.band_ = ax.fill_between(self.grid, *interval.T, label="95% band", **tint)
        if self.samples is not None:
            self.scatter_ = ax.scatter(*self.samples, s=12, color="0.15", zorder=3, label="data")
        ax.set_xlim(self.grid[0], self.grid[-1])
        if self.centers is not None:
            self._draw_units(ax, self.centers)
        label_axis(ax.xaxis, self.feature_name, self.levels)
        ax.legend(fontsize="small")

    def _draw_units(self, ax: Any, centers: Array) -> None:
        strip = {"transform": ax.get_xaxis_transform(), "color": "C1", "scaley": False}
        (self.centers_,) = ax.plot(centers, 0 * centers, "|", ms=10, label="centres", **strip)
        if self.activations is not None:
            self.units_ = ax.plot(self.grid, _STRIP * self.activations, lw=0.7, alpha=0.7, **strip)
            low, high = ax.get_ylim()
            ax.set_ylim(high - (high - low) / (1 - _STRIP), high, auto=None)


def _has_intervals(network: Any) -> bool:
    inner = getattr(network, "inner", None)
    return bool(network.uncertainty or (inner and _has_intervals(inner)))
