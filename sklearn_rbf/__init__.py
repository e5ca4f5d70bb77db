"""Radial basis function networks as scikit-learn estimators."""

from sklearn_rbf._compute.kernel import Kernel
from sklearn_rbf._estimators.allocating import ResourceAllocatingRBF
from sklearn_rbf._estimators.auto import AutoRBFClassifier, AutoRBFRegressor
from sklearn_rbf._estimators.evolutionary import EvolutionaryRBFClassifier, EvolutionaryRBFRegressor
from sklearn_rbf._estimators.gradient import GradientRBFClassifier, GradientRBFRegressor
from sklearn_rbf._estimators.grnn import GRNNRegressor, PNNClassifier
from sklearn_rbf._estimators.interpolator import RBFInterpolator
from sklearn_rbf._estimators.ols import OLSRBF, OLSRBFClassifier
from sklearn_rbf._estimators.regularized import RegularizedRBF, RegularizedRBFClassifier
from sklearn_rbf._estimators.transfer import TransferRBFRegressor
from sklearn_rbf._estimators.two_stage import KMeansRBFClassifier, KMeansRBFRegressor, RBFFeatures
from sklearn_rbf._network.network import RBFNetwork
from sklearn_rbf._storage import load_network, save_network

__version__ = "0.1.0"

__all__ = [
    "OLSRBF",
    "AutoRBFClassifier",
    "AutoRBFRegressor",
    "EvolutionaryRBFClassifier",
    "EvolutionaryRBFRegressor",
    "GRNNRegressor",
    "GradientRBFClassifier",
    "GradientRBFRegressor",
    "KMeansRBFClassifier",
    "KMeansRBFRegressor",
    "Kernel",
    "OLSRBFClassifier",
    "PNNClassifier",
    "RBFFeatures",
    "RBFInterpolator",
    "RBFNetwork",
    "RegularizedRBF",
    "RegularizedRBFClassifier",
    "ResourceAllocatingRBF",
    "TransferRBFRegressor",
    "load_network",
    "save_network",
]
