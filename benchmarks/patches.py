"""The patch solver against SciPy's neighbours and ferreus-rbf, at scale, and against one solve."""

import numpy as np
from scipy.interpolate import RBFInterpolator as SciPyInterpolator

from benchmarks.common import load_sets, peak_bytes, print_table, race, rmse
from sklearn_rbf import RBFInterpolator, RegularizedRBF

PLATE = {"kernel": "thin_plate_spline", "metric": "euclidean"}


def _wavy(X):
    return np.sin(5 * X[:, 0] + 1) * np.cos(4 * X[:, -1]) + 0.1 * np.sin(23 * X.sum(axis=1))


def _ferreus(X, y, queries):
    from ferreus_rbf import RBFInterpolator as Ferreus
    from ferreus_rbf.interpolant_config import InterpolantSettings, RBFKernelType

    settings = InterpolantSettings(RBFKernelType.ThinPlateSpline)
    return Ferreus(X, y[:, None], settings).evaluate(queries).ravel()


def terrain(options):
    """Fitting 100,000 random points of an elevation model, and predicting the rest."""
    rng = np.random.default_rng(options.seed)
    if options.data:
        X, y = load_sets(options.data, "scattered", ["jacksboro_dem"])["jacksboro_dem"]
    else:
        X = rng.random((140_000, 2))
        y = np.abs(_wavy(3 * X))
    train, test = np.split(rng.permutation(len(X)), [100_000])
    X, y, queries, truth = X[train], y[train], X[test], y[test]
    calls = {
        "ours, thin plate": lambda: RBFInterpolator(**PLATE).fit(X, y).predict(queries),
        "ours, all defaults": lambda: RBFInterpolator().fit(X, y).predict(queries),
        "SciPy, neighbors=50": lambda: SciPyInterpolator(X, y, neighbors=50)(queries),
    }
    results = race(*calls.values()) + race(lambda: _ferreus(X, y, queries), repeats=1)
    print_table(
        ["method", "seconds", "over ours", "RMSE"],
        (
            (name, seconds, seconds / results[0][0], f"{rmse(predicted, truth):.5g}")
            for name, (seconds, predicted) in zip([*calls, "ferreus-rbf"], results)
        ),
    )


def _million(d):
    X, queries = np.split(np.random.default_rng(0).random((1_040_000, d)), [1_000_000])
    y, seconds = _wavy(X), {}

    def row(n):
        def run():
            return RBFInterpolator(**PLATE).fit(X[:n], y[:n]).predict(queries)

        seconds[n], predicted = race(run, repeats=2)[0]
        ratio, error = seconds[n] / seconds[100_000], rmse(predicted, _wavy(queries))
        return n, seconds[n], ratio, peak_bytes(run) / 1e6, error

    print_table(["points", "seconds", "ratio", "peak MB", "RMSE"], map(row, (100_000, 1_000_000)))


def million_2d(options):
    """A thin plate through random points of a square, with 40,000 queries."""
    _million(2)


def million_3d(options):
    """As `patches.million_2d`, in a cube."""
    _million(3)


def layouts(options):
    """Errors over those of one dense solve, on 3,600 points."""
    rng = np.random.default_rng(options.seed)
    square, along = rng.random((6000, 2)), np.linspace(0, 1, 300)
    shapes = {
        "scattered": square[:3600],
        "grid": np.stack(np.meshgrid(along[::5], along[::5]), axis=-1).reshape(-1, 2),
        "survey lines": np.c_[np.tile(along, 12), np.linspace(0, 1, 12).repeat(300)],
        "tight clusters": square[:18].repeat(200, axis=0) + rng.normal(0, 1e-3, (3600, 2)),
        "a gap": square[np.hypot(*(square - 0.5).T) > 0.3][:3600],
        "scattered, 3-D": rng.random((3600, 3)),
        "drill holes": np.c_[square[:24].repeat(150, axis=0), np.tile(along[::2], 24)],
    }

    def row(name, X):
        queries, noise = rng.random((3000, X.shape[1])), rng.normal(0, 0.1, len(X))

        def ratio(kind, y, **parameters):
            fits = (kind(solver=s, **parameters).fit(X, y) for s in ("patches", "direct"))
            return float(np.divide(*(rmse(fit.predict(queries), _wavy(queries)) for fit in fits)))

        exact = ratio(RBFInterpolator, _wavy(X), **PLATE)
        return name, exact, ratio(RegularizedRBF, _wavy(X) + noise)

    header = ["layout", "thin-plate interpolation", "default smoothing, noisy y"]
    print_table(header, (row(*shape) for shape in shapes.items()))


CASES = {case.__name__: case for case in (terrain, million_2d, million_3d, layouts)}
