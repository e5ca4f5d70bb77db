"""Automatic choices for one output, from the same model under squared loss.

Its evidence has a closed form. With few rows the best point of a grid is mostly luck, so the gain,
the signal-to-noise ratio and the kind of unit are averaged by their posterior chances.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from sklearn_rbf._compute.interpolation import unspent
from sklearn_rbf._compute.threads import row_blocks
from sklearn_rbf._compute.triangles import divide_rows, square_root
from sklearn_rbf._data import Array, Rows
from sklearn_rbf._methods.transfer.families import Family, Features, is_free
from sklearn_rbf._output.holdout import groups_left_out, left_out_of_ridge
from sklearn_rbf._output.robust.evidence import SURELY_EXACT, Belief, Spectrum, temper
from sklearn_rbf._tuning.request import Request
from sklearn_rbf._tuning.search import Trial, best_trial, search_scale

# The tube's half-width and the loss's slope, for noise of deviation one. At this slope the loss has
# a little less than the squared loss's average curvature, so both smooth about alike.
_TUBE, _SLOPE = 0.3, 1.15
# A first look at these shares of the usual overlap keeps a flat stretch from ending the search.
_LADDER = 4.0 ** -np.arange(5)
# Units with less than this share of the likeliest ones' chance do not repay a layer.
_LEAST_CHANCE = 0.1
# Beyond this ratio of signal to noise, a row's leverage rounds to one.
_SHARPEST = 1e8
_BLOCK_ROWS = 4096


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
    interpolates: bool = False  # whether some of its units were tuned to meet every row
    bounds: tuple[float, float, float] | None = None  # where the source levels off

    def features(self, X: Array) -> Array:
        G = np.empty((len(X), sum(map(len, self.bases))), order="F")  # rows scale fastest this way
        for block in row_blocks(len(X), _BLOCK_ROWS):
            G[block] = np.hstack([own * basis(X[block]) for basis, own in self.bases.items()])
        return G

    def left_out(self, rows: Rows, kept: Array, free: Array) -> tuple[Array, Array]:
        """Under squared loss, the error at each row and its variance, from the other kept rows.

        The `free` columns are fitted with next to no penalty. Groups are left out whole.
        """
        A = self.features(rows.X)
        # What units on fewer sites cannot span is noise. Without that, one would run wild as soon
        # as its own row was left out.
        whole = sum(own**2 for basis, own in self.bases.items() if basis.stands_for_kernel)
        variance = self.variance / (1 + self.variance * max(whole - np.vecdot(A, A).mean(), 0))
        A *= np.sqrt(min(variance, _SHARPEST / (A.var(axis=0).sum() + 1e-200)))
        if A.shape[1] > len(A):  # a rotation leaves no more features than rows
            A = np.transpose(np.linalg.qr(A.T, mode="r"))
        A, weight = np.hstack([A, free * _SHARPEST**0.5]), rows.weight * kept
        weighted = A * np.sqrt(weight)[:, None]
        A = divide_rows(A, square_root(weighted.T @ weighted, 1.0))
        residuals, doubt = rows.Y - A @ (A.T @ (weight[:, None] * rows.Y)), np.vecdot(A, A)
        left = left_out_of_ridge(residuals, weight * doubt)
        if rows.is_grouped:
            left = groups_left_out(rows, residuals, A * kept[:, None])
        return left.residuals[:, 0], doubt / unspent(left.leverage) + 1 / rows.weight


class _Hypothesis(NamedTuple):
    basis: Features
    overlap: float
    spectrum: Spectrum
    log_prior: float


def average_choices(rows: Rows, given: Request, families: list[Family], most: int) -> Correction:
    """One programme, whose features are those of at `most` so many of the likeliest families.

    The rows have weights of mean one, and for outputs y, of size one, and the source's.
    """
    candidates = [_likeliest_overlap(rows, given, family) for family in families]

    def weigh(gain: float | None, most: int) -> tuple[list[Belief], Array, float]:
        beliefs = [own.spectrum.believe(rows.Y, gain) for own in candidates]
        logs = [belief.log_evidence + own.log_prior for belief, own in zip(beliefs, candidates)]
        chance = softmax(temper(max(belief.exactness for belief in beliefs)) * np.array(logs))
        # Detail that one kernel takes for noise may be met by another, so all have a say in this.
        exactness = float(chance @ [belief.exactness for belief in beliefs])
        chance[chance < _LEAST_CHANCE * chance.max()] = 0
        chance[np.argsort(-chance.round(6), kind="stable")[most:]] = 0
        return beliefs, chance / chance.sum(), exactness

    if (gain := given.rho) is None:
        beliefs, chance, _ = weigh(None, len(families))
        gain = chance @ [belief.gain for belief in beliefs]
        gain = gain if is_free(given) else gain.clip(0, 1)
    beliefs, chance, exactness = weigh(gain, most)
    used = np.flatnonzero(chance)
    noise = float(np.exp(chance @ np.log([belief.noise for belief in beliefs])))
    variances = chance * [b.ratio / own.spectrum.size for b, own in zip(beliefs, candidates)]
    largest = variances.max() or 1.0
    strengths = {candidates[i].basis: np.sqrt(variances[i] / largest) for i in used}
    overlap = candidates[used[0]].overlap  # that of the source's own units, unless left out
    C, epsilon = _SLOPE * largest * noise, _TUBE * noise
    interpolates = any(beliefs[i].exactness > SURELY_EXACT for i in used)
    return Correction(gain, C, epsilon, overlap, strengths, largest, exactness, interpolates)


def _likeliest_overlap(rows: Rows, given: Request, family: Family) -> _Hypothesis:
    @cache
    def attempt(overlap: float) -> Trial[_Hypothesis]:
        basis = family.at(overlap)
        spectrum = Spectrum(basis.kernel_matrix(rows.X), rows, given.fit_intercept)
        # Student's t in octaves, since a far row or fine detail can make the usual far too wide.
        log_prior = family.log_prior - 2.5 * np.log1p(np.log2(overlap / family.usual) ** 2 / 4)
        log_posterior = spectrum.believe(rows.Y, given.rho).log_evidence + log_prior
        # On the scale of a squared error, which the search's margins are made for.
        loss = np.exp(np.clip(-2 * log_posterior / spectrum.freedom, -300, 300))
        return Trial(float(loss), _Hypothesis(basis, overlap, spectrum, log_prior))

    if given.overlap or not (len(family.layer) and family.layer.kernel.formula.has_width):
        return attempt(given.overlap or 1.0).detail
    ladder = [own for own in family.usual * _LADDER if own >= min(family.narrowest, family.usual)]
    return search_scale(attempt, best_trial(map(attempt, ladder)).detail.overlap).detail
