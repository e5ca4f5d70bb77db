"""How errors came down: along one training run, or over the grid of a search."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from sklearn_rbf._data import Array
from sklearn_rbf._estimators.source import flattened
from sklearn_rbf.plot._common import PLAIN, Axes, Display, label_axis, line_style

# Beyond this many steps, markers run together.
_MOST_MARKERS = 40
# A curve that falls by more than this factor needs a logarithmic axis.
_STEEP = 10
# What a step is, by a parameter that only its family has.
_STEPS = {"selection": "units", "population_size": "generations"}
# Beyond this many cells the numbers no longer fit in them.
_MOST_NUMBERED = 100
# Colours start at this quantile, since a few hopeless cells would leave all others one colour.
_DARKEST = 0.2
_MEAN = "mean_test_"


@dataclass(eq=False, repr=False, kw_only=True)
class LossCurveDisplay(Display):
    """The training error against the number of units, epochs or generations.

    Parameters
    ----------
    loss : ndarray of shape (n_steps,)
        The error after step 1, 2, ...
    step_name : str, default="epochs"

    Attributes
    ----------
    ax_, figure_, line_ : matplotlib objects

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_rbf import OLSRBF
    >>> from sklearn_rbf.plot import LossCurveDisplay
    >>> X = np.linspace(0, 6, 40)[:, None]
    >>> model = OLSRBF(spread=1.0, max_centers=5).fit(X, np.sin(X[:, 0]))
    >>> LossCurveDisplay.from_estimator(model).step_name
    'units'
    """

    loss: Array
    step_name: str = "epochs"

    @classmethod
    def from_estimator(
        cls, estimator: BaseEstimator, *, ax: Axes | None = None, **kwargs: Any
    ) -> Self:
        """Draw a fitted estimator's ``loss_curve_``.

        Parameters
        ----------
        estimator : estimator or Pipeline
            An OLS, evolutionary or gradient-trained network, or one with an iterative solver.
        ax : matplotlib Axes, optional
        **kwargs
            Passed to ``ax.plot``.
        """
        *_, last = flattened(estimator)
        check_is_fitted(last)
        if not hasattr(last, "loss_curve_"):
            raise ValueError(
                f"This {type(last).__name__} was solved in one step, so it has no loss_curve_. "
                "OLS, evolutionary and gradient-trained networks and solver='lms' record one."
            )
        step_name = next((name for key, name in _STEPS.items() if hasattr(last, key)), "epochs")
        return cls(loss=np.array(last.loss_curve_, float), step_name=step_name).plot(ax, **kwargs)

    def _draw(self, ax: Any, style: dict[str, Any]) -> None:
        from matplotlib.ticker import MaxNLocator

        style = line_style(style, marker="." if len(self.loss) <= _MOST_MARKERS else "")
        (self.line_,) = ax.plot(1 + np.arange(len(self.loss)), self.loss, **style)
        if len(self.loss) and self.loss.max() > _STEEP * self.loss.min() > 0:
            ax.set_yscale("log")
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        ax.set(xlabel=self.step_name, ylabel="training error")
        if "label" in style:
            ax.legend(fontsize="small")


@dataclass(eq=False, repr=False, kw_only=True)
class GridSearchDisplay(Display):
    """A heat map of a search's scores, by default of spread against overlap.

    Parameters
    ----------
    scores : ndarray of shape (n_rows, n_columns)
        NaN where nothing was tried or the fit failed.
    row_values, column_values : list
    row_name, column_name, score_name : str

    Attributes
    ----------
    ax_, figure_, image_, colorbar_, best_ : matplotlib objects
        ``best_`` is the frame around the best cell.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.model_selection import GridSearchCV
    >>> from sklearn_rbf import KMeansRBFRegressor
    >>> from sklearn_rbf.plot import GridSearchDisplay
    >>> X = np.random.default_rng(0).random((40, 1))
    >>> grid = {"spread": ["nearest", "dmax"], "overlap": [1, 2, 4]}
    >>> search = GridSearchCV(KMeansRBFRegressor(n_centers=6), grid, cv=2).fit(X, X[:, 0] ** 2)
    >>> GridSearchDisplay.from_estimator(search).scores.shape
    (2, 3)
    """

    scores: Array
    row_values: list[Any]
    column_values: list[Any]
    row_name: str = "spread"
    column_name: str = "overlap"
    score_name: str = "score"

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        *,
        rows: str = "spread",
        columns: str = "overlap",
        score: str | None = None,
        ax: Axes | None = None,
        **kwargs: Any,
    ) -> Self:
        """Draw a fitted search. Each cell has its best score over any other parameters.

        Parameters
        ----------
        estimator : GridSearchCV or another fitted search
            Of a halving search, only the last iteration is shown.
        rows, columns : str, default="spread" and "overlap"
            Searched parameters; a pipeline step's prefix may be left out.
        score : str, optional
            Which of several scorers to show; by default the one that ``refit`` names.
        ax : matplotlib Axes, optional
        **kwargs
            Passed to ``ax.imshow``.
        """
        check_is_fitted(estimator, "cv_results_")
        results = estimator.cv_results_
        names = [key.removeprefix(_MEAN) for key in results if key.startswith(_MEAN)]
        score = score or (estimator.refit if estimator.refit in names else names[0])
        if score not in names:
            raise ValueError(f"score must be one of {names}; got {score!r}.")
        row_values, row = _levels(results["params"], rows)
        column_values, column = _levels(results["params"], columns)
        scores = np.full((len(row_values), len(column_values)), np.nan)
        # A halving search's earlier iterations had fewer resources, so their scores do not compare.
        iteration = np.asarray(results.get("iter", 0))
        shown = (row >= 0) & (column >= 0) & (iteration == iteration.max())
        np.fmax.at(scores, (row[shown], column[shown]), results[_MEAN + score][shown])
        if np.isnan(scores).all():
            raise ValueError(f"No scored candidate has both {rows!r} and {columns!r}.")
        return cls(
            scores=scores,
            row_values=row_values,
            column_values=column_values,
            row_name=rows,
            column_name=columns,
            score_name=score,
        ).plot(ax, **kwargs)

    def _draw(self, ax: Any, style: dict[str, Any]) -> None:
        from matplotlib.patches import Rectangle

        known = np.isfinite(self.scores)
        floor = {} if "norm" in style else {"vmin": np.quantile(self.scores[known], _DARKEST)}
        self.image_ = ax.imshow(self.scores, **({"aspect": "auto"} | floor | style))
        self.colorbar_ = ax.figure.colorbar(self.image_, ax=ax, extend="min")
        self.colorbar_.set_label(f"mean test {self.score_name}", **PLAIN)
        row, column = np.unravel_index(np.nanargmax(self.scores), self.scores.shape)
        corner = (float(column) - 0.5, float(row) - 0.5)
        frame = Rectangle(corner, 1, 1, fill=False, color="C3", lw=2.5, clip_on=False, zorder=3)
        self.best_ = ax.add_patch(frame)
        if self.scores.size <= _MOST_NUMBERED:
            for (y, x), score in zip(np.argwhere(known), self.scores[known]):
                color = "white" if np.mean(self.image_.to_rgba(score)[:3]) < 0.45 else "black"
                ax.text(x, y, f"{score:.3g}", ha="center", va="center", color=color, size="small")
        label_axis(ax.xaxis, self.column_name, self.column_values)
        label_axis(ax.yaxis, self.row_name, self.row_values)


def _levels(candidates: list[dict[str, Any]], name: str) -> tuple[list[Any], Array]:
    """A parameter's distinct values, and each candidate's place among them, or -1."""
    searched = sorted({key for candidate in candidates for key in candidate})
    matches = [name] if name in searched else [k for k in searched if k.endswith(f"__{name}")]
    if len(matches) != 1:
        raise ValueError(
            f"{name!r} must name exactly one searched parameter. Choose rows and columns from "
            f"{searched}."
        )
    key = matches[0]
    distinct = {repr(own[key]): own[key] for own in candidates if key in own}
    values = sorted(distinct.values(), key=lambda v: v if isinstance(v, Real) else -np.inf)
    places = {repr(value): place for place, value in enumerate(values)}
    return values, np.array([places[repr(c[key])] if key in c else -1 for c in candidates])
