"""The least-mean-squares rule, `w += rate * e * h`, one sample at a time.

Within a run of samples, each one's error depends linearly on the errors before it. Solving that
small triangular system gives exactly the sample-by-sample result, at the speed of matrix products.
"""

from dataclasses import dataclass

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


@dataclass(frozen=True, eq=False)
class _Run:
    index: slice
    inputs: Array
    products: Array  # of the inputs with each other


class LeastMeanSquares:
    """Passes over `rows` in their order. A row of weight `unit_weight` takes a step of `rate`."""

    def __init__(self, rows: Rows, layer: HiddenLayer, tail: Tail, unit_weight: float) -> None:
        self._rows, self._unit_weight = rows, unit_weight
        self._share = rows.weight / unit_weight
        self._blocks = design_blocks(rows, layer, tail, _runs)
        self._norms = np.concatenate(
            [run.products.diagonal().copy() for runs in self._blocks() for run in runs]
        )

    @property
    def safe_rate(self) -> float:
        return safe_rate(self._share, self._norms)

    def one_pass(
        self, network: SingleNetwork, rate: float, alpha: float
    ) -> tuple[SingleNetwork, float]:
        """The network after a pass, and the mean squared error met on the way.

        `alpha` shrinks the weights as a ridge penalty would.
        """
        steps = rate * self._share
        if np.mean(steps * self._norms) >= _UNSTABLE:
            raise self._diverged(rate)
        start, n_terms = np.vstack([network.tail_weights, network.weights]), len(network.tail)
        weights, errors = start.copy(), np.empty(self._rows.Y.shape)
        leak = rate * alpha / self._unit_weight / len(self._rows)
        with np.errstate(over="ignore", invalid="ignore"):
            for run in (run for runs in self._blocks() for run in runs):
                step, before = steps[run.index], self._rows.Y[run.index] - run.inputs @ weights
                errors[run.index] = dtrsm(1.0, run.products * step, before, lower=1, diag=1)
                weights += run.inputs.T @ (step[:, None] * errors[run.index])
                weights[n_terms:] /= 1 + leak * len(step)
            if (steps * self._norms).max() > _UNSTABLE and not self._is_bounded(errors, start):
                raise self._diverged(rate)
        loss = float(self._share @ (errors**2).mean(axis=1) / self._share.sum())
        return SingleNetwork(
            network.layer, weights[n_terms:], network.tail, weights[:n_terms]
        ), loss

    def _is_bounded(self, errors: Array, start: Array) -> bool:
        outputs = np.vstack([run.inputs @ start for runs in self._blocks() for run in runs])
        usual = np.abs(self._rows.Y - outputs).max() + np.ptp(self._rows.Y, axis=0).max()
        return bool(np.abs(errors).max() <= _BLOWN_UP * usual)

    def _diverged(self, rate: float) -> ValueError:
        return ValueError(
            f"LMS diverges with learning_rate={rate:.3g}. Use a rate of at most "
            f"{self.safe_rate:.3g}, or 'auto'."
        )


def safe_rate(share: Array, squared_norms: Array) -> float:
    """The largest rate at which no sample's step overshoots its own error."""
    return float(1 / max((share * squared_norms).max(), 1e-12))


def _runs(block: slice, inputs: Array) -> list[_Run]:
    return [
        _Run(
            slice(block.start + run.start, block.start + run.stop),
            inputs[run],
            np.asfortranarray(inputs[run] @ inputs[run].T),
        )
        for run in row_blocks(len(inputs), _RUN)
    ]
