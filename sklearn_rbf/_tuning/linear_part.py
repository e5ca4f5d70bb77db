"""The plainest model that a network must beat: ridge regression on the columns themselves."""

import numpy as np

from sklearn_rbf._compute.kernel import Kernel
from sklearn_rbf._data import Array, Rows
from sklearn_rbf._network import HiddenLayer, InputMap, SingleNetwork, Tail
from sklearn_rbf._output.holdout import LeftOut, groups_left_out, left_out_of_ridge
from sklearn_rbf._tuning.search import Trial, best_trial
from sklearn_rbf._tuning.validation import Validation

# Penalties as shares of the strongest direction, from no slope at all to the limit of rounding.
_PENALTIES = 10.0 ** np.arange(3, -12.1, -0.5)


class LinearPart:
    """Ridge on the points Z, at the penalty that validation finds best."""

    def __init__(self, validation: Validation, Z: Array) -> None:
        rows = validation.rows
        share = rows.weight / rows.weight.sum()
        self._middle, self._level, root = share @ Z, rows.y_moments[0], np.sqrt(share)[:, None]
        A, is_wide = (Z - self._middle) * root, Z.shape[1] > len(Z)
        strengths, vectors = np.linalg.eigh(A @ A.T if is_wide else A.T @ A)
        kept = strengths > max(1e-14 * strengths[-1], 0)
        strengths, vectors = strengths[kept], vectors[:, kept]
        basis = vectors if is_wide else A @ vectors / np.sqrt(strengths)
        targets, squares = rows.Y - self._level, basis**2
        along, total = basis.T @ (targets * root), rows.weight.sum()

        def attempt(penalty: float) -> Trial[LeftOut]:
            kept = strengths / (strengths + penalty)
            residuals = targets - basis @ (kept[:, None] * along) / root
            if rows.is_grouped:
                F = np.hstack([root, basis * np.sqrt(kept)]) / np.sqrt(rows.weight)[:, None]
                left = groups_left_out(rows, residuals, F)
                return Trial(validation.score(left), left, penalty)
            # On few rows, leave-one-out can favour a fit through them all by luck. The marginal
            # likelihood has other luck, so they share the vote, with a charge for saturation.
            energy = abs(share @ (residuals * targets / rows.y_moments[1] ** 2).mean(axis=1))
            volume = np.log1p(strengths / penalty).sum() + 4 * (kept.sum() / len(rows)) ** 2
            evidence = (energy + 1e-14) ** (1 - 1 / len(rows)) * np.exp(volume / len(rows))
            left = left_out_of_ridge(residuals, share + squares @ kept)
            return Trial(np.sqrt(validation.score(left) * evidence), left, penalty)

        coarse = best_trial(map(attempt, strengths.max(initial=1e-100) * _PENALTIES[::3]))
        best = best_trial(attempt(coarse.scale * 10 ** (step / 2)) for step in (2, 1, 0, -1, -2))
        self.held_out, self.loss = validation.held_out(best.detail), validation.score(best.detail)
        self.alpha = best.scale * total
        # Not by way of the basis, whose rounding a weak direction would magnify.
        directions = A.T @ vectors if is_wide else vectors * np.sqrt(strengths)
        self._slopes = directions @ (along / (strengths + best.scale)[:, None])

    def network(self, input_map: InputMap) -> SingleNetwork:
        """A tail with no units, where `input_map` made the points."""
        n_features, n_outputs = self._slopes.shape
        if n_outputs > n_features:
            basis, weights = np.eye(n_features), self._slopes
        else:
            sizes = np.abs(self._slopes).max(axis=0) + 1e-300
            basis, weights = self._slopes / sizes, np.diag(sizes)
        layer = HiddenLayer(input_map, Kernel("gaussian"), np.empty((0, n_features)), 1.0)
        tail = Tail(1, self._middle, basis)
        return SingleNetwork(
            layer, np.empty((0, n_outputs)), tail, np.vstack([self._level, weights])
        )


def telling_columns(rows: Rows, Z: Array) -> Array:
    """The columns that, in forward selection, explain more than the best of many would by luck."""
    root = np.sqrt(rows.weight / rows.weight.sum())[:, None]
    A, left = (Z - root[:, 0] ** 2 @ Z) * root, rows.standardized_outputs().Y * root
    floor, chosen = 1e-9 * (A**2).sum(axis=0) + 1e-300, np.zeros(Z.shape[1], dtype=bool)
    for freedom in range(int(rows.effective_count) - 2, int(rows.effective_count) // 2, -1):
        norms = np.einsum("ij,ij->j", A, A)
        gains = ((left.T @ A) ** 2).sum(axis=0) / np.where(norms > floor, norms, np.inf)
        best, total = gains.astype(np.float32).argmax(), (left**2).sum() + 1e-20
        # The risk inflation criterion (Foster and George 1994).
        if -freedom * np.log1p(-min(gains[best] / total, 0.999)) < 2 * np.log(len(gains)) + 1:
            break
        direction, chosen[best] = A[:, best] / np.sqrt(norms[best]), True
        A, left = (M - np.outer(direction, direction @ M) for M in (A, left))
    return chosen
