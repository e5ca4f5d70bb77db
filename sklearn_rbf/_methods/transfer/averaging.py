"""Automatic choices for one output, from the same model under squared loss.

Its evidence has a closed form. With few rows the best point of a grid is mostly luck, so the gain,
the signal-to-noise ratio and the kind of unit are averaged by their posterior chances.
"""

from dataclasses import KW_ONLY, dataclass, replace
from functools import cache

import numpy as np
from scipy.special import softmax

from sklearn_rbf._compute.interpolation import unspent
from sklearn_rbf._compute.triangles import divide_rows, square_root
from sklearn_rbf._data import Array, Rows
from sklearn_rbf._methods.transfer.families import Family, Features
from sklearn_rbf._output.robust.evidence import RATIOS, Belief, Spectrum
from sklearn_rbf._tuning.search import Trial, best_trial, search_scale

# The tube's half-width and the loss's slope, for noise of deviation one. At this slope the loss has
# the squared loss's average curvature, so both smooth alike.
_TUBE, _SLOPE = 0.3, 1.3
# The prior's deviation on the overlap, in octaves.
_OCTAVES = 1.5
# The first look at overlaps goes by this factor, so that a flat stretch does not end the search.
_COARSE_STEP, _MOST_COARSE_STEPS = 4.0, 5
# Units with less than this share of the likeliest ones' chance do not repay a layer.
_LEAST_CHANCE = 0.1
# A given C admits ratios that imply it to within about this factor.
_C_TOLERANCE = 2.0
# The weight of a rejected row: too small to matter, and large enough to divide by.
_NEGLIGIBLE = 1e-7


@dataclass(frozen=True, eq=False)
class Observed:
    """Rows to tune on, with `y` and the source's `f` of size one, and any given values."""

    X: Array
    y: Array
    f: Array
    weight: Array  # of mean one
    kept: Array
    readings: Array
    group: Array
    fit_intercept: bool
    gain: float | None
    max_gain: float
    C: float | None
    overlap: float | None

    def spectrum(self, K: Array) -> Spectrum:
        weight = np.where(self.kept, self.weight, _NEGLIGIBLE)
        rows = replace(
            Rows.of(self.X, self.y[:, None], weight),
            readings=self.kept * self.readings,
            group=self.group,
        )
        return Spectrum(K, rows, self.fit_intercept)

    def believe(self, spectrum: Spectrum, gain: float | None) -> Belief:
        y, f = (self.y, self.f) if gain is None else (self.y - gain * self.f, None)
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
    _: KW_ONLY
    bases: dict[Features, float]
    variance: float = 0.0  # of a feature's weight, over that of the noise in a row of mean weight

    def features(self, X: Array) -> Array:
        ends = np.cumsum([len(basis) for basis in self.bases])
        G = np.empty((len(X), ends[-1]), order="F")  # rows are scaled fastest this way
        for (basis, strength), columns in zip(self.bases.items(), np.hsplit(G, ends[:-1])):
            basis.features(X, out=columns)
            columns *= strength
        return G

    def left_out(self, X: Array, y: Array, weight: Array, bias: bool) -> tuple[Array, Array]:
        """Under squared loss, the error and its variance at any number of rows, each left out."""
        A = np.column_stack([self.features(X) * self.variance**0.5, np.full(len(X), float(bias))])
        prior, weighted = np.r_[np.ones(A.shape[1] - 1), not bias], A * np.sqrt(weight)[:, None]
        A = divide_rows(A, square_root(weighted.T @ weighted, prior))
        doubt = np.einsum("ij,ij->i", A, A)
        free = np.nan_to_num(unspent(weight * doubt), nan=np.inf)
        return (y - A @ ((weight * y) @ A)) / free, doubt / free


@dataclass(frozen=True, eq=False)
class _Hypothesis:
    basis: Features
    overlap: float
    spectrum: Spectrum
    log_prior: float


def average_choices(
    task: Observed, families: list[Family], max_layers: int
) -> tuple[Correction, Array, Array]:
    """The choice, with its leave-one-out predictions of y and their relative variances."""
    candidates = [_likeliest_overlap(task, family) for family in families]
    gain = task.gain
    if gain is None:
        beliefs, chance = _weigh(task, candidates, None)
        gain = float(np.clip(chance @ [belief.gain for belief in beliefs], 0, task.max_gain))
    beliefs, chance = _weigh(task, candidates, gain)
    order = np.argsort(-chance.round(6), kind="stable")[:max_layers]
    used = order[chance[order] >= _LEAST_CHANCE * chance.max()]
    chance /= chance[used].sum()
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
    choice = Correction(gain, C, epsilon, overlap, bases=strengths, variance=largest)
    K = np.sum([v * basis.kernel_matrix(task.X) for basis, v in variances.items()], axis=0)
    predicted, doubt = task.spectrum(K).left_out(task.y - gain * task.f)
    return choice, predicted + gain * task.f, doubt + 1 / task.weight


def _weigh(
    task: Observed, candidates: list[_Hypothesis], gain: float | None
) -> tuple[list[Belief], Array]:
    beliefs = [task.believe(candidate.spectrum, gain) for candidate in candidates]
    return beliefs, softmax([b.log_evidence + c.log_prior for b, c in zip(beliefs, candidates)])


def _likeliest_overlap(task: Observed, family: Family) -> _Hypothesis:
    @cache
    def attempt(overlap: float) -> Trial[_Hypothesis]:
        basis = family.at(overlap)
        spectrum = task.spectrum(basis.kernel_matrix(task.X))
        log_prior = family.log_prior - ((np.log2(overlap / family.usual) / _OCTAVES) ** 2) / 2
        log_posterior = task.believe(spectrum, task.gain).log_evidence + log_prior
        # On the scale of a squared error, which the search's margins are made for.
        loss = np.exp(np.clip(-2 * log_posterior / spectrum.freedom, -300, 300))
        return Trial(float(loss), _Hypothesis(basis, overlap, spectrum, log_prior))

    if task.overlap is not None or not family.layer.kernel.formula.has_width:
        return attempt(task.overlap or 1.0).detail
    ladder = family.usual / _COARSE_STEP ** np.arange(_MOST_COARSE_STEPS)
    ladder = ladder[(ladder >= family.narrowest) | (ladder == family.usual)]
    start = best_trial(attempt(float(overlap)) for overlap in ladder).detail.overlap
    return search_scale(attempt, start).detail
