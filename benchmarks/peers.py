"""The tuned peers that accuracy is judged against."""

import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

from benchmarks.common import error_rate, recorded_peers, rmse


def tuned_svm(X, y, classify=False):
    """On standardised data, with C and gamma by 3 folds on the first 2,000 rows; not yet fitted."""
    grid = {"C": [1, 10, 100], "gamma": np.array([0.25, 1, 4]) / X.shape[1]}
    target = y if classify else (y - y.mean()) / y.std()
    search = GridSearchCV(SVC() if classify else SVR(epsilon=0.05), grid, cv=3)
    search.fit(StandardScaler().fit_transform(X)[:2000], target[:2000])
    model = make_pipeline(StandardScaler(), search.best_estimator_)
    return model if classify else TransformedTargetRegressor(model, transformer=StandardScaler())


def fit_lightgbm(X, y, classify=False):
    """Up to 3,000 trees, stopped early on a fifth of the rows, then refitted on all."""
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
    X_fit, X_stop, y_fit, y_stop = train_test_split(X, y, test_size=0.2, random_state=0)
    stop = lightgbm.early_stopping(100, verbose=False)
    model.fit(X_fit, y_fit, eval_set=[(X_stop, y_stop)], callbacks=[stop])
    return model.set_params(n_estimators=model.best_iteration_).fit(X, y)


def peer_error(options, name, peer, data, classify=False):
    """The test error of "svm", "hgb" or "lightgbm": recorded for the usual split, or measured."""
    if options.seed == 0 and (recorded := recorded_peers(options.data).get(name)):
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
