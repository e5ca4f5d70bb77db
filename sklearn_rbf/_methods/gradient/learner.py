"""A committee in training: where it starts, how it steps, and the network that it stands for."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import softmax

from sklearn_rbf._compute.kernel import Kernel
from sklearn_rbf._compute.threads import thread_map
from sklearn_rbf._compute.units import can_compile
from sklearn_rbf._data import Array
from sklearn_rbf._hidden.lengths import extent, spacing
from sklearn_rbf._methods.gradient.adam import CONSTANTS, Adam
from sklearn_rbf._methods.gradient.committee import Committee, Parts
from sklearn_rbf._methods.gradient.inputs import FixedInputs, Inputs, LearnedInputs, single
from sklearn_rbf._network import HiddenLayer, SingleNetwork, Tail
from sklearn_rbf._tuning.losses import LogLoss, Loss
from sklearn_rbf._tuning.metric.learned_map import flat

# Adam's rates, relative to the schedule's. Stretches move furthest: they pick a unit's features.
_CENTER_RATE, _LOG_RATE = 1.0, 8.0
# Divided by the root of a member's width, since its units' steps add up. Logits range wider.
_WEIGHT_RATE, _LOGIT_RATE = 8.0, 20.0
# Single precision cannot resolve units narrower than this, in logs of the stretch.
_LOG_BOUND = 12.0
# A unit starts by falling to 1/e at this share of the data's radius.
_START_REACH = 0.5
# Units start narrow in some features and wide in others, by this deviation of the log-stretch.
_START_VARIETY = 2.0
# Fewer units than this cannot leave their shapes and places to chance.
FEW_UNITS = 32
# A tenth of a second on NumPy has this many row-unit pairs, and earns the loading of numba.
_COMPILED_PAIRS = 1e7


class Learner:
    """Holds the parameters, on standardised single-precision `inputs` and `Y`."""

    def __init__(self, kernel: Kernel, loss: Loss, inputs: Inputs, Y: Array, start: Parts) -> None:
        self.inputs, self.Y, logits = inputs, single(Y), isinstance(loss, LogLoss)
        self.committee = Committee(kernel, start.centers.shape[1], Y.shape[1], logits)
        self.width = width = start.centers.shape[2]
        weight_rate = (_LOGIT_RATE if logits else _WEIGHT_RATE) / np.sqrt(max(width, FEW_UNITS))
        # Growing units are all active at once, so their steps add up in full.
        weight_rate /= 1 if kernel.formula.decays else width
        counts = [part[0].size for part in start]
        self.adam = Adam(
            start.packed().astype(np.float32),
            np.repeat([_CENTER_RATE, _LOG_RATE, weight_rate, weight_rate], counts),
            np.repeat([np.inf, _LOG_BOUND, np.inf, np.inf], counts),
        )
        self.optimizers = [self.adam, *([inputs.adam] if isinstance(inputs, LearnedInputs) else [])]

    @property
    def parts(self) -> Parts:
        return self.committee.parts(self.adam.average)

    def held_outputs(self, folds: list[Array]) -> Array:
        """At each fold in turn, the mean output of the members that hold it out."""
        turns = (self._outputs(fold, slice(k, None, len(folds))) for k, fold in enumerate(folds))
        return np.concatenate(list(turns))

    def means(self, index: Array) -> Array:
        """What the first member expects Y to be."""
        outputs = self._outputs(index, slice(1))
        return softmax(outputs, axis=1) if self.committee.logits else outputs

    def _outputs(self, index: Array, members: slice) -> Array:
        values = self.adam.average[members]
        return self.committee.outputs(values, self.inputs.at(index)).mean(axis=0, dtype=float)

    def sensitivities(self, index: slice, rng: np.random.Generator) -> Array:
        """The root mean square slope of the outputs along each coordinate, at some rows."""
        values, Z = self.adam.average, self.inputs.at(index)
        outputs = self.committee.outputs(values, Z)
        # Errors of random sign make the loss's slopes a fair sample of all outputs' own.
        Y = outputs + rng.choice(np.array([-1, 1], np.float32), outputs.shape)
        points = np.broadcast_to(Z, (len(values), *Z.shape))
        committee = replace(self.committee, logits=False)
        slopes = committee.gradient(values, points, Y, to_points=True)[2]
        return np.sqrt(np.mean(slopes.astype(float) ** 2, axis=(0, 1)))

    def run(self, batches: Array, schedule: Array, total_steps: int) -> Array:
        """Step through (n_members, n_steps, batch_size) rows; returns each MSE, or log loss."""
        n_rows = batches[:, 0].size
        fused = self.committee.kernel == Kernel("gaussian") and len(self.optimizers) == 1
        pairs = total_steps * n_rows * self.width * max(1, self.committee.n_dimensions // 32)
        if fused and pairs >= _COMPILED_PAIRS and self.inputs.projector is None and can_compile():
            losses: Any = self._run_compiled(batches, schedule)
        else:
            losses = [self._step(batches[:, t], *pace) for t, pace in enumerate(schedule)]
        return np.divide(losses, n_rows * (1 if self.committee.logits else self.Y.shape[1] / 2))

    def _step(self, batch: Array, rate: float, blend: float) -> float:
        inputs, values, Y = self.inputs, self.adam.values, self.Y[batch]
        if isinstance(inputs, FixedInputs):
            loss, gradient, _ = self.committee.gradient(values, inputs.Z[batch], Y)
        else:
            curves, shape = inputs.curves[batch.ravel()], inputs.map_at(inputs.adam.values)
            Z = shape(curves).reshape(*batch.shape, -1)
            loss, gradient, d_points = self.committee.gradient(values, Z, Y, to_points=True)
            d_map = shape.gradients(curves, d_points.reshape(batch.size, -1))
            inputs.adam.step(flat(d_map, inputs.names), rate, blend)
        self.adam.step(gradient, rate, blend)
        if inputs.projector is not None:
            for centers in (self.committee.parts(values).centers, self.parts.centers):
                centers[:] = inputs.projector @ centers
        return loss

    def _run_compiled(self, batches: Array, schedule: Array) -> Array:
        from sklearn_rbf._compute.descent_loops import descend

        Z, adam, losses = self.inputs.at(slice(None)), self.adam, np.empty(batches.shape[:2])
        data, pace = (Z, self.Y, self.committee.logits), (adam.limits, schedule, CONSTANTS)
        members = range(len(batches))
        thread_map(lambda k: descend(*data, batches[k], adam.state[k], *pace, losses[k]), members)
        return losses.sum(axis=0)


def fresh_parts(
    kernel: Kernel, centers: Array, sizes: Array, n_outputs: int, rng: np.random.Generator
) -> Parts:
    """Silent units at (n_members, width, n_dimensions) `centers`, on average round in the map."""
    centers, norm = centers.mT, kernel.formula.norm
    variety = _START_VARIETY * min(1, centers[:, 0].size / FEW_UNITS)
    logs = norm * sizes[:, None] + variety * rng.standard_normal(centers.shape)
    total = np.exp(logs).sum(axis=1, keepdims=True)
    # In few dimensions there are units enough to start narrower, and so to find fine detail.
    mapped = centers[0].T * np.exp(sizes)
    gap = spacing(mapped, norm, rank=2) if kernel.formula.decays else 0
    crowding = max(1.0, 0.25 * extent(mapped, norm) / (gap or np.inf))
    logs += np.log((crowding * _fading_distance(kernel, len(sizes))) ** norm / total)
    n_members, _, width = centers.shape
    silent = np.zeros((n_members, n_outputs, width)), np.zeros((n_members, 1, n_outputs))
    return Parts(centers, logs.clip(-_LOG_BOUND, _LOG_BOUND), *silent)


def _fading_distance(kernel: Kernel, n_dimensions: int) -> float:
    """The data's radius at the start, in spreads."""
    if not kernel.formula.decays:
        return _START_REACH
    t = np.geomspace(0.01, 100, 201)
    values = np.abs(kernel(t, n_dimensions))
    faded = values < values[0] / np.e
    return float(t[faded.argmax()] if faded.any() else 1.0) / _START_REACH


def network_of(parts: Parts, kernel: Kernel, inputs: FixedInputs) -> SingleNetwork:
    """The members' mean, which is one layer of all their units, for standardised outputs."""
    centers, logs, weights = (np.concatenate(part.mT, dtype=float) for part in parts[:3])
    centers = inputs.input_map.inverse(inputs.shift + inputs.scale * centers)
    spreads = inputs.scale * np.exp(-logs / kernel.formula.norm)
    layer = HiddenLayer(inputs.input_map, kernel, centers, spreads)
    bias = parts.bias.mean(axis=0, dtype=float)
    return SingleNetwork(layer, weights / len(parts.bias), Tail.constant(), bias)
