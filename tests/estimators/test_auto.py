import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import nnls
from scipy.spatial.distance import cdist
from scipy.special import expit
from scipy.stats import qmc
from sklearn.calibration import calibration_curve
from sklearn.datasets import make_moons
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern
from sklearn.metrics import log_loss

from sklearn_rbf import (
    AutoRBFClassifier,
    AutoRBFRegressor,
    GradientRBFRegressor,
    Kernel,
    RegularizedRBF,
)
from sklearn_rbf._compute.units import Units
from sklearn_rbf._data import Rows
from sklearn_rbf._methods.blend.linear import linear_member
from sklearn_rbf._methods.blend.shares import Member, blend
from sklearn_rbf._output.refined import solve_refined
from sklearn_rbf._tuning.job import Job
from sklearn_rbf._tuning.losses import LogLoss, SquaredLoss
from sklearn_rbf._tuning.validation import HeldOut
from tests.helpers import finite_differences, rmse


def test_it_beats_boosted_trees_on_skewed_columns_with_a_step(rng):
    def function(X):
        return np.sin(np.log(X[:, 0])) * np.log(X[:, 1]) + (X[:, 2] > 1)

    X, new = rng.lognormal(0, 1.5, (2, 600, 5))
    y = function(X) + 0.1 * rng.normal(size=600)
    model, trees = AutoRBFRegressor().fit(X, y), HistGradientBoostingRegressor().fit(X, y)
    assert rmse(model.predict(new), function(new)) < 0.8 * rmse(trees.predict(new), function(new))
    members = np.array([member.predict(new)[:, 0] for member in model.network_.members])
    assert_allclose(model.shares_ @ members, model.predict(new))
    assert len(model.members_) == len(model.shares_)
    assert_allclose(model.shares_.sum(), 1)


def test_the_classifier_is_calibrated_with_a_gradient_trained_member():
    X, y = make_moons(6000, noise=0.35, random_state=0)
    model = AutoRBFClassifier().fit(X[:2000], y[:2000])
    trees = HistGradientBoostingClassifier(random_state=0).fit(X[:2000], y[:2000])
    ours, theirs = (own.predict_proba(X[2000:])[:, 1] for own in (model, trees))
    assert log_loss(y[2000:], ours) < log_loss(y[2000:], theirs)
    assert_allclose(*calibration_curve(y[2000:], ours, n_bins=5, strategy="quantile"), atol=0.05)
    assert "gradient-trained" in model.members_


def test_shares_approach_non_negative_least_squares(rng):
    n, y = 20_000, rng.normal(size=(20_000, 1))
    outputs = [y + noise * rng.normal(size=y.shape) for noise in (0.1, 0.15, 0.2)] + [-y]
    rows = Rows.of(y, y, np.ones(n))
    held = [HeldOut(rows, out, np.arange(n)) for out in outputs]
    held[2] = held[2].within(np.arange(n // 2))
    chosen = blend(
        rows, SquaredLoss(), [Member(str(i), None, own) for i, own in enumerate(held)]
    ).chosen
    assert chosen["members"] == ["0", "1", "2"]
    assert_allclose(chosen["shares"], nnls(np.hstack(outputs[:3]), y[:, 0])[0], atol=0.02)


def power_law(X):
    return X[:, 0] ** 2 / X[:, 1] * np.sqrt(X[:, 2]) * X[:, 3] ** 0.3


def simple_terms(X):
    return np.sin(3 * X[:, 0]) + np.cos(4 * X[:, 1]) + np.sin(2 * X[:, 2] ** 2) + X[:, 3] ** 2 / 4


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("function", [power_law, simple_terms])
def test_small_exact_designs_beat_kriging_and_improve_steadily(rng, function):
    X, new = 0.5 + 1.5 * qmc.Halton(4, seed=0).random(44), rng.uniform(0.5, 2, (500, 4))
    kernel = ConstantKernel() * Matern(np.ones(4), nu=2.5)
    peer = GaussianProcessRegressor(kernel, normalize_y=True).fit(X, function(X))
    models = [AutoRBFRegressor().fit(X[:n], function(X[:n])) for n in range(41, 45)]
    errors = np.array([rmse(model.predict(new), function(new)) for model in models])
    assert errors[-1] < 0.5 * rmse(peer.predict(new), function(new))
    assert (errors[1:] < 2 * errors[:-1] + 1e-4).all()  # below that, rounding decides
    expected = finite_differences(models[-1].predict, new[:5], 1e-4)
    assert_allclose(models[-1].predict_gradient(new[:5]), expected, rtol=1e-3, atol=1e-3)


def test_a_sum_of_simple_terms_is_found_at_every_size(rng):
    X, new = qmc.LatinHypercube(4, seed=0).random(52), rng.random((500, 4))
    y, truth = (np.cos(7 * own - np.arange(4)).sum(axis=1) for own in (X, new))
    for n in range(44, 53):
        assert rmse(AutoRBFRegressor().fit(X[:n], y[:n]).predict(new), truth) < 0.05 * truth.std()


def test_a_dense_design_that_kriging_misses_is_shared_with_other_members(rng):
    def function(X):
        return np.prod(np.abs(4 * X - 2) + np.array([0, 1, 4]), axis=1)

    X, queries = qmc.LatinHypercube(3, seed=0).random(100), rng.random((2000, 3))
    kernel = ConstantKernel() * Matern([1] * 3, (0.1, 100), nu=2.5)
    both = AutoRBFRegressor(), GaussianProcessRegressor(kernel, normalize_y=True)
    ours, peer = (rmse(m.fit(X, function(X)).predict(queries), function(queries)) for m in both)
    assert 0.4 <= both[0].shares_[both[0].members_.index("kriged")] < 1
    assert ours < peer


def test_the_plain_member_for_classes_learns_a_curve_for_each_column(rng):
    X = np.column_stack([rng.lognormal(size=6000), rng.integers(20, size=6000), rng.random(6000)])
    logits = 2 * np.cos(2 * np.log(X[:, 0])) + 2 * (abs(X[:, 1] - 10) < 4) - 3 * X[:, 2]
    Y = np.eye(2)[1 * (rng.logistic(size=6000) < logits)]
    member = linear_member(Rows.of(X[:3000], Y[:3000], np.ones(3000)), Job(LogLoss()), True)
    learned = np.diff(member.network.evaluate(X[3000:]))[:, 0]
    assert log_loss(Y[3000:, 1], expit(learned)) < 1.04 * log_loss(
        Y[3000:, 1], expit(logits[3000:])
    )
    slopes = finite_differences(lambda own: member.network.evaluate(own)[:, 0], X[:5], 1e-6)
    assert_allclose(member.network.gradient(X[:5])[:, 0], slopes, rtol=1e-4, atol=1e-5)


def test_a_skewed_product_gets_a_log_member_that_cannot_run_away(rng):
    X, new = rng.normal(size=(2, 300, 4))
    y = np.exp(X.sum(axis=1) / 2 + 0.1 * rng.normal(size=300))
    model = AutoRBFRegressor().fit(X, y)
    assert any(name.endswith("log") for name in model.members_)
    assert np.median(np.abs(np.log(model.predict(new).clip(1e-3)) - new.sum(axis=1) / 2)) < 0.06
    assert model.predict([[50, 50, 50, 50]]) < 2 * y.max()


def test_the_refined_solve_equals_plain_solves_with_and_without_a_row(rng):
    Z, Y, noise = rng.random((150, 3)), rng.normal(size=(150, 2)), rng.uniform(0.01, 0.1, 150)
    A = np.ones((151, 151))
    A[:150, :150], A[150, 150] = np.exp(-cdist(Z, Z, "sqeuclidean")) + np.diag(noise), 0
    right = np.vstack([Y, [0, 0]])
    weights, bias, precisions = solve_refined(Units(Kernel("gaussian"), Z, 1.0), noise, Y, 40)
    assert_allclose(np.vstack([weights, bias]), np.linalg.solve(A, right), atol=1e-3)
    others = np.delete(np.arange(151), 7)
    left_out = Y[7] - A[7, others] @ np.linalg.solve(A[others][:, others], right[others])
    assert_allclose(weights[7] / precisions[7], left_out, rtol=1e-3)
    assert solve_refined(Units(Kernel("gaussian"), Z, 1.0), 1e-9 * noise, Y, 40) is None


@pytest.mark.parametrize("kind", [AutoRBFRegressor, RegularizedRBF, GradientRBFRegressor])
def test_many_outputs_are_learned_as_well_as_the_few_that_they_mix(rng, kind):
    (X, new), mix = rng.random((2, 120, 2)), rng.normal(size=(3, 60)) * rng.lognormal(0, 3, 60)
    few, expected = (np.sin(own @ [[3, 1, 4], [1, 4, -2]]) for own in (X, new))
    few += 0.05 * rng.normal(size=few.shape)
    models = kind().fit(X, few @ mix), kind().fit(X, few)
    size = (expected @ mix).std(axis=0)
    ours, usual = models[0].predict(new) / size, models[1].predict(new) @ mix / size
    assert rmse(ours, expected @ mix / size) < 1.3 * rmse(usual, expected @ mix / size)
    assert (models[0].predict(new, return_std=True)[1].mean(axis=0) < 0.3 * size).all()
