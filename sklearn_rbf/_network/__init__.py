"""The fitted object: input map, hidden layer, tail, and networks made of them."""

from sklearn_rbf._network.cells import Cells, widened
from sklearn_rbf._network.encoding import GAP, UNSEEN, Category, Encoding
from sklearn_rbf._network.exponential import ExpNetwork
from sklearn_rbf._network.gated import GatedNetwork
from sklearn_rbf._network.head import ClassifierNetwork, Head
from sklearn_rbf._network.input_map import InputMap
from sklearn_rbf._network.layer import HiddenLayer
from sklearn_rbf._network.limits import Limits, level_off
from sklearn_rbf._network.network import RBFNetwork, is_clean
from sklearn_rbf._network.outskirts import Outskirts, soft_distances
from sklearn_rbf._network.patches import PatchNetwork, PatchUnits, weighted_means
from sklearn_rbf._network.posterior import Posterior
from sklearn_rbf._network.single import SingleNetwork
from sklearn_rbf._network.sum import SumNetwork
from sklearn_rbf._network.tail import Tail
from sklearn_rbf._network.uncertainty import (
    DeferredUncertainty,
    NoisePattern,
    Uncertainty,
    column_terms,
    local_terms,
)
from sklearn_rbf._network.warp import Warp
from sklearn_rbf._network.wrappers import (
    ForeignNetwork,
    PipelineNetwork,
    ScaledNetwork,
    radial_part,
)
