"""Which solver a full network gets, and whether there is room for it."""

from __future__ import annotations

from dataclasses import dataclass
from math import comb
from typing import Any

import numpy as np

from sklearn_rbf._compute.memory import require_memory
from sklearn_rbf._data import Rows
from sklearn_rbf._methods.exact.direct import require_matrix
from sklearn_rbf._tuning.job import is_auto
from sklearn_rbf._tuning.kernel_search.stages import SPATIAL, Wishes

# Rows up to which one dense solve is the default: seconds, and at most about a gigabyte. Patches
# lose nothing and take over sooner than capped centres, which do.
_DIRECT_ROWS_SPATIAL, _DIRECT_ROWS = 8_000, 12_000
# Capped centres cost rows times centres squared; this much is some tens of seconds.
_CAPPED_WORK, _LEAST_CENTERS, _MOST_CENTERS = 1e12, 1_000, 5_000


@dataclass(frozen=True)
class Plan:
    method: str  # "direct", "patches" or "capped"
    n_centers: int
    held_out: bool  # whether the fit must have leave-one-out outputs


def plan_solve(
    rows: Rows, wishes: Wishes, solver: str, max_centers: Any = None, *, held_out: bool = False
) -> Plan:
    """`max_centers=None` forbids capping. A job that cannot fit in memory is refused here."""
    method, n_centers = _choose_method(rows, wishes, solver, max_centers)
    _require_room(rows, wishes, method)
    return Plan(method, n_centers, held_out)


def _choose_method(rows: Rows, wishes: Wishes, solver: str, max_centers: Any) -> tuple[str, int]:
    """The way to solve, and the number of centres."""
    n, kernel = len(rows), wishes.given_kernel
    capped = not isinstance(max_centers, str | None) and max_centers < n
    # An indefinite kernel has no smoothness norm, so its penalty is on the weights themselves.
    on_weights = kernel is not None and not kernel.formula.definite and wishes.alpha != 0
    if solver == "patches" and (capped or on_weights):
        raise ValueError(
            "solver='patches' puts a unit on every sample and penalises a smoothness norm, which "
            f"{'max_centers' if capped else 'an indefinite kernel'} rules out. Use solver='auto'."
        )
    if capped:
        return "capped", int(max_centers)
    spatial = np.count_nonzero(rows.x_moments[1]) <= SPATIAL and not on_weights
    if solver == "patches" or (solver == "auto" and spatial and n > _DIRECT_ROWS_SPATIAL):
        return "patches", n
    if is_auto(max_centers) and n > (_MOST_CENTERS if on_weights else _DIRECT_ROWS):
        return "capped", int(np.clip(np.sqrt(_CAPPED_WORK / n), _LEAST_CENTERS, _MOST_CENTERS))
    return "capped" if on_weights else "direct", n


def _require_room(rows: Rows, wishes: Wishes, method: str) -> None:
    """Refuse before tuning what could not be solved after it."""
    if method == "direct":
        require_matrix(len(rows))
    kernel = wishes.given_kernel
    degree = (
        (kernel.formula.min_degree if kernel else 0) if is_auto(wishes.degree) else wishes.degree
    )
    if degree > 1:
        n_terms = comb(min(rows.X.shape[1], len(rows)) + degree, degree)
        require_memory(
            8.0 * (degree + 2) * n_terms * min(len(rows), _DIRECT_ROWS),
            f"A tail of degree {degree}, with {n_terms:,} terms,",
            "Use a lower degree, or a kernel that needs none.",
        )
