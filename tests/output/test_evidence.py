from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import null_space
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel

from sklearn_rbf._compute.kernel import Kernel
from sklearn_rbf._data import Rows
from sklearn_rbf._methods.transfer.averaging import Correction
from sklearn_rbf._methods.transfer.families import Features
from sklearn_rbf._network.input_map import InputMap
from sklearn_rbf._network.layer import HiddenLayer
from sklearn_rbf._output.robust.evidence import RATIOS, Spectrum
from tests.helpers import U, surface

X = U[:25]
K, Y = 5 * rbf_kernel(X, gamma=4), surface(X) + np.random.default_rng(0).normal(0, 0.1, 25)
WEIGHT = np.linspace(0.5, 1.5, 25)
ROWS = Rows.of(X, Y[:, None], WEIGHT)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("size", [1, 5])
def test_leaving_rows_or_groups_out_equals_refits(fit_intercept, size):
    wide = K + 1e6 * fit_intercept  # a bias with next to no penalty
    group, kept = np.arange(25) // size, np.arange(25) != 7

    def refit(row):
        rest = (group != group[row]) & kept
        model = KernelRidge(kernel="precomputed").fit(wide[rest][:, rest], Y[rest], WEIGHT[rest])
        return model.predict(wide[[row]][:, rest])[0]

    layer = HiddenLayer(InputMap(np.zeros(2), np.ones(2)), Kernel("gaussian"), X, 0.5)
    choice = Correction(0, 1, 0, 1, bases={Features(layer, smooth=True): 1.0}, variance=5.0)
    rows = replace(ROWS, group=group) if size > 1 else ROWS
    errors, _ = choice.left_out(rows, kept, np.ones((25, int(fit_intercept))))
    assert_allclose((Y - errors)[kept], [refit(row) for row in np.flatnonzero(kept)], atol=1e-4)


def test_a_unit_does_not_run_wild_when_its_own_row_is_left_out():
    sites, y = np.vstack([[3.0, 3.0], X]), np.r_[0, Y]
    layer = HiddenLayer(InputMap(np.zeros(2), np.ones(2)), Kernel("matern12"), sites[:20], 0.5)
    choice = Correction(0, 1, 0, 1, bases={Features(layer, smooth=True): 1.0}, variance=1e8)
    rows = Rows.of(sites, y[:, None], np.ones(26))
    errors, _ = choice.left_out(rows, np.ones(26, bool), np.ones((26, 1)))
    assert np.abs(errors).max() < np.ptp(y)


def test_evidence_is_the_restricted_likelihood(monkeypatch):
    spectrum, contrasts = Spectrum(K, ROWS, True), null_space(np.ones((1, 25)))

    def difference(place):
        only = np.where(np.arange(len(RATIOS)) == place, 0.0, -np.inf)
        monkeypatch.setattr("sklearn_rbf._output.robust.evidence._RATIO_PRIOR", only)
        covariance = contrasts.T @ (RATIOS[place] * K / spectrum.size + np.diag(1 / WEIGHT))
        covariance, y = covariance @ contrasts, Y @ contrasts
        direct = -np.linalg.slogdet(covariance)[1] / 2
        direct -= 12 * np.log(y @ np.linalg.solve(covariance, y))
        return spectrum.believe(np.c_[Y, Y], 0.0).log_evidence - direct

    assert np.ptp([difference(place) for place in (0, 10, 20, 30)]) < 1e-6


def test_groups_are_left_out_as_by_refits_at_every_ratio():
    rng = np.random.default_rng(0)
    group, y = np.arange(60) % 6, rng.normal(size=(60, 1))
    X = rng.normal(size=(6, 2))[group] + rng.normal(0, 0.05, (60, 2))
    K = np.exp(-np.linalg.norm(X[:, None] - X, axis=2) / 50)
    spectrum = Spectrum(K, replace(Rows.of(X, y, np.ones(60)), group=group), True)
    seen, held = group > 0, spectrum._whitened(y)[:, group == 0, 0] / np.sqrt(spectrum.freedom / 60)
    for ratio, own in zip(RATIOS[::4], held[::4]):
        A = np.ones((51, 51))
        A[:50, :50], A[50, 50] = K[seen][:, seen] + np.eye(50) * spectrum.size / ratio, 0
        weights = np.linalg.solve(A, np.r_[y[seen, 0], 0])
        refitted = y[~seen, 0] - K[~seen][:, seen] @ weights[:50] - weights[50]
        assert np.abs(own - refitted).max() < 1e-4
