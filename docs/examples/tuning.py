"""
A grid search, and a learned metric
===================================

Left: cross-validated scores of spread rules against overlaps. Right: the relevance that a learned
metric gives to ten features, of which only the first five affect y.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import make_friedman1
from sklearn.model_selection import GridSearchCV

from sklearn_rbf import KMeansRBFRegressor, RegularizedRBF
from sklearn_rbf.plot import GridSearchDisplay, RelevanceDisplay

X, y = make_friedman1(400, noise=0.5, random_state=0)
learned = RegularizedRBF(metric="diagonal").fit(X, y)
search = GridSearchCV(
    KMeansRBFRegressor(n_centers=60, metric=learned.metric_),
    {"spread": ["nearest", "cluster", "dmax"], "overlap": [0.5, 1, 2, 4, 8, 16]},
    cv=3,
).fit(X, y)

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.5), layout="constrained")
GridSearchDisplay.from_estimator(search, ax=left)
RelevanceDisplay.from_estimator(learned, ax=right)
plt.show()
