"""The blends against boosted trees."""

import resource

import numpy as np
from sklearn.metrics import log_loss

from benchmarks.common import error_rate, geometric_mean, load_sets, print_table, rmse, split, timed
from benchmarks.peers import fit_lightgbm, peer_error
from sklearn_rbf import AutoRBFClassifier, AutoRBFRegressor


def _members(model):
    return "; ".join(f"{share:.2f} {name}" for name, share in zip(model.members_, model.shares_))


def _regression_table(options, max_rows):
    def row(name, data):
        X, y, X_test, y_test = data
        theirs, peer = timed(lambda: fit_lightgbm(X, y))
        ours, model = timed(lambda: AutoRBFRegressor().fit(X, y))
        measured = rmse(peer.predict(X_test), y_test)
        usual = options.seed == 0 and max_rows and options.data
        peers = peer_error(options, name, "lightgbm", data) if usual else measured
        return (
            name,
            len(X),
            rmse(model.predict(X_test), y_test) / peers,
            ours,
            theirs,
            _members(model),
        )

    sets = load_sets(options.data, "regression", options.only)
    header = ["Set", "Rows", "RMSE / LightGBM", "Fit, s", "LightGBM, s", "Members"]
    rows = print_table(header, (row(n, split(*sets[n], options.seed, max_rows)) for n in sets))
    ratios, ours, theirs = np.array([row[2:5] for row in rows]).T
    print(
        f"Median {np.median(ratios):.3f}, worst {ratios.max():.3f}, wins {np.sum(ratios < 1)} of "
        f"{len(ratios)}, {ours.sum() / theirs.sum():.1f} times the time\n"
    )


def regression(options):
    _regression_table(options, 8000)


def all_rows(options):
    """Meant for `--only protein california`."""
    _regression_table(options, None)
    print(f"Peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB\n")


def effort(options):
    def row(name, X, y, X_test, y_test):
        fits = [timed(lambda e=e: AutoRBFRegressor(effort=e).fit(X, y)) for e in (0.25, 1, 4)]
        errors = [rmse(model.predict(X_test), y_test) for _, model in fits]
        return name, *(x for i in (0, 2) for x in (errors[i] / errors[1], fits[i][0] / fits[1][0]))

    sets = load_sets(options.data, "regression", options.only)
    header = ["Set", "RMSE at 0.25", "Time", "RMSE at 4", "Time"]
    print_table(header, (row(name, *split(*sets[name], options.seed, 4000)) for name in sets))


def classification(options):
    def row(name, data):
        X, y, X_test, y_test = data
        seconds, model = timed(lambda: AutoRBFClassifier().fit(X, y))
        best = min(peer_error(options, name, p, data, True) for p in ("hgb", "lightgbm", "svm"))
        ours, theirs = (
            log_loss(y_test, m.predict_proba(X_test)) for m in (model, fit_lightgbm(X, y, True))
        )
        errors = error_rate(model.predict(X_test), y_test)
        return name, errors / best, ours / theirs, seconds, _members(model)

    sets = load_sets(options.data, "classification", options.only)
    header = ["Set", "Errors / best peer", "Log loss / LightGBM", "Fit, s", "Members"]
    rows = print_table(header, (row(name, split(*sets[name], options.seed)) for name in sets))
    print("Geometric means", *(f"{geometric_mean([r[i] for r in rows]):.3f}" for i in (1, 2)), "\n")


CASES = {
    "regression": regression,
    "classification": classification,
    "all_rows": all_rows,
    "effort": effort,
}
