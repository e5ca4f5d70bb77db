"""The two-stage network: centres and spreads from X, then the output weights from y."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from sklearn_rbf._data import Rows
from sklearn_rbf._methods.two_stage.layer_search import choose_layer
from sklearn_rbf._methods.two_stage.lms_fit import fit_lms, stopping_penalty
from sklearn_rbf._methods.two_stage.logistic_fit import fit_logistic
from sklearn_rbf._methods.two_stage.placement import LayerSpec
from sklearn_rbf._network.layer import HiddenLayer
from sklearn_rbf._network.tail import Tail
from sklearn_rbf._output.ridge.equations import require_equations
from sklearn_rbf._tuning.job import Fit, Job, is_auto
from sklearn_rbf._tuning.ridge_fit import RidgeFit, fit_ridge, try_ridge


@dataclass(frozen=True)
class OutputSpec:
    """A user's parameters for the output weights."""

    solver: str = "auto"
    alpha: float | str = "auto"
    fit_intercept: bool = True
    learning_rate: float | str = "auto"
    max_iter: int = 100

    @property
    def tail(self) -> Tail:
        return Tail.constant(self.fit_intercept)

    @property
    def penalty(self) -> Any:
        """Alpha, where "auto" means none for the two solvers that textbooks give none."""
        return 0.0 if is_auto(self.alpha) and self.solver in ("pinv", "lms") else self.alpha

    @property
    def shown(self) -> dict[str, Any]:
        return {"solver": "ridge" if is_auto(self.solver) else self.solver, "n_iter": 1}


@dataclass(frozen=True, eq=False)
class TwoStageFit(RidgeFit):
    """With what further batches need. None of it grows with the rows, once `waiting` is gone."""

    n_rows: int = 0
    unit_weight: float = 1.0  # a row of this weight takes an LMS step of the learning rate
    waiting: Rows | None = None  # a stream's rows, until there are enough to fix the hidden layer


def fit_two_stage(
    rows: Rows, job: Job, hidden: LayerSpec, output: OutputSpec, *, held_out: bool = False
) -> TwoStageFit:
    layer, shown = tuned_layer(rows, job, hidden, output)
    fit = _fit_weights(rows, job, layer, output, held_out)
    parts: dict[str, Any] = vars(fit) | {"chosen": shown | output.shown | fit.chosen}
    return TwoStageFit(**parts, n_rows=len(rows), unit_weight=float(rows.weight.mean()))


def tuned_layer(
    rows: Rows, job: Job, hidden: LayerSpec, output: OutputSpec
) -> tuple[HiddenLayer, dict[str, Any]]:
    """Layers are ranked by the leave-one-out loss of the ridge fit that is nearest the solver's."""

    def score(sample: Rows, layer: HiddenLayer) -> float:
        alpha: Any = "auto" if output.solver == "logistic" else output.penalty
        if output.solver == "lms":
            alpha += stopping_penalty(sample, layer, output.learning_rate, output.max_iter)
        return try_ridge(sample, job, layer, output.tail, alpha).loss

    count = hidden.given_count or 0
    require_equations(min(count, len(rows)) if isinstance(hidden.centers, str) else count)
    return choose_layer(rows, job, hidden, score)


def _fit_weights(
    rows: Rows, job: Job, layer: HiddenLayer, output: OutputSpec, held_out: bool
) -> Fit:
    tail, alpha, max_iter = output.tail, output.penalty, output.max_iter
    if output.solver == "logistic":
        return fit_logistic(rows, job, layer, tail, alpha=alpha, max_iter=max_iter)
    if output.solver == "lms":
        steps: dict[str, Any] = {"learning_rate": output.learning_rate, "max_iter": max_iter}
        return fit_lms(rows, job, layer, tail, alpha=float(alpha), held_out=held_out, **steps)
    return fit_ridge(rows, job, layer, tail, alpha, held_out=held_out)
