"""The iterative solver, against the dense one and SciPy. Its blocks are shrunk to suit few rows."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import interpolate

from sklearn_rbf import Kernel, RBFInterpolator, RegularizedRBF, RegularizedRBFClassifier
from sklearn_rbf._compute.units import COMPILED_PAIRS, Units
from sklearn_rbf._methods.exact import iterative, solver_choice
from tests.helpers import rmse

X, QUERIES = np.split(np.random.default_rng(0).random((1200, 4)), [700])
NOISE = np.random.default_rng(1).normal(0, 0.05, 1200)


def wavy(Z):
    return np.sin(4 * Z[:, 0] + 3 * Z[:, 1]) * np.cos(3 * Z[:, -1]) + Z[:, -2] ** 2


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    for name, size in {"BLOCK": 50, "NEAR": 120, "FAR": 30}.items():
        monkeypatch.setattr(iterative, name, size)
    monkeypatch.setattr(iterative, "_ROUNDS", ((100, 8), (300, 12), (500, 40)))
    monkeypatch.setattr(solver_choice, "_DIRECT_ROWS", 650)


def test_the_symmetric_product_equals_the_matrix(rng):
    units = Units(Kernel("matern32"), X, 0.5, COMPILED_PAIRS)
    weights = rng.normal(size=(700, 2))
    assert_allclose(units.sum_at_centers(weights), units.activations(X) @ weights, atol=1e-11)


@pytest.mark.parametrize("kernel", ["linear", "thin_plate_spline", "quintic"])
def test_interpolation_agrees_with_scipy(kernel):
    model = RBFInterpolator(kernel=kernel, metric="euclidean").fit(X, wavy(X))
    assert model.solver_ == "iterative"
    expected = interpolate.RBFInterpolator(X, wavy(X), kernel=kernel)(QUERIES)
    assert_allclose(model.predict(QUERIES), expected, atol=1e-7)


@pytest.mark.parametrize("kernel", ["gaussian", "laplacian"])
def test_smoothing_agrees_with_the_dense_solve_and_so_do_its_residuals_nearly(rng, kernel):
    Y = np.c_[wavy(X) + NOISE[:700], 1e6 + 1e3 * X[:, 0], np.ones(700)]
    weight = rng.uniform(0.1, 3, 700)
    ours, dense = (
        RegularizedRBF(kernel=kernel, spread=0.7, alpha=0.01, solver=name).fit(X, Y, weight)
        for name in ("iterative", "direct")
    )
    assert_allclose(ours.predict(QUERIES), dense.predict(QUERIES), rtol=1e-9, atol=1e-7)
    assert_allclose(ours.interpolation_matrix(QUERIES) @ Y, ours.predict(QUERIES), atol=1e-3)
    estimated = pickle.loads(pickle.dumps(ours)).loo_residuals()[:, 0]
    exact = dense.loo_residuals()[:, 0]
    assert rmse(estimated, exact) < 0.2 * exact.std()


def test_a_flat_kernel_on_exact_data_is_as_accurate_as_the_dense_solve():
    fits = (
        RBFInterpolator(spread=1.8, solver=name).fit(X, np.sin(2 * X).sum(1))
        for name in ("auto", "direct")
    )
    ours, dense = (rmse(fit.predict(QUERIES), np.sin(2 * QUERIES).sum(1)) for fit in fits)
    assert ours < 2 * dense < 1e-4


def test_defaults_beyond_the_dense_size_give_honest_bands_and_probabilities(monkeypatch):
    y, later = wavy(X) + NOISE[:700], wavy(QUERIES) + NOISE[700:]
    model = RegularizedRBF().fit(X, y)
    assert (model.solver_, model.n_centers_) == ("iterative", 700)
    low, high = model.predict_interval(QUERIES, 0.9).T
    assert 0.85 < np.mean((low < later) & (later < high)) < 0.95
    given = {"kernel": "matern32", "spread": 1.0, "alpha": 0.1}
    ours, dense = (
        RegularizedRBFClassifier(solver=name, **given).fit(X, y > 0.3).predict_proba(QUERIES)
        for name in ("iterative", "direct")
    )
    assert_allclose(ours, dense, atol=0.02)
    monkeypatch.setattr(solver_choice, "_ITERATIVE_WORK", 1e5)
    assert RegularizedRBF(**given).fit(X, y).solver_ == "capped"


@pytest.mark.parametrize("n_groups", [7, 230])
def test_groups_are_left_out_whole(monkeypatch, rng, n_groups):
    monkeypatch.setattr(iterative, "_PART", 350)
    group = np.arange(700) % n_groups
    sites = rng.random((n_groups, 4))[group] + 0.02 * X
    y = rng.normal(size=n_groups)[group] + NOISE[:700]
    ours, dense = (
        RegularizedRBF(spread=0.2, alpha=0.01, solver=name).fit(sites, y, groups=group)
        for name in ("iterative", "direct")
    )
    assert rmse(ours.loo_residuals(), dense.loo_residuals()) < 0.3 * dense.loo_residuals().std()


@pytest.mark.parametrize(
    ("kernel", "expected"), [("gaussian", "iterative"), ("matern32", "patches")]
)
def test_patches_are_the_default_only_where_they_are_as_accurate(monkeypatch, kernel, expected):
    monkeypatch.setattr(solver_choice, "_DIRECT_ROWS_SPATIAL", 650)
    model = RegularizedRBF(kernel=kernel, spread=0.5, alpha=1e-3).fit(X[:, :3], wavy(X[:, :3]))
    assert model.solver_ == expected


def test_an_interrupt_leaves_the_estimator_as_it_was(monkeypatch):
    def interrupt(loss):
        raise KeyboardInterrupt

    monkeypatch.setattr(iterative, "show_loss", interrupt)
    model = RegularizedRBF(spread=1.0, alpha=0.1).fit(X[:50], wavy(X[:50]))
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, wavy(X))
    assert model.n_centers_ == 50


@pytest.mark.parametrize(
    "given", [{"max_centers": 9}, {"kernel": "reflected_sigmoid"}, {"kernel": "cubic", "degree": 0}]
)
def test_what_it_cannot_solve_is_refused(given):
    with pytest.raises(ValueError, match="needs a definite kernel"):
        RegularizedRBF(solver="iterative", **given).fit(X, wavy(X))


def test_a_long_solve_stops_sooner_at_no_cost_in_error(monkeypatch):
    monkeypatch.setattr(iterative, "_CHEAP_PAIRS", 0)
    monkeypatch.setattr(iterative, "_DEAR_PAIRS", 0)
    ours, dense = (
        RegularizedRBF(spread=0.7, alpha=0.003, solver=name).fit(X, wavy(X) + NOISE[:700])
        for name in ("iterative", "direct")
    )
    gap = rmse(ours.predict(QUERIES), dense.predict(QUERIES))
    assert 1e-6 < gap < 0.1 * rmse(dense.predict(QUERIES), wavy(QUERIES))
