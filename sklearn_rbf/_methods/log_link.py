"""Fitting the logarithm of y, and the way back."""

from dataclasses import replace

import numpy as np

from sklearn_rbf._data import Array, Rows
from sklearn_rbf._network import ExpNetwork, RBFNetwork
from sklearn_rbf._output.holdout import LeftOut
from sklearn_rbf._tuning.job import Job
from sklearn_rbf._tuning.safeguard import within_limits
from sklearn_rbf._tuning.validation import HeldOut


class LogLink:
    """`log(y + shift)` for the given rows, whose scatter is carried over to first order."""

    def __init__(self, rows: Rows, shift: float) -> None:
        self._given, self._shift, lifted = rows, shift, rows.Y + shift
        self.rows = replace(rows, Y=np.log(lifted), scatter=rows.scatter / lifted / lifted)

    def error(self, held: HeldOut) -> float:
        """The mean squared error over y's variance, of outputs for the standardised logarithms."""
        mean, scale = self.rows.y_moments
        top = (self.rows.Y.max(axis=0) - mean) / scale
        actual, predicted = (
            np.exp(mean + scale * np.minimum(own, top)) / self._given.y_moments[1]
            for own in (held.rows.Y, held.filled())
        )
        share = held.rows.weight / held.rows.weight.sum()
        misses = actual - predicted * (share @ actual) / (share @ predicted)
        return float(np.mean(share @ misses**2))

    def undo(self, network: RBFNetwork, held: HeldOut, job: Job) -> tuple[ExpNetwork, HeldOut]:
        """The network, bounded against running away, and its held-out outputs in y's units."""
        network = within_limits(network, self.rows, held.misfit(), has_range=True, is_exact=False)
        gain, given = gain_to_mean(held), self._given
        outputs = gain * np.exp(np.minimum(held.outputs, self.rows.Y.max(axis=0))) - self._shift
        judged = job.validation(given).held_out(LeftOut(given.Y, np.zeros(len(given))))
        held = replace(judged.within(held.index), outputs=outputs)
        return ExpNetwork(network, gain, self._shift), held


def gain_to_mean(held: HeldOut) -> Array:
    """The factor by which the exponentials of held-out logarithms fall short of y in total.

    A factor within its own standard error of one is left at one (James and Stein).
    """
    top, share = held.rows.Y.max(axis=0), held.rows.weight / held.rows.weight.sum()
    actual, predicted = (np.exp(np.minimum(logs - top, 0)) for logs in (held.rows.Y, held.filled()))
    total = share @ predicted
    ratio = share @ actual / total
    variance = share @ ((actual - ratio * predicted) / total) ** 2 / held.rows.effective_count
    return ratio ** (1 - variance / np.maximum((ratio - 1) ** 2, variance + 1e-300))
