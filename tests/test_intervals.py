"""Intervals, deviations and covariances, against fresh draws and a Gaussian process."""

import pickle
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_regressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern

from sklearn_rbf import (
    GradientRBFRegressor,
    GRNNRegressor,
    KMeansRBFRegressor,
    RBFInterpolator,
    RegularizedRBF,
    ResourceAllocatingRBF,
)
from tests.helpers import label, public_estimators

REGRESSORS = [model for model in public_estimators() if is_regressor(model)]
FIXED = {"kernel": "matern52", "spread": 0.4, "degree": -1}


def draws(n_rows, seed):
    """Skewed noise, whose size goes with a column that the mean ignores."""
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, 2))
    return X, np.sin(5 * X[:, 0]) + (0.03 + 0.3 * X[:, 1]) * (rng.exponential(size=n_rows) - 1)


X, Y = draws(600, 0)
NEW_X, NEW_Y = draws(4000, 1)


def covered(model, X=NEW_X, y=NEW_Y, coverage=0.9):
    low, high = np.moveaxis(model.predict_interval(X, coverage), -1, 0)
    return (low <= y) & (y <= high)


@cache
def fitted(place):
    """On enough rows that their own luck moves a coverage by under a point."""
    return clone(REGRESSORS[place]).fit(*draws(1200, 0))


@pytest.fixture(params=range(len(REGRESSORS)), ids=map(label, REGRESSORS))
def model(request):
    return fitted(request.param)


def test_intervals_cover_quiet_and_noisy_rows(model):
    inside, is_noisy = covered(model), NEW_X[:, 1] > 0.5
    assert 0.86 < inside.mean() < 0.94
    assert min(inside[is_noisy].mean(), inside[~is_noisy].mean()) > 0.82
    mean, deviation = model.predict(NEW_X, return_std=True)
    assert_array_equal(mean, model.predict(NEW_X))
    assert 0.92 < np.mean(np.abs(NEW_Y - mean) < 1.96 * deviation) < 0.98
    assert deviation[is_noisy].mean() > 1.5 * deviation[~is_noisy].mean()


def test_intervals_widen_off_the_data_and_survive_a_pickle(model):
    near, far = model.predict([[0.5, 0.1], [4.0, 0.1]], return_std=True)[1]
    assert far > max(3 * near, 0.7 * Y.std())
    again = pickle.loads(pickle.dumps(model))
    assert_array_equal(again.predict_interval(NEW_X[:50]), model.predict_interval(NEW_X[:50]))


def test_skewed_noise_gives_lopsided_intervals():
    model = RegularizedRBF().fit(X, Y)
    low, high = model.predict_interval(NEW_X, 0.9).T
    assert np.median((high - model.predict(NEW_X)) / (model.predict(NEW_X) - low)) > 1.4
    assert_allclose([np.mean(low > NEW_Y), np.mean(high < NEW_Y)], 0.05, atol=0.03)


def test_prices_get_no_negative_bound(rng):
    model = KMeansRBFRegressor().fit(X, rng.exponential(size=len(X)) * (0.01 + X[:, 0] ** 3))
    assert model.predict_interval(X, 0.99).min() >= 0


@pytest.mark.parametrize("coverage", [0, 1, 95, -0.1, np.nan, None, "0.9"])
def test_a_coverage_must_be_a_share(coverage):
    with pytest.raises(ValueError, match="between 0 and 1"):
        GRNNRegressor(spread=0.1).fit(X, Y).predict_interval(X, coverage)


@pytest.mark.parametrize("n_rows", [1, 2, 5, 12])
def test_too_few_rows_widen_an_interval(n_rows):
    models = [GRNNRegressor(spread=9.0).fit(*draws(n_rows, seed)) for seed in range(2, 32)]
    assert np.mean([covered(model, coverage=0.99).mean() for model in models]) > 0.975
    widths = [np.diff(models[0].predict_interval(X[:1], 1 - 10.0**-k)).item() for k in range(1, 9)]
    assert (np.diff(widths) > 0).all()


def test_repeated_readings_show_each_dose_its_own_noise(rng):
    dose = np.repeat(np.arange(1.0, 7), 400)[:, None]
    y = dose[:, 0] * (1 + 0.1 * rng.normal(size=len(dose)))
    inside = covered(RegularizedRBF().fit(dose[::5], y[::5]), dose, y).reshape(6, -1)
    assert_allclose(inside.mean(axis=1), 0.9, atol=0.08)


@pytest.mark.parametrize("stream", [KMeansRBFRegressor(), ResourceAllocatingRBF()], ids=label)
def test_a_stream_has_intervals_and_limits(stream):
    stream, order = clone(stream), X[:, 0].argsort()
    for batch in np.split(order, 6):
        stream.partial_fit(X[batch], Y[batch])
    assert 0.85 < covered(stream).mean() < 0.96
    assert np.abs(stream.predict(5 * NEW_X - 2)).max() < 2 * np.abs(Y).max()


def test_each_output_has_its_own_interval():
    model = RegularizedRBF().fit(X, np.column_stack([Y, 5 + 100 * Y]))
    first, second = np.moveaxis(model.predict_interval(NEW_X[:9]), 1, 0)
    assert_allclose(second, 5 + 100 * first, rtol=1e-6)
    assert model.predict(NEW_X[:9], return_cov=True)[1].shape == (9, 9, 2)
    assert model.sample_y(NEW_X[:9], 4).shape == (9, 2, 4)


@pytest.mark.parametrize("alpha", [0.0, 0.05])
def test_the_covariance_is_a_gaussian_process_up_to_a_factor(alpha):
    model = RegularizedRBF(alpha=alpha, **FIXED) if alpha else RBFInterpolator(**FIXED)
    model.fit(X[:30], Y[:30])
    oracle = GaussianProcessRegressor(Matern(0.4, nu=2.5), alpha=alpha, optimizer=None)
    expected = oracle.fit(X[:30], Y[:30]).predict(NEW_X[:8], return_cov=True)[1]
    surface = model.predict(NEW_X[:8], return_cov=True, include_noise=False)[1]
    factor = surface[0, 0] / expected[0, 0]
    assert_allclose(surface / factor, expected, atol=1e-9)
    observed = model.predict(NEW_X[:8], return_cov=True)[1]
    assert_allclose(observed / factor, expected + alpha * np.eye(8), atol=1e-9)
    assert_allclose(model.predict(NEW_X[:8], return_std=True)[1] ** 2, observed.diagonal())
    samples = model.sample_y(NEW_X[:8], 40_000)
    assert_allclose(np.cov(samples), observed, atol=0.03 * observed.max())
    with pytest.raises(ValueError, match="not both"):
        model.predict(X, return_std=True, return_cov=True)


def test_the_deviation_is_above_zero_between_exact_rows():
    x = np.linspace(0, 1, 30)[:, None]
    for y in (np.sin(x[:, 0]), 2 * x[:, 0], 0 * x[:, 0]):
        model = RBFInterpolator().fit(x, y)
        assert (model.predict(x + 0.013, return_std=True)[1] > 0).all()


def test_the_deviation_moves_smoothly_with_the_mix_of_precise_rows(rng):
    noise, deviations = rng.normal(size=200), []
    for n_precise in (90, 98, 102, 110):
        sigma = np.where(np.arange(200) < n_precise, 0.01, 0.2)
        model = RegularizedRBF().fit(X[:200], np.sin(5 * X[:200, 0]) + sigma * noise, sigma**-2)
        deviations.append(model.predict([[0.5, 0.5]], return_std=True)[1].item())
    assert max(deviations) < 1.7 * min(deviations)


def test_a_pickle_grows_with_the_rows_and_not_their_square():
    models = [RegularizedRBF(alpha=0.1, **FIXED).fit(X[:n], Y[:n]) for n in (150, 600)]
    for model in models:
        model.predict_interval(X)
    small, large = (len(pickle.dumps(model)) for model in models)
    assert large < 4 * small


@pytest.mark.parametrize("seed", range(4))
def test_even_noise_gets_an_even_width(seed):
    rng = np.random.default_rng(seed)
    X = rng.random((6000, 2))
    model = KMeansRBFRegressor(n_centers=40, spread=0.4, alpha=1e-3)
    model.fit(X, np.sin(3 * X[:, 0]) + rng.normal(0, 0.1, len(X)))
    assert_allclose(model.predict(0.1 + 0.8 * X, return_std=True)[1], 0.1, rtol=0.05)


def test_descent_without_early_stopping_is_judged_on_rows_that_it_has_not_seen(rng):
    X = rng.random((2500, 10))
    y = X[:, 0] + rng.normal(0, 0.3, len(X))
    model = GradientRBFRegressor(n_centers=100, max_iter=100, early_stopping=False)
    assert covered(model.fit(X[:500], y[:500]), X[500:], y[500:]).mean() > 0.84
