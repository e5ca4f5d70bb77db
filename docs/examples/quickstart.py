"""
A first look
============

Grid-search a pipeline over spread and overlap, then cross-validate five estimators on raw columns.
The data are scikit-learn's diabetes set.
"""

from sklearn.datasets import load_diabetes
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_rbf import (
    OLSRBF,
    KMeansRBFRegressor,
    RBFInterpolator,
    RegularizedRBF,
    TransferRBFRegressor,
)

X, y = load_diabetes(return_X_y=True, scaled=False)
folds = KFold(5, shuffle=True, random_state=0)

# %%
# A spread rule gives each unit a width, and the overlap multiplies it.
network = KMeansRBFRegressor(n_centers=30, metric="euclidean")
search = GridSearchCV(
    Pipeline([("scale", StandardScaler()), ("rbf", network)]),
    {"rbf__spread": ["nearest", "dmax", "cluster"], "rbf__overlap": [1, 2, 4, 8]},
    cv=folds,
).fit(X, y)
print(f"Grid search: {search.best_params_}, R2 {search.best_score_:.3f}\n")

# %%
# With their defaults, the estimators need neither the scaler nor the search. The interpolator
# trails here, since it passes through the noise.
for model in (
    RBFInterpolator(),
    RegularizedRBF(),
    KMeansRBFRegressor(),
    OLSRBF(),
    TransferRBFRegressor(),
):
    scores = cross_val_score(model, X, y, cv=folds)
    print(f"{type(model).__name__:<22}R2 {scores.mean():.3f} +/- {scores.std():.3f}")
