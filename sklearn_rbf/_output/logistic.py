"""Softmax output units; for two classes, that is one sigmoid unit.

The weights minimise the weighted sum of log losses plus `alpha / 2 * ||w||**2`. L-BFGS runs in
coordinates that make the least-squares problem round, since overlapping units make a long valley.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from sklearn_rbf._compute.threads import serial_blas
from sklearn_rbf._compute.triangles import divide_rows, solve_upper, with_rows
from sklearn_rbf._data import Array, Rows
from sklearn_rbf._network import HiddenLayer, SingleNetwork, Tail
from sklearn_rbf._output.calibration import soft_targets
from sklearn_rbf._output.ridge.equations import design_blocks, gather_equations

# A typical p (1 - p) times the number of classes, once most rows are classified well.
_CURVATURE = 0.1
# Keeps the coordinates finite where units repeat each other and nothing is penalised.
_LEAST_ALPHA = 1e-12
# Steps that lower the mean loss by less than this no longer change a probability.
_SETTLED = 1e-7


class SoftmaxUnits:
    """The output units for one hidden layer, at any alpha. `rows.Y` holds class shares."""

    def __init__(self, rows: Rows, layer: HiddenLayer, tail: Tail) -> None:
        self._layer, self._tail = layer, tail
        self._total = float(rows.weight.sum())
        self._targets, self._share = soft_targets(rows), rows.weight[:, None] / self._total
        self._blocks = design_blocks(rows, layer, tail, lambda index, A: (index, A))
        self._penalised = np.r_[np.zeros(len(tail)), np.ones(len(layer))]
        size = len(self._penalised)
        triangle = gather_equations(rows, layer, tail, damping=np.inf).triangle[:size, :size]
        self._root = triangle * np.sqrt(_CURVATURE / rows.Y.shape[1] / self._total)

    def fit(self, alpha: float, max_iter: int) -> tuple[SingleNetwork, list[float]]:
        """The network of logits, and the penalised mean loss after each step."""
        penalty = alpha / self._total * self._penalised
        damping = np.diag(np.sqrt(penalty + _LEAST_ALPHA * (self._root**2).sum() + 1e-200))
        root = with_rows(self._root, damping, triangular=True)
        shape, curve = (len(root), self._targets.shape[1]), []

        def objective(point: Array) -> tuple[float, Array]:
            loss, gradient = self._loss(solve_upper(root, point.reshape(shape)), penalty[:, None])
            return loss, divide_rows(gradient.T, root).T.ravel()

        with serial_blas():  # the optimiser's BLAS and NumPy's would fight over the cores
            result = minimize(
                objective,
                np.zeros(shape).ravel(),
                jac=True,
                method="L-BFGS-B",
                callback=lambda intermediate_result: curve.append(float(intermediate_result.fun)),
                options={"maxiter": max_iter, "ftol": _SETTLED, "gtol": 1e-9},
            )
        bias, weights = np.vsplit(solve_upper(root, result.x.reshape(shape)), [len(self._tail)])
        network = SingleNetwork(self._layer, weights.copy(), self._tail, bias.copy())
        return network, curve or [float(result.fun)]

    def _loss(self, weights: Array, penalty: Array) -> tuple[float, Array]:
        gradient = penalty * weights
        loss = float((gradient * weights).sum() / 2)
        for index, A in self._blocks():
            logs, targets = log_softmax(A @ weights, axis=1), self._targets[index]
            loss -= (self._share[index] * targets * logs).sum()
            gradient += A.T @ (self._share[index] * (np.exp(logs) - targets))
        return loss, gradient
