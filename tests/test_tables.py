"""Tables as they come: categories, gaps and dates."""

import warnings
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils import get_tags

import sklearn_rbf as rbf
from tests.helpers import U, finite_differences, label, public_estimators, rmse, surface

EFFECTS = {"north": 0.0, "south": 2.0, "east": -1.0}


def sales(n_rows, seed, gaps=True):
    rng = np.random.default_rng(seed)
    size, region = rng.random(n_rows), rng.choice(list(EFFECTS), n_rows)
    is_open, is_gap = rng.random(n_rows) < 0.5, gaps & (rng.random(n_rows) < 0.2)
    y = np.where(is_gap, 3, 2 * size) + [EFFECTS[name] for name in region] + is_open
    day = np.datetime64("2024-01-01") + rng.integers(300, size=n_rows)
    size[is_gap] = np.nan
    return pd.DataFrame({"region": region, "size": size, "open": is_open, "day": day}), y


def shops(n_rows, n_levels, seed, effect=1.0):
    """Noise of deviation one, about a mean for each shop."""
    rng, means = np.random.default_rng(seed), np.random.default_rng(99).normal(size=n_levels)
    shop = rng.integers(n_levels, size=n_rows)
    X = pd.DataFrame({"shop": [f"no. {code}" for code in shop], "x": rng.random(n_rows)})
    return X, effect * means[shop] + rng.normal(size=n_rows)


def quick(**parameters):
    return rbf.RegularizedRBF(kernel="matern32", metric="standardized", **parameters)


@cache
def fitted():
    return quick().fit(*sales(80, 0))


@pytest.mark.parametrize("model", public_estimators(), ids=label)
def test_every_estimator_learns_a_mixed_table(model):
    gaps = get_tags(model).input_tags.allow_nan
    assert gaps != isinstance(model, rbf.RBFInterpolator)
    (X, y), (new, truth) = sales(100, 0, gaps), sales(100, 1, gaps)
    if is_classifier(model):
        y, truth = y > 2, truth > 2
    with warnings.catch_warnings(action="error"):
        model.fit(X, y)
        if hasattr(model, "transform"):
            assert model.transform(new).shape == (100, model.n_centers_)
        else:
            assert model.score(new, truth) > 0.8
            assert model.feature_importances_[3] < model.feature_importances_[0]
    assert model.feature_importances_.shape == (4,) == (model.n_features_in_,)


def test_given_lengths_see_one_hot_columns():
    X, y = sales(40, 0)
    flags = OneHotEncoder(sparse_output=False).fit_transform(X[["region"]])
    model, plain = rbf.RegularizedRBF(spread=1.5, alpha=0.1), np.column_stack([flags, X["open"]])
    expected = clone(model).fit(plain, y).predict(plain)
    assert_allclose(model.fit(X[["region", "open"]], y).predict(X[["region", "open"]]), expected)


def test_every_container_gives_one_model():
    X, y = sales(80, 0)
    X = X.drop(columns="day").assign(region=X["region"].where(np.arange(80) % 9 > 0))
    expected, polars = (
        quick().fit(X, y).predict(X),
        pl.DataFrame(
            X.to_dict("list")
            | {"region": X["region"].astype(object).replace({np.nan: None}).tolist()}
        ),
    )
    codes = X.assign(region=X["region"].astype("category").cat.codes.replace(-1, np.nan) * 5)
    for form, categorical in [
        (X.astype({"region": "category"}), "from_dtype"),
        (X.convert_dtypes(), "from_dtype"),
        (X.convert_dtypes().astype(object), "from_dtype"),
        (X.to_numpy().tolist(), "from_dtype"),
        (polars.fill_nan(None), "from_dtype"),
        (polars.cast({"region": pl.Categorical}), "from_dtype"),
        (codes, ["region"]),
        (codes.to_numpy(float), [0]),
        (codes.to_numpy(float), np.array([True, False, False])),
    ]:
        model = quick(categorical_features=categorical).fit(form, y)
        assert_allclose(model.predict(form), expected, atol=1e-9)


def test_a_level_keeps_its_meaning_whatever_its_type_or_code():
    X = pd.DataFrame({"grade": pd.Categorical([1, 2, 10] * 5), "x": U[:15, 0]})
    model = quick().fit(X, U[:15, 0] + np.tile([0, 5, 2], 5))
    others = X["grade"].astype(float), X["grade"].cat.set_categories([10, 7, 2, 1])
    for grade in others:
        assert_array_equal(model.predict(X.assign(grade=grade)), model.predict(X))


def test_ordered_levels_lend_to_their_neighbours():
    names = list("qwertyuiopasdfghjklzxcvbnm")
    X = pd.DataFrame({"grade": pd.Categorical(names, names, ordered=True)})
    model = rbf.RegularizedRBF().fit(X, np.arange(26.0))
    assert np.abs(model.loo_residuals()).mean() < 0.5


def test_new_levels_are_average_and_new_gaps_warn():
    X = sales(3, 1, gaps=False)[0].iloc[[0, 0, 0]].assign(region=list(EFFECTS))
    known = fitted().predict(X)
    with warnings.catch_warnings(action="error"):
        unseen = fitted().predict(X.assign(region="west"))
        fitted().predict(X.assign(size=np.nan))
    assert_allclose(unseen, known.mean(), atol=0.3)
    with pytest.warns(UserWarning, match="columns 'region', 'day', where the training"):
        assert np.isfinite(fitted().predict(X.assign(region=None, day=pd.NaT))).all()
    plain = quick().fit(U, surface(U))
    with pytest.warns(UserWarning, match="column 1, where") as caught:
        filled = plain.predict([[0.3, np.nan]])
    assert caught[0].filename == __file__
    assert_allclose(filled, plain.predict([[0.3, np.median(U[:, 1])]]), atol=0.1)


def test_empty_and_unique_columns_say_nothing():
    (X, y), (new, _) = sales(80, 0), sales(30, 1)
    model = quick().fit(X.assign(blank=np.nan, key=[f"k{i}" for i in range(80)]), y)
    late = new.assign(blank="text at last", key=[f"k{i}" for i in range(70, 100)])
    assert_allclose(model.predict(late), fitted().predict(new), atol=0.02)
    assert not model.feature_importances_[-2:].any()


@pytest.mark.parametrize(
    "model",
    [
        rbf.RBFInterpolator(),
        rbf.RegularizedRBF(spread=0.5),
        rbf.RegularizedRBF(metric=[1, 2]),
        rbf.KMeansRBFRegressor(centers=U[:9]),
    ],
    ids=["interpolant", "spread", "metric", "centers"],
)
def test_where_a_gap_stays_an_error(model):
    X = pd.DataFrame(U, columns=["a", "b"])
    gappy = X.assign(b=X["b"].where(X["a"] > 0.1))
    assert not get_tags(model).input_tags.allow_nan
    with pytest.raises(ValueError, match=r"NaN.*column 'b'"):
        model.fit(gappy, surface(U))
    with pytest.raises(ValueError, match=r"NaN.*column 'b'"):
        model.fit(X, surface(U)).predict(gappy)


@pytest.mark.parametrize("categorical", [None, ["open"], ["colour"], [4], [True], [0.5], "all"])
def test_bad_choices_of_categories_are_named(categorical):
    with pytest.raises(ValueError, match="categorical_features"):
        quick(categorical_features=categorical).fit(*sales(20, 0))


@pytest.mark.parametrize("model", [quick(), rbf.KMeansRBFClassifier(n_centers=9)], ids=label)
def test_order_does_not_matter_and_weights_are_repeats(model, rng):
    X, y = shops(300, 60, 0, effect=3)
    X, weight = X.assign(x=X["x"].where(X["x"] > 0.1)), rng.integers(3, size=300)
    y, order = y > 0 if is_classifier(model) else y, rng.permutation(np.repeat(range(300), weight))
    models = clone(model).fit(X, y, weight), clone(model).fit(X.iloc[order], y[order])
    method = "predict_proba" if is_classifier(model) else "predict"
    assert_allclose(*(getattr(own, method)(X) for own in models), atol=1e-8)
    assert_allclose(*(own.feature_importances_ for own in models), atol=1e-8)


@pytest.mark.parametrize(("n_levels", "effect"), [(300, 0), (200, 2), (30, 2)])
def test_many_levels_are_learned_and_held_out_errors_are_honest(n_levels, effect):
    model = rbf.RegularizedRBF(kernel="gaussian").fit(*shops(700, n_levels, 0, effect))
    new, truth = shops(3000, n_levels, 1, effect)
    error = rmse(model.predict(new), truth)
    assert error < (1.35 if effect else 1.03)
    assert rmse(model.loo_residuals(), 0) > 0.92 * error


def test_a_group_does_not_see_its_own_mean():
    X, y = shops(400, 40, 0, effect=3)
    model = quick().fit(X, y, groups=X["shop"])
    assert rmse(model.loo_residuals(), 0) > 0.9 * y.std()


def test_one_column_of_many_levels_gives_their_means():
    X, y = shops(1500, 50, 0, effect=3)
    means = pd.Series(y).groupby(X["shop"]).transform("mean")
    for model in (rbf.RegularizedRBF(), rbf.KMeansRBFRegressor()):
        assert rmse(model.fit(X[["shop"]], y).predict(X[["shop"]]), means) < 0.2


def test_an_interpolant_meets_rows_that_differ_only_by_level():
    X, y = shops(150, 100, 0)
    X = X.assign(x=X["x"].round()).drop_duplicates()
    assert_allclose(rbf.RBFInterpolator().fit(X, y[X.index]).predict(X), y[X.index], atol=1e-6)


def test_cycles_carry_on_beyond_the_data_and_have_slopes(rng):
    def at(hours):
        return pd.DataFrame({"when": pd.Timestamp("2024-01-01") + pd.to_timedelta(hours, "h")})

    hours, later = rng.uniform(0, 2000, 200), np.linspace(2000, 2100, 50)
    model = rbf.RegularizedRBF().fit(
        at(hours), np.sin(hours * np.pi / 12) + rng.normal(0, 0.1, 200)
    )
    assert rmse(model.predict(at(later)), np.sin(later * np.pi / 12)) < 0.1
    by_hour = finite_differences(lambda h: model.predict(at(h[:, 0])), later[:, None], 1e-2)
    assert_allclose(model.predict_gradient(at(later)) * 3600, by_hour, atol=1e-4)


def test_slopes_are_those_of_the_users_columns():
    X = sales(20, 1)[0]
    slopes = fitted().predict_gradient(X)
    above, below = (fitted().predict(X.assign(size=X["size"] + h)) for h in (1e-3, -1e-3))
    assert slopes.shape == X.shape
    assert not slopes[:, 0].any()
    assert_allclose(slopes[:, 1], (above - below) / 2e-3, atol=1e-4)


def test_flags_share_a_scale_and_choices_can_be_passed_back():
    X, y = sales(80, 0)
    y = y + np.sin(9 * X["size"].fillna(0))
    model = rbf.KMeansRBFRegressor(metric="diagonal").fit(X, y)
    scales = model.metric_[model.network_.encoding.origins == 0]
    assert_allclose(scales, np.full(3, scales[0]))
    names = "centers", "spread", "overlap", "kernel", "metric", "alpha"
    again = rbf.KMeansRBFRegressor(**{name: getattr(model, f"{name}_") for name in names})
    assert_allclose(again.fit(X, y).predict(X), model.predict(X), atol=1e-6)


def test_a_stream_keeps_its_first_encoding():
    X, y = sales(200, 0)
    model = rbf.KMeansRBFRegressor().partial_fit(X[:100], y[:100])
    first = model.feature_importances_
    assert model.partial_fit(X[100:], y[100:]).score(*sales(100, 1)) > 0.9
    assert model.feature_importances_ is not first
    with pytest.warns(UserWarning, match="column 'region' that the first batch lacked"):
        model.partial_fit(X[:5].assign(region="west"), y[:5])


def test_dask_predicts_any_table_and_fits_only_numbers():
    import dask.dataframe as dd

    from sklearn_rbf.dask import fit, predict

    X, y = sales(40, 1)
    frame = dd.from_pandas(X, 2)
    assert_allclose(predict(fitted(), frame).compute(), fitted().predict(X))
    for columns, message in [(["region", "open"], "categories.*region"), (["size"], "gap")]:
        with pytest.raises(ValueError, match=message):
            fit(quick(), frame[columns], y)


def test_importances_are_effects_and_select_columns(rng):
    X = rng.random((150, 4)) * [1, 1e3, 1, 1e-3]
    y = 3 * X[:, 0] + 1e3 * X[:, 3]
    assert_allclose(quick().fit(X, y).feature_importances_, [0.75, 0, 0, 0.25], atol=0.02)
    for selector in (RFE(quick(), n_features_to_select=2), SelectFromModel(quick(), threshold=0.1)):
        assert_array_equal(selector.fit(X, y).get_support(), [True, False, False, True])
    assert not hasattr(quick(), "feature_importances_")
