"""Threads, forks, memory maps and interrupts, and what a small job loads."""

import multiprocessing
import pickle
import re
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_regressor
from threadpoolctl import threadpool_info, threadpool_limits

from sklearn_rbf import KMeansRBFRegressor, RegularizedRBF
from sklearn_rbf._tuning.job import Job
from tests.helpers import U, estimators_and_solvers, label, surface

REGRESSORS = [model for model in estimators_and_solvers() if is_regressor(model)]
# Enough rows for several blocks, the compiled loops and their threads.
X = np.random.default_rng(0).random((700, 4))
Y = surface(X) + 0.1 * np.random.default_rng(1).normal(size=700)
QUERIES = np.random.default_rng(2).random((6000, 4))


def fit_and_predict(model, X=X):
    return clone(model).fit(X, Y).predict(QUERIES)


@pytest.mark.parametrize("model", REGRESSORS, ids=label)
def test_threads_and_memory_maps_change_nothing(model, tmp_path):
    np.save(tmp_path / "X.npy", X)
    with threadpool_limits(1):
        expected = fit_and_predict(model, np.load(tmp_path / "X.npy", mmap_mode="r"))
    with threadpool_limits(2):
        before = threadpool_info()
        fitted = clone(model).fit(X, Y)
        with ThreadPoolExecutor(3) as pool:
            first, *others = pool.map(fitted.predict, [QUERIES] * 3)
        assert threadpool_info()[: len(before)] == before
    assert_allclose(first, expected, atol=1e-6)
    assert_array_equal(others, [first, first])


def test_concurrent_fits_agree():
    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(fit_and_predict, [RegularizedRBF(kernel="matern32")] * 3)
    assert_allclose(others, [first, first], atol=1e-8)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("model", [RegularizedRBF(), KMeansRBFRegressor()], ids=label)
def test_fitting_after_a_fork(model):
    expected = fit_and_predict(model)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_allclose(pool.apply_async(fit_and_predict, [model]).get(120), expected, atol=1e-8)


@pytest.mark.parametrize("model", REGRESSORS, ids=label)
def test_one_bar_shows_the_progress_and_an_interrupt_loses_nothing(model, monkeypatch, capsys):
    fitted = clone(model).set_params(verbose=True).fit(U, surface(U))
    shown = capsys.readouterr().err
    assert shown.count("\n") == 1
    assert len(set(re.findall(r"\r([\w ]+): +\d+%\|", shown)) - {"Fitting", "Fitted"}) >= 1
    assert re.search(r"Fitted: 100%.*loss=\d", shown)
    before = pickle.dumps(fitted)

    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(Job, "steps", interrupt)
    with pytest.raises(KeyboardInterrupt):
        fitted.fit(X, Y)
    assert pickle.dumps(fitted) == before


def test_prediction_takes_bounded_memory(rng):
    model = RegularizedRBF(spread=0.3, alpha=0.1).fit(rng.random((2000, 2)), rng.random(2000))
    queries = rng.random((500_000, 2))
    model.predict(queries[:1000])
    tracemalloc.start()
    model.predict(queries)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6


def test_small_jobs_load_neither_numba_nor_cvxpy():
    script = """
import sys, numpy as np, sklearn_rbf as rbf
assert not {"numba", "cvxpy", "matplotlib", "dask", "onnx", "tqdm"} & set(sys.modules)
X = np.random.default_rng(0).random((200, 3))
for kind in (rbf.RBFInterpolator, rbf.RegularizedRBF, rbf.KMeansRBFRegressor, rbf.OLSRBF):
    kind().fit(X, X.prod(axis=1)).predict(X)
assert not {"numba", "cvxpy"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
