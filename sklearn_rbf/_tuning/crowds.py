"""Caution between crowds of rows that no `groups` name.

Among batches, subjects or tracks every held-out row has a close neighbour, so tuning learns detail
that says nothing of the next batch. Far from all of them the network hands over to a linear model.
"""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from sklearn_rbf._compute.kernel import Kernel
from sklearn_rbf._data import Array, Rows
from sklearn_rbf._network.gated import GatedNetwork
from sklearn_rbf._network.layer import HiddenLayer
from sklearn_rbf._network.outskirts import Outskirts, soft_distances
from sklearn_rbf._network.sum import SumNetwork
from sklearn_rbf._network.tail import Tail
from sklearn_rbf._tuning import budget
from sklearn_rbf._tuning.blocks import local_blocks
from sklearn_rbf._tuning.job import Fit, Job
from sklearn_rbf._tuning.linear_part import LinearPart
from sklearn_rbf._tuning.metric.fixed_maps import standardized_map
from sklearn_rbf._tuning.ridge_fit import RidgeFitter
from sklearn_rbf._tuning.search import Trial, best_trial

# The crowds are told apart as this many compact blocks.
_BLOCKS = 10
# A small network with the same map and widths stands in for the real one, to leave blocks out.
_STAND_IN_ROWS, _STAND_IN_UNITS = 1000, 200
# A landmark's spread is a share of the distance within which nearly all rows have a few others.
_WIDTH, _NEARLY_ALL, _NEIGHBOURS = 0.2, 0.98, 6
# In the landmarks' spreads; beyond the last, their activations underflow.
_EDGES = 2 * 1.15 ** np.arange(17)
# A smaller share is not worth doubling the time of a prediction.
_LEAST_SHARE = 0.3


def cautious_between_crowds(fit: Fit, rows: Rows, job: Job, misfit: Array) -> Fit:
    """The same fit, unless the rows crowd and a linear model does better on an unseen crowd.

    In space the gaps are to be bridged instead, and the kernel search sees to that.
    """
    layer, rows = fit.network.main_layer, rows.head(budget.SCORED_ROWS)
    if np.count_nonzero(rows.x_moments[1]) <= budget.SPATIAL or not len(layer):
        return fit
    Z = layer.input_map(rows.X)
    if job.validation(rows).gaps(Z[: budget.TRIAL_ROWS], anywhere=True) is None:
        return fit
    frame, sample = standardized_map(rows), _in_blocks(rows.head(_STAND_IN_ROWS), Z)
    linear = LinearPart(job.validation(sample), frame(sample.X))
    if (far_share := _far_share(sample, layer, linear, job)) < _LEAST_SHARE:
        return fit
    network, chosen = fit.network, fit.chosen
    if not isinstance(network, SumNetwork):
        network = SumNetwork((network,), np.ones((1, network.n_outputs)))
    members, shares = network.members, network.shares
    if len(members[-1].main_layer):  # there is no linear part yet
        members, shares = (*members, linear.network(frame)), np.vstack([shares, 0 * shares[0]])
        if "members" in chosen:
            chosen = chosen | {
                "members": [*chosen["members"], "linear"],
                "shares": np.r_[chosen["shares"], 0],
            }
    costs = (far_share * (members[-1].evaluate(rows.X) - rows.Y) / rows.y_moments[1] / misfit) ** 2
    if (outskirts := _harmless_outskirts(rows, layer, costs.mean(axis=1))) is None:
        return fit
    return replace(fit, network=GatedNetwork(members, shares, outskirts, far_share), chosen=chosen)


def _in_blocks(rows: Rows, Z: Array) -> Rows:
    group = np.empty(len(rows), np.intp)
    for number, block in enumerate(
        local_blocks(Z[: len(rows)], len(rows) // _BLOCKS + 1, 2 * len(rows))
    ):
        group[block] = number
    return replace(rows, group=group, readings=np.ones(len(rows)))


def _far_share(rows: Rows, layer: HiddenLayer, linear: LinearPart, job: Job) -> float:
    """The linear model's best share on blocks that are left out."""
    spread = float(np.median(layer.spreads))
    layer = HiddenLayer(layer.input_map, layer.kernel, rows.X[:_STAND_IN_UNITS], spread)
    alone = replace(rows, group=np.full(len(rows), -1))
    alpha = RidgeFitter(alone, job.quiet, layer, Tail.constant()).choose_alpha()
    own = RidgeFitter(rows, job.quiet, layer, Tail.constant()).fit(alpha).held_out().filled()
    own, plain = (
        each.clip(rows.Y.min(axis=0), rows.Y.max(axis=0))
        for each in (own, linear.held_out.filled())
    )
    trials = (Trial(job.loss(rows, own + s * (plain - own)), s) for s in np.linspace(0, 1, 11))
    return float(best_trial(trials).detail)


def _harmless_outskirts(rows: Rows, layer: HiddenLayer, costs: Array) -> Outskirts | None:
    """The nearest edge at which the rows, each left out, lose next to nothing.

    `costs` are what each would lose if the gate were open, as shares of the mean loss.
    """
    Z, kernel = layer.input_map(rows.X), Kernel("gaussian")
    gaps, near = (part[:, 1:] for part in KDTree(Z).query(Z, _NEIGHBOURS + 1))
    if not (usual := np.quantile(gaps[:, -1], _NEARLY_ALL)):
        return None
    # A lone row reaches further than one in a crowd, though not as far as it is lone.
    widths = _WIDTH * np.sqrt(np.maximum(gaps[:, -1], 1e-6 * usual) * usual)
    landmarks = HiddenLayer(layer.input_map, kernel, rows.X, widths)
    distances = soft_distances(np.exp(-((gaps / widths[near]) ** 2)).sum(axis=1, keepdims=True))
    for edge in _EDGES:
        outskirts = Outskirts(landmarks, float(edge))
        if (
            np.average(outskirts.lost(distances)[:, 0] ** 2 * costs, weights=rows.weight)
            < budget.CHANCE
        ):
            return outskirts
    return None
