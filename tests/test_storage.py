import io
import json
import os
import re
import subprocess
import sys
import tracemalloc
import zipfile
from dataclasses import dataclass, fields, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sklearn_rbf as rbf
from sklearn_rbf import load_network, save_network
from sklearn_rbf._network.patches import PatchNetwork
from sklearn_rbf._storage.records import RECORDS, signatures
from tests.helpers import QUERIES, U, mixed_table, surface

FIXTURES = Path(__file__).parent / "fixtures"
Y = surface(U)
WIDE = np.vstack([QUERIES, 5 * QUERIES[:9] - 2])

FILES = {f"{path.parent.name}/{path.stem}": path for path in sorted(FIXTURES.glob("*/*.npz"))}
# These hold no record that the others lack.
_REPEATED = {f"version_2/{name}" for name in ("adapted", "blended_classes", "limits", "patches")}
_DISTINCT = [name for name in FILES if name not in _REPEATED]
every_record = pytest.mark.parametrize("path", [FILES[name] for name in _DISTINCT], ids=_DISTINCT)


def two_stage(**parameters):
    return rbf.KMeansRBFRegressor(n_centers=8, metric="standardized", **parameters)


def reloaded(model, folder):
    save_network(model, folder / "model.npz")
    return load_network(folder / "model.npz")


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "model.npz"
    save_network(rbf.KMeansRBFRegressor(centers=U[:8], spread=0.5, alpha=0.1).fit(U, Y), path)
    return path


def rewrite(path, **changes):
    with np.load(path) as file:
        entries = dict(file) | changes
    np.savez(path, **{name: value for name, value in entries.items() if value is not None})


@pytest.mark.parametrize(
    "model",
    [
        two_stage(normalize=True),
        two_stage(kernel=rbf.Kernel("inverse_multiquadric", exponent=2), fit_intercept=False),
        rbf.RBFInterpolator(kernel="quintic"),
        rbf.AutoRBFRegressor(),
        rbf.RegularizedRBF(kernel="laplacian", metric="warped"),
        rbf.GradientRBFRegressor(n_centers=4, max_iter=3),
        rbf.GRNNRegressor(),
        rbf.TransferRBFRegressor(make_pipeline(StandardScaler(), two_stage()).fit(U + 0.1, U)),
    ],
    ids=lambda model: type(model).__name__,
)
def test_regressors_predict_the_same_bits(model, tmp_path):
    model = clone(model).fit(U, np.column_stack([Y, U[:, 1]]))
    network = reloaded(model, tmp_path)
    assert_array_equal(network.predict(WIDE), model.predict(WIDE), strict=True)
    assert_array_equal(network.gradient(WIDE), model.predict_gradient(WIDE))
    assert_array_equal(network.predict_interval(WIDE, 0.8), model.predict_interval(WIDE, 0.8))


def test_a_mixed_table_gives_the_same_bits_in_another_process(tmp_path):
    frame, y = mixed_table(120)
    model, new = rbf.RegularizedRBF().fit(frame, y), mixed_table(40, seed=1)[0]
    save_network(model, tmp_path / "model.npz")
    new.to_pickle(tmp_path / "new.pkl")
    script = """
import numpy as np, pandas as pd, sklearn_rbf as rbf
network, new = rbf.load_network("model.npz"), pd.read_pickle("new.pkl")
np.save("answers.npy", np.c_[network.predict(new), network.predict_interval(new)])
"""
    path = {"PYTHONPATH": str(Path(rbf.__file__).parent.parent), "OPENBLAS_NUM_THREADS": "1"}
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path, env=os.environ | path)
    expected = np.c_[model.predict(new), model.predict_interval(new)]
    assert_array_equal(np.load(tmp_path / "answers.npy"), expected)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("kind", [rbf.KMeansRBFRegressor, rbf.KMeansRBFClassifier])
def test_a_loaded_network_serves_as_its_estimator(kind, routing, tmp_path):
    frame, weight = pd.DataFrame(U, columns=["a", "b"]), U[:, 0]
    y = np.where(Y > 0.7, "high", "low") if is_classifier(kind()) else Y + U[::-1, 0]
    scaler = StandardScaler().set_output(transform="pandas").fit(frame)
    scaled = scaler.transform(frame)
    model = kind(n_centers=6, metric="euclidean").fit(scaled, y)
    network = reloaded(model, tmp_path)
    assert isinstance(network, rbf.RBFNetwork)
    assert (is_classifier(network), is_regressor(network)) == (
        is_classifier(model),
        is_regressor(model),
    )
    for name in ("classes_", "n_features_in_", "feature_names_in_"):
        assert_array_equal(getattr(network, name, None), getattr(model, name, None))
    with config_context(enable_metadata_routing=routing):
        pipeline = clone(make_pipeline(scaler, network)).fit(frame, y[::-1])
        assert pipeline.score(frame, y) == model.score(scaled, y)
        assert make_pipeline(network).score(scaled, y, sample_weight=weight) == model.score(
            scaled, y, weight
        )
        assert "Network" in pipeline._repr_html_()
        ours, theirs = (
            np.r_[
                permutation_importance(
                    own, scaled, y, n_repeats=2, random_state=0
                ).importances_mean,
                partial_dependence(own, scaled, ["a"], grid_resolution=4).average[0],
                cross_val_score(
                    own if own is network else FrozenEstimator(own), scaled, y, cv=2, params={}
                ),
            ]
            for own in (network, model)
        )
    assert_array_equal(ours, theirs)
    with pytest.raises(ValueError, match="no parameter 'alpha'"):
        network.set_params(alpha=1)
    with pytest.raises(AttributeError, match="cannot assign"):
        setattr(network, fields(network)[-1].name, None)


def test_without_intervals_a_file_holds_no_training_row(tmp_path):
    model = rbf.KMeansRBFRegressor(centers=QUERIES[:9]).fit(U, Y)
    for intervals in (True, False):
        save_network(model, tmp_path / "model.npz", intervals=intervals)
        with np.load(tmp_path / "model.npz") as file:
            tables = [array for array in file.values() if array.shape[1:] == (2,)]
        assert (np.vstack(tables)[:, None] == U).all(axis=2).any() == intervals
    assert_array_equal(load_network(tmp_path / "model.npz").predict(WIDE), model.predict(WIDE))


def test_a_field_that_the_format_lacks_is_not_dropped(saved):
    network = load_network(saved)

    @dataclass(frozen=True, eq=False)
    class TiltedTail(type(network.tail)):
        tilt: float = 1.0

    with pytest.raises(ValueError, match="cannot hold in full"):
        save_network(replace(network, tail=TiltedTail(**vars(network.tail))), saved)


def test_patches_predict_the_same_bits(tmp_path, rng):
    X = rng.random((600, 2))
    model = rbf.RBFInterpolator(kernel="cubic", metric="euclidean", solver="patches")
    network = reloaded(model.fit(X, surface(X)), tmp_path)
    assert isinstance(network, PatchNetwork)
    assert_array_equal(network.predict(WIDE), model.predict(WIDE))
    assert_array_equal(network.gradient(WIDE), model.predict_gradient(WIDE))


@pytest.mark.parametrize(
    "labels",
    [
        np.array([3, 7, 11]),
        np.array([False, True, True]),
        np.array(["é", "$a$", '"']),
        np.array(["1", "None", "x\0"], dtype=object),
    ],
    ids=lambda labels: labels.dtype.kind,
)
def test_classifiers_keep_their_labels(labels, tmp_path):
    y = labels[(3 * U[:, 0]).astype(int)]
    model = make_pipeline(StandardScaler(), rbf.PNNClassifier()).fit(U, y)
    network = reloaded(model, tmp_path)
    assert_array_equal(network.predict(QUERIES), model.predict(QUERIES), strict=True)
    assert_allclose(network.predict_proba(QUERIES), model.predict_proba(QUERIES), atol=1e-12)


def test_a_loaded_network_checks_columns_and_serves_as_a_source(tmp_path):
    frame = pd.DataFrame(U, columns=["température", "a.b/c"])
    model = two_stage().fit(frame, Y)
    network = reloaded(model.network_, tmp_path)
    with pytest.raises(ValueError, match="same order"):
        network.predict(frame.iloc[:, ::-1])
    fits = [rbf.TransferRBFRegressor(s).fit(frame[:15], Y[:15] + 1) for s in (model, network)]
    assert_array_equal(fits[0].predict(frame), fits[1].predict(frame))


@pytest.mark.parametrize("path", FILES.values(), ids=FILES)
def test_files_of_every_version_still_load(path):
    """These files stand for those that users hold, so they are never written again."""
    expected = json.loads((path.parent / "expected.json").read_text(encoding="utf-8"))
    network, case = load_network(path), expected[path.stem]
    X = case.get("queries", expected["queries"])
    X = pd.DataFrame(X, columns=case["columns"]) if "columns" in case else np.array(X)
    if "labels" in case:
        assert network.predict(X).tolist() == case["labels"]
    values = network.predict_proba(X) if "labels" in case else network.predict(X)
    assert_allclose(values, case["values"], rtol=1e-8, atol=1e-10)
    if "intervals" in case:
        assert_allclose(network.predict_interval(X), case["intervals"], rtol=1e-6)


@pytest.mark.parametrize("names", [_DISTINCT, [name for name in FILES if "version_2" in name]])
def test_the_fixtures_hold_every_kind_of_record(names):
    trees = " ".join(str(np.load(FILES[name])["network"]) for name in names)
    assert set(re.findall(r'"kind": "(\w+)"', trees)) - {"bounded"} == {
        *RECORDS,
        "array",
        "objects",
    }


def test_no_field_is_left_out_of_the_format():
    for record in RECORDS.values():
        if record.cls is not rbf.Kernel:  # the rest of its fields describe code
            assert list(signatures(record.cls)) == [field.name for field in fields(record.cls)]
            assert all(isinstance(own, str) for own in signatures(record.cls).values())


def test_damaged_files_are_refused_or_unharmed(saved):
    whole, expected = saved.read_bytes(), load_network(saved).predict(U)
    for length in (0, 3, len(whole) // 2, len(whole) - 1):
        saved.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="cut off"):
            load_network(saved)
    for place in range(0, len(whole), 97):
        saved.write_bytes(whole[:place] + bytes([whole[place] ^ 0xFF]) + whole[place + 1 :])
        try:
            network = load_network(saved)
        except ValueError:
            continue
        assert_array_equal(network.predict(U), expected)


def assert_refused_or_unharmed(path, original):
    try:
        network = load_network(path)
    except ValueError:
        return
    X = np.resize(WIDE, (20, original.n_features))
    assert_array_equal(network.evaluate(X), original.evaluate(X))


@every_record
@given(data=st.data())
def test_changed_bytes_are_refused_or_harmless(path, tmp_path, data):
    content = bytearray(path.read_bytes())
    headers = [found.start() for found in re.finditer(b"PK|NUMPY", content)]
    near_a_header = st.builds(int.__add__, st.sampled_from(headers), st.integers(0, 80))
    places = st.lists(near_a_header | st.integers(0, len(content)), min_size=1, max_size=3)
    for place in data.draw(places):
        content[place % len(content)] ^= data.draw(st.integers(1, 255))
    (tmp_path / "model.npz").write_bytes(content)
    assert_refused_or_unharmed(tmp_path / "model.npz", load_network(path))


@every_record
@given(data=st.data())
def test_reshaped_arrays_are_refused_or_harmless(path, tmp_path, data):
    copy, network = tmp_path / "model.npz", load_network(path)
    save_network(network, copy)
    with np.load(copy) as file:
        array = file[name := data.draw(st.sampled_from(file.files))]
    lengths = st.sampled_from([0, 1, 2, *array.shape, *(length + 1 for length in array.shape)])
    rewrite(copy, **{name: np.resize(array, data.draw(st.lists(lengths, max_size=3)))})
    assert_refused_or_unharmed(copy, network)


def with_last(array, value):
    changed = array.astype(np.result_type(array, value))
    changed.flat[-1] = value
    return changed


@every_record
@pytest.mark.parametrize(
    ("names", "change"),
    [
        ("", lambda array: array[:-1]),
        ("", lambda array: array[..., None, None]),
        ("", lambda array: with_last(array, np.nan)),
        ("weights|centers|members|child", lambda array: with_last(array, np.inf)),
        ("weights|centers|members|child", lambda array: array.astype(np.float32)),
        ("spreads|mass|radii|margin|factor", lambda array: with_last(array, 0)),
        (r"warp\.slopes|members$|child|noise|scale$", lambda array: with_last(array, -1)),
        (r"members$|child", lambda array: with_last(array, 10**6)),
        ("nodes|boxes|core", lambda array: np.flip(array, 1 - (array.shape == (2, 2)))),
    ],
    ids=["short", "deep", "nan", "inf", "float32", "zero", "negative", "beyond", "reversed"],
)
def test_each_wrong_array_is_refused_before_anything_runs(path, names, change, tmp_path):
    copy = tmp_path / "model.npz"
    with np.load(path) as file:
        arrays = {name: file[name] for name in file if "." in name and file[name].size}
    for name in arrays:
        if re.search(f"({names})[^.]*$", name):
            copy.write_bytes(path.read_bytes())
            rewrite(copy, **{name: change(arrays[name])})
            with pytest.raises(ValueError, match="damaged"):
                load_network(copy)


@pytest.mark.parametrize(
    ("name", "field", "value"),
    [
        ("patches", "spreads", "0"),
        ("patches", "spreads", "[1.0]"),
        ("patches", "margin", "NaN"),
        ("patches", "degree", "1000000000"),
        ("polynomial_tail", "degree", "1"),
        ("polynomial_tail", "flat_output", "true"),
        ("polynomial_tail", "exponent", '"2"'),
        ("three_classes", "floor", "-1"),
        ("two_classes", "feature_names", '["a"]'),
    ],
)
def test_wrong_scalars_are_refused(name, field, value, tmp_path):
    path = tmp_path / "model.npz"
    path.write_bytes((FIXTURES / "version_1" / f"{name}.npz").read_bytes())
    with np.load(path) as file:
        tree = str(file["network"])
    rewrite(path, network=re.sub(f'"{field}": [\\w.+-]+', f'"{field}": {value}', tree))
    with pytest.raises(ValueError, match="damaged"):
        load_network(path)


@pytest.mark.parametrize(
    ("name", "shape", "size", "compression"),
    [
        ("network.weights", (2**27, 1), 64, zipfile.ZIP_STORED),
        ("network.weights", (2**20, 1), 2**23, zipfile.ZIP_DEFLATED),
        ("unnamed", (2**20, 1), 2**23, zipfile.ZIP_STORED),
    ],
    ids=["declared", "compressed", "unnamed"],
)
def test_large_entries_are_refused_unread(saved, name, shape, size, compression):
    header = io.BytesIO()
    description = {"descr": "<f8", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(header, description)
    rewrite(saved, **{name: None})
    with zipfile.ZipFile(saved, "a", compression) as archive:
        archive.writestr(f"{name}.npy", header.getvalue() + bytes(size))
    tracemalloc.start()
    with pytest.raises(ValueError, match="damaged"):
        load_network(saved)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6


def test_a_warp_may_level_off(tmp_path):
    network = load_network(FIXTURES / "version_1" / "warped.npz")
    network.layer.input_map.warp.slopes[:, [0, -1]] = 0
    assert_array_equal(reloaded(network, tmp_path).evaluate(WIDE), network.evaluate(WIDE))


def test_a_missing_folder_is_named(saved):
    path = saved.parent / "missing" / "model.npz"
    with pytest.raises(FileNotFoundError) as caught:
        save_network(load_network(saved), path)
    assert caught.value.filename == str(path)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 3}, "version 3, which is newer.*Upgrade"),
        ({"format": None}, "not a network file"),
        ({"extra": np.array([{}], dtype=object)}, "not a network file"),
        ({"network": '{"kind": "spline"}'}, "damaged"),
        ({"network": "3"}, "damaged"),
        ({"network.weights": None}, "damaged"),
        ({"network.weights": np.ones((3, 1))}, "damaged"),
    ],
    ids=["newer", "foreign", "pickle", "unknown", "no network", "missing", "misshapen"],
)
def test_wrong_files_get_clear_errors(saved, changes, message):
    rewrite(saved, **changes)
    with pytest.raises(ValueError, match=message):
        load_network(saved)


def test_what_cannot_be_saved_leaves_the_old_file(saved):
    before = saved.read_bytes()
    own_kernel = two_stage(kernel=rbf.Kernel(profile=lambda t: np.exp(-t))).fit(U, Y)
    behind_pca = make_pipeline(PCA(), two_stage()).fit(U, Y)
    with pytest.raises(ValueError, match="kernel of your own"):
        save_network(own_kernel, saved)
    with pytest.raises(ValueError, match=r"cannot be saved.*PCA"):
        save_network(rbf.TransferRBFRegressor(behind_pca).fit(U[:9], Y[:9]), saved)
    with pytest.raises(ValueError, match=r"network\.weights.*finite"):
        save_network(replace(load_network(saved), weights=np.full((8, 1), np.nan)), saved)
    with pytest.raises(NotFittedError):
        save_network(two_stage(), saved)
    assert saved.read_bytes() == before


def test_an_interrupted_write_leaves_the_old_file_and_no_other(saved, monkeypatch):
    def interrupted(file, **entries):
        file.write(b"PK")
        raise KeyboardInterrupt

    before = saved.read_bytes()
    monkeypatch.setattr(np, "savez", interrupted)
    with pytest.raises(KeyboardInterrupt):
        save_network(load_network(saved), saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_replacing_a_file_keeps_its_permissions(saved):
    saved.chmod(0o600)
    mode = saved.stat().st_mode
    save_network(load_network(saved), str(saved))
    assert saved.stat().st_mode == mode


def test_version_1_refuses_dates_since_it_did_not_record_their_unit():
    network = load_network(FIXTURES / "version_1" / "polynomial_tail.npz")
    with pytest.raises(ValueError, match="as numbers in that unit"):
        network.predict(np.zeros((1, network.n_features), "datetime64[us]"))
