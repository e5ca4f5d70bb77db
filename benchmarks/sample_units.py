"""The networks whose units stand on samples: drift, time by size, and kernel averages."""

from functools import partial

import numpy as np
from sklearn.kernel_approximation import RBFSampler
from sklearn.linear_model import SGDRegressor

from benchmarks.common import print_table, race, rmse, timed
from benchmarks.rivals import KernelAverage
from sklearn_rbf import OLSRBF, EvolutionaryRBFRegressor, GRNNRegressor, ResourceAllocatingRBF

REGRESSORS = (OLSRBF, EvolutionaryRBFRegressor, GRNNRegressor, ResourceAllocatingRBF)


def drift(options):
    """RMSE of each batch of 20 before it is learned, over the last third of 6,000 noisy rows."""
    rng = np.random.default_rng(options.seed)
    U, time = rng.random((6000, 2)), np.linspace(0, 1, 6000)
    streams = {
        "still": (U, 0),
        "target drifts": (U, 6 * time),
        "target turns over half-way": (U, np.pi * (time > 0.5)),
        "inputs drift": (U + np.outer(time, [10, 0]), 0),
    }

    def follow(model, X, truth, y):
        ahead = np.zeros(len(X))
        for start in range(0, len(X), 20):
            batch = slice(start, start + 20)
            ahead[batch] = model.predict(X[batch]) if start else 0
            model.partial_fit(X[batch], y[batch])
        return rmse(ahead[4000:], truth[4000:])

    def row(name, X, phase):
        truth = np.sin(5 * X[:, 0] + phase) * np.cos(3 * X[:, 1])
        y = truth + 0.1 * rng.normal(size=len(X))
        model = ResourceAllocatingRBF(max_centers=30)
        seconds, error = timed(lambda: follow(model, X, truth, y))
        unfading = follow(ResourceAllocatingRBF(max_centers=30, horizon=None), X, truth, y)
        features = RBFSampler(gamma=10, n_components=300, random_state=0).fit_transform(X)
        peer = min(
            follow(
                SGDRegressor(learning_rate="constant", eta0=rate, random_state=0),
                features,
                truth,
                y,
            )
            for rate in (0.03, 0.1, 0.3)
        )
        return name, error, model.n_centers_, seconds, unfading, peer

    header = ["stream", "RMSE", "units", "s", "with horizon=None", "random features and SGD"]
    print_table(header, (row(name, *stream) for name, stream in streams.items()))


def _bumpy(n_rows, n_features, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features))
    A = X[:, :6] @ rng.normal(size=(min(n_features, 6), 3)) / 2
    return X, np.sin(2 * A[:, 0]) + A[:, 1] * A[:, 2] + 0.1 * rng.normal(size=n_rows)


def sizes(options):
    """Seconds to fit with defaults, and to predict 3,000 rows."""

    def row(n_rows, n_features):
        X, y = _bumpy(n_rows + 3000, n_features, options.seed)
        cells = [n_rows, n_features]
        for estimator in REGRESSORS:
            fitting, model = timed(partial(estimator().fit, X[:n_rows], y[:n_rows]))
            cells.append(f"{fitting:.2f} / {timed(partial(model.predict, X[n_rows:]))[0]:.3f}")
        return cells

    X, y = _bumpy(2000, 2, 0)
    GRNNRegressor().fit(X, y).predict(X)  # loads the compiled loops
    shapes = [(n_rows, width) for n_rows in (100, 3000, 30_000) for width in (2, 20, 200)]
    header = ["rows", "features", *(estimator.__name__ for estimator in REGRESSORS)]
    print_table(header, (row(*shape) for shape in shapes))


def averages(options):
    """The same Gaussian average over 5,000 rows at 10,000 queries, by NumPy in blocks."""
    X, y = _bumpy(15_000, 8, options.seed)
    model = GRNNRegressor(spread=1.0).fit(X[:5000], y[:5000])
    peer = KernelAverage(gamma=1.0)
    peer.fit(X[:5000], y[:5000])
    (ours, mine), (theirs, other) = race(
        lambda: model.predict(X[5000:]), lambda: peer.predict(X[5000:])[:, 0], repeats=2
    )
    header = ["ours, s", "NumPy, s", "speed-up", "largest difference"]
    print_table(header, [(ours, theirs, theirs / ours, float(np.abs(mine - other).max()))])


CASES = {"drift": drift, "sizes": sizes, "averages": averages}
