from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_friedman1

from sklearn_rbf import Kernel, RBFInterpolator, RegularizedRBF
from sklearn_rbf._data import Rows
from sklearn_rbf._tuning.blocks import local_blocks
from sklearn_rbf._tuning.job import Job
from sklearn_rbf._tuning.kernel_search.block_score import BlockScorer
from sklearn_rbf._tuning.kernel_search.small_design import Kriged, SmallDesign
from sklearn_rbf._tuning.losses import LogLoss, SquaredLoss
from sklearn_rbf._tuning.metric.learned_map import LearnedMap
from sklearn_rbf._tuning.search import Trial, search_scale
from tests.helpers import finite_differences, rmse, surface


@pytest.mark.parametrize("loss", [SquaredLoss(), LogLoss()], ids=["squared", "log"])
@pytest.mark.parametrize("name", ["matern32", "laplacian", "linear"])
@pytest.mark.parametrize("grouped", [False, True])
def test_gradients_of_the_score_equal_finite_differences(rng, loss, name, grouped):
    X = rng.normal(size=(50, 3))
    Y = np.eye(3)[(X + 0.5 * rng.normal(size=X.shape)).argmax(axis=1)]
    Y[:20] = rng.dirichlet(np.ones(3), 20)  # repeated sites
    weight, readings = rng.uniform(0.5, 2, 50), np.r_[rng.uniform(2, 5, 20), np.ones(30)]
    rows = Rows(X, Y, weight, weight[:, None] * Y * (1 - Y), readings, np.full(50, -1))
    if grouped:
        rows = replace(rows, readings=np.ones(50), group=rng.integers(5, size=50))
    scorer = BlockScorer(rows, [slice(0, 22), slice(22, 50)], Job(loss), 0.3, interpolates=False)
    shape = LearnedMap(np.zeros(3))
    for group in ("scales", "ranking", "slopes", "mixing"):
        shape = shape.with_group(group, X)
    shape = shape.updated(**{k: rng.normal(0, 0.2, v.shape) for k, v in shape.groups.items()})

    curves = shape.curves(X)

    def objective(shape, alpha=0.1):
        return scorer(Kernel(name), shape(curves), alpha, 0).objective

    score = scorer(Kernel(name), shape(curves), 0.1, 0)
    for group, gradient in shape.gradients(curves, score.point_gradient).items():
        expected = finite_differences(
            lambda flat, g=group, s=gradient.shape: objective(
                shape.updated(**{g: flat.reshape(s)})
            ),
            shape.groups[group].reshape(1, -1),
            1e-6,
        )
        assert_allclose(gradient.ravel(), expected, rtol=1e-3, atol=1e-3)
    change = (objective(shape, 0.1 * np.exp(1e-5)) - objective(shape, 0.1 * np.exp(-1e-5))) / 2e-5
    assert_allclose(score.log_alpha_gradient, change, rtol=1e-3)


@pytest.mark.parametrize("name", ["matern52", "gaussian"])
def test_gradients_of_a_designs_evidence_equal_finite_differences(rng, name):
    X = rng.random((80, 3))
    design = SmallDesign(
        Rows.of(X, surface(X)[:, None], rng.uniform(1, 2, 80)), 1, is_additive=True
    )

    def at(point):
        return Kriged(design, Kernel(name), design.exact, point.reshape(3, 4))

    point = rng.normal(0, 0.5, 12) - 5 * (np.arange(12) == 7)
    expected = finite_differences(lambda own: at(own).nats, point[None], 1e-5)
    assert_allclose(at(point).gradient.ravel(), np.ravel(expected), rtol=1e-4, atol=1e-5)


def test_irrelevant_columns_fade():
    X, y = make_friedman1(300, noise=0.5, random_state=0)
    scales = RegularizedRBF(metric="diagonal").fit(X, y).metric_
    assert scales[5:].max() < 0.3 * scales[:3].min()


def field(X):
    rng = np.random.default_rng(5)
    waves, phases = rng.normal(0, 6, (X.shape[1], 300)), rng.uniform(0, 7, 300)
    return np.cos(X @ waves + phases).sum(axis=1) / 12


def test_map_coordinates_stay_isotropic_but_drill_holes_do_not(rng):
    strip = rng.random((300, 2)) * (3, 0.5)
    noise = 0.2 * rng.normal(size=300)
    assert RegularizedRBF().fit(strip, field(strip) + noise).metric_ == "euclidean"
    holes = np.column_stack([np.repeat(rng.random((30, 2)), 10, axis=0), rng.random(300) / 20])
    scales = np.abs(RegularizedRBF().fit(holes, field(holes * (0.3, 0.3, 20)) + noise).metric_)
    scales = scales.reshape(3, -1).max(axis=1)
    assert scales[2] > 10 * scales[:2].max()


@pytest.mark.parametrize(
    ("metric", "function"),
    [
        ("full", lambda X: np.sin(2 * X.sum(axis=1))),
        ("auto", lambda X: np.sin(2 * X.sum(axis=1))),
        ("warped", lambda X: np.sin(2 * np.log(X[:, 0] + 0.01)) * X[:, 1]),
    ],
)
def test_richer_maps_win_where_they_fit_and_can_be_passed_back(rng, metric, function):
    X, new = rng.exponential(size=(2, 250, 4))
    y = function(X) + 0.02 * rng.normal(size=250)
    plain, rich = (
        RegularizedRBF(kernel="matern52", metric=m).fit(X, y) for m in ("diagonal", metric)
    )
    assert rmse(rich.predict(new), function(new)) < 0.7 * rmse(plain.predict(new), function(new))
    again = RegularizedRBF(
        kernel="matern52", metric=rich.metric_, spread=rich.spread_, alpha=rich.alpha_
    )
    assert_allclose(again.fit(X, y).predict(new), rich.predict(new), atol=1e-9)
    expected = finite_differences(rich.predict, new[:9], 1e-6)
    assert_allclose(rich.predict_gradient(new[:9]), expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("kind", [RBFInterpolator, RegularizedRBF])
def test_units_reach_from_one_survey_line_to_the_next(rng, kind):
    X, new = np.mgrid[0:1:300j, 0:1:8j].reshape(2, -1).T, rng.random((500, 2))
    assert rmse(kind().fit(X, surface(2 * X)).predict(new), surface(2 * new)) < 0.02


def test_blocks_are_disjoint_compact_and_within_budget(rng):
    Z = rng.random((10_000, 2))
    blocks = local_blocks(Z, 100, 1000)
    assert len(np.unique(np.concatenate(blocks))) == 1000
    assert max(np.ptp(Z[block], axis=0).max() for block in blocks) < 0.35


@pytest.mark.parametrize("best", [0.03, 1.2, 50.0])
def test_the_scale_search_finds_a_minimum(best):
    found = search_scale(lambda s: Trial(np.exp(np.log(s / best) ** 2), s), 1.0).detail
    assert found == pytest.approx(best, rel=0.05)


def test_one_signal_is_found_among_many_outputs_of_noise(rng):
    X, new = rng.random((2, 80, 2))
    model = RegularizedRBF().fit(X, np.column_stack([surface(X), rng.normal(size=(80, 50))]))
    assert rmse(model.predict(new)[:, 0], surface(new)) < 0.01
