"""Limits and intervals for a network that has read a stream, of which only a sample is left."""

from dataclasses import replace
from functools import partial

import numpy as np

from sklearn_rbf._data import Rows, joined, prepare_rows
from sklearn_rbf._network import DeferredUncertainty, SingleNetwork, Uncertainty
from sklearn_rbf._output.holdout import left_out_of_ridge
from sklearn_rbf._tuning.error_bars import calibrated
from sklearn_rbf._tuning.job import Job
from sklearn_rbf._tuning.request import Request
from sklearn_rbf._tuning.ridge_fit import RidgeFitter
from sklearn_rbf._tuning.safeguard import within_limits
from sklearn_rbf._tuning.validation import HeldOut


def corners_of(*parts: Rows | None) -> Rows:
    """Two rows that hold each column's least and greatest value."""
    rows = joined(*(part for part in parts if part))
    X, Y = (np.vstack([own.min(axis=0), own.max(axis=0)]) for own in (rows.X, rows.Y))
    return Rows.of(X, Y, np.full(2, rows.weight.min()))


def guarded(
    network: SingleNetwork,
    sample: Rows,
    corners: Rows,
    n_rows: int,
    alpha: float,
    request: Request,
    job: Job,
) -> SingleNetwork:
    """The network is about a ridge fit at `alpha` to `n_rows`, which the sample stands for."""
    if request.is_self_tuned:
        misfit = HeldOut.seen(sample, network).misfit()
        network = within_limits(network, joined(sample, corners), misfit, True, is_exact=True)
    calibrate = partial(_calibrated, network, sample, len(sample) / n_rows, alpha, job.quiet)
    return replace(network, uncertainty=DeferredUncertainty(calibrate, portable=True))


def _calibrated(
    network: SingleNetwork, sample: Rows, share: float, alpha: float, job: Job
) -> Uncertainty:
    """A row's leverage in the stream is about that in the sample, times the sample's share."""
    rows = prepare_rows(sample.X, sample.Y, sample.weight, job.seed)[0]
    ridge = RidgeFitter(rows, job, network.layer, network.tail).solve(alpha * share)
    leverage = ridge.left_out(rows).leverage * share
    left = left_out_of_ridge(rows.Y - network.evaluate(rows.X), leverage)
    return calibrated(network, rows, job.validation(rows).held_out(left), is_tuned=True)
