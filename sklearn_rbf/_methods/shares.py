"""Weighting trained networks by their out-of-sample outputs."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from sklearn_rbf._data import Array, Rows
from sklearn_rbf._network.network import RBFNetwork
from sklearn_rbf._network.sum import SumNetwork
from sklearn_rbf._tuning.job import Fit
from sklearn_rbf._tuning.losses import Loss

# Nats that pull the shares towards equal, which is steadier than trusting small differences.
_EVENNESS = 10.0
# A member below this share is not worth its prediction time.
_LEAST_SHARE = 0.03


@dataclass(frozen=True, eq=False)
class Member:
    name: str
    network: RBFNetwork
    held_out: Array  # for the first rows
    optimism: float = 0.0  # the nats by which tuning on the same rows flatters `held_out`


def blend(rows: Rows, loss: Loss, members: list[Member]) -> Fit:
    """Members that were judged on the most rows are weighed first; the others then join them."""
    scales = np.array([loss.output_scale(rows.head(len(m.held_out)), m.held_out) for m in members])
    filler = rows.y_moments[0]
    scaled = [
        replace(m, held_out=scale * np.where(np.isfinite(m.held_out), m.held_out, filler))
        for m, scale in zip(members, scales)
    ]
    shares = np.zeros(len(members))
    so_far: list[Member] = []
    for n_rows in sorted({len(m.held_out) for m in members}, reverse=True):
        joining = [i for i, m in enumerate(members) if len(m.held_out) == n_rows]
        group = so_far + [scaled[i] for i in joining]
        outputs = np.stack([m.held_out[:n_rows] for m in group])
        # Optimism is spread over all the rows that were tuned on.
        optimism = np.array([m.optimism * n_rows / len(rows) for m in group])
        own = _shares(rows.head(n_rows), loss, outputs, optimism)
        shares *= own[0]
        shares[joining] = own[len(so_far) :]
        held_out = np.tensordot(own, outputs, 1)
        carried = float(own @ [m.optimism for m in group])
        so_far = [replace(group[0], held_out=held_out, optimism=carried)]
    kept = np.flatnonzero(shares)
    factors = np.repeat((shares * scales)[kept, None], rows.Y.shape[1], axis=1)
    network = SumNetwork(tuple(members[i].network for i in kept), factors)
    return Fit(
        network, {"members": [members[i].name for i in kept], "shares": shares[kept]}, held_out
    )


def _shares(rows: Rows, loss: Loss, outputs: Array, optimism: Array) -> Array:
    """Shares that sum to one, for (n_members, n_rows, n_outputs) out-of-sample outputs."""
    weight = rows.weight / rows.weight.sum()
    pull, cost = _EVENNESS * (weight @ weight), optimism * (weight @ weight)
    differences = outputs - outputs[0]  # so that y's level costs no digits

    def objective(logits: Array) -> tuple[float, Array]:
        logs = log_softmax(logits)
        shares = np.exp(logs)
        losses, to_outputs = loss.by_row(rows, outputs[0] + np.tensordot(shares, differences, 1))
        surprise, slope = loss.surprise(weight @ losses)
        penalties = pull * logs + cost
        to_shares = slope * np.tensordot(differences, to_outputs * weight[:, None], 2) + penalties
        return surprise + shares @ penalties, shares * (to_shares - shares @ to_shares)

    best = minimize(objective, np.zeros(len(outputs)), jac=True, method="L-BFGS-B", tol=1e-9)
    shares = np.exp(log_softmax(best.x)).round(3)  # rounding errors then leave no trace
    shares[shares < _LEAST_SHARE] = 0
    return shares / shares.sum()
