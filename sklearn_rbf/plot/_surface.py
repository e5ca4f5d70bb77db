"""A model of two features: its surface or decision regions, with centres and spreads."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree
from sklearn.base import BaseEstimator

from sklearn_rbf._data import Array
from sklearn_rbf._network import ClassifierNetwork, HiddenLayer, RBFNetwork
from sklearn_rbf.plot._common import (
    MOST_UNITS,
    PLAIN,
    Axes,
    Display,
    Grid,
    drawable_network,
    feature_names,
    label_axis,
)

# A multiple of four steps, so that a Manhattan unit keeps its corners.
_ANGLES = np.linspace(0, 2 * np.pi, 65)
# Columns whose ranges are within this factor are drawn to one scale, as on a map.
_MOST_OBLONG = 5
# Of the picture's side: the least distance from a sample at which fading starts.
_LEAST_REACH = 0.06


@dataclass(eq=False, repr=False, kw_only=True)
class SurfaceDisplay(Display):
    """A regressor's surface or a classifier's regions over two features, with its units.

    Parameters
    ----------
    x0, x1 : ndarray of shape (n_points,)
        The grid along each feature.
    response : ndarray of shape (n_points, n_points)
        The prediction, its deviation or the index of its class, at ``(x0[column], x1[row])``.
    support : ndarray of shape (n_points, n_points), optional
        From 1 among the data to 0 far from them, where the picture fades.
    classes : ndarray, optional
        A classifier's labels.
    centers : ndarray of shape (n_units, 2), optional
    outlines : ndarray of shape (n_units, n_vertices, 2), optional
        The points one spread away from each centre.
    samples : pair of ndarray, optional
        The data's X, and its y or class indices.
    feature_names : pair of str, default=("x0", "x1")
    levels : pair of tuples of str, optional
        Each category's names, which stand at 0, 1, ...
    colorbar : bool, default=True

    Attributes
    ----------
    ax_, figure_, surface_, veil_, colorbar_, scatter_, centers_, outlines_ : matplotlib objects
        None for a part that is not drawn.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from sklearn_rbf import KMeansRBFClassifier
    >>> from sklearn_rbf.plot import SurfaceDisplay
    >>> X, y = make_moons(60, noise=0.1, random_state=0)
    >>> model = KMeansRBFClassifier(n_centers=8).fit(X, y)
    >>> SurfaceDisplay.from_estimator(model, X, y).centers.shape
    (8, 2)
    """

    x0: Array
    x1: Array
    response: Array
    support: Array | None = None
    classes: Array | None = None
    centers: Array | None = None
    outlines: Array | None = None
    samples: tuple[Array, Array | None] | None = None
    feature_names: tuple[str, ...] = ("x0", "x1")
    levels: tuple[tuple[str, ...], ...] = ((), ())
    colorbar: bool = True

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator | RBFNetwork,
        X: ArrayLike,
        y: ArrayLike | None = None,
        *,
        output: int = 0,
        std: bool = False,
        fade: bool = True,
        centers: bool = True,
        spreads: bool = True,
        colorbar: bool = True,
        grid_resolution: int = 200,
        ax: Axes | None = None,
        **kwargs: Any,
    ) -> Self:
        """Draw a fitted model over the range of X.

        Parameters
        ----------
        estimator : regressor, classifier, Pipeline or RBFNetwork
        X : array-like of shape (n_samples, 2)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs), optional
            If given, the data are drawn too, in the surface's colours.
        output : int, default=0
            Which of a regressor's outputs to draw.
        std : bool, default=False
            Draw a regressor's deviation in place of its prediction, and the data as plain dots.
        fade : bool, default=True
            Fade the prediction away from the rows of X, and take its colours from near them.
        centers : bool, default=True
        spreads : bool, default=True
            Outline each unit one spread from its centre, if the units are few and have a width.
        colorbar : bool, default=True
            Whether a regressor's surface gets one.
        grid_resolution : int, default=200
        ax : matplotlib Axes, optional
        **kwargs
            Passed to ``ax.contourf`` for a regressor, and ``ax.pcolormesh`` for a classifier.
        """
        network = drawable_network(estimator, output)
        grid, layer = Grid(network, X, 2, grid_resolution), network.main_layer
        shape = (grid_resolution, grid_resolution)
        values = network.forecast(grid.rows).deviations() if std else network.evaluate(grid.rows)
        if isinstance(network, ClassifierNetwork):
            classes = network.classes
            response = 1 * (values[:, 0] > 0) if len(classes) == 2 else values.argmax(axis=1)
            y, output = None if y is None else _class_indices(classes, y), 0
        else:
            classes, response = None, values[:, output]
        colors = None if y is None or std else grid.targets(y, output)
        is_spatial = not any(grid.levels)  # a unit has no place among a category's levels
        has_outlines = spreads and len(layer) <= MOST_UNITS and layer.kernel.formula.has_width
        return cls(
            x0=grid.axes[0],
            x1=grid.axes[1],
            response=response.reshape(shape),
            support=_support(grid).reshape(shape) if fade and not std else None,
            classes=classes,
            centers=layer.centers[:, :2] if centers and is_spatial else None,
            outlines=_outlines(layer) if has_outlines and is_spatial else None,
            samples=None if y is None else (grid.samples, colors),
            feature_names=tuple(feature_names(network)),
            levels=grid.levels,
            colorbar=colorbar,
        ).plot(ax, **kwargs)

    def _draw(self, ax: Any, style: dict[str, Any]) -> None:
        from matplotlib.collections import LineCollection

        self.veil_ = self.colorbar_ = self.scatter_ = self.centers_ = self.outlines_ = None
        if self.classes is None:
            self._draw_surface(ax, style)
        else:
            self._draw_regions(ax, style, self.classes)
        if self.support is not None:
            white = np.dstack([np.ones((*self.support.shape, 3)), 0.85 * (1 - self.support)])
            box = (*self.x0[[0, -1]], *self.x1[[0, -1]])
            self.veil_ = ax.imshow(white, extent=box, origin="lower", aspect="auto", zorder=1)
        if self.outlines is not None:
            self.outlines_ = LineCollection(list(self.outlines), colors="k", lw=0.7, alpha=0.4)
            ax.add_collection(self.outlines_)
        if self.centers is not None:
            mark = {"marker": "+", "s": 90} if len(self.centers) <= MOST_UNITS else {"s": 0.5}
            self.centers_ = ax.scatter(*self.centers.T, color="k", lw=1, zorder=2, **mark)
        if self.samples is not None:
            X, y = self.samples
            colors = "k" if y is None else self.surface_.cmap(self.surface_.norm(y))
            size = np.clip(6000 / len(X), 2, 18)
            self.scatter_ = ax.scatter(*X.T, size, colors, edgecolors="w", lw=size / 36, zorder=3)
        ax.set(xlim=self.x0[[0, -1]], ylim=self.x1[[0, -1]])
        shorter, longer = sorted([np.ptp(self.x0), np.ptp(self.x1)])
        if longer < _MOST_OBLONG * shorter and not any(self.levels):
            ax.set_aspect("equal")
        for labels in zip((ax.xaxis, ax.yaxis), self.feature_names, self.levels):
            label_axis(*labels)

    def _draw_surface(self, ax: Any, style: dict[str, Any]) -> None:
        from matplotlib.ticker import MaxNLocator

        support = np.ones(self.response.shape) if self.support is None else self.support
        near = self.response[support == support.max()]
        levels = MaxNLocator(20).tick_values(near.min(), near.max())
        style = {"levels": levels, "extend": "both"} | style
        self.surface_ = ax.contourf(self.x0, self.x1, self.response, **style)
        if self.colorbar:
            self.colorbar_ = ax.figure.colorbar(self.surface_, ax=ax)

    def _draw_regions(self, ax: Any, style: dict[str, Any], classes: Array) -> None:
        from matplotlib.patches import Patch

        is_few = len(classes) <= 10 and "cmap" not in style
        cmap, top = ("tab10", 9.5) if is_few else ("turbo", len(classes) - 0.5)
        style = {"cmap": cmap, "vmin": -0.5, "vmax": top, "alpha": 0.3, "rasterized": True} | style
        self.surface_ = ax.pcolormesh(self.x0, self.x1, self.response, **style)
        colors = self.surface_.cmap(self.surface_.norm(np.arange(len(classes))))
        # A legend skips labels that begin with an underscore, so they are set afterwards.
        keys, ncols = [Patch(color=own, label="class") for own in colors], 1 + len(classes) // 12
        legend = ax.legend(handles=keys, fontsize="small", loc="upper right", ncols=ncols)
        for text, label in zip(legend.get_texts(), classes):
            text.set(text=str(label), **PLAIN)


def _support(grid: Grid) -> Array:
    """1 within twice the samples' usual gap, falling to 0 at twice that."""
    sides = np.ptp(grid.axes, axis=1)
    known = np.unique(grid.samples[~np.isnan(grid.samples).any(axis=1)], axis=0)
    if len(known) < 2:
        return np.ones(len(grid.points))
    tree = KDTree(known / sides)
    reach = max(2 * np.quantile(tree.query(tree.data, [2])[0], 0.9), _LEAST_REACH)
    return np.clip(2 - tree.query(grid.points / sides)[0] / reach, 0, 1)


def _class_indices(classes: Array, y: Any) -> Array:
    matches = np.asarray(y).reshape(-1, 1) == classes
    if not matches.any(axis=1).all():
        raise ValueError("y holds labels that the classifier was not fitted on. Leave them out.")
    return matches.argmax(axis=1)


def _outlines(layer: HiddenLayer) -> Array | None:
    """None if the map drops a direction, so that units are stripes without an outline."""
    linear = layer.input_map.linear
    matrix = np.diag(linear) if linear.ndim == 1 else linear
    sizes = np.abs(matrix).max(axis=1, keepdims=True)
    if matrix.shape != (2, 2) or not sizes.all() or np.linalg.matrix_rank(matrix / sizes) < 2:
        return None
    circle = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
    circle /= np.linalg.norm(circle, layer.kernel.formula.norm, axis=1, keepdims=True)
    spreads = np.broadcast_to(np.transpose(layer.spreads), (2, len(layer))).T
    mapped = layer.units.centers[:, None] + spreads[:, None] * circle
    return layer.input_map.inverse(mapped.reshape(-1, 2)).reshape(mapped.shape)
