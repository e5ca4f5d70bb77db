"""Choices, held-out residuals and error bars that aim at unseen groups."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.model_selection import GridSearchCV, GroupKFold, TimeSeriesSplit, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_rbf import (
    KMeansRBFRegressor,
    RBFInterpolator,
    RegularizedRBF,
    load_network,
    save_network,
)
from sklearn_rbf._compute.kernel import Kernel
from sklearn_rbf._data import Rows
from sklearn_rbf._methods.selection.forward import Selection
from sklearn_rbf._network.input_map import InputMap
from sklearn_rbf._network.layer import HiddenLayer
from sklearn_rbf._network.tail import Tail
from sklearn_rbf._output.ridge.equations import gather_equations
from sklearn_rbf._output.ridge.path import RidgePath
from sklearn_rbf._output.ridge.problem import RidgeProblem
from sklearn_rbf._tuning.job import Job
from sklearn_rbf._tuning.losses import SquaredLoss
from tests.helpers import U, estimators_and_solvers, finite_differences, label, rmse, surface

PREDICTORS = [model for model in estimators_and_solvers() if hasattr(model, "predict")]
SMOOTHERS = [
    m for m in PREDICTORS if not isinstance(m, RBFInterpolator) and "solver='p" not in label(m)
]


def batches(seed, n_batches=12, size=15):
    """Two columns name the batch, whose offset says nothing about the next one."""
    rng = np.random.default_rng(seed)
    batch, x = np.arange(n_batches).repeat(size), rng.uniform(-2, 2, n_batches * size)
    tags, offsets = rng.normal(size=(n_batches, 2)), rng.normal(0, 0.7, n_batches)
    X = np.c_[x, tags[batch] + rng.normal(0, 0.02, (len(x), 2))]
    return X, 2 * np.sin(x) + offsets[batch] + rng.normal(0, 0.05, len(x)), batch


@pytest.mark.parametrize("model", SMOOTHERS, ids=label)
def test_choices_aim_at_unseen_groups(model):
    (X, y, batch), (new, truth, _) = batches(0), batches(1, 200, 3)
    if is_regressor(model):
        predicted = clone(model).fit(X, y, groups=batch).predict(new)
        assert rmse(predicted, truth) < 1.35 * rmse(2 * np.sin(new[:, 0]), truth)
    else:
        chances = clone(model).fit(X, y > 0, groups=batch).predict_proba(new)
        accuracy = np.mean(chances.argmax(axis=1) == (truth > 0))
        assert accuracy > 0.8
        assert chances.max(axis=1).mean() == pytest.approx(accuracy, abs=0.08)


def test_bands_cover_unseen_groups():
    (X, y, batch), (new, truth, _) = batches(0, 25, 10), batches(1, 200, 3)
    mean, deviation = RegularizedRBF().fit(X, y, groups=batch).predict(new, return_std=True)
    assert 0.87 < np.mean(np.abs(truth - mean) < 1.96 * deviation) < 0.999


@pytest.mark.parametrize(
    "model",
    [
        RBFInterpolator(kernel="thin_plate_spline", metric="euclidean"),
        RBFInterpolator(kernel="reflected_sigmoid", spread=0.2),
        RegularizedRBF(kernel="matern32", spread=0.4, alpha=0.05, degree=1),
        RegularizedRBF(kernel="cubic", metric="euclidean", alpha=1e3),
    ],
    ids=label,
)
def test_held_out_residuals_equal_refits(model, rng):
    group = rng.permutation(np.repeat(np.arange(6), [1, 2, 2, 5, 10, 20]))
    X, weight = U[:40].copy(), rng.uniform(0.5, 2, 40)
    X[np.flatnonzero(group == 5)[:2]] = X[np.flatnonzero(group == 4)[:2]]  # repeats across groups
    y = np.column_stack([surface(X), X[:, 0]])
    y += 0.1 * rng.normal(size=y.shape) * isinstance(model, RegularizedRBF)
    expected = np.empty(y.shape)
    for held in np.unique(group)[:, None] == group:
        expected[held] = y[held] - clone(model).fit(X, y, weight * ~held).predict(X[held])
    assert_allclose(model.fit(X, y, weight, group).loo_residuals(), expected, atol=1e-6)


def test_every_ridge_form_equals_refits(rng):
    group = rng.permutation(np.repeat(np.arange(5), [1, 3, 3, 13, 40]))
    rows = replace(Rows.of(U, surface(U)[:, None], rng.uniform(0.5, 2, 60)), group=group)
    layer = HiddenLayer(InputMap(np.zeros(2), np.ones(2)), Kernel("gaussian"), U[:8], 0.4)
    H, expected = layer.activations(U), np.empty((60, 1))
    for held in np.unique(group)[:, None] == group:
        refit = Ridge(0.01).fit(H, rows.Y[:, 0], rows.weight * ~held)
        expected[held, 0] = rows.Y[held, 0] - refit.predict(H[held])
    problem = RidgeProblem(gather_equations(rows, layer, Tail.constant()), layer, Tail.constant())
    nested = Selection(rows, Job(SquaredLoss()), np.zeros(1), np.ones(1)).fit_all(layer, 0.01)
    on_path = RidgePath(problem).left_out(rows, np.array([0.01]))(0)
    for left in (problem.solve(0.01).left_out(rows), on_path, next(nested.left_out([8], rows))):
        assert_allclose(left.residuals, expected, atol=1e-8)


def test_patches_leave_out_groups_as_one_solve_does(rng):
    X = rng.random((900, 2))
    y, stripe = surface(3 * X) + rng.normal(0, 0.05, 900), (40 * X[:, 0]).astype(int)
    model = RegularizedRBF(kernel="thin_plate_spline", metric="euclidean", alpha=1e-3)
    ours, whole = (
        model.set_params(solver=name).fit(X, y, groups=stripe).loo_residuals()
        for name in ("patches", "direct")
    )
    assert rmse(ours, whole) < 0.2 * rmse(model.fit(X, y).loo_residuals(), whole)


@pytest.mark.parametrize("model", PREDICTORS, ids=label)
@pytest.mark.parametrize("group", [np.arange(60) < 2, np.arange(60)], ids=["two", "singles"])
def test_extreme_groups_are_learned(model, group):
    y = surface(U) > 0.7 if is_classifier(model) else surface(U)
    fitted = clone(model).fit(U, y, groups=group)
    assert fitted.score(U, y) > (0.7 if group.max() > 1 else -0.01)


def test_labels_row_order_and_splitters_make_no_difference(rng):
    X, y, batch = batches(0, 10, 6)
    expected, order = RegularizedRBF().fit(X, y, groups=batch).predict(X), rng.permutation(60)
    dates = pd.to_datetime("2020-01-01") + pd.to_timedelta(-batch, "D")
    mixed = [own if own % 2 else f"run {own}" for own in batch.tolist()]
    models = [
        *(RegularizedRBF().fit(X, y, groups=own) for own in (dates, mixed, pd.Categorical(batch))),
        RegularizedRBF().fit(X[order], y[order], groups=batch[order]),
        RegularizedRBF(cv=GroupKFold(10)).fit(X, y, groups=batch),
        RegularizedRBF(cv="time").fit(X, y),
    ]
    for model in models:
        assert_allclose(model.predict(X), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("cv", "groups", "message"),
    [
        ("auto", np.zeros(60), "one group"),
        ("auto", np.arange(59), "one label a row"),
        ("auto", np.r_[np.arange(59), np.nan], "no label in row 59"),
        ("auto", ["a", None] * 30, "no label in row 1"),
        ("auto", pd.array(["a", "b", None] * 20, dtype="string"), "no label in row 2"),
        (TimeSeriesSplit(), None, "cv='time'"),
    ],
)
def test_bad_groups_are_named(cv, groups, message):
    with pytest.raises(ValueError, match=message):
        KMeansRBFRegressor(cv=cv).fit(U, surface(U), groups=groups)


def test_groups_are_routed_to_the_estimator_and_the_splitter():
    X, y, batch = batches(0, 9, 6)
    pipeline = make_pipeline(StandardScaler(), RegularizedRBF(kernel="matern32"))
    scaled = StandardScaler().fit_transform(X)
    expected = clone(pipeline[-1]).fit(scaled, y, groups=batch).loo_residuals()
    search = GridSearchCV(pipeline, {"regularizedrbf__degree": [0]}, cv=GroupKFold(3))
    plain = clone(search).fit(X, y, groups=batch).best_estimator_[-1]
    assert_array_equal(plain.loo_residuals(), clone(plain).fit(scaled, y).loo_residuals())
    with sklearn.config_context(enable_metadata_routing=True):
        assert_allclose(
            search.fit(X, y, groups=batch).best_estimator_[-1].loo_residuals(), expected
        )
        scores = cross_validate(pipeline, X, y, cv=GroupKFold(3), params={"groups": batch})
    train, test = next(GroupKFold(3).split(X, y, batch))
    by_hand = clone(pipeline).fit(X[train], y[train], regularizedrbf__groups=batch[train])
    assert scores["test_score"][0] == pytest.approx(by_hand.score(X[test], y[test]))


def unlabelled_batches(rng, n_batches=40):
    """Each batch is a short track with an offset of its own, which no column explains."""
    batch = np.repeat(np.arange(n_batches), 20)
    X = rng.random((n_batches, 5))[batch] + rng.normal(0, 0.003, (len(batch), 5))
    X[:, 0] += 0.05 * rng.random(len(batch))
    y = 3 * X[:, 1] - 2 * X[:, 2] + rng.normal(0, 0.5, n_batches)[batch]
    return X, y + rng.normal(0, 0.02, len(batch)), batch


def test_without_groups_far_queries_get_caution_and_near_ones_detail(rng):
    X, y, batch = unlabelled_batches(rng, 70)
    is_known, is_spare = batch < 30, np.arange(len(y)) % 5 == 0
    train, among = is_known & ~is_spare, is_known & is_spare
    model, line = RegularizedRBF().fit(X[train], y[train]), RidgeCV().fit(X[train], y[train])
    assert rmse(model.predict(X[among]), y[among]) < 0.04
    far, deviation = model.predict(X[~is_known], return_std=True)
    assert rmse(far, y[~is_known]) < 1.15 * rmse(line.predict(X[~is_known]), y[~is_known])
    assert np.mean(np.abs(far - y[~is_known]) < 1.96 * deviation) > 0.87
    assert np.median(model.predict(X[among], return_std=True)[1]) < 0.05

    chosen = {name: getattr(model, f"{name}_") for name in ("kernel", "metric", "spread", "alpha")}
    assert_allclose(RegularizedRBF(**chosen).fit(X[train], y[train]).predict(X[~is_known]), far)

    path = X[0] + np.linspace(0, 0.3, 40)[:, None] * (X[-1] - X[0])  # out through the gate
    assert np.ptp(model.network_.outskirts(path)) > 0.5
    assert_allclose(
        model.predict_gradient(path),
        finite_differences(model.predict, path, 1e-6),
        rtol=1e-3,
        atol=1e-3,
    )


def test_a_forecast_unlike_every_block_turns_cautious(rng):
    """Two inputs that went together come apart."""
    X = lfilter([0.3], [1, -0.9], rng.normal(size=(700, 4)), axis=0)
    X[:500, 1] = X[:500, 0] + 0.1 * X[:500, 1]
    X[500:, 1] = -X[500:, 0]
    y = X[:, 2] + 0.5 * np.sin(X[:, 0] + X[:, 1]) + lfilter([0.02], [1, -0.9], rng.normal(size=700))
    model = RegularizedRBF(cv="time", metric="standardized").fit(X[:500], y[:500])
    line, far = RidgeCV().fit(X[:500], y[:500]), X[500:][np.abs(X[500:, 0]) > 0.8]
    assert rmse(model.predict(X[:500]), y[:500]) < 0.7 * rmse(line.predict(X[:500]), y[:500])
    assert np.median(model.network_.outskirts(far)) > 0.5 > model.network_.outskirts(X[:500]).max()


@pytest.mark.parametrize("kind", [KMeansRBFRegressor, RegularizedRBF])
def test_a_model_of_groups_is_saved_with_its_intervals(kind, tmp_path):
    X, y = U[:60], surface(U[:60])
    model = kind().fit(X, np.exp(y), groups=np.arange(60) % 6)
    save_network(model, path := tmp_path / "model.npz")
    assert_array_equal(load_network(path).predict_interval(X), model.predict_interval(X))
