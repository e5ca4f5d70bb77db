"""
XOR with two units
==================

No line separates the two classes of XOR. Two Gaussian units, at (1, 1) and (0, 0), map the four
points to a plane in which one does.
"""

import matplotlib.pyplot as plt
import numpy as np

from sklearn_rbf import KMeansRBFRegressor, RBFFeatures
from sklearn_rbf.plot import SurfaceDisplay

X = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
y = np.array([0, 1, 1, 0])
units = {"centers": [[1, 1], [0, 0]], "spread": 1.0}

hidden = RBFFeatures(**units).fit_transform(X)
model = KMeansRBFRegressor(**units, alpha=0).fit(X, y)
print("activations:", hidden.round(4), sep="\n")
print("predictions:", model.predict(X).round(6))

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
display = SurfaceDisplay.from_estimator(model, X, y, centers=False, ax=left)
display.scatter_.set(sizes=[80], linewidth=1.5)
left.set(title="The output, and the units' spreads", aspect="equal")

across = np.array([0, 1.1])
boundary = (0.5 - model.intercept_ - model.weights_[0] * across) / model.weights_[1]
right.plot(across, boundary, "k--", label="output 0.5")
right.scatter(*hidden.T, c=y, s=80, edgecolors="k")
for point, name in zip(hidden[[0, 1, 3]], ["(0, 0)", "(0, 1) and (1, 0)", "(1, 1)"]):
    right.annotate(name, point, xytext=(0, -18), textcoords="offset points", ha="center")
right.set(xlabel="unit at (1, 1)", ylabel="unit at (0, 0)", xlim=(0, 1.1), ylim=(0, 1.1))
right.set(title="The hidden layer", aspect="equal")
right.legend()
plt.show()
