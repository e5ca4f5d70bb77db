"""Automatic choices for one output, from the same model under squared loss.

Its evidence has a closed form. With few rows the best point of a grid is mostly luck, so the gain,
the signal-to-noise ratio and the kind of unit are averaged by their posterior chances.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import softmax

from sklearn_rbf._compute.interpolation import unspent
from sklearn_rbf._compute.triangles import divide_rows, square_root
from sklearn_rbf._data import Array, Rows
from sklearn_rbf._methods.transfer.families import Family, Features
from sklearn_rbf._output.holdout import groups_left_out, left_out_of_ridge
from sklearn_rbf._output.robust.evidence import RATIOS, TEMPER, Belief, Spectrum
from sklearn_rbf._tuning.search import Trial, best_trial, search_scale

# The tube's half-width and the loss's slope, for noise of deviation one. At this slope the loss has
# a little less than the squared loss's average curvature, so both smooth about alike.
_TUBE, _SLOPE = 0.3, 1.15
# The first look at overlaps goes by this factor, so that a flat stretch does not end the search.
_COARSE_STEP, _MOST_COARSE_STEPS = 4.0, 5
# Units with less than this share of the likeliest ones' chance do not repay a layer.
_LEAST_CHANCE = 0.1
# A given C admits ratios that imply it to within about this factor.
_C_TOLERANCE = 2.0
# Beyond this ratio of signal to noise, a row's leverage rounds to one.
_SHARPEST = 1e8


@dataclass(frozen=True, eq=False)
class Observed:
    """Rows to tune on, with y of size one, and any given values."""

    rows: Rows  # with weights of mean one, and y and f for outputs
    fit_intercept: bool
    gain: float | None
    gain_range: tuple[float, float]
    C: float | None
    overlap: float | None

    def believe(self, spectrum: Spectrum, gain: float | None) -> Belief:
        y, f = self.rows.Y.T
        y, f = (y, f) if gain is None else (y - gain * f, None)
        if self.C is None or spectrum.size == np.inf:
            return spectrum.believe(y, f)
        implied = _SLOPE * RATIOS * spectrum.noises(y) / spectrum.size
        return spectrum.believe(y, f, -((np.log(implied / self.C) / np.log(_C_TOLERANCE)) ** 2) / 2)


@dataclass(frozen=True, eq=False)
class Correction:
    """The programme for one output. Each basis's features are multiplied by its strength."""

    gain: float
    C: float
    epsilon: float
    overlap: float
    bases: dict[Features, float]
    variance: float = 0.0  # of a feature's weight, over that of the noise in a row of mean weight
    exactness: float = 0.0  # the chance that there is no noise

    def features(self, X: Array) -> Array:
        ends = np.cumsum([len(basis) for basis in self.bases])
        G = np.empty((len(X), ends[-1]), order="F")  # rows are scaled fastest this way
        for (basis, strength), columns in zip(self.bases.items(), np.hsplit(G, ends[:-1])):
            basis.features(X, out=columns)
            columns *= strength
        return G

    def left_out(self, rows: Rows, kept: Array, free: Array) -> tuple[Array, Array]:
        """Under squared loss, the error at each row and its variance, from the other kept rows.

        The `free` columns are fitted with next to no penalty. Groups are left out whole.
        """
        A = self.features(rows.X)
        A *= np.sqrt(min(self.variance, _SHARPEST / (A.var(axis=0).sum() + 1e-200)))
        if A.shape[1] > len(A):  # a rotation leaves no more features than rows
            A = np.transpose(np.linalg.qr(A.T, mode="r"))
        A, weight = np.hstack([A, free * _SHARPEST**0.5]), rows.weight * kept
        weighted = A * np.sqrt(weight)[:, None]
        A = divide_rows(A, square_root(weighted.T @ weighted, 1.0))
        residuals, doubt = rows.Y - A @ (A.T @ (weight[:, None] * rows.Y)), np.vecdot(A, A)
        left = left_out_of_ridge(residuals, weight * doubt)
        if rows.is_grouped:
            left = groups_left_out(rows, residuals, A * kept[:, None])
        variance = doubt / unspent(left.leverage) + 1 / rows.weight
        return left.residuals[:, 0], variance


@dataclass(frozen=True, eq=False)
class _Hypothesis:
    basis: Features
    overlap: float
    spectrum: Spectrum
    log_prior: float


def average_choices(task: Observed, families: list[Family], max_layers: int) -> Correction:
    """One programme, whose features are those of the likeliest families."""
    candidates = [_likeliest_overlap(task, family) for family in families]
    gain = task.gain
    if gain is None:
        beliefs, chance = _weigh(task, candidates, None, len(families))
        gain = float(np.clip(chance @ [belief.gain for belief in beliefs], *task.gain_range))
    beliefs, chance = _weigh(task, candidates, gain, max_layers)
    used = np.flatnonzero(chance)
    noise = float(np.exp(sum(chance[i] * np.log(beliefs[i].noise) for i in used)))
    variances = {
        candidates[i].basis: chance[i] * beliefs[i].ratio / candidates[i].spectrum.size
        for i in used
    }
    largest = max(variances.values()) or 1.0
    strengths = {basis: np.sqrt(variance / largest) for basis, variance in variances.items()}
    # The first family is the one that `overlap` speaks of, unless it was left out.
    overlap = candidates[used.min()].overlap
    C, epsilon = _SLOPE * largest * noise, _TUBE * noise
    exactness = float(chance @ [belief.exactness for belief in beliefs])
    return Correction(gain, C, epsilon, overlap, strengths, largest, exactness)


def _weigh(
    task: Observed, candidates: list[_Hypothesis], gain: float | None, most: int
) -> tuple[list[Belief], Array]:
    """Each candidate's belief and its chance, which is zero for all but the likeliest."""
    beliefs = [task.believe(candidate.spectrum, gain) for candidate in candidates]
    chance = softmax([TEMPER * (b.log_evidence + c.log_prior) for b, c in zip(beliefs, candidates)])
    chance[chance < _LEAST_CHANCE * chance.max()] = 0
    chance[np.argsort(-chance.round(6), kind="stable")[most:]] = 0
    return beliefs, chance / chance.sum()


def _likeliest_overlap(task: Observed, family: Family) -> _Hypothesis:
    @cache
    def attempt(overlap: float) -> Trial[_Hypothesis]:
        basis = family.at(overlap)
        spectrum = Spectrum(basis.kernel_matrix(task.rows.X), task.rows, task.fit_intercept)
        # Student's t in octaves, since a far row or fine detail can make the usual far too wide.
        log_prior = family.log_prior - 2.5 * np.log1p(np.log2(overlap / family.usual) ** 2 / 4)
        log_posterior = task.believe(spectrum, task.gain).log_evidence + log_prior
        # On the scale of a squared error, which the search's margins are made for.
        loss = np.exp(np.clip(-2 * log_posterior / spectrum.freedom, -300, 300))
        return Trial(float(loss), _Hypothesis(basis, overlap, spectrum, log_prior))

    has_width = len(family.layer) and family.layer.kernel.formula.has_width
    if task.overlap is not None or not has_width:
        return attempt(task.overlap or 1.0).detail
    ladder = family.usual / _COARSE_STEP ** np.arange(_MOST_COARSE_STEPS)
    ladder = ladder[(ladder >= family.narrowest) | (ladder == family.usual)]
    start = best_trial(attempt(float(overlap)) for overlap in ladder).detail.overlap
    return search_scale(attempt, start).detail
