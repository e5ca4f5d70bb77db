"""
Too narrow, too wide and automatic spreads
==========================================

Narrow units leave gaps between the centres. Wide ones are all alike, so with any penalty they
cannot follow the data. The default finds the spread between the two by leave-one-out error.
"""

import matplotlib.pyplot as plt
import numpy as np

from sklearn_rbf import KMeansRBFRegressor
from sklearn_rbf.plot import FitDisplay

rng = np.random.default_rng(0)
X = rng.uniform(0, 10, (120, 1))
y = np.sin(1.5 * X[:, 0]) + 0.15 * X[:, 0] + rng.normal(0, 0.15, len(X))

models = {
    "Too narrow: spread=0.2": KMeansRBFRegressor(n_centers=12, spread=0.2, alpha=1e-3),
    "Too wide: spread=8": KMeansRBFRegressor(n_centers=12, spread=8.0, alpha=1e-3),
    'spread="auto"': KMeansRBFRegressor(n_centers=12),
}
figure, axes = plt.subplots(1, 3, figsize=(11, 3.5), layout="constrained")
for ax, (title, model) in zip(axes, models.items()):
    FitDisplay.from_estimator(model.fit(X, y), X, y, ax=ax)
    ax.set_title(title)
plt.show()
