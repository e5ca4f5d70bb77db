"""A model's error as its training went on."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from sklearn_rbf._data import Array
from sklearn_rbf._estimators.source import flattened
from sklearn_rbf.plot._common import Display, line_style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Beyond this many steps, markers run together.
_MOST_MARKERS = 40
# A curve that falls by more than this factor needs a logarithmic axis.
_STEEP = 10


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
        cls, estimator: BaseEstimator, *, ax: "Axes | None" = None, **kwargs: Any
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
        loss = np.array(last.loss_curve_, dtype=float)
        return cls(loss=loss, step_name=_step_name(last)).plot(ax, **kwargs)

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


def _step_name(estimator: Any) -> str:
    if hasattr(estimator, "selection"):
        return "units"
    return "generations" if hasattr(estimator, "population_size") else "epochs"
