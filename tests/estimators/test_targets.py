"""Huber's loss and the log link."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import least_squares
from scipy.spatial.distance import cdist

from sklearn_rbf import (
    AutoRBFRegressor,
    GradientRBFRegressor,
    KMeansRBFRegressor,
    RBFInterpolator,
    RegularizedRBF,
)
from tests.helpers import finite_differences, rmse, surface


@pytest.mark.parametrize(
    "kind", [AutoRBFRegressor, RegularizedRBF, KMeansRBFRegressor, GradientRBFRegressor]
)
def test_wrong_values_hardly_move_a_huber_fit(rng, kind):
    X, new = rng.random((2, 150, 2))
    y, new_y = (surface(own) + 0.1 * rng.normal(size=150) for own in (X, new))
    wrong = y + np.r_[8, -20, 30, 50, 1e6, np.zeros(145)]
    clean, robust = kind().fit(X, y), kind(loss="huber").fit(X, wrong)
    assert rmse(robust.predict(new), new_y) < 1.1 * rmse(clean.predict(new), new_y)


def test_given_numbers_minimise_hubers_loss(rng):
    X, centers = rng.random((201, 2)), rng.random((6, 2))
    y = surface(X) + 0.1 * rng.standard_cauchy(201)
    model = KMeansRBFRegressor(centers=centers, spread=0.7, alpha=0, loss="huber").fit(X, y)
    threshold = 4.5 * np.median(np.abs(y - model.predict(X)))
    H = np.column_stack([np.exp(-cdist(X, centers, "sqeuclidean") / 0.7**2), np.ones(201)])
    best = least_squares(lambda w: H @ w - y, np.zeros(7), loss="huber", f_scale=threshold)
    assert_allclose(model.predict(X), H @ best.x, atol=1e-3)


def test_a_wrong_reading_is_found_among_repeats_and_weights_are_repeats(rng):
    X = np.repeat(np.linspace(0, 1, 12), 5)[:, None]
    y = np.sin(4 * X[:, 0]) + 0.05 * rng.normal(size=60) + 40 * (np.arange(60) == 27)
    count = rng.integers(1, 3, 60)
    weighted = KMeansRBFRegressor(loss="huber").fit(X, y, count).predict(X)
    repeated = KMeansRBFRegressor(loss="huber").fit(X.repeat(count, axis=0), y.repeat(count))
    assert_allclose(weighted, np.sin(4 * X[:, 0]), atol=0.1)
    assert_allclose(weighted, repeated.predict(X), atol=1e-6)


def test_a_stream_refuses_hubers_loss(rng):
    with pytest.raises(ValueError, match="Use fit"):
        KMeansRBFRegressor(loss="huber").partial_fit(rng.random((9, 2)), rng.random(9))


def test_the_log_link_predicts_the_mean_with_intervals_in_the_units_of_y(rng):
    X, new = rng.random((300, 2)), rng.random((4000, 2))
    y, new_y = (np.exp(surface(own) + 0.5 * rng.normal(size=len(own))) for own in (X, new))
    model = RegularizedRBF(link="log").fit(X, y)
    (mean, std), (low, high) = model.predict(new, return_std=True), model.predict_interval(new).T
    assert mean.mean() == pytest.approx(new_y.mean(), rel=0.07)
    assert np.std((new_y - mean) / std) == pytest.approx(1, abs=0.15)
    assert low.min() > 0
    assert np.mean((low < new_y) & (new_y < high)) == pytest.approx(0.95, abs=0.03)
    expected = finite_differences(model.predict, new[:5], 1e-6)
    assert_allclose(model.predict_gradient(new[:5]), expected, rtol=1e-3, atol=1e-4)
    chosen = {name: getattr(model, f"{name}_") for name in ("kernel", "metric", "spread", "alpha")}
    assert_allclose(RegularizedRBF(link="log", **chosen).fit(X, y).predict(new), mean, rtol=1e-7)


def test_a_log_interpolant_meets_its_data_and_refuses_zeros(rng):
    X = rng.random((40, 2))
    y = np.exp(5 * surface(X))
    assert_allclose(RBFInterpolator(link="log").fit(X, y).predict(X), y, rtol=1e-5)
    with pytest.raises(ValueError, match="above zero"):
        RBFInterpolator(link="log").fit(X, y - y.min())
