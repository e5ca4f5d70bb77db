"""What the displays share."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from sklearn_rbf._data import Array
from sklearn_rbf._data.as_numbers import as_numbers
from sklearn_rbf._data.table import Table, read_table
from sklearn_rbf._estimators.source import network_of
from sklearn_rbf._network import PipelineNetwork, RBFNetwork

if TYPE_CHECKING:
    from matplotlib.axes import Axes
else:  # matplotlib is needed only to draw
    Axes = type("Axes", (), {})

# Column names and labels are drawn as they are, not read as mathematics or TeX.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
# More units than this would hide the picture.
MOST_UNITS = 60
# The share of the data's extent that is shown beyond it on each side.
_MARGIN = 0.05
_MOST_TICKS = 20


class Display:
    """Holds what a picture shows, so that it can be drawn again without the model."""

    def plot(self, ax: Axes | None = None, **kwargs: Any) -> Self:
        """Draw the picture.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            A new figure is made if not given.
        **kwargs
            Passed to the matplotlib call that draws the main artist.

        Returns
        -------
        self
            With ``ax_``, ``figure_`` and the artists as attributes.
        """
        self.ax_ = _new_axes() if ax is None else ax
        self.figure_ = self.ax_.figure
        self._draw(self.ax_, kwargs)
        return self

    def _draw(self, ax: Any, style: dict[str, Any]) -> None:
        raise NotImplementedError


def _new_axes() -> Any:
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError(
            "sklearn_rbf.plot needs matplotlib. Install it with: pip install matplotlib"
        ) from error
    return plt.subplots(layout="constrained")[1]


def line_style(given: dict[str, Any], **defaults: Any) -> dict[str, Any]:
    """The user's keywords over ours, even where they use short forms such as `lw`."""
    from matplotlib.cbook import normalize_kwargs
    from matplotlib.lines import Line2D

    return defaults | normalize_kwargs(given, Line2D)


def drawable_network(estimator: Any, output: int = 0) -> RBFNetwork:
    """The estimator's network, if its units stand in the user's own coordinates."""
    network = network_of(estimator, "estimator")
    if isinstance(network, PipelineNetwork):
        raise network.refusal("cannot be drawn")
    if output not in range(network.n_outputs):
        raise ValueError(f"output must be from 0 to {network.n_outputs - 1}; got {output!r}.")
    return network


def feature_names(network: RBFNetwork) -> list[str]:
    return list(network.feature_names or (f"x{index}" for index in range(network.n_features_in)))


class Grid:
    """Even steps along each of the user's columns and a little beyond. A level is a unit wide."""

    def __init__(self, network: RBFNetwork, X: ArrayLike, n_features: int, resolution: int) -> None:
        if n_features != network.n_features_in:
            raise ValueError(
                f"This display draws models of {n_features} feature(s), and this one has "
                f"{network.n_features_in}. Use FitDisplay for one, SurfaceDisplay for two, and "
                "scikit-learn's PartialDependenceDisplay for more."
            )
        network.check_rows(X)
        encoding = network.encoding
        table = read_table(BaseEstimator(), X, encoding.categorical if encoding else None)
        self.samples = table.values
        self.levels = tuple(table.levels.get(j, [()])[0] for j in range(n_features))
        self.axes = [_span(*column, resolution) for column in zip(self.samples.T, self.levels)]
        self.points = points = np.column_stack([along.ravel() for along in np.meshgrid(*self.axes)])
        points[:, list(table.levels)] = points[:, list(table.levels)].round()
        self.rows = encoding(Table(points, table.levels)) if encoding else points

    def targets(self, y: Any, output: int) -> Array:
        values, n_rows = np.asarray(as_numbers(y, "y"), dtype=float), len(self.samples)
        if len(values) != n_rows:
            raise ValueError(f"X has {n_rows} rows and y has {len(values)}. Give one target a row.")
        return values.reshape(n_rows, -1)[:, output]


def _span(values: Array, levels: tuple[str, ...], resolution: int) -> Array:
    if np.isnan(values).all():
        raise ValueError("A column of X is all gaps, so it has no range to draw. Give more rows.")
    if levels:
        return np.linspace(-0.49, len(levels) - 0.51, resolution)
    low, high = np.nanmin(values), np.nanmax(values)
    margin = _MARGIN * ((high - low) or abs(low) or 1.0)
    return np.linspace(low - margin, high + margin, resolution)


def label_axis(axis: Any, name: str, levels: Sequence[Any]) -> None:
    axis.set_label_text(name, **PLAIN)
    if texts := [f"{own:.3g}" if isinstance(own, float) else str(own) for own in levels]:
        step = 1 + len(texts) // _MOST_TICKS
        axis.set_ticks(range(0, len(texts), step), texts[::step], **PLAIN)
