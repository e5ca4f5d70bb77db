"""The one hidden layer that stands for a network of any kind."""

from __future__ import annotations

import numpy as np

from sklearn_rbf._network.bounded import BoundedNetwork
from sklearn_rbf._network.head import ClassifierNetwork
from sklearn_rbf._network.layer import HiddenLayer
from sklearn_rbf._network.network import RBFNetwork
from sklearn_rbf._network.patches import PatchNetwork
from sklearn_rbf._network.preprocessed import PipelineNetwork, ScaledNetwork
from sklearn_rbf._network.single import SingleNetwork
from sklearn_rbf._network.sum import SumNetwork


def main_layer(network: RBFNetwork) -> HiddenLayer:
    """The layer that carries most of the network, in the coordinates of its checked rows."""
    match network:
        case SingleNetwork():
            return network.layer
        case ClassifierNetwork():
            return main_layer(network.scores)
        case ScaledNetwork():
            return network.folded(main_layer(network.inner))
        case PipelineNetwork() | BoundedNetwork():
            return main_layer(network.inner)
        case SumNetwork():
            layers = [main_layer(member) for member in network.members]
            sizes = np.abs(network.shares).mean(axis=1) * [len(layer) for layer in layers]
            return layers[sizes.argmax()]
        case PatchNetwork():
            return network.coarse.layer
    raise ValueError(f"A {type(network).__name__} is not one of sklearn_rbf's own networks.")
