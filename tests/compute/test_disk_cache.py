import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import pytest

import sklearn_rbf
from sklearn_rbf._compute import disk_cache
from sklearn_rbf._compute.jit import compiled


def doubled(x):
    return 2 * x


def is_served():
    loop = compiled(doubled)
    assert loop(21) == 42
    return bool(loop.stats.cache_hits)


@pytest.fixture
def cached(tmp_path, monkeypatch):
    """The file of a function that has been compiled once."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    assert (is_served(), is_served()) == (False, True)
    (path,) = tmp_path.rglob("*.nbc")
    return path


@pytest.mark.parametrize(
    "damage",
    [lambda code: b"", lambda code: code[:-9], lambda code: code.replace(b"doubled", b"doublet")],
    ids=["empty", "cut off", "changed"],
)
def test_a_damaged_file_is_compiled_again(cached, damage):
    cached.write_bytes(damage(cached.read_bytes()))
    assert (is_served(), is_served()) == (False, True)


def test_a_file_that_cannot_be_written_costs_time_only(cached):
    cached.unlink()
    cached.mkdir()
    assert not is_served()


def test_an_edit_to_a_callee_is_noticed(cached, tmp_path, monkeypatch):
    copy = shutil.copytree(Path(disk_cache.__file__).parent, tmp_path / "copy")
    monkeypatch.setattr(disk_cache, "files", lambda package: copy)
    monkeypatch.setattr(disk_cache, "_source_digest", disk_cache._source_digest.__wrapped__)
    assert is_served()
    with (copy / "loops.py").open("a") as file:
        file.write("POINTS = 2\n")
    assert not is_served()


def test_a_zip_import_compiles(tmp_path):
    package = Path(sklearn_rbf.__file__).parent
    archive = shutil.make_archive(tmp_path / "site", "zip", package.parent, package.name)
    script = """
import numpy as np
from sklearn_rbf._compute import jit, loops
assert ".zip" in jit.__file__ and jit.profile_address("gaussian", "value")
Z, out = np.array([[2.0]]), np.empty((1, 1, 1))
loops.signed_sums(Z, Z - 1, Z, Z[None], out)
assert out == 4
"""
    (tmp_path / "file").touch()  # no cache folder can be made in it
    places = {"PYTHONPATH": archive, "XDG_CACHE_HOME": str(tmp_path / "file")}
    subprocess.run(
        [sys.executable, "-c", script], env=os.environ | places, cwd=tmp_path, check=True
    )


def test_numba_may_be_switched_off():
    script = """
import numpy as np, scipy.interpolate, sklearn_rbf as rbf
from sklearn_rbf._methods.exact.patches import patch_solver
patch_solver.COARSE_UNITS = 20
X, Q = np.split(np.random.default_rng(0).random((10_150, 2)), [150])
y = np.sin(X.sum(axis=1))
expected = scipy.interpolate.RBFInterpolator(X, y, kernel="cubic")(Q)
model = rbf.RBFInterpolator(kernel="cubic", metric="euclidean")
assert np.allclose(model.fit(X, y).predict(Q), expected)
model.set_params(solver="patches").fit(X, y)
assert np.allclose(model.predict(Q[:50]), expected[:50], atol=1e-2)
assert np.allclose(model.predict_gradient([[0.5, 0.5]]), np.cos(1), atol=1e-2)
"""
    off = {"NUMBA_DISABLE_JIT": "1"}
    subprocess.run(
        [sys.executable, "-W", "error::RuntimeWarning", "-c", script],
        env=os.environ | off,
        check=True,
    )
