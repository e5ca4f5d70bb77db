import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import interpolate
from sklearn.base import clone
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge

from sklearn_rbf import Kernel, RBFInterpolator, RegularizedRBF
from sklearn_rbf._compute.profiles import PROFILES
from tests.helpers import QUERIES, U, rmse, surface

Y = surface(U)
SHAPED = ["gaussian", "multiquadric", "inverse_multiquadric", "inverse_quadratic"]
SCALE_FREE = ["linear", "thin_plate_spline", "cubic", "quintic"]
seeds = st.integers(0, 10**6)


def fixed(kernel, spread=0.25):
    return {"kernel": kernel, "metric": "euclidean"} | (
        {} if kernel in SCALE_FREE else {"spread": spread}
    )


@pytest.mark.parametrize("kernel", SHAPED + SCALE_FREE)
@pytest.mark.parametrize("alpha", [0, 0.3])
def test_agrees_with_scipy(kernel, alpha, rng):
    X, outputs, weight = 7 * U, np.column_stack([Y, U[:, 0] ** 3]), rng.uniform(0.5, 2, 60)
    model = RegularizedRBF(alpha=alpha) if alpha else RBFInterpolator()
    model.set_params(**fixed(kernel, 1.25)).fit(X, outputs, sample_weight=weight)
    epsilon = 1 if kernel in SCALE_FREE else 0.8
    oracle = interpolate.RBFInterpolator(X, outputs, None, alpha / weight, kernel, epsilon)
    assert_allclose(model.predict(7 * QUERIES), oracle(7 * QUERIES), atol=1e-7)


@pytest.mark.parametrize("kernel", ["thin_plate_spline", "multiquadric"])
def test_agrees_with_scipy_without_the_tail_that_the_kernel_needs(kernel):
    model = RBFInterpolator(degree=-1, **fixed(kernel, 1.0)).fit(7 * U, Y)
    oracle = interpolate.RBFInterpolator(7 * U, Y, kernel=kernel, epsilon=1, degree=-1)
    assert_allclose(model.predict(7 * QUERIES), oracle(7 * QUERIES), atol=1e-7)


@pytest.mark.parametrize("n_rows", [50, 1100])
def test_agrees_with_kernel_ridge(n_rows, rng):
    X, y = rng.normal(size=(n_rows, 5)), rng.normal(size=n_rows)
    weight = 10 ** rng.uniform(-8, 2, n_rows)
    model = RegularizedRBF(spread=2.0, alpha=0.1, degree=-1).fit(X, y, weight)
    oracle = KernelRidge(alpha=0.1, kernel="rbf", gamma=0.25).fit(X, y, weight)
    assert_allclose(model.predict(X + 0.1), oracle.predict(X + 0.1), atol=1e-9)


def test_an_indefinite_kernel_penalises_its_weights():
    def hidden(X):
        return 1 / (1 + np.exp(((X[:, None] - U) ** 2).sum(axis=2) / 0.25))

    model = RegularizedRBF(kernel="reflected_sigmoid", spread=0.5, alpha=0.01).fit(U, Y)
    oracle = Ridge(alpha=0.01).fit(hidden(U), Y)
    assert_allclose(model.predict(QUERIES), oracle.predict(hidden(QUERIES)), atol=1e-7)


@pytest.mark.parametrize(
    "kernel", [*PROFILES, Kernel(profile=lambda t: np.exp(-(t**1.5)))], ids=str
)
@pytest.mark.parametrize("kind", [RBFInterpolator, RegularizedRBF])
def test_every_kernel_tunes_itself_and_its_choices_can_be_passed_back(kind, kernel):
    X = U * (300, 1)
    model = kind(kernel=kernel).fit(X, Y)
    predicted = model.predict(QUERIES * (300, 1))
    assert rmse(predicted, surface(QUERIES)) < 0.05
    chosen = {name: getattr(model, f"{name}_", value) for name, value in model.get_params().items()}
    assert_allclose(kind(**chosen).fit(X, Y).predict(QUERIES * (300, 1)), predicted, atol=1e-7)


@given(seed=seeds, n_rows=st.integers(1, 70), n_features=st.integers(1, 5), noise=st.booleans())
def test_the_default_interpolant_is_exact_at_the_data(seed, n_rows, n_features, noise):
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, n_features))
    y = np.sin(3 * X.sum(axis=1)) + noise * 0.2 * rng.normal(size=n_rows)
    assert_allclose(RBFInterpolator().fit(X, y).predict(X), y, atol=1e-6)


@given(seed=seeds, degree=st.integers(1, 3), kernel=st.sampled_from(["matern32", "cubic"]))
def test_polynomials_are_reproduced(seed, degree, kernel):
    a, b = np.random.default_rng(seed).normal(size=(2, 2))

    def polynomial(X):
        return (X @ a + 1) ** degree + X @ b

    for model in (RBFInterpolator(), RegularizedRBF(alpha=3.0)):
        model.set_params(degree=degree, **fixed(kernel)).fit(U, polynomial(U))
        assert_allclose(model.predict(2 * QUERIES), polynomial(2 * QUERIES), atol=1e-7)


@given(seed=seeds, kind=st.sampled_from([RBFInterpolator, RegularizedRBF]))
def test_defaults_ignore_shift_scale_row_order_and_how_weights_are_given(seed, kind):
    rng = np.random.default_rng(seed)
    X, counts = rng.random((30, 2)), rng.integers(0, 4, 30)
    y, scale, shift = (
        surface(X) + 0.05 * rng.normal(size=30),
        rng.lognormal(0, 5),
        rng.normal(size=2),
    )
    expected = kind().fit(X, y, counts).predict(QUERIES)
    rows = rng.permutation(np.repeat(np.arange(30), counts))
    moved = kind().fit((X[rows] + shift) * scale, y[rows])
    assert_allclose(moved.predict((QUERIES + shift) * scale), expected, atol=1e-5)


@pytest.mark.parametrize(
    "model",
    [
        RBFInterpolator(**fixed("thin_plate_spline")),
        RBFInterpolator(**fixed("reflected_sigmoid")),
        RegularizedRBF(alpha=0.05, degree=1, **fixed("matern32")),
        RegularizedRBF(alpha=1e4, **fixed("cubic")),
    ],
)
@pytest.mark.filterwarnings("ignore:Repeated points")
def test_leave_one_out_equals_refits(model, rng):
    site = rng.permutation(np.r_[np.arange(20), 3, 3, 7])
    X, weight = U[site], rng.uniform(0.5, 2, 23)
    y = np.column_stack([surface(X), X[:, 0]]) + 0.1 * rng.normal(size=(23, 2))
    refits = [clone(model).fit(X, y, weight * (site != own)) for own in site]
    expected = y - np.vstack([refit.predict([x]) for refit, x in zip(refits, X)])
    assert_allclose(model.fit(X, y, weight).loo_residuals(), expected, atol=1e-7)


def test_rows_without_a_leave_one_out_prediction_get_nan():
    X = np.array([[0, 0], [1, 0], [2, 0], [3, 0], [1, 1], [5, 5]])
    model = RBFInterpolator(**fixed("cubic")).fit(X, X[:, 0] ** 2, [1, 1, 1, 1, 1, 0])
    assert_array_equal(np.isnan(model.loo_residuals()), [0, 0, 0, 0, 1, 1])


def test_deviations_are_proportional_to_a_gaussian_process(rng):
    y = Y + 0.1 * rng.normal(size=60)
    model = RegularizedRBF(alpha=0.02, degree=-1, **fixed("matern32")).fit(U, y)
    oracle = GaussianProcessRegressor(Matern(0.25, nu=1.5), alpha=0.02, optimizer=None).fit(U, y)
    expected = np.sqrt(oracle.predict(QUERIES, return_std=True)[1] ** 2 + 0.02)
    ratio = model.predict(QUERIES, return_std=True)[1] / expected
    assert_allclose(ratio, ratio[0])


def test_deviations_with_a_tail_match_the_bordered_system():
    def columns(X):
        return np.hstack([np.linalg.norm(X[:, None] - U, axis=2) ** 3, X, np.ones((len(X), 1))])

    bordered = np.vstack([columns(U), np.hstack([columns(U)[:, 60:].T, np.zeros((3, 3))])])
    variances = -(columns(QUERIES) * np.linalg.solve(bordered, columns(QUERIES).T).T).sum(axis=1)
    model = RBFInterpolator(**fixed("cubic")).fit(U, Y)
    ratio = model.predict(QUERIES, return_std=True)[1] / np.sqrt(variances)
    assert_allclose(ratio, ratio[0], rtol=1e-5)
    assert model.predict(U, return_std=True)[1].max() < 1e-6


@pytest.mark.parametrize("repeats", [1, 4])
def test_intervals_cover_new_rows(repeats, rng):
    X, new = np.repeat(rng.random((300, 2)), repeats, axis=0), rng.random((2000, 2))
    model = RegularizedRBF().fit(X, surface(X) + 0.2 * rng.standard_t(6, len(X)))
    size = len(pickle.dumps(model))
    mean, deviation = model.predict(new, return_std=True)
    errors = surface(new) + 0.2 * rng.standard_t(6, len(new)) - mean
    assert 0.91 < np.mean(np.abs(errors) < 1.96 * deviation) < 0.98
    assert len(pickle.dumps(model)) < size + 5000


@pytest.mark.filterwarnings("error")
def test_repeats_that_agree_are_silent():
    assert_allclose(RBFInterpolator().fit([[0], [1], [1], [2]], [0, 5, 5, 1]).predict([[1]]), 5)


def test_repeats_that_disagree_are_averaged_with_one_warning():
    with pytest.warns(UserWarning, match="Repeated points disagree") as caught:
        model = RBFInterpolator().fit([[0], [1], [1], [2]], [0, 4, 6, 1])
    assert len(caught) == 1
    assert_allclose(model.predict([[1]]), 5)


@pytest.mark.parametrize("gap", [1e-9, 1e-6])
def test_a_near_repeat_does_no_more_harm_than_a_repeat(gap):
    y = np.r_[Y, Y[5] + 1]
    with pytest.warns(UserWarning, match="Repeated points disagree"):
        near, same = (RBFInterpolator().fit(np.vstack([U, U[5] + g]), y) for g in (gap, 0))
    assert_allclose(near.predict(QUERIES), same.predict(QUERIES), atol=0.02)
    far = np.linalg.norm(QUERIES - U[5], axis=1) > 0.3
    assert rmse(near.predict(QUERIES[far]), surface(QUERIES[far])) < 0.05


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("distance", [1e3, 1e7])
def test_far_apart_clusters_are_not_repeats(distance):
    X, y = np.vstack([U, U + distance]), np.r_[Y, -Y]
    model = RBFInterpolator().fit(X, y)
    assert_allclose(model.predict(X), y, atol=1e-5)
    assert rmse(model.predict(QUERIES + distance), -surface(QUERIES)) < 0.05


@pytest.mark.filterwarnings("error")
def test_chance_neighbours_on_a_line_are_not_repeats(rng):
    x, y = np.r_[np.arange(20.0), 7.0001][:, None], rng.normal(size=21)
    assert_allclose(RBFInterpolator().fit(x, y).predict(x), y, atol=1e-6)


def test_a_flat_kernel_is_an_error_that_names_the_spread():
    with pytest.raises(ValueError, match=r"spread of 100 is too flat.*smaller spread"):
        RBFInterpolator(spread=100.0).fit(U, Y)


def test_an_ignored_spread_draws_a_warning():
    with pytest.warns(UserWarning, match="spread is ignored"):
        RBFInterpolator(kernel="cubic", spread=2.0).fit(U, Y)


def test_a_direct_solve_beyond_memory_is_refused(rng):
    X = rng.random((400_000, 2))
    with pytest.raises(ValueError, match=r"1,280.0 GB.*patches"):
        RBFInterpolator(solver="direct").fit(X, X[:, 0])
