import os
import pickle

import dask
import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, get_worker
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import sklearn_rbf.dask as rbf_dask
from sklearn_rbf import (
    KMeansRBFClassifier,
    KMeansRBFRegressor,
    RegularizedRBF,
    TransferRBFRegressor,
)
from sklearn_rbf._data import fetched_ranks
from sklearn_rbf._tuning import budget
from tests.helpers import QUERIES, U, surface

GIVEN = KMeansRBFRegressor(centers=U[:20], spread=0.4, alpha=1e-3)


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as running:
        yield running


@pytest.fixture
def client(cluster):
    with Client(cluster) as connected:
        yield connected


@pytest.fixture
def small_sample(monkeypatch):
    """So that a few thousand rows are more than the sample holds."""
    monkeypatch.setattr("sklearn_rbf._tuning.budget.SAMPLED_ROWS", 4000)


def noisy(rng, count):
    X = rng.random((count, 2))
    return X, surface(X) + 0.1 * rng.normal(size=count)


@pytest.mark.usefixtures("small_sample")
@pytest.mark.parametrize(
    "model",
    [
        GIVEN,
        KMeansRBFRegressor(n_centers=25, metric="standardized", alpha=0.1),
        RegularizedRBF(kernel="thin_plate_spline", metric="euclidean", alpha=0.1, max_centers=30),
    ],
)
def test_equals_the_local_fit_with_repeats_weights_and_two_outputs(rng, model):
    X, y = noisy(rng, 9000)
    X, Y, weight = X.round(2), np.column_stack([y, y**2]), rng.integers(0, 3, 9000).astype(float)
    weight[:1000] = 0
    chunks = (1000, 0, 3000, 5000)
    fitted = rbf_dask.fit(model, da.from_array(X, (chunks, 1)), da.from_array(Y, 2500), weight)
    local = clone(model).fit(X, Y, weight)
    assert_allclose(fitted.centers_, local.centers_, atol=1e-12)
    assert_allclose(fitted.predict(QUERIES), local.predict(QUERIES), atol=1e-7)
    assert not hasattr(model, "network_")


@given(seed=st.integers(0, 10**6), levels=st.integers(1, 5))
def test_ranks_from_one_column_at_a_time_are_those_of_a_full_sort(seed, levels):
    rng = np.random.default_rng(seed)
    X, wanted = rng.integers(levels, size=(60, 4)), rng.random(60) < 0.8
    ranks = fetched_ranks(lambda index, start: X[wanted][index, start : start + 2], wanted.sum(), 4)
    assert_array_equal(ranks, np.unique(X[wanted], axis=0, return_inverse=True)[1].ravel())


@pytest.mark.usefixtures("small_sample")
def test_a_capped_fit_is_an_ordinary_estimator(rng, monkeypatch):
    monkeypatch.setattr("sklearn_rbf._methods.exact.solver_choice._WORKER_CENTERS", 40)
    X, y = noisy(rng, 6000)
    model = RegularizedRBF(kernel="gaussian", spread=0.4)
    saved = pickle.dumps(rbf_dask.fit(model, da.from_array(X, 2000), da.from_array(y)))
    assert b"dask" not in saved
    fitted, local = pickle.loads(saved), model.set_params(max_centers=40).fit(X, y)
    assert (fitted.max_centers, fitted.n_centers_) == ("auto", 40)
    std, expected = (each.predict(QUERIES, return_std=True)[1] for each in (fitted, local))
    assert_allclose(std, expected, rtol=0.05)


def test_data_frames_keep_their_columns(rng, client):
    X, y = noisy(rng, 600)
    table = pd.DataFrame({"a": X[:, 0], "b": pd.array(X[:, 1], "Float64"), "y": y})
    frame = dd.from_pandas(table, npartitions=3)
    fitted = rbf_dask.fit(GIVEN, frame[["a", "b"]], frame["y"])
    assert list(fitted.feature_names_in_) == ["a", "b"]
    expected = clone(GIVEN).fit(X, y).predict(X)
    assert_allclose(rbf_dask.predict(fitted, frame[["a", "b"]]).compute(), expected)
    with pytest.raises(ValueError, match="order"):
        rbf_dask.predict(fitted, frame[["b", "a"]])


@pytest.fixture
def table(rng):
    X, y = noisy(rng, 400)
    columns = {"a": X[:, 0], "b": X[:, 1], "y": y, "w": rng.random(400)}
    return pd.DataFrame(columns | {"g": rng.integers(10, size=400)})


def assert_fits_as_locally(table, X, y, weight=None):
    local = clone(GIVEN).fit(table[["a", "b"]], table.y, None if weight is None else table.w)
    assert_allclose(rbf_dask.fit(GIVEN, X, y, weight).weights_, local.weights_, rtol=1e-6)


@pytest.mark.parametrize("method", ["disk", "tasks", "p2p"])
@pytest.mark.parametrize(
    "shuffle",
    [
        lambda frame: frame.set_index("g"),
        lambda frame: frame.sort_values("g").reset_index(drop=True),
        lambda frame: frame.merge(frame[["a"]], on="a", broadcast=False),
    ],
    ids=["set_index", "sort_values", "merge"],
)
def test_a_shuffle_is_refused_until_it_is_persisted(table, shuffle, method, request):
    if method == "p2p":
        request.getfixturevalue("client")
    model = clone(GIVEN).fit(table[["a", "b"]], table.y)
    with dask.config.set({"dataframe.shuffle.method": method}):
        frame = shuffle(dd.from_pandas(table, npartitions=4))
        for X, y in [(frame[["a", "b"]], frame.y), (frame[["a", "b"]].values, frame.y.values)]:
            with pytest.raises(ValueError, match="persist"):
                rbf_dask.fit(GIVEN, X, y)
            with pytest.raises(ValueError, match="persist"):
                rbf_dask.predict(model, X)
        frame = frame.persist()
    X = frame[["a", "b"]]
    assert_fits_as_locally(table, X, frame.y, frame.w)
    assert_allclose(rbf_dask.predict(model, X).compute(), model.predict(X.compute()))


def test_a_shuffled_frame_pairs_when_read_back_from_parquet(table, tmp_path):
    dd.from_pandas(table, npartitions=8).set_index("g").to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path)  # fewer columns are read in fewer partitions
    assert_fits_as_locally(table, frame[["a", "b"]], frame.y, frame.w)


def test_columns_persisted_apart_need_labels_that_tell_rows_apart(table):
    frame = dd.from_pandas(table, npartitions=4)
    assert_fits_as_locally(table, frame[["a", "b"]].persist(), frame.y.persist())
    frame = frame.set_index("g")
    with pytest.raises(ValueError, match="persisted apart"):
        rbf_dask.fit(GIVEN, frame[["a", "b"]].persist(), frame.y.persist())


def test_rows_that_from_pandas_sorted_are_not_paired_with_unsorted_ones(table):
    table = table.sample(frac=1, random_state=0)
    X, y = dd.from_pandas(table[["a", "b"]], 3), dd.from_pandas(table.y, 5)
    assert_fits_as_locally(table, X, y, table.w.sort_index())
    for inputs in [(X, table.y), (X.persist(), table.y), (X, y, table.w), (X, table.y.to_numpy())]:
        with pytest.raises(ValueError, match="from_pandas sort"):
            rbf_dask.fit(GIVEN, *inputs)
    unsorted = dd.from_pandas(table[["a", "b"]], 3, sort=False)
    assert_fits_as_locally(table, unsorted, table.y, table.w.to_numpy())
    assert rbf_dask.fit(GIVEN, unsorted, table[["y", "w"]]).weights_.shape == (20, 2)


def test_a_capped_fit_chooses_the_local_alpha(rng, monkeypatch):
    monkeypatch.setattr(budget, "SAMPLED_ROWS", budget.SCORED_ROWS)
    X, y = noisy(rng, 12_000)
    model = RegularizedRBF(kernel="gaussian", spread=1.5, max_centers=40)
    fitted = rbf_dask.fit(model, da.from_array(X, (3000, 2)), da.from_array(y, 3000))
    assert fitted.alpha_ == pytest.approx(model.fit(X, y).alpha_, rel=1e-3)


def test_predict_takes_wrapped_pipelines_of_text(table):
    X = table[["a"]].assign(colour=np.where(table.b > 0.5, "red", "blue"))
    encoder = make_column_transformer((OneHotEncoder(), ["colour"]), remainder="passthrough")
    pipeline = make_pipeline(encoder, RegularizedRBF(spread=1, alpha=0.1)).fit(X, table.y)
    frame = dd.from_pandas(X, npartitions=4)
    wrappers = FrozenEstimator, TransferRBFRegressor, TransformedTargetRegressor
    for model in (wrap(pipeline).fit(X[:30], table.y[:30]) for wrap in wrappers):
        lazy = rbf_dask.predict(
            model, frame[frame.index.to_series() >= 100]
        )  # the first partition is empty
        assert_allclose(lazy.compute(), model.predict(X[100:]))


def crash_once(block, marker):
    if not marker.exists():
        marker.write_text(get_worker().address)
        os._exit(1)
    return block


def test_survives_losing_a_worker(rng, client, tmp_path):
    X, y = noisy(rng, 2000)
    marker, parts = tmp_path / "crashed", da.from_array(X, (250, 2))
    fatal = parts[1500:].map_blocks(crash_once, marker, meta=parts._meta)
    fitted = rbf_dask.fit(GIVEN, da.concatenate([parts[:1500], fatal]), da.from_array(y, 250))
    assert marker.read_text() not in client.nthreads()
    assert_allclose(fitted.predict(QUERIES), clone(GIVEN).fit(X, y).predict(QUERIES))


def test_grid_search_on_the_joblib_backend(rng, client):
    X, y = noisy(rng, 200)
    search = GridSearchCV(GIVEN, {"spread": [0.1, 0.5]}, cv=2, n_jobs=-1)
    with joblib.parallel_config(backend="dask"):
        scores = search.fit(X, y).cv_results_["mean_test_score"]
    assert_allclose(scores, search.set_params(n_jobs=1).fit(X, y).cv_results_["mean_test_score"])


def test_predict_is_lazy_and_takes_any_model():
    labels, seen = np.where(surface(U) > 0.7, "high", "low"), []
    queries = da.from_array(QUERIES, ((150, 0, 50), 2))
    watched = queries.map_blocks(lambda block: seen.append(1) or block, meta=queries._meta)
    classifier = KMeansRBFClassifier(metric="euclidean").fit(U, labels)
    pipeline = make_pipeline(StandardScaler(), clone(GIVEN)).fit(U, U)
    for model in (classifier, pipeline):
        seen.clear()
        lazy, expected = rbf_dask.predict(model, watched), model.predict(QUERIES)
        assert (lazy.shape, lazy.dtype, seen) == (expected.shape, expected.dtype, [])
        model.fit(U[::-1], labels if model is classifier else U)
        assert_array_equal(lazy.compute(scheduler="sync"), expected, strict=True)
    with pytest.raises(NotFittedError):
        rbf_dask.predict(GIVEN, queries)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"estimator": KMeansRBFClassifier()}, "takes KMeansRBFRegressor or RegularizedRBF"),
        ({"estimator": KMeansRBFRegressor(solver="lms")}, "cannot be split"),
        ({"estimator": KMeansRBFRegressor(alpha=-1)}, "alpha must be"),
        ({"X": da.from_array(np.where(U > 0.99, np.nan, U), 20)}, "NaN"),
        ({"X": da.from_array(U[:, 0])}, "2D"),
        ({"X": da.ones((0, 2)), "y": da.ones(0)}, "X has no rows"),
        ({"y": da.ones(59)}, "X has 60 rows"),
        ({"sample_weight": da.zeros(60)}, "all zero"),
        ({"sample_weight": -da.ones(60)}, "Negative"),
    ],
)
def test_bad_input_is_named(change, message):
    arguments = {"estimator": GIVEN, "X": da.from_array(U, 20), "y": da.from_array(surface(U))}
    with pytest.raises(ValueError, match=message):
        rbf_dask.fit(**arguments | change)
