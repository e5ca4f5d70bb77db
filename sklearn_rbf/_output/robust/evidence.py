"""The marginal likelihood of a correction to a source, under squared loss.

The model is `y = gain * f + g + b + noise`, where `g` has covariance `ratio * noise**2 * K`. The
noise and the bias are integrated out exactly and the signal-to-noise `ratio` on a grid, so one
eigendecomposition of K serves every ratio and gain.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from sklearn_rbf._data import Array, Rows
from sklearn_rbf._output.holdout import group_stacks

# From no correction at all to one that interpolates, as powers of ten.
_LOG_RATIOS = np.arange(-3, 10.01, 0.25)
RATIOS = 10**_LOG_RATIOS
# Student's t around a signal as large as the noise. The top ratio stands for all exact data.
_IS_TOP = _LOG_RATIOS[-1] == _LOG_RATIOS
_RATIO_PRIOR = np.where(_IS_TOP, 0.5, -2 * np.log1p(_LOG_RATIOS**2 / 2))
# A source is useless, right as it is, right up to a factor near one, or in other units altogether.
_GAIN_PRIOR = np.log([[0.3], [0.1], [0.5], [0.1]])
_GAIN_MEANS = np.array([[0.0], [1.0], [1.0], [0.0]])
_GAIN_DEVIATION = 0.5
# The model is never quite right, so trust its likelihood less than fully, or few rows overfit.
# Real noise is neither normal nor even, which is a further reason where there is any.
_TEMPER_OF_NOISY, _TEMPER_OF_EXACT = 0.4, 0.7
# Rows count as free of noise above this chance of it.
SURELY_EXACT = 0.8
# Squared errors below this are rounding, for targets of size one.
_EXACT = 1e-24
# A kernel that varies less than this share of its size is constant but for rounding.
_CONSTANT = 1e-13


class Belief(NamedTuple):
    """What the rows say of one kernel, averaged over ratios and gains."""

    log_evidence: float
    gain: float
    ratio: float
    noise: float
    exactness: float  # the chance that there is no noise


def temper(exactness: float) -> float:
    """The power to which a likelihood is raised."""
    return _TEMPER_OF_EXACT if exactness > SURELY_EXACT else _TEMPER_OF_NOISY


class Spectrum:
    """A kernel matrix with the bias taken out, scaled to variance one, and diagonalised.

    For groups, the likelihood is that of their held-out residuals.
    """

    def __init__(self, K: Array, rows: Rows, fit_intercept: bool) -> None:
        self._rows, weight = rows, rows.weight
        count = rows.effective_count if rows.is_grouped else rows.readings.sum()
        self.freedom = max(int(count) - fit_intercept, 1)
        self._root = np.sqrt(weight)
        self._share = weight / weight.sum() * fit_intercept
        centred = K - self._share @ K
        centred -= (centred @ self._share)[:, None]
        values, self._vectors = np.linalg.eigh(self._root[:, None] * centred * self._root)
        values = np.abs(values)  # rounding, or a kernel that is not definite
        varies = values.sum() > _CONSTANT * weight.sum() * np.abs(K).max()
        self.size = float(values.sum() / weight.sum()) if varies else np.inf
        self._values = values / self.size
        self._shrink = 1 / (1 + RATIOS[:, None] * self._values)
        self._log_volume = np.log(self._shrink).sum(axis=1) / 2 * (not rows.is_grouped)

    def believe(self, Y: Array, gain: float | None) -> Belief:
        """Average over the ratio, and over the gain unless it is given. `Y` holds y and f."""
        Y = Y if gain is None else Y @ [[1, 0], [-gain, 0]]
        y, f = np.moveaxis(self._whitened(Y), 2, 0)
        gains, gain_prior = self._gains(y, f)
        squares = ((y - gains[..., None] * f) ** 2).sum(axis=-1) + _EXACT
        # Held-out groups put no price on a high ratio, as a likelihood's volume does.
        price = self._rows.is_grouped * np.maximum(_LOG_RATIOS, 0) ** 2 / 2
        prior = _RATIO_PRIOR + gain_prior - price
        likelihood = self._log_volume - self.freedom / 2 * np.log(squares)
        exactness = float(softmax(prior + likelihood)[:, -1].sum())
        is_allowed = (exactness > SURELY_EXACT) == _IS_TOP
        chance = softmax(np.where(is_allowed, prior + temper(exactness) * likelihood, -np.inf))
        noise_share = chance / (1 + RATIOS)
        return Belief(
            exactness=exactness,
            log_evidence=float(logsumexp(prior + likelihood)),
            gain=float((chance * gains).sum()),
            ratio=float((noise_share * RATIOS).sum() / noise_share.sum()),
            noise=float(np.exp((chance * np.log(squares / self.freedom)).sum() / 2)),
        )

    def _whitened(self, Y: Array) -> Array:
        """For each ratio, values whose squares add up to the misfit of each column."""
        centred = Y - self._share @ Y
        rotated = self._vectors.T @ (self._root[:, None] * centred)
        if not self._rows.is_grouped:
            return np.sqrt(self._shrink)[:, :, None] * rotated
        held = self._groups_left_out(self._shrink[::2], rotated)
        return held.repeat(2, axis=0)[: len(RATIOS)] * np.sqrt(self.freedom / len(Y))

    def _groups_left_out(self, shrinks: Array, rotated: Array) -> Array:
        """By what the fit leaves, since one less what it explains has no digits at a high ratio."""
        level = np.sqrt(self._share)
        vectors = self._vectors - np.outer(level, level @ self._vectors)
        residuals = vectors @ (shrinks[:, :, None] * rotated)
        for stack in group_stacks(self._rows.group):
            own = vectors[stack]
            for left, shrink in zip(residuals, shrinks):
                left[stack] = np.linalg.solve(own * shrink @ own.mT, left[stack])
        return residuals

    def _gains(self, y: Array, f: Array) -> tuple[Array, Array]:
        """The best gain under each prior at each ratio, and its log prior (Laplace's method)."""
        ff, fy, yy = np.vecdot(f, f) + 1e-200, np.vecdot(f, y), np.vecdot(y, y)
        precision = max(self.freedom - 1, 1) / np.maximum(yy - fy**2 / ff, _EXACT)
        # In other units, the source's part varies about as much as y does.
        matching = yy[0] / ff[0] if ff[0] > 1e-200 else 0.0
        trust = np.array([[0.0], [0.0], [_GAIN_DEVIATION**2], [matching]]) * precision
        pull = (fy - _GAIN_MEANS * ff) / (1 + trust * ff)
        log_prior = _GAIN_PRIOR - (trust * pull**2 * precision + np.log1p(trust * ff)) / 2
        return _GAIN_MEANS + trust * pull, log_prior
