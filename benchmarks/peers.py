"""The tuned peers that accuracy is judged against."""

from pathlib import Path

import numpy as np
from joblib import Memory
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

from benchmarks.common import error_rate, recorded_peers, rmse
from sklearn_rbf._compute.threads import thread_count


def tuned_svm(X, y, classify=False):
    """On standardised data, with C and gamma by 3 folds on the first 2,000 rows; not yet fitted.

    The grid moves on, a few times at most, while its best point lies on its edge.
    """
    Z, target = StandardScaler().fit_transform(X), y if classify else (y - y.mean()) / y.std()
    best, ratios = {"C": 10, "gamma": 1 / X.shape[1]}, {"C": 10.0, "gamma": 4.0}
    for _ in range(3):
        grid = {name: best[name] * ratios[name] ** np.arange(-1, 2) for name in best}
        search = GridSearchCV(SVC() if classify else SVR(epsilon=0.05), grid, cv=3)
        before, best = best, search.fit(Z[:2000], target[:2000]).best_params_
        if best == before:
            break
    model = make_pipeline(StandardScaler(), search.best_estimator_)
    return model if classify else TransformedTargetRegressor(model, transformer=StandardScaler())


def fit_catboost(X, y, classify=False):
    """With its defaults, on as many threads as we are allowed."""
    import catboost

    kind = catboost.CatBoostClassifier if classify else catboost.CatBoostRegressor
    return kind(verbose=False, allow_writing_files=False, thread_count=thread_count()).fit(X, y)


def fit_lightgbm(X, y, classify=False, shuffle=True):
    """Up to 3,000 trees, stopped early on a random or the last fifth, then refitted on all."""
    import lightgbm

    kind = lightgbm.LGBMClassifier if classify else lightgbm.LGBMRegressor
    model = kind(
        n_estimators=3000,
        learning_rate=0.03,
        subsample=0.8,
        subsample_freq=1,
        colsample_bytree=0.8,
        min_child_samples=5,
        random_state=0,
        n_jobs=0,  # as many threads as OpenMP is allowed
        verbose=-1,
    )
    X_fit, X_stop, y_fit, y_stop = train_test_split(
        X, y, test_size=0.2, random_state=0, shuffle=shuffle
    )
    if classify:  # LightGBM numbers the labels of the training rows alone
        y_stop = np.searchsorted(np.unique(y_fit), y_stop)
    stop = lightgbm.early_stopping(100, verbose=False)
    model.fit(X_fit, y_fit, eval_X=X_stop, eval_y=y_stop, callbacks=[stop])
    return model.set_params(n_estimators=model.best_iteration_).fit(X, y)


@Memory(Path(__file__).parents[1] / "build", verbose=0).cache
def realmlp_predictions(X, y, queries):
    """With its tuned defaults. A fit takes minutes, so the answers are kept in `build/`."""
    from pytabkit import RealMLP_TD_Regressor

    model = RealMLP_TD_Regressor(device="cpu", random_state=0, n_threads=thread_count())
    return model.fit(X, y).predict(queries)


def usual_errors(options, name):
    """Other tools' recorded errors on a set, if this is the split that they were recorded on."""
    is_usual = options.seed == 0 and not options.rows
    return recorded_peers(options.data).get(name, {}) if is_usual else {}


def peer_error(options, name, peer, data, classify=False):
    """The test error of "svm", "hgb" or "lightgbm": recorded for the usual split, or measured."""
    # The recorded SVM had a grid that ended too soon.
    if peer != "svm" and peer in (recorded := usual_errors(options, name)):
        return recorded[peer]
    X, y, X_test, y_test = data
    if peer == "lightgbm":
        model = fit_lightgbm(X, y, classify)
    elif peer == "svm":
        model = tuned_svm(X, y, classify).fit(X, y)
    else:
        model = (HistGradientBoostingClassifier if classify else HistGradientBoostingRegressor)()
        model.set_params(random_state=0).fit(X, y)
    return (error_rate if classify else rmse)(model.predict(X_test), y_test)
