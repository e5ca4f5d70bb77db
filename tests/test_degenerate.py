"""Degenerate data and parameters give either sensible predictions or a clear ValueError."""

import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone, is_classifier

from sklearn_rbf import KMeansRBFRegressor, RBFInterpolator, RegularizedRBF
from sklearn_rbf._compute.profiles import PROFILES
from tests.helpers import estimators_and_solvers, label

pytestmark = pytest.mark.usefixtures("real_patches")

FAULTS = {
    "repeats": lambda X, rng: X[rng.integers(len(X) // 3 + 1, size=len(X))],
    "near repeats": lambda X, rng: (
        X[rng.integers(len(X) // 2 + 1, size=len(X))]
        + 10.0 ** rng.integers(-15, -4) * rng.normal(size=X.shape) * np.abs(X).max(axis=0)
    ),
    "constant column": lambda X, rng: np.column_stack([X, np.full(len(X), 0.1)]),
    "collinear": lambda X, rng: np.column_stack([X, X @ rng.normal(size=X.shape[1])]),
    "wide": lambda X, rng: np.column_stack([X, rng.normal(size=(len(X), len(X) + 2))]),
    "extreme scales": lambda X, rng: X * 10.0 ** rng.integers(-40, 40, X.shape[1]),
    "far clusters": lambda X, rng: (
        X + 10.0 ** rng.integers(2, 9) * X.std(axis=0) * rng.integers(2, size=(len(X), 1))
    ),
    "outlier": lambda X, rng: np.vstack([X[1:], X[0] * 1e7]),
    "few levels": lambda X, rng: (np.median(X, axis=0) < X) * 1.0,
}

CHOICES = {
    "kernel": list(PROFILES),
    "metric": ["euclidean", "standardized", "diagonal", "full", "warped"],
    "spread": [0.01, 1.0, 100.0],
    "overlap": [0.3, 30.0],
    "alpha": [0.0, 1e-9, 1e6],
    "degree": [-1, 0, 1, 2],
    "n_centers": [1, 2, 100],
    "max_centers": [1, 2, 100],
    "centers": ["competitive", "fcm", "random"],
    "selection": ["forward", "newrb"],
    "fit_intercept": [False],
}
# A clear error says what to do.
REMEDY = ("Use ", "use ", "Give ", "Rescale ", "Try ")
EXAMPLES = settings(max_examples=max(1, settings().max_examples // 4))


@st.composite
def tables(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    X = rng.normal(size=(draw(st.sampled_from([25, 60, 8, 3, 2, 1])), draw(st.integers(1, 4))))
    y = np.sin(X[:, 0]) + draw(st.sampled_from([0.1, 0, 3])) * rng.normal(size=len(X))
    for fault in draw(st.lists(st.sampled_from(list(FAULTS)), min_size=1, max_size=3, unique=True)):
        X = FAULTS[fault](X, rng)
    decades = draw(st.sampled_from([0, 1, 12]))
    return (
        X,
        y,
        10.0 ** (rng.uniform(-decades, decades, len(X)) + draw(st.sampled_from([0, -30, 30]))),
    )


def fit_and_predict(model, X, y, weight):
    """Outputs at the rows, and between them."""
    if is_classifier(model):
        y = y > np.median(y)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        model.fit(X, y, sample_weight=weight)
    method = next(m for m in ("predict_proba", "predict", "transform") if hasattr(model, m))
    at_rows, between = (getattr(model, method)(Q) for Q in (X, (X + np.roll(X, 1, axis=0)) / 2))
    assert np.isfinite(at_rows).all()
    assert np.isfinite(between).all()
    if hasattr(model, "predict_gradient"):
        assert np.isfinite(model.predict_gradient(X)).all()
        assert (np.diff(model.predict_interval(X)) >= 0).all()
    return at_rows


@pytest.mark.parametrize("model", estimators_and_solvers(), ids=label)
@EXAMPLES
@given(table=tables())
def test_defaults_cope(model, table):
    X, y, weight = table
    if is_classifier(model) and len(X) == 1:
        return
    outputs = fit_and_predict(clone(model), X, y, weight)
    if hasattr(model, "predict_gradient"):
        error = np.average((outputs - y) ** 2, weights=weight)
        assert error <= 1.5 * np.ptp(y) ** 2 / 2 + 1e-12
    if isinstance(model, RBFInterpolator):
        gaps = (np.abs(X[:, None] - X) / (np.ptp(X, axis=0) + 1e-300)).max(axis=2)
        alone = (gaps < 1e-2).sum(axis=1) == 1
        assert np.abs(outputs - y)[alone].max(initial=0) <= 1e-5 * (np.ptp(y) + 1e-6)


def test_points_that_no_solve_can_tell_apart_are_repeats(rng):
    site, y = np.repeat(np.arange(3.0), 12), rng.normal(size=36)
    with pytest.warns(UserWarning, match="their mean"):
        model = RBFInterpolator().fit((site + 1e-14 * rng.normal(size=36))[:, None], y)
    assert model.predict([[0], [1], [2]]) == pytest.approx(y.reshape(3, 12).mean(axis=1), abs=1e-5)


@pytest.mark.parametrize("model", estimators_and_solvers(), ids=label)
@EXAMPLES
@given(table=tables(), data=st.data())
def test_any_parameters_work_or_are_refused_clearly(model, table, data):
    options = {
        name: st.sampled_from(CHOICES[name]) for name in CHOICES if name in model.get_params()
    }
    model = clone(model).set_params(**data.draw(st.fixed_dictionaries({}, optional=options)))
    try:
        fit_and_predict(model, *table)
    except ValueError as error:
        if isinstance(error, np.linalg.LinAlgError) or not any(w in str(error) for w in REMEDY):
            raise


def test_patches_cope_with_many_columns_that_barely_vary(rng):
    X = np.column_stack([np.arange(60) < 5, 1e-30 * rng.normal(size=(60, 40))])
    model = RegularizedRBF(solver="patches", spread=1.0, alpha=1e-3).fit(X, X[:, 0])
    assert model.predict(X) == pytest.approx(X[:, 0], abs=0.01)


def test_patches_refuse_a_tail_with_more_terms_than_rows(rng):
    X = rng.normal(size=(30, 60))
    with pytest.raises(ValueError, match="1,891 terms"):
        RBFInterpolator(solver="patches", kernel="cubic", degree=2).fit(X, X[:, 0])


def test_rows_that_differ_only_by_rounding_are_repeats():
    X = np.array([[2.04, -2.55], [2.04 + 2e-15, -2.55 + 2e-15]])
    with pytest.warns(UserWarning, match="their mean"):
        assert RBFInterpolator().fit(X, [0, 1]).predict(X) == pytest.approx([0.5, 0.5])


@pytest.mark.parametrize("unit", [1e-100, 1.0, 1e100])
def test_a_constant_is_met_in_any_unit(unit):
    model = KMeansRBFRegressor(fit_intercept=False).fit([[1.0, 2.0]], [50 * unit])
    assert model.predict([[1.0, 2.0]]) / unit == pytest.approx([50], rel=0.01)
