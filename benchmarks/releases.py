"""The working tree against the last release, each in a process of its own, taking turns."""

import multiprocessing
import os
import subprocess
import sys
import tarfile
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from io import BytesIO
from pathlib import Path

import numpy as np

from benchmarks.common import error_rate, load_sets, print_table, rmse, split, timed

RELEASE = "537df1a"
ROOT = Path(__file__).parents[1]
ESTIMATORS = {
    "regression": [
        "AutoRBFRegressor",
        "RegularizedRBF",
        "KMeansRBFRegressor",
        "OLSRBF",
        "GradientRBFRegressor",
    ],
    "classification": ["AutoRBFClassifier", "RegularizedRBFClassifier"],
    "scattered": ["RBFInterpolator", "RegularizedRBF"],
}


def _use(folder):
    sys.path.insert(0, os.fspath(folder))
    warnings.simplefilter("ignore")


def _fit(name, X, y, X_test, y_test):
    import sklearn_rbf

    seconds, model = timed(lambda: getattr(sklearn_rbf, name)().fit(X, y))
    error = error_rate if name.endswith("Classifier") else rmse
    return error(model.predict(X_test), y_test), seconds


def _compare(options, estimators, n_rows, n_splits):
    archive = subprocess.check_output(["git", "archive", RELEASE, "sklearn_rbf"], cwd=ROOT)
    spawn = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as old:
        with tarfile.open(fileobj=BytesIO(archive)) as files:
            files.extractall(old, filter="data")
        workers = [ProcessPoolExecutor(1, spawn, _use, (folder,)) for folder in (ROOT, old)]

        def results(name, X, y, seed):
            data = split(X, y, seed, options.rows or n_rows)
            return [worker.submit(_fit, name, *data).result() for worker in workers]

        def measure(kind, name):
            sets = load_sets(options.data, kind, options.only)
            seeds = options.seed + np.arange(n_splits)
            found = np.array([[results(name, *pair, s) for s in seeds] for pair in sets.values()])
            errors = np.divide(*found[..., 0].mean(axis=1).T)
            times = np.divide(*found[..., 1].T)
            worse = ", ".join(f"{key} {e:.2f}" for key, e in zip(sets, errors) if e > 1.04)
            return kind, f"`{name}`", np.median(errors), worse or "none", np.median(times)

        print_table(
            ["Sets", "Estimator", "Median error", "Over 4% worse", "Time"],
            (
                measure(kind, name)
                for kind, names in estimators.items()
                for name in names
                if load_sets(options.data, kind, options.only)
            ),
        )
        for worker in workers:
            worker.shutdown()


def against_last(options):
    """Error and fit time with defaults, over those of version 0.1.0, on 1,600 rows of each set.

    Each set is split three times, a quarter to test, and its errors are pooled. Time is the median
    over the fits, which compiling a new kernel does not move.
    """
    _compare(options, ESTIMATORS, 1600, 3)


def blend(options):
    """As `releases.against_last`, for the regressor's blend on one usual split of each set."""
    _compare(options, {"regression": ["AutoRBFRegressor"]}, 8000, 1)


CASES = {"against_last": against_last, "blend": blend}
