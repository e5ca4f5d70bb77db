"""
Finding a minimum in forty runs
===============================

Each run of Branin's function stands for an expensive simulation. After eight runs, the next is
made where the surrogate expects the greatest improvement on the best so far.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.stats import norm, qmc

from sklearn_rbf import RegularizedRBF

LOW, HIGH, LEAST = np.array([-5, 0]), np.array([10, 15]), 0.397887


def branin(X):
    a, b = X.T
    valley = b - 5.1 * (a / 2 / np.pi) ** 2 + 5 * a / np.pi - 6
    return valley**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(a) + 10


def next_run(X, y, rng):
    near_best = X[y.argmin()] + rng.normal(size=(600, 2)) * np.geomspace(0.01, 1, 600)[:, None]
    places = np.vstack([rng.uniform(LOW, HIGH, (2000, 2)), near_best.clip(LOW, HIGH)])
    mean, std = RegularizedRBF().fit(X, y).predict(places, return_std=True, include_noise=False)
    gain = y.min() - mean
    return places[np.argmax(gain * norm.cdf(gain / std) + std * norm.pdf(gain / std))]


rng = np.random.default_rng(0)
X = qmc.scale(qmc.LatinHypercube(2, seed=0).random(8), LOW, HIGH)
for _ in range(32):
    X = np.vstack([X, next_run(X, branin(X), rng)])

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
grid = np.stack(np.meshgrid(*np.linspace(LOW, HIGH, 100).T), axis=-1)
left.contourf(*grid.T, np.log(branin(grid)), 20, cmap="Greys_r")
left.scatter(*X.T, c=np.arange(len(X)), cmap="autumn")
left.set(title="Runs, from red to yellow")
right.semilogy(np.arange(1, len(X) + 1), np.minimum.accumulate(branin(X)) - LEAST)
right.set(xlabel="runs", ylabel="best so far, above the minimum")
plt.show()
