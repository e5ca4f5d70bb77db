"""Standard deviations: kriging variances, scaled to the leave-one-out residuals."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtri

from sklearn_rbf._data import Array
from sklearn_rbf._methods.exact.regularization import FullFit
from sklearn_rbf._tuning.setting import Uncertainty

# Real residuals have heavy tails, so the scale is matched where intervals are drawn.
_COVERAGE = 0.95


@dataclass(frozen=True, eq=False)
class ErrorBars:
    """Factors the system again on first use, and keeps the factors until it is pickled."""

    full: FullFit

    def __getstate__(self) -> dict[str, Any]:
        return {"full": self.full}

    @property
    def residuals(self) -> Array:
        return self._uncertainty.residuals

    def deviations(self, X: Array) -> Array:
        """Of a new observation of typical weight at each row, as (n_samples, n_outputs)."""
        rows = self.full.rows
        noise = self.full.setting.alpha / np.median(rows.weight)
        hidden = rows.scatter.sum(axis=0) / rows.weight.sum()  # by averaging repeated rows
        return np.sqrt((self._uncertainty.variances(X)[:, None] + noise) * self._scale**2 + hidden)

    @cached_property
    def _uncertainty(self) -> Uncertainty:
        return self.full.uncertainty()

    @cached_property
    def _scale(self) -> Array:
        variances = self._uncertainty.residual_variances
        known = (variances > 0) & np.isfinite(self.residuals).all(axis=1)
        if not known.any():  # the tail uses up the rows, so y's own spread is all that is known
            return self.full.rows.y_moments[1]
        ratios = np.abs(self.residuals[known]) / np.sqrt(variances[known, None])
        # A new row is one more draw, which puts the quantile a little higher.
        level = min(1.0, _COVERAGE * (1 + 1 / len(ratios)))
        return np.quantile(ratios, level, axis=0) / ndtri((1 + _COVERAGE) / 2)
