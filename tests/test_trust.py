"""Defaults that neither run away just off their data, nor miss what a plainer tool would find."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import interpolate
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import log_loss, recall_score

from sklearn_rbf import (
    AutoRBFRegressor,
    GradientRBFRegressor,
    GRNNRegressor,
    KMeansRBFRegressor,
    RBFInterpolator,
    RegularizedRBF,
    TransferRBFRegressor,
)
from tests.helpers import QUERIES, U, finite_differences, label, public_estimators, rmse, surface

REGRESSORS = [model for model in public_estimators() if is_regressor(model)]
SMOOTHERS = [model for model in REGRESSORS if not isinstance(model, RBFInterpolator)]
LEARNERS = [model for model in SMOOTHERS if not isinstance(model, GRNNRegressor)]
CLASSIFIERS = [model for model in public_estimators() if is_classifier(model)]


def over(models):
    return pytest.mark.parametrize("model", models, ids=label)


def error(predicted, truth):
    return np.linalg.norm(predicted - truth) / np.linalg.norm(truth - truth.mean(axis=0))


@over(REGRESSORS)
def test_far_queries_level_off_smoothly(model, rng):
    y = surface(U) + rng.normal(0, 0.2, 60)
    fitted = clone(model).fit(U, y)
    assert np.abs(fitted.predict(rng.normal(0, 30, (300, 2))) - y.mean()).max() < np.ptp(y)
    around = rng.uniform(-0.3, 1.3, (100, 2))
    expected = finite_differences(fitted.predict, around, 1e-6)
    assert_allclose(fitted.predict_gradient(around), expected, atol=1e-3, rtol=1e-3)


@over(SMOOTHERS)
def test_heavy_tailed_columns(model, rng):
    X = rng.standard_t(1.5, (500, 3))
    y = np.arcsinh(X).sum(axis=1) + rng.normal(0, 0.3, 500)
    assert error(clone(model).fit(X[:80], y[:80]).predict(X[80:]), y[80:]) < 0.8


@over(REGRESSORS)
def test_just_past_a_trend(model, rng):
    x = np.arange(96.0)[:, None]
    y = 20 - 0.3 * x[:, 0] + np.cos(x[:, 0] / 3)
    predicted = clone(model).fit(x[:80], y[:80] + rng.normal(0, 0.2, 80)).predict(x[80:])
    assert np.abs(predicted - y[80:]).max() < 2 * np.abs(y[79] - y[80:]).max()


@over(REGRESSORS)
def test_a_column_that_barely_varied(model, rng):
    fitted = clone(model).fit(
        np.c_[U, rng.normal(20, 1e-6, 60)], surface(U) + rng.normal(0, 0.03, 60)
    )
    assert error(fitted.predict(np.c_[QUERIES, np.full(200, 20.5)]), surface(QUERIES)) < 0.4


@pytest.mark.parametrize("seed", range(4))
def test_transfer_from_ten_rows_stays_in_range(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(0, 0.1, (500, 5)).cumsum(axis=0)  # a process that drifts away
    y = np.tanh(X[:, 0] * X[:, 1]) + rng.normal(0, 0.05, 500)
    source = KMeansRBFRegressor().fit(X[:200], y[:200])
    model = TransferRBFRegressor(source).fit(X[200:250:5], y[200:250:5])
    assert np.abs(model.predict(X[250:])).max() < 3


@pytest.mark.parametrize("kind", [RBFInterpolator, RegularizedRBF])
def test_exact_data_are_still_extrapolated(kind):
    def bowl(X):
        return X[:, 0] ** 2 + X[:, 0] * X[:, 1] - X[:, 1]

    beyond = 1.6 * QUERIES - 0.3
    assert error(kind().fit(U, bowl(U)).predict(beyond), bowl(beyond)) < 0.01


def test_only_a_tuned_width_brings_its_limits_along(rng):
    y, far = 3 * U[:, 0] + 0.3 * surface(U) + rng.normal(0, 0.3, 60), 6 * QUERIES - 3
    tuned = KMeansRBFRegressor().fit(U, y)
    chosen = {
        name: getattr(tuned, f"{name}_") for name in ("n_centers", "spread", "alpha", "metric")
    }
    again = KMeansRBFRegressor(overlap=tuned.overlap_, **chosen).fit(U, y)
    assert_allclose(clone(again).fit(U, y).predict(far), tuned.predict(far))
    plain = KMeansRBFRegressor(overlap=float(tuned.overlap_), **chosen).fit(U, y)
    gaps = np.linalg.norm(
        (far[:, None] - plain.centers_) * plain.network_.layer.input_map.linear, axis=2
    )
    textbook = np.exp(-((gaps / plain.spreads_) ** 2)) @ plain.weights_ + plain.intercept_
    assert_allclose(plain.predict(far), textbook, rtol=1e-6)
    assert np.abs(textbook - tuned.predict(far)).max() > 1


@over(SMOOTHERS)
def test_fine_detail(model, rng):
    x = rng.random((300, 1))
    truth = np.cos(50 * x[:, 0])
    assert error(clone(model).fit(x, truth + rng.normal(0, 0.1, 300)).predict(x), truth) < 0.15


@over(LEARNERS)
def test_one_far_value_in_a_column(model, rng):
    X = rng.normal(size=(450, 2))
    X[0, 1] = -99999
    y = np.sin(X[:, 0]) + np.tanh(2 * X[:, 1])
    fitted = clone(model).fit(X[:150], y[:150] + rng.normal(0, 0.1, 150))
    assert error(fitted.predict(X[150:]), y[150:]) < 0.25


@over(LEARNERS)
def test_a_linear_signal_in_correlated_columns(model, rng):
    factors = rng.normal(size=(350, 8)) * np.geomspace(30, 1, 8)
    X = factors @ rng.normal(size=(8, 80)) + rng.normal(0, 0.01, (350, 80))
    ours, ridge = (
        error(clone(own).fit(X[:50], factors[:50, -1]).predict(X[50:]), factors[50:, -1])
        for own in (model, RidgeCV())
    )
    assert ours < ridge + 0.1


@over([AutoRBFRegressor(), KMeansRBFRegressor(), GradientRBFRegressor()])
def test_a_linear_signal_in_the_difference_of_two_columns(model, rng):
    X = rng.normal(size=(400, 6)) + rng.normal(size=(400, 1))
    y = X[:, 0] + (gap := rng.normal(size=400))
    X[:, 5] = X[:, 4] + 2e-5 * gap
    fitted = clone(model).fit(X[:200], y[:200] + rng.normal(0, 0.1, 200))
    assert error(fitted.predict(X[200:]), y[200:]) < 0.1


@over([RegularizedRBF(), AutoRBFRegressor(), KMeansRBFRegressor()])
def test_a_few_useful_columns_of_many(model, rng):
    X = rng.normal(size=(400, 600))
    y = np.tanh(X[:, 7]) * 2 + X[:, 99] - X[:, 500]
    fitted = clone(model).fit(X[:100], y[:100] + rng.normal(0, 0.3, 100))
    assert error(fitted.predict(X[100:]), y[100:]) < 0.3


@over([RegularizedRBF(), AutoRBFRegressor()])
def test_a_few_columns_of_many_do_as_well_as_alone(model, rng):
    X = rng.normal(size=(700, 150))
    y = X[:, 3] * X[:, 80] + np.sin(2 * X[:, 3]) + X[:, 3] + X[:, 80] - X[:, 149]
    noisy = y[:300] + rng.normal(0, 0.1, 300)
    among, alone = (
        error(clone(model).fit(own[:300], noisy).predict(own[300:]), y[300:])
        for own in (X, X[:, [3, 80, 149]])
    )
    assert among < 1.5 * alone


@over(CLASSIFIERS)
@pytest.mark.parametrize("seed", range(2))
def test_a_class_of_one_row(model, seed):
    middles, y = np.array([[0.0, 0], [9, 0], [4, 9]]), np.repeat([0, 1, 2], [40, 30, 1])
    X = middles[y] + np.random.default_rng(seed).normal(size=(71, 2))
    assert list(clone(model).fit(X, y).predict(middles)) == [0, 1, 2]


@over(CLASSIFIERS)
def test_balanced_weights_find_the_rare_class(model, rng):
    X = rng.normal(size=(2500, 12))
    y = X[:, :4].sum(axis=1) / 2 + rng.logistic(size=2500) > 3
    ours, theirs = (
        recall_score(
            y[500:], own.set_params(class_weight="balanced").fit(X[:500], y[:500]).predict(X[500:])
        )
        for own in (clone(model), LogisticRegression())
    )
    assert ours > 0.6 * theirs


@over(CLASSIFIERS)
def test_labels_that_are_noise_get_even_chances(model, rng):
    X, y = rng.normal(size=(3, 600, 5)), rng.integers(2, size=(3, 600))
    losses = [
        log_loss(b[80:], clone(model).fit(a[:80], b[:80]).predict_proba(a[80:]))
        for a, b in zip(X, y)
    ]
    assert np.mean(losses) < 0.75


@pytest.mark.parametrize(("n_rows", "n_features"), [(3, 2), (4, 2), (9, 3), (200, 2)])
def test_the_interpolator_reproduces_affine_maps(n_rows, n_features, rng):
    X, new = np.split(rng.normal(50, 10, (n_rows + 50, n_features)), [n_rows])
    A = rng.normal(size=(n_features, n_features))
    assert error(RBFInterpolator().fit(X, X @ A + 3).predict(new), new @ A + 3) < 1e-7


def test_the_interpolator_converges_steadily(rng):
    X, new = rng.random((2, 1600, 2))
    errors = [
        error(RBFInterpolator().fit(X[:n], surface(X[:n])).predict(new), surface(new))
        for n in (25, 100, 400, 1600)
    ]
    assert (np.array(errors[1:]) < np.maximum(errors[:-1], 1e-5)).all()


def test_the_interpolator_folds_no_cell_of_a_mesh(rng):
    turn = np.linspace(0, 2 * np.pi, 90, endpoint=False)
    ring = np.c_[np.cos(turn), np.sin(turn)]
    body = ring * (0.4, 0.1)
    moves = np.r_[body @ [[0.9, 0.4], [-0.4, 0.9]] - body + (0.2, 0), 0 * ring]
    slopes = (
        RBFInterpolator()
        .fit(np.r_[body, 3 * ring], moves)
        .predict_gradient(rng.uniform(-2, 2, (2000, 2)))
    )
    assert np.linalg.det(slopes + np.eye(2)).min() > 0


def test_the_interpolator_keeps_the_inside_of_a_solid(rng):
    normal = rng.normal(size=(150, 3))
    normal /= np.linalg.norm(normal, axis=1, keepdims=True)
    skin = normal * (1, 0.7, 1.5)
    X, y = np.r_[skin, skin + 0.005 * normal, skin - 0.005 * normal], np.repeat([0, 1, -1], 150)
    assert (RBFInterpolator().fit(X, y).predict(skin * rng.uniform(0, 0.9, (150, 1))) < 0).all()


@pytest.mark.parametrize("kind", [RBFInterpolator, RegularizedRBF])
def test_outputs_that_nothing_predicts_have_no_vote(kind, rng):
    Y = np.c_[surface(U), rng.normal(0, 1e-3, (60, 20))]
    ours, theirs = kind().fit(U, Y).predict(QUERIES), interpolate.RBFInterpolator(U, Y)(QUERIES)
    assert rmse(ours[:, 0], surface(QUERIES)) < rmse(theirs[:, 0], surface(QUERIES))


@pytest.mark.parametrize("kind", [RBFInterpolator, RegularizedRBF])
def test_drill_holes_are_bridged(kind, rng):
    def grade(X):
        return np.sin(X[:, 2] / 6 + X[:, 0] / 900) + np.cos(X[:, 1] / 700)

    collars = rng.uniform(0, 2000, (30, 2))
    X, new = (
        np.c_[collars.repeat(20, axis=0), np.tile(np.arange(20) * 3.0, 30)],
        rng.random((300, 3)) * (2000, 2000, 57),
    )
    y = grade(X) + rng.normal(0, 0.2, 30).repeat(20) + rng.normal(0, 0.05, 600)
    theirs = interpolate.RBFInterpolator(X, y)(new)
    assert error(kind().fit(X, y).predict(new), grade(new)) < min(
        0.4 * error(theirs, grade(new)), 0.8
    )
