"""Small designs with observed gradients."""

from itertools import pairwise

import numpy as np
from scipy.stats import qmc

from benchmarks.common import print_table, rmse, timed
from sklearn_rbf import RBFInterpolator, RegularizedRBF


def _beam(length, width, height, load, stiffness):
    return 4 * load * length**3 / (stiffness * width * height**3)


def _reactor(temperature, energy, time, feed):
    rate = np.exp(14 - energy / temperature)
    return feed * rate * time / (1 + rate * time)


def _resonance(mass, spring, damping, frequency):
    return ((spring - mass * frequency**2) ** 2 + (damping * frequency) ** 2) ** -0.5


def _valley(*x):
    return sum(10 * (b - a**2) ** 2 + (1 - a) ** 2 for a, b in pairwise(x))


def _friedman(a, b, c, d, e):
    return 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e


def _ridge(*x):
    return np.cos(sum(own / k for k, own in enumerate(x, 1)))


def _peak(*x):
    return 1 / (1 + sum((own - 0.4) ** 2 for own in x))


# Each function, and the corners of its box.
PROBLEMS = {
    "beam": (_beam, [2, 0.1, 0.2, 500, 9e9], [3, 0.2, 0.3, 1500, 12e9]),
    "reactor": (_reactor, [320, 4800, 0.5, 1], [380, 5200, 3, 2]),
    "resonance": (_resonance, [1, 8, 1, 0.5], [2, 12, 2, 1.8]),
    "valley": (_valley, [-1] * 4, [1] * 4),
    "friedman": (_friedman, [0] * 5, [1] * 5),
    "ridge": (_ridge, [0] * 12, [1.5] * 12),
    "peak": (_peak, [0] * 3, [1] * 3),
}


def _design(name, rows_a_feature, seed):
    """Sites, values and slopes (by a complex step), then queries and their values."""
    function, low, high = PROBLEMS[name]
    d, rng = len(low), np.random.default_rng(seed)
    X = qmc.scale(qmc.LatinHypercube(d, seed=rng).random(rows_a_feature * d), low, high)
    slopes = np.column_stack([function(*(X + step).T).imag / 1e-30 for step in 1e-30j * np.eye(d)])
    queries = rng.uniform(low, high, (2000, d))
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
    print_table([*header, "95% band covers", "Seconds"], map(row, options.only or PROBLEMS))


CASES = {"gain": gain}
