"""Small designs with observed gradients."""

import warnings
from functools import partial
from itertools import pairwise

import numpy as np
from scipy.optimize import minimize

from benchmarks.common import print_table, rmse, timed
from benchmarks.surrogates import DEVELOPED_ON, KEPT_OUT, hypercube
from sklearn_rbf import RBFInterpolator, RegularizedRBF


def _reactor(temperature, energy, time, feed):
    rate = np.exp(14 - energy / temperature)
    return feed * rate * time / (1 + rate * time)


def _resonance(mass, spring, damping, frequency):
    return ((spring - mass * frequency**2) ** 2 + (damping * frequency) ** 2) ** -0.5


def _valley(*x):
    return sum(10 * (b - a**2) ** 2 + (1 - a) ** 2 for a, b in pairwise(x))


def _ridge(*x):
    return np.cos(sum(own / k for k, own in enumerate(x, 1)))


def _peak(*x):
    return 1 / (1 + sum((own - 0.4) ** 2 for own in x))


# Each function, and the corners of its box.
PROBLEMS = (
    {
        "reactor": (_reactor, [320, 4800, 0.5, 1], [380, 5200, 3, 2]),
        "resonance": (_resonance, [1, 8, 1, 0.5], [2, 12, 2, 1.8]),
        "valley": (_valley, [-1] * 4, [1] * 4),
        "ridge": (_ridge, [0] * 12, [1.5] * 12),
        "peak": (_peak, [0] * 3, [1] * 3),
    }
    | DEVELOPED_ON
    | KEPT_OUT
)
# These jump or have creases.
ROUGH = "shock", "sobol", "stall"


def _design(name, rows_a_feature, seed):
    """Sites, values and slopes (by central differences), then queries and their values."""
    function, low, high = PROBLEMS[name]
    rng, steps = np.random.default_rng(seed), 1e-6 * np.subtract(high, low)
    X = hypercube(PROBLEMS[name], rows_a_feature * len(low), rng)
    rises = [function(*(X + step).T) - function(*(X - step).T) for step in np.diag(steps)]
    slopes, queries = np.transpose(rises) / (2 * steps), rng.uniform(low, high, (2000, len(low)))
    return X, function(*X.T), slopes, queries, function(*queries.T)


def gain(options):
    """RMSE with slopes over that without, on Latin hypercubes of 3 rows a feature.

    Medians of five designs. The miss is the largest of a given slope, in deviations of y for one of
    the feature. The noisy fit is `RegularizedRBF` with 5% of noise in values and in slopes.
    """

    def draw(name, seed):
        X, y, slopes, queries, truth = _design(name, 3, [options.seed, seed])

        def error(model):
            return rmse(model.predict(queries), truth) / truth.std()

        seconds, model = timed(lambda: RBFInterpolator().fit(X, y, gradients=slopes))
        miss = np.abs((model.predict_gradient(X) - slopes) * X.std(axis=0)).max() / y.std()
        mean, std = model.predict(queries, return_std=True)
        covered = np.mean(np.abs(mean - truth) < 1.96 * std)
        exact = error(model) / error(RBFInterpolator().fit(X, y))
        rng = np.random.default_rng(seed)
        y, slopes = (rng.normal(own, 0.05 * own.std(axis=0)) for own in (y, slopes))
        noisy = error(RegularizedRBF().fit(X, y, gradients=slopes)) / error(
            RegularizedRBF().fit(X, y)
        )
        return error(model), exact, noisy, miss, covered, seconds

    def row(name):
        return name, *np.median([draw(name, seed) for seed in range(5)], axis=0)

    header = ["Function", "RMSE / deviation", "Over no slopes", "The same, noisy", "Miss"]
    names = options.only or [name for name in PROBLEMS if name not in ROUGH]
    print_table([*header, "95% band covers", "Seconds"], map(row, names))


def best_lengths(options):
    """What any lengths could gain at 3 rows a feature, as RMSE over that without slopes.

    The best are searched for on the test error itself, with a Gaussian and a Matern kernel, so no
    tuning from the rows alone can expect to reach them. Medians of five designs.
    """

    def draw(name, seed):
        X, y, slopes, queries, truth = _design(name, 3, [options.seed, seed])

        def error(model, gradients=slopes):
            return rmse(model.fit(X, y, gradients=gradients).predict(queries), truth)

        def at(logs, kernel):
            metric = np.exp(logs) / X.std(axis=0)
            try:
                with warnings.catch_warnings(action="ignore"):  # of narrow units
                    return error(RBFInterpolator(kernel=kernel, spread=1.0, metric=metric))
            except ValueError:  # too flat
                return 10 * truth.std()

        search = partial(minimize, at, np.full(X.shape[1], -1.0), method="COBYLA", tol=0.05)
        best = min(search(args=(kernel,)).fun for kernel in ("gaussian", "matern52"))
        return np.array([error(RBFInterpolator()), best]) / error(RBFInterpolator(), None)

    names = options.only or ("robot", "ishigami", "forrester")
    rows = ((name, *np.median([draw(name, k) for k in range(5)], axis=0)) for name in names)
    print_table(["Function", "Tuned", "Best lengths"], rows)


CASES = {"gain": gain, "best_lengths": best_lengths}
