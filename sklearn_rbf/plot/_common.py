"""What the displays share."""

from typing import Any, Self

import numpy as np

from sklearn_rbf._data import Array
from sklearn_rbf._data.as_numbers import as_numbers
from sklearn_rbf._estimators.source import network_of
from sklearn_rbf._network import PipelineNetwork, RBFNetwork

# Column names and labels are drawn as they are, not read as mathematics or TeX.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
# More units than this would hide the picture.
MOST_UNITS = 60
# The share of the data's extent that is shown beyond it on each side.
_MARGIN = 0.05


class Display:
    """Holds what a picture shows, so that it can be drawn again without the model."""

    def plot(self, ax: Any = None, **kwargs: Any) -> Self:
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


def drawable_network(estimator: Any, n_features: int | None = None) -> RBFNetwork:
    """The estimator's network, if its units stand in the user's own coordinates."""
    network = network_of(estimator, "estimator")
    if isinstance(network, PipelineNetwork):
        raise network.refusal("cannot be drawn")
    if n_features not in (None, network.n_features):
        raise ValueError(
            f"This display draws models of {n_features} feature(s), and this one has "
            f"{network.n_features}. Use FitDisplay for one, SurfaceDisplay for two, and "
            "scikit-learn's PartialDependenceDisplay for more."
        )
    return network


def check_output(network: RBFNetwork, output: int) -> None:
    if output not in range(network.n_outputs):
        raise ValueError(f"output must be from 0 to {network.n_outputs - 1}; got {output!r}.")


def target_column(y: Any, n_rows: int, output: int) -> Array:
    values = np.asarray(as_numbers(y, "y"), dtype=float)
    if len(values) != n_rows:
        raise ValueError(f"X has {n_rows} rows and y has {len(values)}. Give one target a row.")
    return values.reshape(n_rows, -1)[:, output]


def feature_names(network: RBFNetwork) -> list[str]:
    return list(network.feature_names or (f"x{index}" for index in range(network.n_features)))


def span(values: Array, resolution: int) -> Array:
    """Evenly spaced points over the values and a little beyond."""
    low, high = float(values.min()), float(values.max())
    margin = _MARGIN * ((high - low) or abs(low) or 1.0)
    return np.linspace(low - margin, high + margin, resolution)
