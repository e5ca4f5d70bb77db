import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_wine, make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import log_loss
from threadpoolctl import threadpool_limits

from sklearn_rbf import GradientRBFClassifier, GradientRBFRegressor, Kernel
from sklearn_rbf._compute.profiles import PROFILES
from tests.helpers import QUERIES, U, finite_differences, rmse, surface

X, y = make_friedman1(900, n_features=7, noise=0.5, random_state=0)
X_TEST, Y_TEST, X, y = X[400:], y[400:], X[:400], y[:400]


def quick(**parameters):
    return GradientRBFRegressor(**{"n_centers": 32, "max_iter": 30} | parameters)


def test_beats_boosted_trees_on_skewed_columns_in_any_units():
    def skewed(X):
        return np.exp(6 * X) * np.logspace(-3, 3, 7)

    ours = GradientRBFRegressor().fit(skewed(X), y).predict(skewed(X_TEST))
    trees = HistGradientBoostingRegressor().fit(X, y).predict(X_TEST)
    assert rmse(ours, Y_TEST) < 0.7 * rmse(trees, Y_TEST)


@pytest.mark.parametrize("kernel", [*PROFILES, Kernel(profile=lambda t: 1 / (1 + t**3))], ids=str)
def test_every_kernel_learns(kernel):
    model = GradientRBFRegressor(kernel=kernel, max_iter=100).fit(U, surface(U))
    assert rmse(model.predict(QUERIES), surface(QUERIES)) < 0.1


@pytest.mark.parametrize("metric", ["auto", "diagonal", "full", "standardized", "euclidean"])
def test_passing_the_choices_back_gives_the_same_model(metric):
    model = quick(metric=metric, n_centers="auto").fit(X, y)
    again = quick(metric=model.metric_, kernel=model.kernel_, n_centers=model.n_centers_).fit(X, y)
    assert_allclose(again.predict(X_TEST), model.predict(X_TEST), rtol=1e-9)
    assert model.centers_.shape == model.spreads_.shape == (model.n_centers_, 7)


def test_a_learned_metric_fades_irrelevant_columns():
    lengths = quick(metric="diagonal", max_iter=200).fit(X, y).metric_
    assert lengths[5:].max() < 0.5 * lengths[:3].min()


@pytest.mark.parametrize("shape", [(7, 5), (7, 12)])
def test_a_matrix_metric_of_any_shape_gives_the_network_that_was_trained(rng, shape):
    model = quick(metric=np.eye(*shape) + 0.1 * rng.random(shape), n_centers=200).fit(X, y)
    assert 1 - model.score(X, y) < min(0.1, 1.5 * model.loss_curve_[-1])


def test_the_seed_alone_fixes_the_result(rng):
    expected, order = quick().fit(X, y).predict(X_TEST), rng.permutation(len(X))
    moved = quick().fit(X[order] * 1e5, y[order] * 1e-7, np.full(len(X), 3.0))
    assert_allclose(moved.predict(X_TEST * 1e5) * 1e7, expected, rtol=1e-7)
    assert rmse(quick(random_state=1).fit(X, y).predict(X_TEST), expected) > 0.01


def test_a_large_fit_is_the_same_on_any_number_of_threads():
    model = GradientRBFRegressor(metric="standardized", max_iter=700, early_stopping=False)
    with threadpool_limits(1):
        one = clone(model).fit(X, y).predict(X_TEST)
    with threadpool_limits(2):
        assert_allclose(model.fit(X, y).predict(X_TEST), one, rtol=1e-6)
    assert rmse(one, Y_TEST) < 1.5


def test_predicted_gradients_equal_finite_differences():
    model = quick().fit(X * np.arange(1, 8), np.column_stack([y, X[:, 0] ** 2]))
    expected = finite_differences(model.predict, X_TEST[:20], 1e-6)
    assert_allclose(model.predict_gradient(X_TEST[:20]), expected, atol=1e-4)


def test_the_loss_curve_has_an_entry_for_each_pass_and_ends_at_the_training_error():
    model = quick(early_stopping=False, n_centers=200).fit(X, y)
    assert model.n_iter_ == len(model.loss_curve_) == 30
    assert model.loss_curve_[-1] < 0.1 * model.loss_curve_[0]
    assert model.loss_curve_[-1] == pytest.approx(1 - model.score(X, y), rel=0.3)


def test_early_stopping_does_not_learn_noise(rng):
    noise = rng.standard_normal(len(X))
    stopped, run_on = (quick(max_iter=100, early_stopping=s).fit(X, noise) for s in (True, False))
    assert stopped.n_iter_ < 50
    assert stopped.predict(X_TEST).std() < 0.5 * run_on.predict(X_TEST).std()


def test_weights_decide_between_rows_that_disagree(rng):
    ignored = np.arange(len(X)) % 4 == 0
    model = quick(max_iter=100).fit(X, y + 50 * ignored, np.where(ignored, 1e-6, 1.0))
    assert rmse(model.predict(X_TEST), Y_TEST) < 2


def test_warm_start_goes_on_from_the_fitted_network():
    model = quick(max_iter=5, warm_start=True, n_centers=200).fit(X, y)
    curve, error = model.loss_curve_, rmse(model.predict(X_TEST), Y_TEST)
    model.set_params(max_iter=40).fit(X, y)
    assert_array_equal(model.loss_curve_[: len(curve)], curve)
    assert model.loss_curve_[len(curve)] < 0.5 * curve[0]
    assert rmse(model.predict(X_TEST), Y_TEST) < min(error, 0.2 * y.std())


@pytest.mark.parametrize(
    ("change", "data"),
    [
        ({"n_centers": 8}, (X, y)),
        ({"kernel": "matern32"}, (X, y)),
        ({}, (X[:, :3], y)),
        ({}, (X, X[:, :2])),
    ],
)
def test_warm_start_refuses_another_problem_and_keeps_the_model(change, data):
    model = quick(max_iter=2, warm_start=True).fit(X, y)
    before = model.predict(X_TEST)
    with pytest.raises(ValueError, match="warm_start"):
        model.set_params(**change).fit(*data)
    assert_array_equal(model.predict(X_TEST), before)


def test_warm_start_refuses_other_classes():
    model = GradientRBFClassifier(max_iter=2, warm_start=True).fit(X, np.where(y > 14, "a", "b"))
    with pytest.raises(ValueError, match="classes"):
        model.fit(X, np.where(y > 14, "a", "c"))
    assert list(model.classes_) == ["a", "b"]


@pytest.mark.parametrize("early_stopping", [True, False])
def test_classifier_is_accurate_and_calibrated_on_raw_columns(early_stopping):
    X, labels = load_wine(return_X_y=True)
    model = GradientRBFClassifier(early_stopping=early_stopping).fit(X[::2], labels[::2])
    assert model.score(X[1::2], labels[1::2]) > 0.92
    assert log_loss(labels[1::2], model.predict_proba(X[1::2])) < 0.25


def test_a_few_units_find_a_few_bumps(rng):
    def bumps(Z):
        shapes = [(2, [-1.5, -1], 1.0), (-1.5, [1.5, 1], 0.7), (1, [-1, 1.8], 0.4)]
        return sum(w * np.exp(-((Z - c) ** 2).sum(axis=1) / s**2) for w, c, s in shapes)

    points, queries = rng.uniform(-3, 3, (2, 500, 2))
    model = GradientRBFRegressor(n_centers=6).fit(points, bumps(points))
    assert rmse(model.predict(queries), bumps(queries)) < 0.03


@pytest.mark.parametrize("seed", range(3))
def test_one_wild_value_among_a_few_rows_is_not_followed(seed):
    X = np.random.default_rng(seed).normal(size=(207, 5))
    y = X[:7, 0] + 30 * (np.arange(7) == 0)
    error = rmse(GradientRBFRegressor().fit(X[:7], y).predict(X[7:]), X[7:, 0])
    assert error < 1.6 * rmse(y.mean(), X[7:, 0])
