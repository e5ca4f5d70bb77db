"""Self-tuned full networks against tuned peers: error, coverage and time."""

import warnings

import numpy as np
from scipy import interpolate
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler

import sklearn_rbf
from benchmarks.common import (
    error_rate,
    geometric_mean,
    load_sets,
    peak_bytes,
    print_table,
    race,
    rmse,
    split,
    timed,
)
from benchmarks.peers import peer_error, tuned_svm
from sklearn_rbf import AutoRBFRegressor, RBFInterpolator, RegularizedRBF, RegularizedRBFClassifier


def _splits(options, kind, max_rows=8000):
    for name, (X, y) in load_sets(options.data, kind, options.only).items():
        yield name, split(X, y, options.seed, options.rows or max_rows)


def _error_and_coverage(model, X, y):
    mean, deviation = model.predict(X, return_std=True)
    return rmse(mean, y), 100 * float(np.mean(np.abs(mean - y) <= 1.96 * deviation + 1e-9))


def regression(options):
    """Test RMSE of `RegularizedRBF` over a tuned SVR's, and the share of rows in its 95% band."""

    def row(name, data):
        seconds, model = timed(lambda: RegularizedRBF().fit(*data[:2]))
        error, coverage = _error_and_coverage(model, *data[2:])
        ratio = error / peer_error(options, name, "svm", data)
        return name, ratio, coverage, model.kernel_, seconds

    header = ["Set", "RMSE / tuned SVR", "Coverage, %", "Kernel", "Fit, s"]
    rows = print_table(header, (row(*case) for case in _splits(options, "regression")))
    ratios = [row[1] for row in rows]
    print(f"Median {np.median(ratios):.3f}, worst {max(ratios):.3f}\n")


def scattered(options):
    """Test RMSE over that of SciPy's default interpolator, and the share of rows in 95% bands."""

    def row(name, data):
        X, y, X_test, y_test = data
        peer = rmse(interpolate.RBFInterpolator(X, y)(X_test), y_test)
        exact, smooth = (
            _error_and_coverage(model.fit(X, y), X_test, y_test)
            for model in (RBFInterpolator(), RegularizedRBF())
        )
        return name, exact[0] / peer, smooth[0] / peer, exact[1], smooth[1]

    header = ["Set", "Interpolator / SciPy", "Regularized / SciPy", "Coverage, %", "Coverage, %"]
    rows = print_table(header, (row(*case) for case in _splits(options, "scattered", 4000)))
    print("Geometric means", *(f"{geometric_mean([r[i] for r in rows]):.3f}" for i in (1, 2)), "\n")


def classification(options):
    """`RegularizedRBFClassifier` against a tuned SVC, which is calibrated for the log loss."""

    def row(name, data):
        X, y, X_test, y_test = data
        seconds, model = timed(lambda: RegularizedRBFClassifier().fit(X, y))
        errors = error_rate(model.predict(X_test), y_test)
        svc = tuned_svm(X, y, classify=True)
        calibrated = CalibratedClassifierCV(svc, ensemble=False).fit(X, y)
        ours, theirs = (log_loss(y_test, m.predict_proba(X_test)) for m in (model, calibrated))
        ratio = errors / peer_error(options, name, "svm", data, classify=True)
        return name, ratio, ours / theirs, model.kernel_, seconds

    header = ["Set", "Errors / tuned SVC", "Log loss / calibrated SVC", "Kernel", "Fit, s"]
    rows = print_table(header, (row(*case) for case in _splits(options, "classification")))
    print("Geometric means", *(f"{geometric_mean([r[i] for r in rows]):.3f}" for i in (1, 2)), "\n")


def _standardized(options, n_rows):
    for name, (X, y, X_test, y_test) in _splits(options, "regression"):
        if len(X) >= n_rows:
            scale = StandardScaler().fit(X[:n_rows]).transform
            y, y_test = ((v - y[:n_rows].mean()) / y[:n_rows].std() for v in (y, y_test))
            yield name, scale(X[:n_rows]), y[:n_rows], scale(X_test), y_test


def grid_search(options):
    """`RegularizedRBF` against a grid search over `KernelRidge`, on 2,000 standardised rows."""

    def row(name, X, y, X_test, y_test):
        grid = {"gamma": np.logspace(-2, 1, 6) / X.shape[1], "alpha": np.logspace(-6, 1, 8)}
        models = [
            GridSearchCV(KernelRidge(kernel="rbf"), grid, cv=5),
            RegularizedRBF(kernel="gaussian", metric="euclidean"),
            RegularizedRBF(),
        ]
        models[1].fit(X, y)  # loads the compiled loops
        times = [timed(lambda m=model: m.fit(X, y))[0] for model in models]
        errors = [rmse(model.predict(X_test), y_test) for model in models]
        return name, *(x for i in (1, 2) for x in (times[0] / times[i], errors[i] / errors[0]))

    header = ["Set", "Gaussian: speed-up", "RMSE ratio", "Default: speed-up", "RMSE ratio"]
    print_table(header, (row(*case) for case in _standardized(options, 2000)))


def small(options):
    """Default fits on 200 rows, against a Gaussian process with noise and a length a feature."""

    def row(name, X, y, X_test, y_test):
        kernel = ConstantKernel() * RBF(np.ones(X.shape[1])) + WhiteKernel(0.1)
        models = GaussianProcessRegressor(kernel), RegularizedRBF(), AutoRBFRegressor()
        with warnings.catch_warnings(action="ignore"):  # length scales at their bounds
            results = race(*(lambda m=m: m.fit(X, y) for m in models), repeats=2)
        peer, *ours = np.array([(own, rmse(m.predict(X_test), y_test)) for own, m in results])
        return name, peer[0], *np.ravel(ours / peer)

    header = ["Set", "Process, s", "Regularized: time ratio", "RMSE ratio", "Auto: time ratio"]
    print_table([*header, "RMSE ratio"], (row(*case) for case in _standardized(options, 200)))


def _fields(n_rows, n_outputs, seed):
    """A pulse along a line, whose place, width and height follow three inputs."""
    X, line = np.random.default_rng(seed).random((n_rows, 3)), np.linspace(0, 1, n_outputs)
    place, width, height = X.T[:, :, None]
    return X, (1 + height) * np.exp(-(((line - 0.4 - 0.2 * place) / (0.2 + 0.1 * width)) ** 2))


def many_outputs(options):
    """Fields of many outputs, against PCA to ten components and one Gaussian process on those.

    The process has a length for each input. Times are the best of three, and RMSE is on new rows.
    `--only` names other estimators for the second table.
    """
    kernel = ConstantKernel() * RBF(np.ones(3), (0.3, 100)) + WhiteKernel(1e-4, (1e-10, 1))
    process = GaussianProcessRegressor(kernel, normalize_y=True)
    peer = TransformedTargetRegressor(process, transformer=PCA(10), check_inverse=False)
    models = peer, RBFInterpolator(), RegularizedRBF(), AutoRBFRegressor()
    (X, Y), (X_test, Y_test) = (_fields(60, 20_000, 2 * options.seed + k) for k in (0, 1))
    with warnings.catch_warnings(action="ignore"):  # length scales at their bounds
        results = race(*(lambda m=m: m.fit(X, Y) for m in models))
    print_table(
        ["60 rows of 20,000 outputs", "Fit, s", "Time / peer", "RMSE"],
        (
            (type(m).__name__, seconds, seconds / results[0][0], rmse(m.predict(X_test), Y_test))
            for seconds, m in results
        ),
    )
    (X, Y), (X_test, Y_test) = (_fields(200, 5000, 2 * options.seed + k) for k in (0, 1))

    def row(name):
        model = getattr(sklearn_rbf, name)()
        seconds, peak = timed(lambda: peak_bytes(lambda: model.fit(X, Y)))
        return name, seconds, peak / 1e6, rmse(model.predict(X_test), Y_test)

    names = ["AutoRBFRegressor", "GradientRBFRegressor", "RegularizedRBF", "RBFInterpolator"]
    header = ["200 rows of 5,000 outputs", "Traced fit, s", "Peak, MB", "RMSE"]
    print_table(header, map(row, options.only or names))


CASES = {
    "many_outputs": many_outputs,
    "regression": regression,
    "scattered": scattered,
    "classification": classification,
    "grid_search": grid_search,
    "small": small,
}
