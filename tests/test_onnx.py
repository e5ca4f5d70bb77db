"""ONNX Runtime against our own predictions."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import skl2onnx
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import sklearn_rbf as rbf
from sklearn_rbf._compute.profiles import PROFILES
from sklearn_rbf.onnx import to_onnx
from tests.helpers import (
    QUERIES,
    U,
    finite_differences,
    label,
    mixed_table,
    public_estimators,
    surface,
)

FILES = sorted(
    path for path in Path(__file__).parent.glob("fixtures/*/*.npz") if path.stem != "patches"
)
Y = surface(U)
LABELS = np.array(["low", "mid", "hïgh"])[np.digitize(Y, [0.3, 1.1])]
WIDE = np.vstack([U, QUERIES, 5 * QUERIES[:9] - 2])


def run(graph, feed):
    onnx.checker.check_model(graph, full_check=True)
    return onnxruntime.InferenceSession(graph.SerializeToString()).run(None, feed)


def assert_agrees(model, X, feed=None, share=1e-7):
    *labels, values = run(to_onnx(model), feed or {"X": X})
    if is_classifier(model):
        assert_array_equal(labels[0], model.predict(X))
    method = next(
        name for name in ("predict_proba", "predict", "transform") if hasattr(model, name)
    )
    expected = getattr(model, method)(X)
    assert_allclose(values, expected, rtol=0, atol=share * expected.std(), strict=True)


def two_stage(kind=rbf.KMeansRBFRegressor, **parameters):
    return kind(**{"n_centers": 8, "metric": "standardized"} | parameters)


@pytest.mark.parametrize("model", public_estimators(), ids=label)
def test_every_estimator_agrees_on_a_map(model):
    origin = np.array([5e5, 6e6])
    model.fit(origin + 10 * U, LABELS if is_classifier(model) else Y)
    assert_agrees(model, origin + 10 * WIDE)


@pytest.mark.parametrize("kernel", PROFILES)
@pytest.mark.parametrize("n_features", [1, 9])
@pytest.mark.filterwarnings("ignore:.*spread")
def test_every_kernel_agrees_at_and_between_its_centres(kernel, n_features, rng):
    X = rng.normal(size=(300, n_features))
    model = rbf.RegularizedRBF(kernel=kernel, spread=2.0, alpha=1e-3)
    assert_agrees(model.fit(X[:250], np.sin(X[:250, :2])), X)


@pytest.mark.parametrize("kernel", ["matern32", "cubic"])
def test_a_fit_to_slopes_agrees(kernel):
    slopes = finite_differences(lambda X: np.c_[surface(X), X.prod(axis=1)], U[:20])
    model = rbf.RBFInterpolator(kernel=kernel)
    assert_agrees(model.fit(U[:20], np.c_[Y, U.prod(axis=1)][:20], gradients=slopes), WIDE)


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_every_kind_that_a_file_can_hold_agrees(path, rng):
    network = replace(rbf.load_network(path), feature_names=None, encoding=None)
    assert_agrees(network, rng.normal(0.5, 0.5, (200, network.n_features)))


def test_narrow_units_keep_their_digits(rng):
    X = rng.normal(size=(80, 9)) + 1e6 * rng.integers(2, size=(80, 1))
    assert_agrees(rbf.RegularizedRBF(spread=3.0, alpha=0.1).fit(X[:60], Y), X)


def test_flat_units_with_a_cusp_keep_their_digits_at_the_centres(rng):
    X = rng.random((200, 8))
    assert_agrees(
        rbf.RBFInterpolator(kernel="matern12", spread=300.0).fit(X, rng.random(200)), X, share=1e-9
    )


@pytest.mark.parametrize("scale", [1e-100, 1e100])
def test_any_units_agree(scale):
    model = rbf.RBFInterpolator(kernel="thin_plate_spline").fit(scale * U[:, :1], scale * Y)
    assert_agrees(model, scale * WIDE[:, :1])


@pytest.mark.parametrize(
    "model",
    [
        two_stage(normalize=True, kernel="wendland"),
        two_stage(normalize=True, kernel="matern32", spread=0.5),
        two_stage(metric=[[1.0, 0.5], [0.0, 2.0]], fit_intercept=False),
        rbf.GRNNRegressor(spread=0.1),
        rbf.RegularizedRBF(metric="warped", link="log"),
        rbf.GradientRBFRegressor(n_centers=4, max_iter=3, kernel="laplacian"),
        make_pipeline(MinMaxScaler(), two_stage()),
        rbf.TransferRBFRegressor(make_pipeline(StandardScaler(), two_stage()).fit(U, np.exp(Y))),
    ],
    ids=lambda model: type(model).__name__,
)
def test_every_part_agrees_far_from_the_data(model):
    assert_agrees(model.fit(U, np.exp(Y) + U[:, 0]), np.vstack([WIDE, [[300.0, -700.0]]]))


def feed_of(frame):
    frame = frame.assign(sold=(frame.sold - pd.Timestamp(0)).dt.total_seconds())
    return {
        name: frame[[name]].to_numpy(object if name in ("city", "label") else float)
        for name in frame
    }


@pytest.mark.parametrize("kind", [rbf.KMeansRBFRegressor, rbf.KMeansRBFClassifier])
def test_text_dates_gaps_and_new_levels_agree(kind):
    (frame, y), new = mixed_table(300), mixed_table(100, seed=1)[0]
    model = kind(metric="standardized").fit(frame, y > 3 if is_classifier(kind()) else y)
    assert is_classifier(model) or len(model.network_.encoding.dated)
    assert_agrees(model, new, feed_of(new))


@pytest.mark.filterwarnings("ignore:X has gaps")
def test_an_array_with_gaps_and_coded_categories_stays_one_input(rng):
    X = np.c_[U, rng.integers(4, size=60), np.full(60, np.nan)]
    X[:5, 0] = np.nan
    model = two_stage(categorical_features=[2, 3]).fit(X, Y + X[:, 2])
    assert_agrees(model, np.vstack([X, [0.5, np.nan, 9, 1], [0.5, 0.5, np.nan, 1]]))


def test_skl2onnx_takes_a_frame_with_text():
    frame, y = mixed_table(100)
    frame = frame[["size", "city"]].astype({"city": object}).fillna({"city": ""})
    model = make_pipeline(two_stage()).fit(frame, y)
    feed = {name: frame[[name]].to_numpy() for name in frame}
    assert_allclose(run(skl2onnx.to_onnx(model, frame[:1]), feed)[0][:, 0], model.predict(frame))


@pytest.mark.parametrize("labels", [[3, 7], [False, True], [1.0, 4.0], np.array([2, 5], object)])
def test_a_loaded_classifier_keeps_its_labels(labels, tmp_path):
    y = pd.Series(np.asarray(labels)[1 * (Y > 0.7)]).infer_objects()
    rbf.save_network(rbf.PNNClassifier(spread=0.2).fit(U, y), tmp_path / "model.npz")
    assert_agrees(rbf.load_network(tmp_path / "model.npz"), WIDE)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "steps",
    [
        [rbf.RegularizedRBF(spread=1.0, alpha=0.1)],
        [rbf.RBFFeatures(n_centers=8), Ridge()],
        [rbf.RBFFeatures(n_centers=40), rbf.GRNNRegressor(spread=1.0)],
    ],
    ids=["last", "middle", "twice"],
)
def test_skl2onnx_converts_whole_pipelines(steps, dtype):
    model, X = make_pipeline(StandardScaler(), PCA(), *steps).fit(U, Y), WIDE.astype(dtype)
    (values,) = run(skl2onnx.to_onnx(model, X[:1]), {"X": X})
    assert values.dtype == dtype
    assert_allclose(values[:, 0], model.predict(WIDE), atol=1e3 * np.finfo(dtype).resolution)


@pytest.mark.parametrize("y", [LABELS, 4 * (Y > 0.7)], ids=["text", "numbers"])
@pytest.mark.parametrize("last", ["estimator", "network"])
def test_skl2onnx_gives_labels_and_probabilities(y, last):
    model = make_pipeline(PCA(), two_stage(rbf.KMeansRBFClassifier)).fit(U, y)
    if last == "network":
        model = make_pipeline(model[0], model[1].network_)
    graph = skl2onnx.to_onnx(model, U[:1], options={"zipmap": False}, target_opset=15)
    labels, chances = run(graph, {"X": WIDE})
    assert_array_equal(labels, model.predict(WIDE))
    assert_allclose(chances, model.predict_proba(WIDE), atol=1e-9)
    mapped = run(skl2onnx.to_onnx(model, np.float32(U[:1])), {"X": np.float32(U[:1])})[1]
    assert list(mapped[0]) == list(model.classes_)


@pytest.mark.usefixtures("real_patches")
@pytest.mark.parametrize(
    ("model", "message"),
    [
        (rbf.RBFInterpolator(kernel="cubic", metric="euclidean", solver="patches"), "patches"),
        (two_stage(kernel=rbf.Kernel(profile=lambda t: np.exp(-t))), "kernel of your own"),
        (make_pipeline(PCA(), two_stage()), "PCA.*skl2onnx"),
        (rbf.TransferRBFRegressor(surface), "cannot be exported, because its source"),
    ],
    ids=["patches", "kernel", "pipeline", "function"],
)
def test_what_cannot_be_exported_says_why(model, message):
    with pytest.raises(NotFittedError):
        to_onnx(model)
    with pytest.raises(ValueError, match=message):
        to_onnx(model.fit(QUERIES, surface(QUERIES)))
