import numpy as np
from numpy.testing import assert_allclose
from scipy.optimize import nnls
from sklearn.datasets import make_moons
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import log_loss

from sklearn_rbf import AutoRBFClassifier, AutoRBFRegressor
from sklearn_rbf._data import Rows
from sklearn_rbf._methods.blend.shares import Member, blend
from sklearn_rbf._tuning.losses import SquaredLoss
from sklearn_rbf._tuning.validation import HeldOut
from tests.helpers import rmse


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
    models = AutoRBFClassifier(effort=1.0), HistGradientBoostingClassifier(random_state=0)
    ours, theirs = (
        log_loss(y[2000:], m.fit(X[:2000], y[:2000]).predict_proba(X[2000:])) for m in models
    )
    assert ours < theirs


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
