"""Small exact designs, against kriging."""

import time
import warnings

import numpy as np
from numpy import cos, exp, log, pi, sin, sqrt
from scipy.stats import norm, qmc
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

from benchmarks.common import geometric_mean, print_table, rmse
from sklearn_rbf import AutoRBFRegressor, RBFInterpolator, RegularizedRBF


def _borehole(well, reach, upper, upper_head, lower, lower_head, length, conductivity):
    span = log(reach / well)
    resistance = span * (1 + upper / lower) + 2 * length * upper / (well**2 * conductivity)
    return 2 * pi * upper * (upper_head - lower_head) / resistance


def _wing(area, fuel, aspect, sweep, pressure, taper, thickness, load, gross, paint):
    slant = cos(np.radians(sweep))
    shape = (aspect / slant**2) ** 0.6 * taper**0.04 / (100 * thickness / slant) ** 0.3
    duty = fuel**0.0035 * pressure**0.006 * (load * gross) ** 0.49
    return 0.036 * area**0.758 * shape * duty + area * paint


def _piston(mass, area, volume, spring, pressure, ambient, filling):
    force, gas = pressure * area + 19.62 * mass - spring * volume / area, pressure * volume
    gas = gas * ambient / filling
    held = area * (sqrt(force**2 + 4 * spring * gas) - force) / (2 * spring)
    return 2 * pi * sqrt(mass / (spring + gas * (area / held) ** 2))


def _circuit(first, second, feedback, collector, emitter, gain):
    base, load = 12 * second / (first + second) + 0.74, gain * (emitter + 9)
    return (load * (base + 0.74 * feedback / collector) + 11.35 * feedback) / (load + feedback)


def _robot(*joints):
    angles, lengths = np.cumsum(joints[:4], axis=0), np.array(joints[4:])
    return np.hypot(*((lengths * way(angles)).sum(axis=0) for way in (cos, sin)))


def _branin(x, y):
    valley = y - 1.275 * (x / pi) ** 2 + 5 * x / pi - 6
    return valley**2 + (10 - 1.25 / pi) * cos(x) + 10


def _hartmann(*x):
    widths = np.array([[3, 10, 30], [0.1, 10, 35], [3, 10, 30], [0.1, 10, 35]])
    peaks = np.array(
        [[3689, 1170, 2673], [4699, 4387, 7470], [1091, 8732, 5547], [381, 5743, 8828]]
    )
    squares = (widths * (np.transpose(x)[:, None] - peaks / 1e4) ** 2).sum(axis=2)
    return -exp(-squares) @ [1, 1.2, 3, 3.2]


def _franke(x, y):
    x, y = 9 * x, 9 * y
    hills = 0.75 * exp(-((x - 2) ** 2 + (y - 2) ** 2) / 4) + 0.5 * exp(
        -((x - 7) ** 2 + (y - 3) ** 2) / 4
    )
    slope = 0.75 * exp(-((x + 1) ** 2) / 49 - (y + 1) / 10)
    return hills + slope - 0.2 * exp(-((x - 4) ** 2) - (y - 7) ** 2)


def _friedman(a, b, c, d, e):
    return 10 * sin(pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e


def _beam(width, height, sideways, down, stiffness):
    return 4e6 / (stiffness * width * height) * np.hypot(down / height**2, sideways / width**2)


def _park(a, b, c, d):
    return (sqrt(a**2 + (b + c**2) * d) - a) / 2 + (a + 3 * d) * exp(1 + sin(c))


def _sobol(*x):
    return np.prod([(abs(4 * own - 2) + k) / (1 + k) for own, k in zip(x, (0, 1, 4.5, 9))], axis=0)


def _camel(x, y):
    return (4 - 2.1 * x**2 + x**4 / 3) * x**2 + x * y + (4 * y**2 - 4) * y**2


def _currin(x, y):
    rise = np.polyval([2300, 1900, 2092, 60], x) / np.polyval([100, 500, 4, 20], x)
    return (1 - exp(-0.5 / y)) * rise


def _curved(x, y, z):
    return (
        4 * (x - 2 + 8 * y - 8 * y**2) ** 2 + (3 - 4 * y) ** 2 + 16 * sqrt(z + 1) * (2 * z - 1) ** 2
    )


def _column(force, moment, strength):
    return 1 - 4 * moment / (1125 * strength) - (force / (75 * strength)) ** 2


def _oscillator(mass, first, second, limit, force, duration):
    rate = sqrt((first + second) / mass)
    return 3 * limit - abs(2 * force / (mass * rate**2) * sin(rate * duration / 2))


# Each function, with the least and greatest of each input.
DEVELOPED_ON = {
    "borehole": (
        _borehole,
        [0.05, 100, 63070, 990, 63.1, 700, 1120, 9855],
        [0.15, 50000, 115600, 1110, 116, 820, 1680, 12045],
    ),
    "wing": (
        _wing,
        [150, 220, 6, -10, 16, 0.5, 0.08, 2.5, 1700, 0.025],
        [200, 300, 10, 10, 45, 1, 0.18, 6, 2500, 0.08],
    ),
    "piston": (
        _piston,
        [30, 0.005, 0.002, 1000, 90000, 290, 340],
        [60, 0.02, 0.01, 5000, 110000, 296, 360],
    ),
    "circuit": (_circuit, [50, 25, 0.5, 1.2, 0.25, 50], [150, 70, 3, 2.5, 1.2, 300]),
    "robot": (_robot, [0] * 8, [2 * pi] * 4 + [1] * 4),
    "branin": (_branin, [-5, 0], [10, 15]),
    "ishigami": (lambda x, y, z: sin(x) * (1 + z**4 / 10) + 7 * sin(y) ** 2, [-pi] * 3, [pi] * 3),
    "shock": (lambda x, y: sin(3 * x) + y**2 + 2 * (2 * x + y > 1.6), [0, 0], [1, 1]),
    "forrester": (lambda x: (6 * x - 2) ** 2 * sin(12 * x - 4), [0], [1]),
    "hartmann": (_hartmann, [0] * 3, [1] * 3),
    "franke": (_franke, [0, 0], [1, 1]),
    "friedman": (_friedman, [0] * 5, [1] * 5),
    "beam": (_beam, [1, 1, 300, 700, 2.5e7], [4, 4, 700, 1300, 3.3e7]),
    "park": (_park, [0] * 4, [1] * 4),
    "sobol": (_sobol, [0] * 4, [1] * 4),
    "styblinski": (lambda *x: sum(t**4 - 16 * t**2 + 5 * t for t in x), [-5] * 4, [5] * 4),
    "rosenbrock": (lambda x, y: 100 * (y - x**2) ** 2 + (1 - x) ** 2, [-2, -2], [2, 2]),
}
KEPT_OUT = {
    "currin": (_currin, [0, 0.01], [1, 1]),
    "himmelblau": (lambda x, y: (x**2 + y - 11) ** 2 + (x + y**2 - 7) ** 2, [-5, -5], [5, 5]),
    "ripple": (lambda x, y: cos(5 * np.hypot(x, y)) / (1 + x**2 + y**2), [-0.5, -1], [1.5, 1]),
    "stall": (lambda x, y: x * (1 + y) * np.where(x < 0.6 + 0.2 * y, 1, 0.5), [0, 0], [1, 1]),
    "curved": (_curved, [0] * 3, [1] * 3),
    "column": (_column, [300, 1400, 3], [700, 2600, 7]),
    "corner": (lambda *x: (1 + sum(t / k for k, t in enumerate(x, 1))) ** -5, [0] * 4, [1] * 4),
    "oscillator": (_oscillator, [0.8, 0.8, 0.05, 0.4, 0.6, 0.6], [1.2, 1.2, 0.15, 0.6, 1.4, 1.4]),
}


def kriging(n_features):
    """Matern 5/2 with a length for each feature, by the best of three maximum-likelihood runs."""
    kernel = ConstantKernel(1, (1e-3, 1e6)) * Matern([1.0] * n_features, (1e-2, 1e3), nu=2.5)
    process = GaussianProcessRegressor(
        kernel, alpha=1e-8, normalize_y=True, n_restarts_optimizer=2, random_state=0
    )
    return make_pipeline(MinMaxScaler(), process)


def hypercube(problem, n_rows, seed):
    _, low, high = problem
    return qmc.scale(qmc.LatinHypercube(len(low), seed=seed).random(n_rows), low, high)


def _measured(model, problem, X):
    """The RMSE at uniform queries, and the processor time of the fit."""
    function, low, high = problem
    queries = np.random.default_rng(0).uniform(low, high, (2000, len(low)))
    start = time.process_time()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        model.fit(X, function(*X.T))
    seconds = time.process_time() - start
    return rmse(model.predict(queries), function(*queries.T)), seconds


def designs(options):
    """RMSE and fitting time over those of scikit-learn's Matern 5/2 process with restarts.

    Each cell is the geometric mean over twelve Latin hypercubes, or three from five features.
    The defaults were developed on other hypercubes and, up to 20 rows a feature, not on the
    functions kept out.
    """

    def row(name, problem, density):
        width = len(problem[1])
        # A single small design is mostly luck, and costs little.
        seeds = 100 + 12 * options.seed + np.arange(12 if width < 5 else 3)
        cubes = [hypercube(problem, density * width, seed) for seed in seeds]
        models = kriging(width), AutoRBFRegressor(), RBFInterpolator()
        peer, *ours = (np.array([_measured(model, problem, X) for X in cubes]) for model in models)
        ratios = (geometric_mean(own[:, k] / peer[:, k]) for k in (0, 1) for own in ours)
        return name, "kept out" if name in KEPT_OUT else "developed on", density, *ratios

    problems = DEVELOPED_ON | KEPT_OUT
    names = [name for name in problems if name in (options.only or problems)]
    header = ["Function", "Role", "Rows a feature", "Auto, RMSE", "Interpolator, RMSE"]
    header += ["Auto, time", "Interpolator, time"]
    rows = print_table(header, (row(n, problems[n], k) for k in (10, 20, 32) for n in names))
    groups = {key: [own[3:] for own in rows if own[1:3] == key] for key in (r[1:3] for r in rows)}
    print_table(
        ["Summary", *header[1:]],
        (
            (summary.__name__, *key, *summary(ratios, axis=0))
            for summary in (np.median, np.max)
            for key, ratios in groups.items()
        ),
    )


def added_row(options):
    """The factor by which one more row multiplies the RMSE, from 10 rows a feature.

    Eight uniform rows are added in turn to a Latin hypercube of each function of `designs` that has
    fewer than six features. Errors below a thousandth of y's deviation count as that much.
    """

    def factors(model, problem):
        function, low, high = problem
        X = hypercube(problem, 10 * len(low), 100 + options.seed)
        X = np.vstack(
            [X, np.random.default_rng([1, options.seed]).uniform(low, high, (8, len(low)))]
        )
        errors = [_measured(model, problem, X[:n])[0] for n in range(len(X) - 8, len(X) + 1)]
        return exp(np.diff(log(np.maximum(errors, 1e-3 * function(*X.T).std()))))

    def row(name, make):
        problems = [own for own in (DEVELOPED_ON | KEPT_OUT).values() if len(own[1]) < 6]
        found = np.hstack([factors(make(len(own[1])), own) for own in problems])
        doubled = f"{np.sum(found > 2)} of {len(found)}"
        return name, geometric_mean(found), np.quantile(found, 0.95), found.max(), doubled

    makers = {
        "kriging": kriging,
        "`AutoRBFRegressor`": lambda width: AutoRBFRegressor(),
        "`RBFInterpolator`": lambda width: RBFInterpolator(),
    }
    header = ["Model", "Geometric mean", "95th percentile", "Worst", "Doubled"]
    print_table(header, (row(*own) for own in makers.items()))


def least_found(problem, seed, include_noise=False):
    """By expected improvement with `RegularizedRBF`: 4 runs a feature, then 32 chosen ones."""
    function, low, high = problem
    rng, X = np.random.default_rng(seed), hypercube(problem, 4 * len(low), seed)
    sizes = np.outer(np.geomspace(0.01, 1, 600), np.subtract(high, low) / 15)
    for _ in range(32):
        y = function(*X.T)
        nearby = rng.normal(X[y.argmin()], sizes).clip(low, high)
        places = np.vstack([rng.uniform(low, high, (2000, len(low))), nearby])
        model = RegularizedRBF().fit(X, y)
        mean, std = model.predict(places, return_std=True, include_noise=include_noise)
        gain, std = y.min() - mean, std + 1e-100
        worth = gain * norm.cdf(gain / std) + std * norm.pdf(gain / std)
        X = np.vstack([X, places[worth.argmax()]])
    return function(*X.T).min()


# Each problem, and its least value.
MINIMA = {
    "camel": ((_camel, [-2, -1], [2, 1]), -1.031628453),
    "hartmann": (DEVELOPED_ON["hartmann"], -3.862779787),
    "himmelblau": (KEPT_OUT["himmelblau"], 0.0),
    "rosenbrock": (DEVELOPED_ON["rosenbrock"], 0.0),
    "styblinski": ((DEVELOPED_ON["styblinski"][0], [-5, -5], [5, 5]), -156.6646628),
}


def search(options):
    """How far above the minimum `RegularizedRBF` ends, by expected improvement without noise.

    Each of six searches has a Latin hypercube of 4 runs a feature, and 32 chosen ones.
    """

    def row(name):
        problem, least = MINIMA[name]
        ends = (
            np.array([least_found(problem, 100 + 6 * options.seed + k) for k in range(6)]) - least
        )
        return name, np.median(ends), ends.max(), f"{np.sum(ends < 1e-3)} of 6"

    print_table(["Function", "Median", "Worst", "Within 0.001"], map(row, options.only or MINIMA))


CASES = {"designs": designs, "added_row": added_row, "search": search}
