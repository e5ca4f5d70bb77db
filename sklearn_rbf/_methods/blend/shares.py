"""Shares for networks, from their out-of-sample outputs."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from sklearn_rbf._data import Array, Rows
from sklearn_rbf._methods.log_link import LogLink
from sklearn_rbf._network import RBFNetwork, SumNetwork
from sklearn_rbf._tuning.components import on_axes, principal_axes
from sklearn_rbf._tuning.job import Fit, Job
from sklearn_rbf._tuning.losses import Loss, SquaredLoss
from sklearn_rbf._tuning.validation import HeldOut

# Nats that draw the shares towards equal, which is steadier than trusting small differences.
_EVENNESS, _EVENNESS_A_ROW = (10.0, 30.0), 0.02
# A row counts for at most this many times the mean loss, or a few wild ones would set the shares.
_LOUDEST = 9.0
# A member below this share is not worth its prediction time.
_LEAST_SHARE = 0.03


def evenness(count: float) -> float:
    """In nats, on this many rows. A handicap of `evenness * log(k)` leaves one k-th."""
    return float(np.clip(_EVENNESS_A_ROW * count, *_EVENNESS))


@dataclass(frozen=True, eq=False)
class Member:
    name: str
    network: RBFNetwork
    held_out: HeldOut
    optimism: float = 0.0  # the nats by which tuning on the same rows flatters `held_out`
    handicap: float = 0.0  # further nats against its share, for being one of a crowd
    reserved: float = 0.0  # a share that it gets whatever the held-out outputs say

    def through(self, link: LogLink | None, job: Job) -> Member:
        """In y's units, if it was fitted to the link's rows."""
        if link is None:
            return self
        network, held = link.undo(self.network, self.held_out, job)
        return replace(self, name=f"{self.name}, log", network=network, held_out=held)


def blend(rows: Rows, loss: Loss, members: list[Member]) -> Fit:
    """Members that were judged on the most rows are weighed first; the others then join them."""
    judged = [member.held_out for member in members]
    scales = np.array([loss.output_scale(held.rows, held.outputs) for held in judged])
    judged = [replace(held, outputs=scale * held.filled()) for held, scale in zip(judged, scales)]
    optimism, shares = np.array([member.optimism for member in members]), np.zeros(len(members))
    charges = optimism + [member.handicap for member in members]
    sizes = np.array([len(np.unique(held.index)) for held in judged])
    for n_rows in np.unique(sizes)[::-1]:
        joining = sizes == n_rows
        last = judged[joining.argmax()]
        for i in np.flatnonzero(sizes >= n_rows):
            last = last.within(judged[i].index)
        # Each row mixes the members: the blend so far, if there is one, and each that joins.
        mixes = np.vstack([shares, np.eye(len(members))[joining]])[int(not shares.any()) :]
        present = np.flatnonzero(mixes.any(axis=0))
        each = [judged[i].within(last.index).outputs for i in present]
        outputs = np.tensordot(mixes[:, present], each, 1)
        # Optimism is spread over all the rows that were tuned on.
        own = _shares(last.rows, loss, outputs, mixes @ charges * n_rows / len(rows))
        reserved = mixes @ (joining * [member.reserved for member in members])
        own = reserved + (1 - reserved.sum()) * own
        shares, blended = own @ mixes, replace(last, outputs=np.tensordot(own, outputs, 1))
    # A head would sharpen a small share again, so each member counts by how far it moves outputs.
    sway = np.array([held.outputs.std(axis=0).sum() for held in judged])
    fit = summed(members, shares, shares * scales, blended)
    return replace(fit, optimism=float(np.average(optimism, weights=shares * sway + 1e-300)))


def summed(members: list[Member], shares: Array, factors: Array, held: HeldOut) -> Fit:
    """The members that have a share, each times its factor."""
    kept = np.flatnonzero(shares)
    factors = np.repeat(factors[kept, None], held.outputs.shape[1], axis=1)
    network = SumNetwork(tuple(members[i].network for i in kept), factors)
    names = [members[i].name for i in kept]
    return Fit(network, {"members": names, "shares": shares[kept]}, lambda: held)


def pruned(shares: Array) -> Array:
    shares = shares.round(3)  # rounding errors then leave no trace
    shares[shares < _LEAST_SHARE] = 0
    return shares / shares.sum()


def _shares(rows: Rows, loss: Loss, outputs: Array, optimism: Array) -> Array:
    """Shares that sum to one, for (n_members, n_rows, n_outputs) out-of-sample outputs."""
    if (axes := principal_axes(rows, loss)) is not None:
        mean, scale = rows.y_moments
        outputs = np.array([(own - mean) @ (axes / scale[:, None]) for own in outputs])
        rows = on_axes(rows, axes)
    weight, count = rows.weight / rows.weight.sum(), rows.effective_count
    if isinstance(loss, SquaredLoss):
        losses = loss.by_row(rows, np.median(outputs, axis=0))[0] + 1e-300
        weight = weight * np.minimum(losses, _LOUDEST * (weight @ losses)) / losses
    pull, cost = evenness(count) / count, optimism / count
    differences = outputs - outputs[0]  # so that y's level costs no digits

    def objective(logits: Array) -> tuple[float, Array]:
        logs = log_softmax(logits)
        shares = np.exp(logs)
        losses, to_outputs = loss.by_row(rows, outputs[0] + np.tensordot(shares, differences, 1))
        nats, slope = loss.nats(weight @ losses)
        penalties = pull * logs + cost
        to_shares = slope * np.tensordot(differences, to_outputs * weight[:, None], 2) + penalties
        return nats + shares @ penalties, shares * (to_shares - shares @ to_shares)

    best = minimize(objective, np.zeros(len(outputs)), jac=True, method="L-BFGS-B", tol=1e-9)
    return pruned(np.exp(log_softmax(best.x)))
