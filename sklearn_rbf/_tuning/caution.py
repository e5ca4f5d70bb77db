"""Handing over to a linear model, further from the data than validation has looked.

Among unlabelled batches or tracks every held-out row has a close neighbour, so tuning learns detail
that says nothing of the next batch. With labels, a few groups say little of one unlike them all.
"""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from sklearn_rbf._compute.kernel import Kernel
from sklearn_rbf._compute.threads import thread_count
from sklearn_rbf._data import Array, Rows
from sklearn_rbf._hidden.nearest import distances_between, over_blocks
from sklearn_rbf._network.gated import GatedNetwork
from sklearn_rbf._network.layer import HiddenLayer
from sklearn_rbf._network.outskirts import Outskirts, soft_distances
from sklearn_rbf._network.sum import SumNetwork
from sklearn_rbf._network.tail import Tail
from sklearn_rbf._tuning import budget
from sklearn_rbf._tuning.blocks import local_blocks
from sklearn_rbf._tuning.job import Fit, Job
from sklearn_rbf._tuning.linear_part import LinearPart
from sklearn_rbf._tuning.losses import Loss
from sklearn_rbf._tuning.metric.fixed_maps import standardized_map
from sklearn_rbf._tuning.ridge_fit import RidgeFitter
from sklearn_rbf._tuning.search import Trial, best_trial, gains_beyond_chance
from sklearn_rbf._tuning.validation import HeldOut

# Rows crowd if the gaps are this many spacings wide, which those of random points are not.
_CROWDED = 2.0
# The crowds are told apart as this many compact blocks.
_BLOCKS = 10
# A small network with the same map and widths stands in for the real one, to leave blocks out.
_STAND_IN_ROWS, _STAND_IN_UNITS = 1000, 200
# A landmark's spread is a share of the distance within which nearly all rows have a few others.
_WIDTH, _NEARLY_ALL, _NEIGHBOURS = 0.2, 0.98, 6
# In the landmarks' spreads; beyond the last, their activations underflow.
_EDGES = 6 * 1.15 ** np.arange(-8, 9)
# A smaller share is not worth doubling the time of a prediction.
_LEAST_SHARE = 0.3
_FURTHER = 1.2
# This share of the held-out groups' rows is within the nearest edge, at this many spreads.
_TESTED, _TESTED_SPREADS = 0.8, 6.0
# An edge moves out while the groups lose by more standard errors than this.
_CLEAR = 1.65


def plain_share(loss: Loss, rows: Rows, own: Array, plain: Array, handicap: float = 0.0) -> float:
    """The share to give the `plain` outputs, where `own` are flattered by some nats a row."""

    def attempt(share: float) -> Trial[float]:
        nats = loss.nats(loss(rows, own + share * (plain - own)))[0]
        return Trial(np.exp(nats + (1 - share) * handicap), float(share))

    return best_trial(map(attempt, np.linspace(0, 1, 11)), budget.SLIGHT).detail


def cautious_when_far(fit: Fit, rows: Rows, job: Job, misfit: Array) -> Fit:
    """For a regressor. In space the gaps are to be bridged, and the kernel search sees to that."""
    network, chosen, rows = fit.network, fit.chosen, rows.head(budget.SCORED_ROWS)
    layer = network.main_layer
    if np.count_nonzero(rows.x_moments[1]) <= budget.SPATIAL or not len(layer):
        return fit
    if layer.mass is not None:  # an average cannot run away, and is to stay within y's range
        return fit
    sample = rows if rows.is_grouped else _by_crowd(rows, layer, job)
    if sample is None:
        return fit
    frame = standardized_map(rows)
    linear = LinearPart(job.validation(sample), frame(sample.X))
    if not isinstance(network, SumNetwork):
        network = SumNetwork((network,), np.ones((1, network.n_outputs)))
    members, shares = network.members, network.shares
    if len(members[-1].main_layer):  # there is no linear part yet
        members, shares = (*members, linear.network(frame)), np.vstack([shares, 0 * shares[0]])
        if "members" in chosen:
            names = [*chosen["members"], "linear"]
            chosen = chosen | {"members": names, "shares": np.r_[chosen["shares"], 0]}
    if rows.is_grouped:
        far_share = 1.0
        outskirts = _beyond_groups(rows, layer, fit.held_out(), linear.held_out, job)
    elif (far_share := _far_share(sample, layer, linear, job)) >= _LEAST_SHARE:
        misses = far_share * (members[-1].evaluate(rows.X) - rows.Y) / rows.y_moments[1] / misfit
        outskirts = _beyond_crowds(rows, layer, (misses**2).mean(axis=1))
    else:
        return fit
    if outskirts is None:
        return fit
    ridge = fit.ridge or (len(sample), linear.alpha)
    network = GatedNetwork(members, shares, outskirts, far_share)
    return replace(fit, network=network, chosen=chosen, ridge=ridge)


def _beyond_groups(
    rows: Rows, layer: HiddenLayer, own: HeldOut, plain: HeldOut, job: Job
) -> Outskirts | None:
    """The nearest edge, beyond most held-out rows, that the groups do not clearly lose by."""
    own = own.within(np.arange(budget.TRIAL_ROWS))
    judged, plain = rows.take(own.index), plain.within(own.index)
    Z = layer.input_map(rows.X)

    def to_other_groups(block: slice) -> Array:
        distances = distances_between(Z[own.index[block]], Z, 2)
        return np.where(judged.group[block, None] == rows.group, np.inf, distances).min(axis=1)

    if len(own) < _BLOCKS:
        return None
    gaps = np.concatenate(over_blocks(to_other_groups, len(own), len(Z)))
    if not 0 < (width := np.quantile(gaps, _TESTED) / _TESTED_SPREADS) < np.inf:
        return None
    landmarks = HiddenLayer(layer.input_map, Kernel("gaussian"), rows.X, float(width))
    group = np.unique(judged.group, return_inverse=True)[1]
    before = job.loss.by_row(judged, own.filled())[0]
    for edge in _EDGES[_EDGES >= _TESTED_SPREADS]:
        outskirts = Outskirts(landmarks, float(edge))
        gate = outskirts.lost(gaps[:, None] / width)
        after = job.loss.by_row(judged, own.filled() + gate * (plain.filled() - own.filled()))[0]
        if not gains_beyond_chance(np.bincount(group, judged.weight * (after - before)), _CLEAR):
            return outskirts
    return None


def _by_crowd(rows: Rows, layer: HiddenLayer, job: Job) -> Rows | None:
    """A sample whose groups are compact blocks; None unless the rows crowd."""
    Z = layer.input_map(rows.X[: budget.TRIAL_ROWS])
    if job.validation(rows).gaps(Z, anywhere=True, uneven=_CROWDED) is None:
        return None
    rows = rows.head(_STAND_IN_ROWS)
    blocks = local_blocks(Z[: len(rows)], len(rows) // _BLOCKS + 1, 2 * len(rows))
    group = np.repeat(np.arange(len(blocks)), list(map(len, blocks)))
    group = group[np.concatenate(blocks).argsort()]
    return replace(rows, group=group, readings=np.ones(len(rows)))


def _far_share(rows: Rows, layer: HiddenLayer, linear: LinearPart, job: Job) -> float:
    """The linear model's best share on blocks that are left out."""
    spread = float(np.median(layer.spreads))
    layer = HiddenLayer(layer.input_map, layer.kernel, rows.X[:_STAND_IN_UNITS], spread)
    alone = replace(rows, group=np.full(len(rows), -1))
    alpha = RidgeFitter(alone, job.quiet, layer, Tail.constant()).choose_alpha()
    own = RidgeFitter(rows, job.quiet, layer, Tail.constant()).fit(alpha).held_out().filled()
    limits = rows.Y.min(axis=0), rows.Y.max(axis=0)
    return plain_share(job.loss, rows, own.clip(*limits), linear.held_out.filled().clip(*limits))


def _beyond_crowds(rows: Rows, layer: HiddenLayer, costs: Array) -> Outskirts | None:
    """The nearest edge at which the rows, each left out, lose next to nothing.

    `costs` are what each would lose if the gate were open, as shares of the mean loss.
    """
    Z, kernel = layer.input_map(rows.X), Kernel("gaussian")
    found = KDTree(Z).query(Z, _NEIGHBOURS + 1, workers=thread_count())
    gaps, near = (part[:, 1:] for part in found)
    if not (usual := np.quantile(gaps[:, -1], _NEARLY_ALL)):
        return None
    # A lone row reaches further than one in a crowd, though not as far as it is lone.
    widths = _WIDTH * np.sqrt(np.maximum(gaps[:, -1], 1e-6 * usual) * usual)
    landmarks = HiddenLayer(layer.input_map, kernel, rows.X, widths)
    distances = soft_distances(np.exp(-((gaps / widths[near]) ** 2)).sum(axis=1, keepdims=True))
    # A query can lie beyond all the rows, so one more is imagined there: dear, but not wild.
    distances = np.r_[distances[:, 0], _FURTHER * np.quantile(distances, 0.999)]
    unseen = np.quantile(costs, _NEARLY_ALL) / rows.effective_count
    costs = np.r_[costs * rows.weight / rows.weight.sum(), unseen]
    for edge in _EDGES:
        outskirts = Outskirts(landmarks, float(edge))
        if outskirts.lost(distances) ** 2 @ costs < budget.CHANCE:
            return outskirts
    return None
