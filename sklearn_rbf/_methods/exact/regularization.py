"""A unit on every sample: choose the solver, tune, and solve."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sklearn_rbf._data import Rows
from sklearn_rbf._methods.exact.capped import capped_uncertainty, fit_capped
from sklearn_rbf._methods.exact.direct import fit_direct, fit_direct_with_uncertainty
from sklearn_rbf._methods.exact.patches import fit_patches, patch_uncertainty
from sklearn_rbf._methods.exact.solver_choice import Plan, plan_solve
from sklearn_rbf._tuning.job import Fit, Job, is_auto
from sklearn_rbf._tuning.kernel_search.stages import Wishes, tune
from sklearn_rbf._tuning.search import Trial, search_scale
from sklearn_rbf._tuning.setting import Setting, Uncertainty, Unsolvable

# With more centres than this, a full network on a like number of rows stands in for tuning.
_FEW_CENTERS = 500
# Ever wider units gain less than this loss only by rounding.
_CLOSE_ENOUGH = 1e-4


@dataclass(frozen=True, eq=False)
class FullFit:
    """A fit, and what it takes to work out its uncertainty later."""

    fit: Fit
    rows: Rows
    job: Job
    setting: Setting
    method: str  # "direct", "patches" or "capped"

    def uncertainty(self) -> Uncertainty:
        if self.method == "direct":
            return fit_direct_with_uncertainty(self.rows, self.job, self.setting)[1]
        measure: Any = patch_uncertainty if self.method == "patches" else capped_uncertainty
        return measure(self.rows, self.job, self.setting, self.fit.network)


def fit_full(
    rows: Rows,
    job: Job,
    wishes: Wishes,
    *,
    solver: str = "auto",
    max_centers: int | str | None = None,
    held_out: bool = False,
) -> FullFit:
    """`max_centers=None` forbids capping. With `held_out`, the fit has leave-one-out outputs."""
    plan = plan_solve(rows, wishes, solver, max_centers, held_out=held_out)
    n_centers = plan.n_centers
    setting = tune(rows.head(max(2 * n_centers, _FEW_CENTERS)), job, wishes)
    if setting.input_map.warp is None:  # as it would be if passed back through `metric`
        setting = replace(setting, input_map=replace(setting.input_map, offset=rows.x_moments[0]))
    if n_centers < min(len(rows), _FEW_CENTERS) and is_auto(wishes.spread):
        setting = _widen_for_few_centers(rows, job, wishes, setting, n_centers)
    return solve_full(rows, job, wishes, setting, plan)


def solve_full(rows: Rows, job: Job, wishes: Wishes, setting: Setting, plan: Plan) -> FullFit:
    """Solve at the tuned setting, or at the nearest one that rounding allows."""
    method = plan.method
    for attempt in _safer_settings(rows, job, wishes, setting):
        attempt = _in_range(rows, attempt)
        try:
            fit = _solve(rows, job, attempt, plan, is_auto(wishes.alpha))
        except Unsolvable as error:
            reason = str(error)
            continue
        attempt = replace(attempt, alpha=fit.chosen.get("alpha", attempt.alpha))
        chosen = fit.chosen | _shown(attempt) | {"solver": method.replace("capped", "direct")}
        if method == "patches":
            chosen["n_centers"] = len(rows)
        return FullFit(replace(fit, chosen=chosen), rows, job, attempt, method)
    raise ValueError(_too_flat(wishes, setting, reason))


def _solve(rows: Rows, job: Job, setting: Setting, plan: Plan, tune_alpha: bool) -> Fit:
    method, n_centers, held_out = plan.method, plan.n_centers, plan.held_out
    if method == "capped":
        return fit_capped(rows, job, setting, n_centers, tune_alpha=tune_alpha, held_out=held_out)
    if not held_out:
        return (fit_direct if method == "direct" else fit_patches)(rows, job, setting)
    if method == "direct":
        fit, uncertainty = fit_direct_with_uncertainty(rows, job, setting)
    else:
        fit = fit_patches(rows, job, setting)
        uncertainty = FullFit(fit, rows, job, setting, method).uncertainty()
    return replace(fit, held_out=rows.Y - uncertainty.residuals)


def _widen_for_few_centers(
    rows: Rows, job: Job, wishes: Wishes, setting: Setting, n_centers: int
) -> Setting:
    """Few units must reach further than a unit on every sample does."""
    if setting.kernel.formula.power:
        return setting
    sample, plan = rows.head(max(2000, 8 * n_centers)), Plan("capped", n_centers, held_out=True)

    def attempt(spread: float) -> Trial[Setting]:
        wider = replace(setting, spread=spread)
        held_out = _solve(sample, job, wider, plan, is_auto(wishes.alpha)).held_out
        assert held_out is not None
        return Trial(job.loss(sample.head(len(held_out)), held_out) + _CLOSE_ENOUGH, wider)

    return search_scale(attempt, setting.spread, max_steps=5, margin=0.01).detail


def _safer_settings(rows: Rows, job: Job, wishes: Wishes, setting: Setting) -> Iterator[Setting]:
    """Blocks are better conditioned than the whole, so what was left free may have to give way."""
    yield setting
    if is_auto(wishes.alpha):
        yield from (replace(setting, alpha=setting.alpha * factor) for factor in (30, 1e3, 1e6))
    if is_auto(wishes.spread) and not setting.kernel.formula.power:
        factors = (2, 4) if wishes.given_kernel is None else (2, 4, 8, 16, 64, 256, 4096)
        yield from (replace(setting, spread=setting.spread / factor) for factor in factors)
    if wishes.given_kernel is None:
        roughest = replace(wishes, kernel="matern12")
        yield from _safer_settings(rows, job, roughest, tune(rows, job, roughest))


def _in_range(rows: Rows, setting: Setting) -> Setting:
    """The same model, with a spread near the data's extent if the kernel ignores its spread."""
    formula = setting.kernel.formula
    if not formula.power or setting.degree < formula.min_degree:
        return setting
    Z = setting.input_map(rows.X[:1000])
    # A power of two, so that alpha goes to the user and back without rounding.
    exponent = int(np.frexp(np.abs(Z - Z[0]).max())[1])
    mantissa, own_exponent = np.frexp(setting.spread)
    with np.errstate(over="ignore"):
        alpha = np.ldexp(
            setting.alpha * (2 * mantissa) ** formula.power,
            formula.power * (own_exponent - 1 - exponent),
        )
    return replace(setting, spread=2.0**exponent, alpha=float(min(alpha, 1e100)))


def _shown(setting: Setting) -> dict[str, Any]:
    power = setting.kernel.formula.power
    with np.errstate(over="ignore"):
        alpha = np.ldexp(setting.alpha, power * (np.frexp(setting.spread)[1] - 1))
    return {
        "kernel": setting.kernel.shown,
        "metric": setting.input_map.shown,
        "spread": "auto" if power else setting.spread,
        "alpha": float(alpha),
        "degree": setting.degree,
    }


def _too_flat(wishes: Wishes, setting: Setting, reason: str) -> str:
    name = setting.kernel.name
    if wishes.given_kernel is None:
        return (
            "Some points are too close together, against the extent of the data, for any kernel: "
            f"the fit {reason}. Use RegularizedRBF, or fit far-apart groups separately."
        )
    if setting.kernel.formula.power or is_auto(wishes.spread):
        what, remedy = f"The {name!r} kernel", "kernel='auto'"
    else:
        what = f"The {name!r} kernel with a spread of {setting.spread:.3g}"
        remedy = "a smaller spread or spread='auto'"
    return (
        f"{what} is too flat for these points: the fit {reason}. Use {remedy}, or smooth the data "
        "with RegularizedRBF and a larger alpha."
    )
