"""Fits to observed gradients, and the interpolation matrix."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import CubicHermiteSpline

from sklearn_rbf import Kernel, RBFInterpolator, RegularizedRBF
from sklearn_rbf._compute.profiles import PROFILES
from sklearn_rbf._data import Rows
from sklearn_rbf._methods.exact.slopes.likelihood import SlopeLikelihood
from sklearn_rbf._methods.exact.slopes.observations import SlopedRows
from sklearn_rbf._tuning.request import Request
from tests.helpers import QUERIES, U, finite_differences, rmse, surface

X = U[:10]
Y, G = surface(X), finite_differences(surface, X)
SMOOTH = [name for name in PROFILES if PROFILES[name].bend]


@pytest.mark.parametrize("kernel", SMOOTH)
def test_each_smooth_kernel_meets_values_and_slopes_and_gains_by_them(kernel):
    model = RBFInterpolator(kernel=kernel).fit(X, Y, gradients=G)
    assert_allclose(model.predict(X), Y, atol=1e-6)
    assert_allclose(finite_differences(model.predict, X), G, atol=1e-3)
    assert_allclose(model.predict_gradient(X), G, atol=1e-5)
    expected = finite_differences(model.predict, QUERIES, 1e-4)
    assert_allclose(model.predict_gradient(QUERIES), expected, atol=1e-4)
    plain = RBFInterpolator(kernel=kernel).fit(X, Y)
    errors = [rmse(own.predict(QUERIES), surface(QUERIES)) for own in (model, plain)]
    assert errors[0] < 0.5 * errors[1]


def test_the_cubic_on_a_line_is_hermites_spline(rng):
    x, y, slopes = np.arange(6.0) ** 1.5, rng.normal(size=6), rng.normal(size=6)
    model = RBFInterpolator(kernel="cubic", metric="euclidean").fit(x[:, None], y, gradients=slopes)
    between = np.linspace(0, x[-1], 50)
    assert_allclose(model.predict(between[:, None]), CubicHermiteSpline(x, y, slopes)(between))


def test_smoothing_is_the_textbook_gaussian_process(rng):
    weight, A = rng.uniform(1, 3, 10), np.array([[2.0, 0.5], [0.0, 1.0]])

    def covariance(P):
        """Between the values and slopes at P and those at X."""
        r = (P[:, None] - X) @ A @ A.T
        k = np.exp(-np.vecdot(r, P[:, None] - X))[:, :, None, None]
        top = np.concatenate([np.ones((len(P), 10, 1)), 2 * r], axis=2)[:, :, None]
        rest = np.concatenate(
            [-2 * r[..., None], 2 * A @ A.T - 4 * r[..., None] * r[:, :, None]], 3
        )
        return (k * np.concatenate([top, rest], axis=2)).transpose(0, 2, 1, 3).reshape(-1, 30)

    noise = 0.1 / np.outer(weight, [1, 0.5, 0.25]).ravel()
    expected = covariance(QUERIES) @ np.linalg.solve(
        covariance(X) + np.diag(noise), np.c_[Y, G].flat
    )
    model = RegularizedRBF(spread=1.0, alpha=0.1, degree=-1, metric=A, gradient_weight=[0.5, 0.25])
    model.fit(X, Y, weight, gradients=G)
    assert_allclose(np.c_[model.predict(QUERIES), model.predict_gradient(QUERIES)].flat, expected)


def test_the_likelihoods_gradients_equal_finite_differences(rng):
    rows = Rows(
        X,
        np.c_[Y, Y**2],
        rng.uniform(1, 2, 10),
        rng.random((10, 2)),
        np.full(10, 2),
        np.full(10, -1),
    )
    slopes = np.where(rng.random((10, 2, 2)) < 0.3, np.nan, rng.normal(size=(10, 2, 2)))
    likelihood = SlopeLikelihood(
        SlopedRows.merged(rows, np.arange(10), slopes, rows.weight), Request(), None
    )
    kernel, point = Kernel("matern32"), rng.normal(0, 0.3, len(likelihood.first))
    expected = finite_differences(lambda own: likelihood.score(kernel, own[0]).nats, point[None])
    assert_allclose(likelihood.score(kernel, point).gradient, np.ravel(expected), rtol=1e-5)


def test_outputs_may_lack_different_slopes_and_a_site_goes_out_with_its_own(rng):
    both, slopes = np.c_[Y, 1e3 * X[:, 0] ** 3], np.stack([G, [3e3, 0] * X**2], axis=1)
    slopes[rng.random(slopes.shape) < 0.4] = np.nan
    model = RBFInterpolator(kernel="matern52", spread=0.7, degree=1).fit(X, both, gradients=slopes)
    known, residuals = ~np.isnan(slopes), model.loo_residuals()
    assert_allclose(model.predict_gradient(X)[known], slopes[known], atol=1e-7)
    model.fit(X[1:], both[1:], gradients=slopes[1:])
    assert_allclose(residuals[0], both[0] - model.predict(X[:1])[0])
    model.fit(X, Y, gradients=np.nan * G)
    assert model.network_.slope_weights is None


def test_noisy_slopes_help_and_the_choices_give_the_same_model(rng):
    y = surface(U) + rng.normal(0, 0.2, 60)
    slopes = finite_differences(surface, U) + rng.normal(0, [0.1, 1.0], U.shape)
    model = RegularizedRBF().fit(U, y, gradients=slopes)
    errors = [
        rmse(own.predict(QUERIES), surface(QUERIES)) for own in (model, RegularizedRBF().fit(U, y))
    ]
    assert errors[0] < 0.6 * errors[1]
    assert 30 < model.gradient_weight_[0] / model.gradient_weight_[1] < 300
    assert (
        0.15
        < np.median(pickle.loads(pickle.dumps(model)).predict(QUERIES, return_std=True)[1])
        < 0.3
    )
    names = "kernel", "spread", "alpha", "degree", "metric", "gradient_weight"
    again = RegularizedRBF(**{name: getattr(model, f"{name}_") for name in names})
    assert_allclose(again.fit(U, y, gradients=slopes).predict(QUERIES), model.predict(QUERIES))


@pytest.mark.parametrize("kind", [RBFInterpolator, RegularizedRBF])
def test_units_order_and_repeats_change_nothing(kind):
    y, weight, again = Y + 0.3 * np.sin(40 * X[:, 0]), np.r_[2, np.ones(8), 0], np.r_[8:-1:-1, 0]
    expected = kind().fit(X, y, weight, gradients=G).predict(QUERIES)
    units = np.array([1e6, 1e-3])
    model = kind().fit(X[again] * units, 1e20 * y[again], gradients=1e20 * G[again] / units)
    assert_allclose(model.predict(QUERIES * units) / 1e20, expected, atol=1e-5)


def test_normals_give_a_surface_and_one_point_its_tangent():
    angles = np.arange(12) * np.pi / 6
    normals = np.c_[np.cos(angles), np.sin(angles)]
    model = RBFInterpolator().fit(1e3 * normals, np.zeros(12), gradients=normals)
    assert_allclose(model.predict([[970, 0], [0, 1030]]), [-30, 30], rtol=0.05)
    model.fit([[1, 2]], [3], gradients=[[4, 5]])
    assert_allclose(model.predict_gradient([[1, 2]]), [[4, 5]])


def test_the_log_link_and_a_category():
    frame = pd.DataFrame({"a": X[:, 0], "kind": list("pq") * 5, "b": X[:, 1]})
    y, slopes = np.exp(Y), np.exp(Y)[:, None] * np.insert(G, 1, 0, axis=1)
    model = RBFInterpolator(link="log").fit(frame, y, gradients=slopes)
    assert_allclose(model.predict_gradient(frame), slopes, atol=1e-4)


def test_slopes_that_disagree_at_a_place_draw_a_warning():
    with pytest.warns(UserWarning, match="disagree about gradients at 1 of 2"):
        model = RBFInterpolator().fit([[0], [0], [1]], [0, 0, 1], gradients=[1, 3, 0])
    assert_allclose(model.predict_gradient([[0]]), [[2]])


@pytest.mark.parametrize(
    ("parameters", "gradients", "message"),
    [
        ({"kernel": "thin_plate_spline"}, G, "too rough"),
        ({"kernel": "laplacian"}, G, "too rough"),
        ({"max_centers": 5}, G, "one dense solve"),
        ({"metric": "warped"}, G, "warped"),
        ({"gradient_weight": [1, 2, 3]}, G, "one a feature"),
        ({}, G.T, r"expected \(10, 2\)"),
        ({}, np.abs(G) * np.inf, "infinity"),
    ],
)
def test_what_cannot_be_fitted_is_refused(parameters, gradients, message):
    model = RegularizedRBF(**parameters)
    with pytest.raises(ValueError, match=message):
        model.fit(X, Y, gradients=gradients)
    assert vars(model).keys() == model.get_params().keys()


def test_too_many_slopes_are_refused_before_any_work(rng):
    many = rng.random((20_000, 30))
    with pytest.raises(ValueError, match="620,000 values and gradients needs"):
        RBFInterpolator().fit(many, many[:, 0], gradients=many)


@pytest.mark.parametrize(
    "model",
    [
        RBFInterpolator(kernel="thin_plate_spline", metric="euclidean"),
        RBFInterpolator(spread=0.3, kernel="matern32", solver="patches"),
        RegularizedRBF(spread=0.4, alpha=1e-3, degree=1),
        RegularizedRBF(spread=0.4, alpha=1e-3, solver="patches"),
        RegularizedRBF(spread=0.2, alpha=0.1, kernel="reflected_sigmoid"),
    ],
    ids=repr,
)
def test_the_interpolation_matrix_equals_a_refit(rng, real_patches, model):
    sites = rng.random((300, 2))[np.r_[:300, :5]]
    weight, queries = rng.uniform(0.5, 2, 305) * (np.arange(305) != 9), 2 * QUERIES - 0.5
    matrix = model.fit(sites, surface(sites), weight).interpolation_matrix(queries)
    other = np.cos(5 * sites.sum(axis=1))
    assert_allclose(matrix @ other, model.fit(sites, other, weight).predict(queries), atol=1e-7)


def test_the_interpolation_matrix_of_tuned_and_capped_models():
    noisy = surface(U) + np.random.default_rng(0).normal(0, 1e-3, len(U))
    for model, y in ((RBFInterpolator(), surface(U)), (RegularizedRBF(max_centers=30), noisy)):
        matrix = model.fit(U, y).interpolation_matrix(QUERIES)
        assert_allclose(matrix @ y, model.predict(QUERIES), atol=1e-6)
    # Without noise the capped units are so flat that rounding shows, far below the model's error.
    matrix = model.fit(U, surface(U)).interpolation_matrix(QUERIES)
    predicted = model.predict(QUERIES)
    error = np.abs(predicted - surface(QUERIES)).max()
    assert_allclose(matrix @ surface(U), predicted, atol=0.01 * error)
    with pytest.raises(ValueError, match="depend on gradients"):
        RBFInterpolator().fit(X, Y, gradients=G).interpolation_matrix(X)
    with pytest.raises(ValueError, match="not linear in y"):
        RBFInterpolator(link="log").fit(X, np.exp(Y)).interpolation_matrix(X)
