"""A network's outputs as a graph. It takes the same steps as `RBFNetwork.outputs`, in float64."""

from functools import cache, reduce
from typing import Any

import numpy as np

from sklearn_rbf import _network as net
from sklearn_rbf._compute.geometry import _CANCELLED, _PRODUCT_FEATURES
from sklearn_rbf._compute.units import Units
from sklearn_rbf._data import Array
from sklearn_rbf._network.layer import _VANISHED

# From this many distances or differences a row, a loop over the rows costs little.
_WIDE = 2048
# A unit has vanished at this exponent, and one that underflows takes four times as long.
_FADED = 600.0
# ONNX Runtime multiplies one row by up to this many columns faster as a sum than as a product.
_FEW_COLUMNS = 4


def outputs(network: net.RBFNetwork, X: Any) -> Any:
    if network.input_limits:
        X = network.input_limits.formula(X)
    match network:
        case net.SingleNetwork():
            values = _single(network, X)
        case net.SumNetwork():
            part = cache(lambda member: outputs(member, X))
            values = reduce(np.add, (part(member) * share for member, share in network._terms))
            if isinstance(network, net.GatedNetwork):
                gate = network.far_share * _lost(network.outskirts, X)
                values += gate * (part(network.members[-1]) - values)
        case net.ScaledNetwork(inner=inner):
            values = outputs(inner, (X - network.offset) * network.factor)
        case net.ExpNetwork(inner=inner):
            values = network.gain * np.exp(outputs(inner, X)) - network.shift
        case net.ClassifierNetwork(inner=inner, head=head):
            values = head.logits(outputs(inner, X))
        case net.PipelineNetwork():
            raise network.refusal("cannot be exported")
        case net.PatchNetwork():
            raise ValueError(
                "A network of patches cannot be exported, because ONNX has no way to search its "
                "tree. Fit it with solver='direct' or with max_centers, or use save_network."
            )
        case _:
            raise ValueError(f"A {type(network).__name__} cannot be exported. Use save_network.")
    return network.output_limits.formula(values) if network.output_limits else values


def _lost(outskirts: net.Outskirts, X: Any) -> Any:
    layer, ones = outskirts.landmarks, np.ones((len(outskirts.landmarks), 1))
    totals = _single(net.SingleNetwork(layer, ones, net.Tail.constant(False), ones[:0]), X)
    return outskirts.lost(net.soft_distances(totals))


def _single(network: net.SingleNetwork, X: Any) -> Any:
    layer = network.layer
    if layer.kernel.profile is not None:
        raise ValueError(
            "A kernel of your own cannot be exported, because its profile is Python code. Use a "
            "built-in kernel."
        )
    Z = _mapped(layer.input_map, X)
    if not len(layer):
        values = Z @ np.zeros((layer.input_map.linear.shape[-1], 1))
    elif layer.centers.size < _WIDE:
        values = _weighted_sum(network, Z)
    else:
        values = Z.row_by_row(lambda row: _weighted_sum(network, row))
    if network.tail.degree < 1:
        return values + network.tail_weights.sum(axis=0)
    return values + _polynomial(network.tail, network.tail_weights, Z)


def _mapped(input_map: net.InputMap, X: Any) -> Any:
    X, linear = X - input_map.offset, input_map.linear
    if input_map.warp is not None:
        X = _warped(input_map.warp, X)
    return X * linear if linear.ndim == 1 else X @ linear


def _warped(warp: net.Warp, X: Any) -> Any:
    """The sum of each piece's rise, with a straight piece before and after the nodes."""
    widths = np.diff(warp.nodes)
    starts, slopes = (np.column_stack([own[:, 0], own]) for own in (warp.nodes, warp.slopes))
    bends = np.pad(np.diff(warp.slopes) / widths / 2, [(0, 0), (1, 1)])
    least = np.pad(np.zeros(warp.nodes.shape), [(0, 0), (1, 0)], constant_values=-np.inf)
    most = np.pad(widths, [(0, 0), (1, 1)], constant_values=(0, np.inf))
    runs = (X.reshape(0, -1, 1) - starts).clip(least, most)
    return ((runs * (slopes + bends * runs)) @ np.ones((starts.shape[1], 1))).op("Flatten")


def _polynomial(tail: net.Tail, weights: Array, Z: Any) -> Any:
    basis = np.pad(tail.basis, [(0, 0), (1, 0)])
    padded = (Z - tail.shift) @ basis + np.eye(1, basis.shape[1])
    return reduce(np.multiply, map(padded.take, tail._factors().T.astype(np.int64))) @ weights


def _weighted_sum(network: net.SingleNetwork, Z: Any) -> Any:
    layer, weights, units = network.layer, network.weights, network.layer.units
    q = _distances(units, Z)
    if network.slope_weights is not None:
        pulls, slopes = -2 * network.slope_weights / layer.spreads**2, units.slope_at(q)
        sums = (slopes @ pulls.reshape(len(units), -1)).reshape(0, *pulls.shape[1:])
        offsets = slopes @ np.vecdot(pulls, units.centers[:, None])
        along = (sums @ Z.reshape(0, -1, 1)).op("Flatten") - offsets
        return _product(units.value_at(q), weights) + along
    if layer.mass is None:
        return _product(units.value_at(q), weights)
    nearest = q.op("ReduceMin", axes=[1])
    share = (layer.mass / layer.mass.max())[:, None]
    if layer.kernel.formula.exponential:  # the shift cancels, and nothing underflows
        H = units.value_at(np.minimum(q - nearest, _FADED))
    else:
        H, is_nearest = units.value_at(q), q.op("LessOrEqual", nearest).as_float()
        H = (_product(H, share) < _VANISHED).op("Where", is_nearest, H)
    return _product(H, weights * share) / _product(H, share)


def _product(H: Any, weights: Array) -> Any:
    """`H @ weights`."""
    if weights.shape[1] == 1:
        return (H * weights.T).op("ReduceSum", [1])
    if weights.shape[1] <= _FEW_COLUMNS:
        return (H.reshape(0, 1, -1) * weights.T).op("ReduceSum", [2], keepdims=0)
    diagonal = weights.diagonal()
    return H * diagonal if np.array_equal(weights, np.diag(diagonal)) else H @ weights


def _distances(units: Units, Z: Any) -> Any:
    geometry, (centers, factors) = units.geometry, (units.centers, units.geometry.factors)
    ones, is_shared = np.ones((1, centers.shape[1])), (factors == factors[0]).all()
    if geometry.norm == 1 or not (geometry.is_stretched or ones.size >= _PRODUCT_FEATURES):
        gaps = Z.reshape(0, -1, 1) - centers.T
        terms = gaps * gaps if geometry.norm == 2 else abs(gaps)
        q = (ones * factors[0]) @ terms if is_shared else ones @ (terms * factors.T)
        return q.op("Flatten")
    squares = Z * Z if geometry.is_stretched else (Z * Z) @ ones.T
    terms, sizes = geometry.expansion[:, :-1], geometry.expansion[:, -1]
    q, size = Z.op("Concat", squares, axis=1) @ terms.T + sizes, sizes.max(keepdims=True)
    # Cancellation near a centre harms only a unit that is narrow, or has a cusp there.
    harm = size * abs(units.slope_at(1e-12 * size.clip(max=1)))
    if _CANCELLED * harm <= abs(units.value_at(size) - units.value_at(0 * size)):
        return abs(q)
    close = (q < _CANCELLED * sizes).op("NonZero")
    row, unit = close.take(0, axis=0), close.take(1, axis=0)
    gaps = Z.take(row, axis=0) - unit.look_up(centers)
    exact = (gaps * gaps * unit.look_up(factors)) @ ones.T
    return q.op("ScatterND", close.op("Transpose"), exact.reshape(-1))
