import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import null_space
from sklearn.linear_model import Ridge

from sklearn_rbf import Kernel
from sklearn_rbf._data import Rows
from sklearn_rbf._network.input_map import InputMap
from sklearn_rbf._network.layer import HiddenLayer
from sklearn_rbf._network.tail import Tail
from sklearn_rbf._output.ridge.equations import gather_equations
from sklearn_rbf._output.ridge.path import RidgePath
from sklearn_rbf._output.ridge.problem import Penalty, RidgeProblem
from tests.helpers import QUERIES, rmse, surface


def make_rows(rng, count, noise=0.1):
    X = rng.random((count, 2))
    Y = np.column_stack([surface(X), 50 + X[:, 0] ** 2]) + noise * rng.normal(size=(count, 2))
    return Rows.of(X, Y, rng.uniform(0.5, 4, count))


def make_layer(centers, spread=0.3, kernel="gaussian"):
    return HiddenLayer(InputMap(np.zeros(2), np.ones(2)), Kernel(kernel), centers, spread)


def problem_of(rows, layer, tail, penalty=None, **options):
    return RidgeProblem(gather_equations(rows, layer, tail, **options), layer, tail, penalty)


@pytest.mark.parametrize("damping", [0.0, 0.1, np.inf])
@pytest.mark.parametrize("bias", [True, False])
def test_agrees_with_scikit_learns_ridge(rng, bias, damping):
    rows, layer = make_rows(rng, 80), make_layer(rng.random((12, 2)))
    network = problem_of(rows, layer, Tail.constant(bias), damping=damping).solve(0.1).network
    oracle = Ridge(0.1, fit_intercept=bias).fit(layer.activations(rows.X), rows.Y, rows.weight)
    assert_allclose(network.weights, oracle.coef_.T, rtol=1e-8)
    assert_allclose(network.evaluate(QUERIES), oracle.predict(layer.activations(QUERIES)))


def test_no_penalty_is_the_pseudo_inverse(rng):
    rows, layer = make_rows(rng, 8), make_layer(rng.random((12, 2)))
    network = problem_of(rows, layer, Tail.constant(False)).solve(0.0).network
    assert_allclose(network.weights, np.linalg.pinv(layer.activations(rows.X)) @ rows.Y, rtol=1e-7)


def test_blocks_keep_the_digits_of_a_flat_kernel(rng):
    rows, layer = make_rows(rng, 24_000, noise=0), make_layer(rng.random((40, 2)), spread=1.5)
    A = np.column_stack([np.ones(len(rows)), layer.activations(rows.X)])
    assert np.linalg.cond(A) > 1e10
    exact = rmse(A @ np.linalg.lstsq(A, rows.Y, rcond=1e-13)[0], rows.Y)
    network = problem_of(rows, layer, Tail.constant()).solve(0.0).network
    assert rmse(network.evaluate(rows.X), rows.Y) < 1.5 * exact < 1e-4


def test_merged_equations_are_those_of_all_rows(rng):
    rows, layer, tail = make_rows(rng, 90), make_layer(rng.random((15, 2))), Tail.constant()
    first, *rest = (
        gather_equations(rows.take(part), layer, tail) for part in np.split(np.arange(90), [1, 7])
    )
    merged = RidgeProblem(sum(rest, first), layer, tail).solve(1e-3).network
    whole = problem_of(rows, layer, tail).solve(1e-3).network
    assert_allclose(merged.evaluate(QUERIES), whole.evaluate(QUERIES), atol=1e-10)


def test_a_constrained_penalty_solves_its_normal_equations(rng):
    rows, layer = make_rows(rng, 70), make_layer(rng.random((14, 2)), 1.0, "thin_plate_spline")
    tail, K = Tail.spanning(rows.X, 1), layer.activations(layer.centers)
    penalty = Penalty.of(K, tail.matrix(layer.centers))
    network = problem_of(rows, layer, tail, penalty).solve(0.05).network
    allowed = null_space(tail.matrix(layer.centers).T)
    A = np.hstack([layer.activations(rows.X) @ allowed, tail.matrix(rows.X)])
    damping = np.pad(0.05 * allowed.T @ K @ allowed, (0, 3))
    weighted = A.T * rows.weight
    expected = A @ np.linalg.solve(weighted @ A + damping, weighted @ rows.Y)
    assert_allclose(network.evaluate(rows.X), expected, atol=1e-9)


@pytest.mark.parametrize("smooth", [False, True])
@pytest.mark.parametrize("degree", [-1, 0, 2])
def test_leave_one_out_equals_refits(rng, degree, smooth):
    rows, layer = make_rows(rng, 25), make_layer(rng.random((8, 2)))
    tail = Tail.spanning(rows.X, degree)
    penalty = Penalty.of(layer.activations(layer.centers)) if smooth else None
    others = (rows.take(np.arange(25) != i) for i in range(25))
    networks = [problem_of(part, layer, tail, penalty).solve(0.02).network for part in others]
    refits = np.vstack([network.evaluate(x[None]) for network, x in zip(networks, rows.X)])
    problem = problem_of(rows, layer, tail, penalty)
    assert_allclose(rows.Y - problem.solve(0.02).left_out(rows).residuals, refits, atol=1e-9)
    for precise in (False, True):
        path = RidgePath(problem, precise=precise)
        assert_allclose(
            rows.Y - path.left_out(rows, np.array([1.0, 0.02]))(1).residuals, refits, atol=1e-8
        )


def test_a_tail_with_dependent_terms_is_solved(rng):
    angle = rng.random(60) * 2 * np.pi
    X = np.column_stack([np.cos(angle), np.sin(angle)])  # x**2 + y**2 repeats the bias
    rows, layer = Rows.of(X, surface(X)[:, None], np.ones(60)), make_layer(X[:9])
    tail = Tail.spanning(X, 2)
    A = np.hstack([tail.matrix(X), layer.activations(X)])
    expected = A @ np.linalg.lstsq(A, rows.Y)[0]
    assert_allclose(problem_of(rows, layer, tail).solve(0).network.evaluate(X), expected, atol=1e-8)


@pytest.mark.parametrize("spread", [0.15, 1.0])
def test_compiled_blocks_on_threads_meet_a_row_that_the_sample_missed(rng, spread):
    rows = make_rows(rng, 60_000)
    rows.X[1] = 4.0  # alone under the last unit, and in the second block
    layer = make_layer(np.vstack([rng.random((39, 2)), rows.X[1]]), spread)
    root = np.sqrt(rows.weight)[:, None]
    A = np.column_stack([np.ones(len(rows)), layer.activations(rows.X)])
    stacked = np.vstack([A * root, 1e-6 * np.eye(41)[1:]])
    expected = A @ np.linalg.lstsq(stacked, np.pad(rows.Y * root, ((0, 40), (0, 0))), rcond=0)[0]
    network = problem_of(rows, layer, Tail.constant(), damping=1e-12).solve(1e-12).network
    assert_allclose(network.evaluate(rows.X), expected, atol=1e-6)
