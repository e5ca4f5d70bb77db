import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import RBFInterpolator as SciPyInterpolator
from threadpoolctl import threadpool_limits

from sklearn_rbf import Kernel, RBFInterpolator, RegularizedRBF
from sklearn_rbf._compute.point_tree import PointTree
from sklearn_rbf._compute.profiles import PROFILES
from sklearn_rbf._network.cells import widened
from sklearn_rbf._network.patches import PatchNetwork
from tests.helpers import QUERIES, finite_differences, rmse, surface

_rng = np.random.default_rng(2)
X = _rng.random((1200, 2))
NOISE = _rng.standard_normal(1200)
AROUND = 1.4 * _rng.random((300, 2)) - 0.2  # also where the coarse network takes over
PLATE = {"kernel": "thin_plate_spline", "metric": "euclidean"}
LAYOUTS = {
    "scattered": X,
    "grid": np.stack(np.meshgrid(*[np.linspace(0, 1, 35)] * 2), axis=-1).reshape(-1, 2),
    "survey lines": np.c_[np.tile(np.linspace(0, 1, 200), 6), np.linspace(0, 1, 6).repeat(200)],
    "tight clusters": X[:12].repeat(100, axis=0) + 1e-3 * _rng.standard_normal((1200, 2)),
    "a gap": X[np.hypot(*(X - 0.5).T) > 0.3],
    "drill holes": np.c_[X[:10].repeat(120, axis=0), np.tile(np.linspace(0, 1, 120), 10)],
}


def wavy(Z):
    return np.sin(5 * Z[:, 0] + 1) * np.cos(4 * Z[:, -1]) + 0.1 * np.sin(23 * Z.sum(axis=1))


def patched(X, y, weight=None, **parameters):
    kind = RegularizedRBF if "alpha" in parameters else RBFInterpolator
    model = kind(solver="patches", **parameters).fit(X, y, weight)
    assert isinstance(model.network_, PatchNetwork)
    return model


@pytest.mark.parametrize("name", LAYOUTS)
def test_exact_at_the_data_and_as_good_as_one_solve_between(rng, name):
    points = LAYOUTS[name]
    queries = rng.random((1000, points.shape[1]))
    ours, whole = patched(points, wavy(points), **PLATE), SciPyInterpolator(points, wavy(points))
    assert_allclose(ours.predict(points), wavy(points), atol=1e-8)
    assert rmse(ours.predict(queries), wavy(queries)) < 1.15 * rmse(whole(queries), wavy(queries))
    steepest = np.abs(finite_differences(whole, queries)).max()
    assert np.abs(ours.predict_gradient(queries)).max() < 1.5 * steepest


@pytest.mark.parametrize(
    "kernel", [*PROFILES, Kernel(profile=lambda t: np.exp(-(t**1.5)))], ids=str
)
def test_every_kernel_interpolates_and_has_gradients(kernel):
    has_width = not (isinstance(kernel, str) and PROFILES[kernel].power)
    spread = {"gaussian": 0.08, "reflected_sigmoid": 0.3}.get(str(kernel), 0.2)
    Y = np.column_stack([surface(X), X[:, 0] ** 2])[:700]
    model = patched(
        X[:700], Y, kernel=kernel, metric=[1, 1.3], spread=spread if has_width else "auto"
    )
    assert_allclose(model.predict(X[:700]), Y, atol=1e-6)
    assert rmse(model.predict(QUERIES)[:, 0], surface(QUERIES)) < 0.02
    # Short steps miss the Laplacian's kinks, and long ones drown a flat kernel's rounding.
    step = {"laplacian": 1e-8, "reflected_sigmoid": 1e-4}.get(str(kernel), 1e-6)
    expected = finite_differences(model.predict, AROUND, step)
    assert_allclose(model.predict_gradient(AROUND), expected, atol=2e-4, rtol=1e-3)


def test_value_and_gradient_are_continuous_across_patches_and_out_of_the_data():
    model = patched(X, wavy(X), kernel="cubic", metric="euclidean")

    def largest_steps(n):
        line = np.linspace([-0.3, 0.1], [1.3, 0.8], n)
        return [
            np.abs(np.diff(f(line), axis=0)).max() for f in (model.predict, model.predict_gradient)
        ]

    assert_allclose(largest_steps(4000), 4 * np.array(largest_steps(16_000)), rtol=0.1)


@pytest.mark.parametrize("degree", [1, 2])
def test_polynomials_are_reproduced_everywhere(degree):
    def polynomial(Z):
        return 3 + Z @ [2, -1] + (degree - 1) * Z[:, 0] * Z[:, 1]

    model = patched(X, polynomial(X), degree=degree, **PLATE)
    assert_allclose(model.predict(10 * AROUND - 5), polynomial(10 * AROUND - 5), atol=1e-6)
    assert_allclose(model.predict(AROUND), polynomial(AROUND), atol=1e-8)


@pytest.mark.parametrize(
    "embed",
    [
        lambda t: t[:, None],
        lambda t: np.c_[t, np.full(len(t), 7.0)],
        lambda t: np.outer(t, [1, 2, -1]) + 5,
    ],
    ids=["one feature", "a constant column", "an oblique line"],
)
def test_data_on_a_line_are_fitted_along_it(embed):
    t, between = np.linspace(0, 1, 800), QUERIES[:, 0]
    model = patched(embed(t), np.sin(9 * t), **PLATE)
    assert_allclose(model.predict(embed(between)), np.sin(9 * between), atol=1e-5)
    assert_allclose(model.predict(embed(between) + 1e-4), np.sin(9 * between), atol=1e-2)


def test_many_dimensions_stay_exact(rng):
    points = rng.random((700, 9))
    model = patched(points, wavy(points), kernel="matern32", spread=2.0, degree=-1)
    assert_allclose(model.predict(points), wavy(points), atol=1e-8)


@pytest.mark.parametrize(("factor", "offset"), [(1e100, 0), (1e-100, 0), (10, 5e6)])
def test_units_and_row_order_do_not_matter_even_on_a_grid(rng, factor, offset):
    grid = LAYOUTS["grid"]
    expected, moved = patched(grid, wavy(grid), **PLATE).predict(QUERIES), rng.permutation(grid)
    model = patched(moved * factor + offset, wavy(moved), **PLATE)
    assert_allclose(model.predict(QUERIES * factor + offset), expected, atol=1e-8)


def test_threads_and_pickling_change_nothing():
    with threadpool_limits(1):
        expected = patched(X, wavy(X), **PLATE).predict(AROUND)
    with threadpool_limits(2):
        model = pickle.loads(pickle.dumps(patched(X, wavy(X), **PLATE)))
        assert_array_equal(model.predict(AROUND), expected)
    assert model.predict(AROUND[:1]) == pytest.approx(expected[:1])
    assert np.isfinite(model.predict_gradient([[50.0, 50.0]])).all()


def test_a_kernel_too_flat_is_an_error():
    with pytest.raises(ValueError, match="too flat"):
        patched(X, NOISE, kernel="gaussian", spread=100.0)


def test_weighted_smoothing_agrees_with_one_solve(rng):
    y, weight = wavy(X) + 0.05 * NOISE, rng.lognormal(size=len(X))
    whole = SciPyInterpolator(X, y, smoothing=0.01 / weight)(QUERIES)
    ours = patched(X, y, weight, alpha=0.01, **PLATE).predict(QUERIES)
    assert rmse(ours, whole) < 0.15 * rmse(whole, wavy(QUERIES))


def test_heavy_smoothing_averages_more_rows_than_a_patch_holds(rng):
    points, noise = rng.random((40_000, 2)), rng.standard_normal(40_000)
    model = patched(points, surface(points) + noise, kernel="matern52", spread=1.5, alpha=0.5)
    # A patch's own rows would leave a tenth of the noise.
    assert rmse(model.predict(QUERIES), surface(QUERIES)) < 0.05
    assert rmse(model.loo_residuals(), noise) < 0.06
    assert model.loo_residuals().std() > (surface(points) + noise - model.predict(points)).std()
    assert_allclose(model.predict(QUERIES, return_std=True)[1], 1, rtol=0.03)


@pytest.mark.parametrize("smoothing", [{}, {"alpha": 1e-3}])
def test_leave_one_out_equals_refitting_the_patches(smoothing):
    y = wavy(X) + 0.05 * NOISE
    model = patched(X, y, **PLATE, **smoothing)
    cells, units = model.network_.cells, model.network_.units
    Z = model.network_.coarse.layer.input_map(X)
    row_of = np.abs(units.sites[:, None] - Z).sum(axis=2).argmin(axis=1)
    for row in range(6):
        patches = cells.pairs(Z[[row]])[1]
        others = [np.setdiff1d(row_of[units.members[patch]], row) for patch in patches]
        refits = [
            SciPyInterpolator(X[o], y[o], smoothing=smoothing.get("alpha", 0)) for o in others
        ]
        bumps = cells.bumps(Z[[row]], patches)[:, 0]
        blended = np.average([refit(X[[row]])[0] for refit in refits], weights=bumps)
        assert model.loo_residuals()[row] == pytest.approx(y[row] - blended, abs=1e-7)


@pytest.mark.parametrize("parameters", [PLATE, {"kernel": "matern32", "spread": 0.3}])
def test_uncertainty_agrees_with_one_solve(parameters):
    y = wavy(X) + 0.05 * NOISE
    ours = patched(X, y, alpha=1e-3, **parameters)
    whole = RegularizedRBF(alpha=1e-3, solver="direct", **parameters).fit(X, y)
    assert rmse(ours.loo_residuals(), whole.loo_residuals()) < 0.005
    deviations = [model.predict(AROUND, return_std=True)[1] for model in (ours, whole)]
    assert_allclose(*deviations, rtol=0.25)
    assert np.median(np.abs(deviations[0] / deviations[1] - 1)) < 0.04


def test_neighbourhoods_hold_their_regions_and_no_point_twice(rng):
    tree = PointTree.of(np.vstack([LAYOUTS["tight clusters"], X[:300], X[:5].repeat(9, axis=0)]))
    corners = rng.random((40, 1, 2))
    regions = widened(np.concatenate([corners, corners + 0.05], axis=1), 0.2)
    inside = ((tree.points >= regions[:, :1]) & (tree.points <= regions[:, 1:])).all(axis=2)
    assert_array_equal(tree.counts(regions), inside.sum(axis=1))
    for held, members in zip(inside, tree.neighbourhoods(regions, np.full(40, 0.01), 250)):
        assert len(set(members)) == 250
        assert set(np.flatnonzero(held)) <= set(members)


def test_records_refuse_indices_that_lead_nowhere():
    network = patched(X, wavy(X), **PLATE).network_
    with pytest.raises(ValueError, match="site"):
        replace(network.units, members=network.units.members + 1)
    with pytest.raises(ValueError, match="tree"):
        replace(network.cells, child=network.cells.child[::-1])


def test_a_nearly_flat_kernel_is_solved_in_every_patch():
    lines = np.c_[np.tile(np.linspace(0, 1, 500), 20), np.linspace(0, 1, 20).repeat(500)]
    model = patched(lines, wavy(lines), kernel="gaussian", spread=0.12)
    assert_allclose(model.predict(lines), wavy(lines), atol=1e-6)
    assert rmse(model.predict(QUERIES), wavy(QUERIES)) < 0.005
