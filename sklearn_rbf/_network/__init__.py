"""The fitted object: input map, hidden layer, tail, and networks made of them."""

from sklearn_rbf._network.cells import Cells, widened
from sklearn_rbf._network.head import ClassifierNetwork, Head
from sklearn_rbf._network.input_map import InputMap
from sklearn_rbf._network.layer import HiddenLayer
from sklearn_rbf._network.limits import Limits, level_off
from sklearn_rbf._network.network import RBFNetwork, is_clean
from sklearn_rbf._network.patches import PatchNetwork, PatchUnits, weighted_means
from sklearn_rbf._network.single import SingleNetwork
from sklearn_rbf._network.sum import SumNetwork
from sklearn_rbf._network.tail import Tail
from sklearn_rbf._network.warp import Warp
from sklearn_rbf._network.wrappers import (
    BoundedNetwork,
    PipelineNetwork,
    ScaledNetwork,
    radial_part,
)
