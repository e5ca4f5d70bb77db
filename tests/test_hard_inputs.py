"""Inputs that trip up other RBF tools, on every estimator and solver."""

import pickle
import tracemalloc
import warnings
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier, is_regressor

from sklearn_rbf import OLSRBF, KMeansRBFRegressor, RBFInterpolator
from sklearn_rbf._compute.profiles import PROFILES
from tests.helpers import (
    QUERIES,
    U,
    estimators_and_solvers,
    finite_differences,
    label,
    rmse,
    surface,
)

pytestmark = pytest.mark.usefixtures("real_patches")

ALL = estimators_and_solvers()
REGRESSORS = [model for model in ALL if is_regressor(model)]
CLASSIFIERS = [model for model in ALL if is_classifier(model)]
Y, TRUTH = surface(U), surface(QUERIES)


def over(models, *needed):
    having = [model for model in models if set(needed) <= model.get_params().keys()]
    return pytest.mark.parametrize("model", having, ids=label)


def target(model, y):
    return y > np.median(Y) if is_classifier(model) else y


def fit(model, X=U, y=Y, **arguments):
    return clone(model).fit(X, target(model, y), **arguments)


def outputs(model, X):
    method = next(m for m in ("predict_proba", "predict", "transform") if hasattr(model, m))
    return getattr(model, method)(X)


def error(model, X, truth=TRUTH):
    if is_classifier(model):
        return rmse(model.predict_proba(X)[:, 1], target(model, truth))
    return rmse(model.predict(X), truth)


clean_fit = cache(fit)


def assert_about_as_accurate(model, change):
    clean = error(clean_fit(model), QUERIES)
    slack = 0.08 if is_classifier(model) else 0.02 * TRUTH.std()
    assert error(fit(model, change(U)), change(QUERIES)) < 1.5 * clean + slack


@over(REGRESSORS + CLASSIFIERS)
def test_clean_data_are_learned(model):
    assert error(clean_fit(model), QUERIES) < (0.35 if is_classifier(model) else 0.3 * TRUTH.std())


@over(REGRESSORS + CLASSIFIERS)
@pytest.mark.parametrize(
    "change",
    [
        lambda X: np.column_stack([X, np.full(len(X), 7.3)]),
        lambda X: 10 * X + (5e5, 6e6),
        lambda X: X * (1e4, 1),
    ],
    ids=["constant column", "map offsets", "unscaled columns"],
)
def test_accuracy_survives(model, change):
    assert_about_as_accurate(model, change)


@over(REGRESSORS)
def test_points_on_an_oblique_line(model):
    def line(t):
        return np.column_stack([t, 2 * t + 1])

    fitted = fit(model, line(U[:, 0]), np.sin(3 * U[:, 0]))
    assert rmse(fitted.predict(line(QUERIES[:, 0])), np.sin(3 * QUERIES[:, 0])) < 0.1
    assert np.abs(fitted.predict(line(QUERIES[:, 0]) + np.array([0, 0.02]))).max() < 2


@over(REGRESSORS)
def test_timestamps(model):
    t, y = np.arange(4.0)[:, None], np.array([0, 1, 3, 4.0])
    expected = fit(model, t, y).predict(t + 0.5)
    assert_allclose(fit(model, 1.7e9 + t, y).predict(1.7e9 + t + 0.5), expected, atol=1e-3)


@over(ALL)
@pytest.mark.parametrize("factor", [1e100, 1e-100])
def test_the_scale_of_x_does_not_matter(model, factor):
    scaled = outputs(fit(model, U * factor), QUERIES * factor)
    assert_allclose(scaled, outputs(clean_fit(model), QUERIES), atol=1e-3)


@over(REGRESSORS)
@pytest.mark.parametrize(("factor", "shift"), [(1e100, 0), (1e-100, 0), (1, 1e6)])
def test_predictions_scale_and_shift_with_y(model, factor, shift):
    predicted = fit(model, U, Y * factor + shift).predict(QUERIES)
    assert_allclose((predicted - shift) / factor, clean_fit(model).predict(QUERIES), atol=1e-3)


@over(REGRESSORS)
@pytest.mark.parametrize("n_rows", [60, 1])
def test_constant_y_and_one_sample(model, n_rows):
    assert_allclose(fit(model, U[:n_rows], np.full(n_rows, 4.2)).predict(QUERIES), 4.2)


@over(ALL)
def test_more_centres_than_distinct_rows(model):
    counts = {name: 50 for name in ("n_centers", "max_centers") if name in model.get_params()}
    fitted = fit(clone(model).set_params(**counts), np.tile(U[:6], (5, 1)), np.tile(Y[:6], 5))
    assert np.isfinite(outputs(fitted, QUERIES)).all()
    assert not counts or fitted.n_centers_ <= 6


@over([m for m in REGRESSORS + CLASSIFIERS if not m.get_params().get("normalize")], "spread")
def test_a_spread_that_reaches_no_other_sample(model):
    narrow = clone(model).set_params(spread=1e-4)
    with pytest.warns(UserWarning, match=r"narrow.*Try a spread near 0\.\d"):
        fit(narrow)


@over(REGRESSORS + CLASSIFIERS)
def test_far_queries_are_finite(model):
    assert np.isfinite(outputs(clean_fit(model), QUERIES * 1e4)).all()


@pytest.mark.parametrize("kernel", PROFILES)
@pytest.mark.parametrize("n_queries", [1, 20_000], ids=["numpy", "compiled"])
def test_a_query_whose_square_overflows(kernel, n_queries):
    spread = 0.5 if PROFILES[kernel].has_width else "auto"  # a self-tuned model would level off
    model = KMeansRBFRegressor(kernel=kernel, centers=U, spread=spread, alpha=0.1).fit(U, Y)
    far = np.tile([1e160, 0.5], (n_queries, 1))
    if PROFILES[kernel].decays:
        assert_allclose(model.predict(far), model.intercept_)
        assert_allclose(model.predict_gradient(far), 0, atol=1e-50)
        return
    for method in (model.predict, model.predict_gradient):
        with pytest.raises(ValueError, match=r"Row 0 of X.*1e\+160"):
            method(far)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("factor", [1e149, 1e-149])
def test_extreme_weights_and_y_together(method, factor):
    models = (KMeansRBFRegressor(metric="standardized") for _ in range(2))
    plain, extreme = (getattr(m, method)(U, Y * f, f) for m, f in zip(models, (1.0, factor)))
    assert_allclose(extreme.predict(QUERIES) / factor, plain.predict(QUERIES), atol=1e-4)


@pytest.mark.parametrize("kind", [KMeansRBFRegressor, OLSRBF])
def test_many_outputs_cost_no_square_and_change_nothing(kind):
    few = np.column_stack([Y, U[:, 0] * U[:, 1]])[:30]
    model = kind(spread=0.7, alpha=1e-3, metric="euclidean")
    model.set_params(**{"n_centers" if kind is KMeansRBFRegressor else "max_centers": 8})
    expected = model.fit(U[:30], few).predict(QUERIES)
    tracemalloc.start()
    model.fit(U[:30], np.tile(few, 2000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 4000**2 / 4
    assert_allclose(model.predict(QUERIES), np.tile(expected, 2000), atol=1e-8)


@over(ALL)
def test_every_container_gives_the_float64_result(model):
    X = np.column_stack([(U[:30] * 100).round(), U[:30, 0] > 0.5])
    y = (Y[:30] * 10).round()
    frozen = np.asfortranarray(X)
    frozen.flags.writeable = False
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    nullable = frame.astype({"a": "Int64", "b": "Float32", "c": "boolean"})
    fitted = fit(model, X, y)
    expected = outputs(fitted, X)
    for form in (X.astype(np.float32), X.astype(np.uint8), X.tolist(), frozen):
        assert_allclose(outputs(fitted, form), expected, atol=1e-9)
    for form, kind in (
        (X.astype("f"), "f"),
        (frozen, int),
        (nullable, int),
        (pl.DataFrame(X), "f"),
    ):
        assert_allclose(outputs(fit(model, form, y.astype(kind)), form), expected, atol=1e-9)


def spoiled(values, bad):
    values = np.array(values, dtype=float)
    values.flat[3] = bad
    return values


@over(ALL)
def test_bad_input_is_refused_and_loses_nothing(model):
    frame, y, ones = pd.DataFrame(U, columns=["a", "b"]), target(model, Y), np.ones(len(U))
    fitted = fit(model, frame)
    before = pickle.dumps(fitted)
    wide = np.hstack([U, U])
    bad_fits = [
        (spoiled(wide, np.inf), y, None, "infinity"),
        (wide, y, spoiled(ones, np.nan), "NaN"),
        (wide, y, spoiled(ones, -1), "Negative"),
        (U[:, 0], y, None, "2D array"),
    ]
    if isinstance(model, RBFInterpolator):
        bad_fits += [(spoiled(wide, np.nan), y, None, "NaN.*column 3")]
    if hasattr(model, "predict"):
        bad_fits += [(wide, spoiled(y, np.nan), None, "NaN"), (wide, y[1:], None, "inconsistent")]
    for X, bad_y, weight, message in bad_fits:
        with pytest.raises(ValueError, match=message):
            fitted.fit(X, bad_y, sample_weight=weight)
    assert pickle.dumps(fitted) == before
    for X in (frame[["b", "a"]], frame[["a"]], frame.assign(a=np.inf), frame.assign(a="text")):
        with pytest.raises(ValueError, match=r"feature names|column 'a'"):
            outputs(fitted, X)


@over(ALL)
def test_every_parameter_is_checked(model):
    for name in model.get_params(deep=False):
        with pytest.raises(ValueError, match=name):
            fit(clone(model).set_params(**{name: "nonsense"}))


@over(CLASSIFIERS)
@pytest.mark.parametrize("names", [np.array([1, 2, 3]), np.array(["low", "high", "odd"])])
def test_labels_and_a_class_of_one_row(model, names):
    codes = np.r_[2, Y[1:] > np.median(Y)]
    fitted = clone(model).fit(U, names[codes])
    chances = fitted.predict_proba(QUERIES)
    assert chances.min() >= 0
    assert_allclose(chances.sum(axis=1), 1)
    assert_array_equal(fitted.predict(QUERIES), fitted.classes_[chances.argmax(axis=1)])
    assert_array_equal(fitted.decision_function(QUERIES).argmax(axis=1), chances.argmax(axis=1))
    assert_allclose(fitted.predict_proba(QUERIES[:1]), chances[:1], atol=1e-7)
    assert np.mean(fitted.predict(QUERIES) == names[1 * (np.median(Y) < TRUTH)]) > 0.8


@over(ALL)
def test_a_fit_is_quiet_and_touches_nothing_of_the_callers(model):
    X, y, weight = U.copy(), target(model, Y).copy(), np.ones(len(U))
    state = pickle.dumps(np.random.get_state())  # noqa: NPY002
    with warnings.catch_warnings(action="error"):
        fitted = clone(model).fit(X, y, sample_weight=weight)
    assert pickle.dumps(np.random.get_state()) == state  # noqa: NPY002
    assert_array_equal(X, U)
    assert_array_equal(y, target(model, Y))
    X[:], y[:], weight[:] = 0, 0, 0
    assert_array_equal(outputs(fitted, QUERIES), outputs(clean_fit(model), QUERIES))


@over(ALL)
def test_writing_to_the_shown_arrays_changes_nothing(model):
    fitted = pickle.loads(pickle.dumps(clean_fit(model)))
    before = pickle.dumps(fitted.network_)
    for name, value in vars(fitted).items():
        if name.endswith("_") and isinstance(array := getattr(value, "linear", value), np.ndarray):
            array[...] = 0
    assert pickle.dumps(fitted.network_) == before


@over(REGRESSORS)
def test_gradients_of_several_outputs_are_in_the_users_units(model, rng):
    units = np.array([1e3, 1e-2])
    noisy = np.column_stack([Y, 50 * U[:, 0] * U[:, 1]]) + rng.normal(size=(60, 2)) * (0.02, 0.5)
    fitted, X = fit(model, U * units, noisy), QUERIES[:20] * units
    # Unpenalised weights are large, and their rounding would swamp a small difference.
    step = 1e-3 if model.get_params().get("solver") == "pinv" else 1e-5
    expected = finite_differences(fitted.predict, X, step * units)
    assert_allclose(fitted.predict_gradient(X) * units, expected * units, rtol=2e-3, atol=2e-3)
