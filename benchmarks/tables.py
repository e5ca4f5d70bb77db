"""Tables as they come, with text and gaps."""

import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn import preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegressionCV, RidgeCV
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline

from benchmarks.common import peak_bytes, print_table, recorded_peers, rmse, split, timed
from benchmarks.peers import fit_lightgbm
from sklearn_rbf import AutoRBFClassifier, AutoRBFRegressor, KMeansRBFRegressor, RegularizedRBF

# No choice in the library was made on these.
UNSEEN = {"melbourne", "student_grades", "videogame_sales"}
UNSEEN |= {"bank_marketing", "hmeq", "online_shoppers", "stroke"}


def _shops(n_rows, n_levels):
    rng = np.random.default_rng(0)
    shop, size = rng.integers(n_levels, size=n_rows), rng.random(n_rows)
    y = rng.normal(size=n_levels)[shop] + np.sin(6 * size) + rng.normal(0, 0.3, n_rows)
    size[rng.random(n_rows) < 0.1] = np.nan
    return pd.DataFrame({"shop": [f"shop {code}" for code in shop], "size": size, "target": y})


def _splits(options, kind, only=None):
    """(name, (X, y, X_test, y_test)) for each table, or for a generated one without a folder."""
    if options.data is None:
        tables = {"shops": _shops(2000, 100)}
        if kind == "mixed_classification":
            tables["shops"]["target"] = tables["shops"]["target"] > 0
    else:
        paths = {p.name.split(".")[0]: p for p in sorted(Path(options.data, kind).glob("*.csv.gz"))}
        only = only or options.only or paths
        tables = {name: pd.read_csv(paths[name]) for name in paths if name in only}
    for name, table in tables.items():
        y = table.pop("target").to_numpy()
        train, y, test, y_test = split(np.arange(len(y)), y, options.seed, options.rows or 8000)
        yield name, (table.iloc[train], y, table.iloc[test], y_test)


def _text(X):
    return X.select_dtypes(exclude=["number", "bool"]).columns.tolist()


def _encoder(X, few, many):
    """`few` for text of up to 12 levels and `many` beyond; medians and indicators for gaps."""
    small = [name for name in _text(X) if X[name].nunique() <= 12]
    large = [name for name in _text(X) if name not in small]
    steps = [("few", few, small), ("many", many, large)]
    numbers = SimpleImputer(strategy="median", add_indicator=True)
    return ColumnTransformer(steps, remainder=numbers, sparse_threshold=0)


def _flags(**limits):
    return preprocessing.OneHotEncoder(handle_unknown="ignore", **limits)


def _means(classify=False):
    folds = KFold(5, shuffle=True, random_state=0)
    return preprocessing.TargetEncoder(target_type="auto" if classify else "continuous", cv=folds)


def _lightgbm(X, y, X_test, classify):
    kinds = {name: pd.CategoricalDtype(X[name].dropna().unique()) for name in _text(X)}
    known = {name: X_test[name].where(X_test[name].isin(X[name])) for name in kinds}
    return fit_lightgbm(X.astype(kinds), y, classify), X_test.assign(**known).astype(kinds)


def _catboost(X, y, X_test, classify):
    import catboost

    kind = catboost.CatBoostClassifier if classify else catboost.CatBoostRegressor
    model = kind(cat_features=_text(X), verbose=False, allow_writing_files=False)
    gaps = dict.fromkeys(_text(X), "missing")
    return model.fit(X.fillna(gaps), y), X_test.fillna(gaps)


def _linear(X, y, X_test, classify):
    last = RidgeCV(np.logspace(-3, 5, 17))
    if classify:
        last = LogisticRegressionCV(scoring="neg_log_loss", max_iter=1000)
    steps = _encoder(X, _flags(), _means(classify)), preprocessing.StandardScaler(), last
    return make_pipeline(*steps).fit(X, y), X_test


def _ours(X, y, X_test, classify):
    return (AutoRBFClassifier if classify else AutoRBFRegressor)().fit(X, y), X_test


PEERS = {"lightgbm": _lightgbm, "catboost": _catboost, "linear": _linear}


def _measured(fit, data, classify=False):
    """The test loss, and the seconds to fit."""
    X, y, X_test, y_test = data
    seconds, (model, X_test) = timed(lambda: fit(X, y, X_test, classify))
    if classify:
        return log_loss(y_test, model.predict_proba(X_test), labels=model.classes_), seconds
    return rmse(model.predict(X_test), y_test), seconds


def _against_peers(options, kind, classify):
    recorded = recorded_peers(options.data) if options.seed == 0 and not options.rows else {}

    def row(name, data):
        loss, seconds = _measured(_ours, data, classify)
        peers = [
            (recorded[name][peer], "") if name in recorded else _measured(fit, data, classify)
            for peer, fit in PEERS.items()
        ]
        ratios = [loss / own for own, _ in peers]
        role = "kept out" if name in UNSEEN else "developed on"
        return name, role, len(data[0]), max(ratios), *ratios, seconds, peers[0][1], peers[1][1]

    header = ["Set", "Role", "Rows", "Loss / best", "/ LightGBM", "/ CatBoost", "/ linear"]
    header += ["Fit, s", "LightGBM, s", "CatBoost, s"]
    rows = print_table(header, (row(*pair) for pair in _splits(options, kind)))
    for role in ("developed on", "kept out", "all"):
        if ratios := [own[3] for own in rows if role in (own[1], "all")]:
            print(f"- Sets {role}: median {np.median(ratios):.3f}, worst {max(ratios):.3f}")
    if times := [own[-3] / own[-1] for own in rows if own[-1]]:
        print(f"- Time over CatBoost's: median {np.median(times):.2f}")
    print()


def mixed_regression(options):
    """Test RMSE of `AutoRBFRegressor` on the raw frame, over that of each peer on the same split.

    LightGBM stops early and CatBoost has its defaults; both take text and gaps themselves. The
    linear model is cross-validated, behind flags, target means and medians. On the usual split,
    the peers' losses are those recorded with the data.
    """
    _against_peers(options, "mixed_regression", classify=False)


def mixed_classification(options):
    """Test log loss of `AutoRBFClassifier` on the raw frame, as in `tables.mixed_regression`."""
    _against_peers(options, "mixed_classification", classify=True)


def encoders(options):
    """Test RMSE of `AutoRBFRegressor` on used_cars behind usual encoders, over LightGBM's."""

    def ranks():
        return preprocessing.OrdinalEncoder(
            handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-1
        )

    def behind(few, many):
        def fit(X, y, X_test, classify):
            return make_pipeline(_encoder(X, few, many), AutoRBFRegressor()).fit(X, y), X_test

        return fit

    fits = {
        "none": _ours,
        "flags and target means": behind(_flags(), _means()),
        "flags": behind(_flags(), _flags()),
        "flags for the 12 commonest": behind(_flags(), _flags(max_categories=12)),
        "ordinal": behind(ranks(), ranks()),
    }
    for _, data in _splits(options, "mixed_regression", only=["used_cars"]):
        peer = _measured(_lightgbm, data)[0]
        results = ((name, *_measured(fit, data)) for name, fit in fits.items())
        rows = ((name, loss / peer, seconds) for name, loss, seconds in results)
        print_table(["Encoder", "RMSE / LightGBM", "Fit, s"], rows)


def _seconds_encoding(model, X, y):
    """The processor time of a fit, and of the part before it has prepared rows to train on."""
    train, marks = type(model)._trained, [time.process_time()]

    def marked(*arguments):
        marks.append(time.process_time())
        return train(*arguments)

    with patch.object(type(model), "_trained", marked):
        model.fit(X, y)
    return time.process_time() - marks[0], marks[1] - marks[0]


def overhead(options):
    """The share of a default fit's processor time spent reading, encoding and sorting the rows."""

    def row(name, data):
        fits = [_seconds_encoding(kind(), *data[:2]) for kind in kinds]
        return name, 1000 * fits[0][1], *(part / whole for whole, part in fits)

    kinds = KMeansRBFRegressor, RegularizedRBF
    header = ["Set", "Encoding, ms", *(f"Share of {kind.__name__}" for kind in kinds)]
    print_table(header, (row(*pair) for pair in _splits(options, "mixed_regression")))


def many_levels(options):
    """The most memory that a fit of 50 given units holds, on one text and one numeric column."""

    def row(n_rows, n_levels):
        X = _shops(n_rows, n_levels)
        y = X.pop("target")
        model = KMeansRBFRegressor(n_centers=50, spread=2, alpha=0.01, metric="standardized")
        model.fit(X, y)  # so that loading compiled code does not count
        peak = peak_bytes(lambda: model.fit(X, y))
        return n_rows, X["shop"].nunique(), model.network_.n_features, peak / 1e6, peak // n_rows

    sizes = [(n, levels) for n in (50_000, 200_000) for levels in (10, 1000, n // 4, 10 * n)]
    header = ["Rows", "Levels", "Encoded numbers", "Peak, MB", "Bytes a row"]
    print_table(header, (row(*size) for size in sizes))


CASES = {
    "mixed_regression": mixed_regression,
    "mixed_classification": mixed_classification,
    "encoders": encoders,
    "overhead": overhead,
    "many_levels": many_levels,
}
