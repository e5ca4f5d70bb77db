import warnings
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVR

from sklearn_rbf._output.robust import epsilon_insensitive, interior_point
from sklearn_rbf._output.robust.epsilon_insensitive import Programme, solve, solve_with_cvxpy
from sklearn_rbf._output.robust.interior_point import solve_by_interior_point
from tests.helpers import surface

each_solver = pytest.mark.parametrize("solver", [solve_with_cvxpy, solve_by_interior_point])


def programme(n_rows=41, n_units=12, C=5.0, epsilon=0.05, fit_intercept=True, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, 2))
    G = rbf_kernel(X, rng.random((n_units, 2)), gamma=6)
    y = surface(X) + rng.normal(0, 0.1, n_rows)
    return Programme(G, y, C * rng.uniform(0.5, 2, n_rows), epsilon, fit_intercept)


def reached(problem, solver):
    p, b = solve(problem, solver)
    return problem.objective(p, problem.y - problem.G @ p - b)


@each_solver
@pytest.mark.parametrize("n_units", [12, 70])
def test_equals_a_linear_svr_on_the_activations(solver, n_units):
    problem = programme(n_units=n_units)
    svr = SVR(kernel="linear", C=1, epsilon=problem.epsilon, tol=1e-9)
    svr.fit(problem.G, problem.y, sample_weight=problem.cost)
    p, b = solve(problem, solver)
    assert np.abs(p).max() > 0.1
    assert_allclose(np.r_[p, b], np.r_[svr.coef_[0], svr.intercept_], atol=2e-4)


@given(
    n_rows=st.integers(2, 60),
    n_units=st.integers(1, 40),
    log_C=st.floats(-4, 5),
    epsilon=st.sampled_from([0.0, 0.01, 0.3]),
    fit_intercept=st.booleans(),
)
def test_the_two_solvers_reach_the_same_objective(n_rows, n_units, log_C, epsilon, fit_intercept):
    problem = programme(n_rows, n_units, 10**log_C, epsilon, fit_intercept)
    ours = reached(problem, solve_by_interior_point)
    assert ours == pytest.approx(reached(problem, solve_with_cvxpy), 1e-6, 1e-12)


@each_solver
@pytest.mark.parametrize("scale", [1e-100, 1e100])
def test_scales_with_y(solver, scale):
    unit = programme()
    scaled = Programme(unit.G, unit.y * scale, unit.cost * scale, unit.epsilon * scale, True)
    assert_allclose(solve(scaled, solver)[0] / scale, solve(unit, solver)[0], atol=1e-7)


@each_solver
def test_a_wrong_row_pulls_the_same_at_any_distance(solver):
    problem = programme()
    wrong = np.arange(len(problem.y)) < 4
    near, far = (solve(replace(problem, y=problem.y + gap * wrong), solver) for gap in (50, 1e12))
    assert_allclose(np.r_[far], np.r_[near], atol=1e-5)


@each_solver
def test_a_wild_row_is_followed_where_that_is_optimal(solver):
    y = np.array([1.0, -1.0, 2.0, 1e5])
    p, _ = solve(Programme(np.eye(4), y, np.full(4, 1e6), 0.0, False), solver)
    assert_allclose(p, y, atol=1e-3)


@pytest.mark.parametrize("C", [1e6, 1e8, 1e10])
def test_flat_units_with_a_huge_cost(C):
    x = np.random.default_rng(0).random((80, 1))
    problem = Programme(rbf_kernel(x, x[:26]), np.sin(9 * x[:, 0]), np.full(80, C), 1e-5, True)
    ours = reached(problem, solve_by_interior_point)
    assert ours == pytest.approx(reached(problem, solve_with_cvxpy), 1e-4)


@each_solver
def test_a_tube_that_holds_every_row_gives_its_middle(solver):
    problem = programme(epsilon=10.0)
    p, b = solve(problem, solver)
    assert not p.any()
    assert b == pytest.approx((problem.y.min() + problem.y.max()) / 2)


@pytest.mark.filterwarnings("error")
def test_an_accepted_gap_needs_no_warning_filter(monkeypatch):
    """Filters belong to the whole process, so threads would leak them."""
    expected = solve(programme(), solve_with_cvxpy)[0]
    monkeypatch.setattr(epsilon_insensitive, "WANTED_GAP", 0.0)
    with monkeypatch.context() as patch:
        patch.delattr(warnings, "filterwarnings")
        assert_allclose(solve(programme(), solve_with_cvxpy)[0], expected, atol=1e-4)


def test_solvers_report_failure(monkeypatch):
    monkeypatch.setattr(interior_point, "_MAX_STEPS", 2)
    monkeypatch.setattr(epsilon_insensitive, "WANTED_GAP", 0.0)
    monkeypatch.setattr(epsilon_insensitive, "ACCEPTED_GAP", 0.0)
    assert solve(programme(), solve_by_interior_point) is None
    assert solve(programme(), solve_with_cvxpy) is None
