import pickle
from copy import copy
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import RBFInterpolator
from scipy.linalg import null_space
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern
from sklearn.linear_model import Ridge

from sklearn_rbf import Kernel, RegularizedRBF
from sklearn_rbf._data import prepare_rows
from sklearn_rbf._methods.exact.capped import CappedSolver
from sklearn_rbf._network.input_map import InputMap
from sklearn_rbf._tuning.job import Job
from sklearn_rbf._tuning.losses import SquaredLoss
from sklearn_rbf._tuning.request import Setting
from tests.helpers import QUERIES, rmse, surface

JOB = Job(SquaredLoss())


def fit_capped(rows, job, setting, count, tune_alpha=False):
    return CappedSolver(rows, job, setting, count, tune_alpha)


def make_rows(rng, count, noise=0.1):
    X = rng.random((count, 2))
    y = surface(X) + noise * rng.normal(size=count)
    return prepare_rows(X, y[:, None], rng.uniform(0.5, 3, count), seed=0)[0]


def make_setting(kernel, degree, alpha=0.01, spread=1.0):
    return Setting(InputMap(np.zeros(2), np.ones(2)), Kernel(kernel), spread, alpha, degree)


@pytest.mark.parametrize(
    ("kernel", "degree"),
    [("gaussian", -1), ("gaussian", 1), ("linear", 0), ("thin_plate_spline", 1), ("quintic", 2)],
)
def test_a_centre_on_every_row_is_scipys_smoother(rng, kernel, degree):
    rows = make_rows(rng, 50)
    network = fit_capped(rows, JOB, make_setting(kernel, degree), 50).network
    oracle = RBFInterpolator(
        rows.X, rows.Y, kernel=kernel, epsilon=1, degree=degree, smoothing=0.01 / rows.weight
    )
    assert_allclose(network.evaluate(QUERIES), oracle(QUERIES), atol=1e-7)


def test_fewer_centres_minimise_the_smoothness_norm_and_leave_rows_out(rng):
    rows, setting = make_rows(rng, 400), make_setting("cubic", 1)
    fit = fit_capped(rows, JOB, setting, 250)
    layer, ones = fit.network.layer, np.ones((400, 1))
    allowed = null_space(np.hstack([ones[:250], layer.centers]).T)
    A = np.hstack([layer.activations(rows.X) @ allowed, ones, rows.X])
    damping = np.pad(0.01 * allowed.T @ layer.activations(layer.centers) @ allowed, (0, 3))

    def outputs(weight):
        return A @ np.linalg.solve((A.T * weight) @ A + damping, (A.T * weight) @ rows.Y)

    assert_allclose(fit.network.evaluate(rows.X), outputs(rows.weight), atol=1e-6)
    refits = np.array([outputs(rows.weight * (np.arange(400) != i))[i] for i in range(3)])
    assert_allclose(fit.held_out().outputs[:3], refits, atol=1e-6)
    residuals = copy(fit).left_out(3).residuals
    assert_allclose(residuals[:3], rows.Y[:3] - refits, atol=1e-6)


def test_an_indefinite_kernel_takes_the_ridge_penalty(rng):
    rows = make_rows(rng, 40)
    network = fit_capped(rows, JOB, make_setting("reflected_sigmoid", 0, spread=0.4), 99).network
    oracle = Ridge(0.01).fit(network.layer.activations(rows.X), rows.Y[:, 0], rows.weight)
    assert_allclose(network.weights[:, 0], oracle.coef_, rtol=1e-7)


def test_variances_approach_a_gaussian_process(rng):
    rows, setting = make_rows(rng, 120), make_setting("matern52", -1, spread=0.7)
    oracle = GaussianProcessRegressor(Matern(0.7, nu=2.5), alpha=0.01 / rows.weight, optimizer=None)
    queries = np.vstack([QUERIES, 3 * QUERIES])
    expected = oracle.fit(rows.X, rows.Y).predict(queries, return_std=True)[1]
    for count, tolerance in [(120, 1e-4), (70, 0.1)]:
        variances = fit_capped(rows, JOB, setting, count).posterior().variances(queries)
        assert_allclose(np.sqrt(variances), expected, rtol=tolerance)


@pytest.mark.parametrize("path_units", [0, 600])
@pytest.mark.parametrize("hint", [1e-5, 100.0])
def test_a_tuned_alpha_mends_a_bad_hint_and_can_be_passed_back(rng, monkeypatch, hint, path_units):
    monkeypatch.setattr("sklearn_rbf._tuning.ridge_fit._PATH_UNITS", path_units)
    rows, setting = make_rows(rng, 300, noise=0.3), make_setting("matern32", 0, hint)
    tuned = fit_capped(rows, JOB, setting, 80, tune_alpha=True)
    as_hinted = fit_capped(rows, JOB, setting, 80).network.evaluate(QUERIES)[:, 0]
    predicted = tuned.network.evaluate(QUERIES)[:, 0]
    assert rmse(predicted, surface(QUERIES)) < 0.7 * rmse(as_hinted, surface(QUERIES))
    again = fit_capped(rows, JOB, replace(setting, alpha=tuned.setting.alpha), 80).network
    assert_allclose(again.evaluate(QUERIES)[:, 0], predicted, atol=1e-12)


def test_centres_gather_where_the_function_is_hard(rng):
    X = rng.random((2000, 2))
    y = np.where(X[:, 0] > 0.75, np.sin(40 * X[:, 1]), 0.0)
    rows = prepare_rows(X, y[:, None], np.ones(2000), seed=0)[0]
    centers = fit_capped(rows, JOB, make_setting("matern32", 0), 100).network.layer.centers
    assert np.mean(centers[:, 0] > 0.75) > 0.4


@pytest.mark.parametrize("count", [1, 2, 3, 4])
def test_fewer_centres_than_constraints_leave_the_tail(rng, count):
    rows, setting = make_rows(rng, 30, noise=0), make_setting("thin_plate_spline", 1)
    rows = replace(rows, Y=rows.X @ [[2.0], [-1.0]])
    fit = fit_capped(rows, JOB, setting, count, tune_alpha=True)
    assert_allclose(fit.network.evaluate(QUERIES), QUERIES @ [[2.0], [-1.0]], atol=1e-9)
    assert np.isfinite(fit.posterior().variances(QUERIES)).all()


@pytest.mark.parametrize("alpha", [1e-3, 0.0])
def test_a_pickle_has_the_answers_and_no_rows(rng, alpha):
    X = rng.random((2000, 8))
    y = X[:, 0] + rng.normal(0, 0.1, len(X))
    model = RegularizedRBF(max_centers=20, spread=2.0, alpha=alpha).fit(X, y)
    saved = pickle.dumps(model)
    assert len(saved) < X.nbytes / 4
    again = pickle.loads(pickle.dumps(pickle.loads(saved)))
    assert_allclose(again.loo_residuals(), model.loo_residuals())
    assert_allclose(*(each.predict(X[:50] + 0.1, return_std=True) for each in (again, model)))
