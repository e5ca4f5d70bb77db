import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.linear_model import Ridge

from sklearn_rbf import OLSRBF, EvolutionaryRBFRegressor
from tests.helpers import QUERIES, U, rmse, surface


def hill_and_spike(X):
    return np.exp(-(X[:, 0] ** 2) / 4) + np.exp(-16 * (X[:, 0] - 1) ** 2)


LINE = np.linspace(-3, 3, 150)[:, None]
NOISY = hill_and_spike(LINE) + 0.01 * np.random.default_rng(0).normal(size=len(LINE))


@pytest.fixture(scope="module")
def evolved():
    return EvolutionaryRBFRegressor(max_centers=5, metric="euclidean").fit(LINE, NOISY)


def test_spreads_of_their_own_beat_forward_selection_with_more_units(evolved):
    forward = OLSRBF(selection="forward", max_centers=7, metric="euclidean").fit(LINE, NOISY)
    errors = [rmse(model.predict(LINE), hill_and_spike(LINE)) for model in (evolved, forward)]
    assert evolved.n_centers_ <= 5
    assert evolved.spreads_.max() > 2 * evolved.spreads_.min()
    assert errors[0] < errors[1]


def test_the_weights_are_those_of_ridge(evolved):
    H = np.exp(-((cdist(LINE, evolved.centers_) / evolved.spreads_) ** 2))
    assert_allclose(
        evolved.predict(LINE), Ridge(evolved.alpha_).fit(H, NOISY).predict(H), atol=1e-7
    )


def test_the_best_fitness_never_rises(evolved):
    assert len(evolved.loss_curve_) == evolved.n_iter_ <= evolved.max_iter
    assert (np.diff(evolved.loss_curve_) <= 0).all()
    assert evolved.loss_curve_[-1] < evolved.loss_curve_[0]


def test_the_seed_and_the_choices_fix_the_model():
    y = surface(U) + 0.05 * np.sin(1e4 * U[:, 0])
    first = EvolutionaryRBFRegressor(max_iter=3).fit(U, y)
    shown = {name: getattr(first, f"{name}_") for name in ("kernel", "metric", "spread", "alpha")}
    again, other = (
        EvolutionaryRBFRegressor(max_iter=3, random_state=seed, **shown).fit(U, y)
        for seed in (0, 1)
    )
    assert_array_equal(again.centers_, first.centers_)
    assert_allclose(again.predict(QUERIES), first.predict(QUERIES), atol=1e-8)
    assert not np.allclose(other.predict(QUERIES), first.predict(QUERIES))


@pytest.mark.parametrize(
    "options", [{"kernel": "thin_plate_spline"}, {"alpha": 0}, {"population_size": 1}]
)
def test_unusual_settings(options):
    model = EvolutionaryRBFRegressor(metric="euclidean", max_iter=3, **options).fit(U, surface(U))
    assert rmse(model.predict(QUERIES), surface(QUERIES)) < 0.05
