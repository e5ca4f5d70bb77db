"""The least-mean-squares rule, `w += rate * e * h`, one sample at a time.

Within a run of samples, each one's error depends linearly on the errors before it. Solving that
small triangular system gives exactly the sample-by-sample result, at the speed of matrix products.
"""

from dataclasses import replace
from itertools import chain

import numpy as np
from scipy.linalg.blas import dtrsm

from sklearn_rbf._compute.threads import row_blocks
from sklearn_rbf._data import Array, Rows
from sklearn_rbf._network import HiddenLayer, SingleNetwork, Tail
from sklearn_rbf._output.ridge.equations import design_blocks

# Longer runs spend more on their own products than they save in calls.
_RUN = 64
# A step of this size over a sample's squared norm overshoots by as much as the error it corrects.
_UNSTABLE = 2.0
# No stable pass makes errors this many times those of the weights that it starts from.
_BLOWN_UP = 1e3


class LeastMeanSquares:
    """Passes over `rows` in their order. A row of weight `unit_weight` takes a step of `rate`."""

    def __init__(self, rows: Rows, layer: HiddenLayer, tail: Tail, unit_weight: float) -> None:
        self._rows, self._unit_weight = rows, unit_weight
        self._share = rows.weight / unit_weight
        self._blocks = design_blocks(rows, layer, tail, _runs)
        runs = chain.from_iterable(self._blocks())
        self._norms = np.concatenate([products.diagonal().copy() for *_, products in runs])
        self.safe_rate = safe_rate(self._share, self._norms)

    def one_pass(
        self, network: SingleNetwork, rate: float, alpha: float
    ) -> tuple[SingleNetwork, float]:
        """The network after a pass, and the mean squared error met on the way.

        `alpha` shrinks the weights as a ridge penalty would.
        """
        steps, Y, n_terms = rate * self._share, self._rows.Y, len(network.tail)
        diverged = ValueError(
            f"LMS diverges with learning_rate={rate:.3g}. Use a rate of at most "
            f"{self.safe_rate:.3g}, or 'auto'."
        )
        if np.mean(steps * self._norms) >= _UNSTABLE:
            raise diverged
        weights, errors = np.vstack([network.tail_weights, network.weights]), np.empty(Y.shape)
        leak = rate * alpha / self._unit_weight / len(Y)
        with np.errstate(over="ignore", invalid="ignore"):
            for run, inputs, products in chain.from_iterable(self._blocks()):
                before = Y[run] - inputs @ weights
                errors[run] = dtrsm(1.0, products * steps[run], before, lower=1, diag=1)
                weights += inputs.T @ (steps[run, None] * errors[run])
                weights[n_terms:] /= 1 + leak * len(inputs)
        if (steps * self._norms).max() > _UNSTABLE:
            usual = np.abs(Y - network.evaluate(self._rows.X)).max() + np.ptp(Y, axis=0).max()
            if not np.abs(errors).max() <= _BLOWN_UP * usual:
                raise diverged
        loss = float(self._share @ (errors**2).mean(axis=1) / self._share.sum())
        return replace(network, weights=weights[n_terms:], tail_weights=weights[:n_terms]), loss


def safe_rate(share: Array, squared_norms: Array) -> float:
    """The largest rate at which no sample's step overshoots its own error."""
    return float(1 / max((share * squared_norms).max(), 1e-12))


def _runs(block: slice, inputs: Array) -> list[tuple[slice, Array, Array]]:
    """Each run's rows, its inputs, and their products with each other."""
    runs = ((block.start + run.start, inputs[run]) for run in row_blocks(len(inputs), _RUN))
    return [(slice(start, start + len(own)), own, (own @ own.T).T) for start, own in runs]
