"""
Three networks at a glance
==========================

A curve with its error band, a surface with its units, and decision regions. Given a file name,
the script saves the picture there; the README's is ``docs/images/overview.png``.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_moons

from sklearn_rbf import OLSRBF, OLSRBFClassifier, RegularizedRBF
from sklearn_rbf.plot import FitDisplay, SurfaceDisplay

rng = np.random.default_rng(0)
figure, axes = plt.subplots(1, 3, figsize=(10.5, 3.3), layout="constrained")

X = np.r_[rng.uniform(0, 5, 35), rng.uniform(7, 10, 20)][:, None]
y = np.sin(X[:, 0]) + 0.5 * np.sin(2.3 * X[:, 0]) + rng.normal(0, 0.15, len(X))
FitDisplay.from_estimator(RegularizedRBF().fit(X, y), X, y, units=False, ax=axes[0])

X = rng.uniform(-3, 3, (1000, 2))
a, b = X.T
y = np.exp(-((a - 1) ** 2) - (b - 1) ** 2 / 3) - np.exp(-((a + 1) ** 2) / 2 - 2 * (b + 1.2) ** 2)
y += 0.7 * np.exp(-2 * (a + 1.6) ** 2 - 2 * (b - 1.6) ** 2) + rng.normal(0, 0.03, len(X))
model = OLSRBF(max_centers=9).fit(X, y)
SurfaceDisplay.from_estimator(model, X, colorbar=False, cmap="RdYlBu_r", ax=axes[1])

X, y = make_moons(200, noise=0.2, random_state=0)
SurfaceDisplay.from_estimator(OLSRBFClassifier().fit(X, y), X, y, spreads=False, ax=axes[2])

for ax, name in zip(axes, ["RegularizedRBF", "OLSRBF", "OLSRBFClassifier"]):
    ax.set(title=name, xlabel="", ylabel="", xticks=[], yticks=[], aspect="auto")
if len(sys.argv) > 1:
    figure.savefig(sys.argv[1], dpi=90)
plt.show()
