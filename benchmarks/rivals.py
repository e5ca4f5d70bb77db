"""For each public estimator, a fixed model and the fastest peer that does the same work."""

import numpy as np
from scipy import interpolate
from scipy.linalg import cho_factor, lapack
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin
from sklearn.cluster import KMeans
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression, OrthogonalMatchingPursuit, Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.multioutput import MultiOutputRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVR
from sklearn.utils import gen_batches
from sklearn.utils.validation import validate_data

import sklearn_rbf as rbf

DENSE_ROWS = 10_000  # beyond this, both sides use their large-data method
EPOCHS = 30


def gaussian_sums(X, centers, weights, gamma):
    """What any user can write for a network's outputs, in bounded memory."""
    batches = gen_batches(len(X), max(1, 2**21 // len(centers)))
    return np.concatenate([rbf_kernel(X[b], centers, gamma=gamma) @ weights for b in batches])


def gaussian_gradients(X, centers, weights, gamma):
    """The same for gradients, by one matrix product."""
    moments = weights[:, :, None] * np.column_stack([centers, np.ones(len(centers))])[:, None]
    sums = gaussian_sums(X, centers, moments.reshape(len(centers), -1), gamma)
    sums = sums.reshape(len(X), weights.shape[1], -1)
    return 2 * gamma * (sums[:, :, :-1] - X[:, None] * sums[:, :, -1:])


class SciPyInterpolator(RegressorMixin, BaseEstimator):
    def __init__(self, kernel="linear", epsilon=1.0, smoothing=0.0, neighbors=None):
        self.kernel, self.epsilon = kernel, epsilon
        self.smoothing, self.neighbors = smoothing, neighbors

    def fit(self, X, y):
        self.model_ = interpolate.RBFInterpolator(X, y, **self.get_params())
        return self

    def predict(self, X):
        return self.model_(validate_data(self, X, reset=False))


class ClusterUnits(TransformerMixin, BaseEstimator):
    def __init__(self, clusters, gamma):
        self.clusters, self.gamma = clusters, gamma

    def fit(self, X, y=None):
        self.centers_ = self.clusters.fit(X).cluster_centers_
        return self

    def transform(self, X):
        return rbf_kernel(X, self.centers_, gamma=self.gamma)


class Pursuit(RegressorMixin, BaseEstimator):
    def __init__(self, n_centers, gamma, n_candidates):
        self.n_centers, self.gamma, self.n_candidates = n_centers, gamma, n_candidates

    def fit(self, X, y):
        candidates = X[: self.n_candidates]
        model = OrthogonalMatchingPursuit(n_nonzero_coefs=self.n_centers, precompute=False)
        weights = np.atleast_2d(model.fit(rbf_kernel(X, candidates, gamma=self.gamma), y).coef_).T
        used = weights.any(axis=1)
        self.centers_, self.weights_, self.bias_ = candidates[used], weights[used], model.intercept_
        return self

    def predict(self, X):
        return gaussian_sums(X, self.centers_, self.weights_, self.gamma) + self.bias_


class KernelAverage(RegressorMixin, BaseEstimator):
    def __init__(self, gamma):
        self.gamma = gamma

    def fit(self, X, y):
        X, y = validate_data(self, X, y, multi_output=True)
        self.centers_, self.weights_ = X.copy(), np.column_stack([y, np.ones(len(y))])
        return self

    def predict(self, X):
        sums = gaussian_sums(X, self.centers_, self.weights_, self.gamma)
        return sums[:, :-1] / sums[:, -1:]


class OneHot(ClassifierMixin, BaseEstimator):
    """A regressor on one-hot targets, and a logistic calibration of its outputs."""

    def __init__(self, regressor):
        self.regressor = regressor

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        self.regressor.fit(X, 1.0 * (y[:, None] == self.classes_))
        outputs = getattr(self.regressor, "left_out_", None)
        outputs = self.regressor.predict(X[:2000]) if outputs is None else outputs
        self.head_ = LogisticRegression().fit(outputs, y[: len(outputs)])
        return self

    def predict_proba(self, X):
        return self.head_.predict_proba(self.regressor.predict(X))

    def predict(self, X):
        return self.head_.predict(self.regressor.predict(X))


class LeftOutRidge(RegressorMixin, BaseEstimator):
    """Kernel ridge regression with the leave-one-out outputs that calibration needs."""

    def __init__(self, alpha, gamma):
        self.alpha, self.gamma = alpha, gamma

    def fit(self, X, y):
        self.centers_, H = X, rbf_kernel(X, gamma=self.gamma)
        H.flat[:: len(H) + 1] += self.alpha
        root = lapack.dtrtri(lapack.dpotrf(H.T, overwrite_a=1)[0], overwrite_c=1)[0]
        self.weights_ = root @ (root.T @ y)
        self.left_out_ = y - self.weights_ / np.einsum("ij,ij->i", root, root)[:, None]
        return self

    def predict(self, X):
        return gaussian_sums(X, self.centers_, self.weights_, self.gamma)


class Floor:
    """Not a peer: the Gaussian matrix of `n_units` columns and the factorisation that it needs."""

    def __init__(self, n_units):
        self.n_units = n_units

    def fit(self, X, y):
        H = rbf_kernel(X, X[: self.n_units])
        gram = H if len(H) == H.shape[1] else H.T @ H
        gram.flat[:: len(gram) + 1] += 1
        cho_factor(gram.T, overwrite_a=True, check_finite=False)
        return self


def pairs(n_rows, n_features, n_outputs):
    """{name: (ours, peer's name, peer)} for standard normal features; None where neither fits."""
    spread, units = float(np.sqrt(2 * n_features)), min(n_rows // 5, 200)
    gamma, dense = spread**-2, n_rows <= DENSE_ROWS
    candidates = min(n_rows, 3000)
    own = {"metric": "euclidean"}
    layer = {"n_centers": units, "spread": spread}
    picks = {"max_centers": units // 2, "spread": spread / 3, "alpha": 1e-3}
    forward = picks | {"selection": "forward", "max_candidates": candidates}
    descent = own | {"n_centers": units, "max_iter": EPOCHS, "early_stopping": False}
    perceptron = {"hidden_layer_sizes": units, "max_iter": EPOCHS, "tol": 0, "random_state": 0}
    smooth = {"spread": spread, "alpha": 0.1} | ({} if dense else {"max_centers": 1000})
    clusters = ClusterUnits(KMeans(units, random_state=0), gamma)
    pursuit = Pursuit(units // 2, 9 * gamma, candidates)
    rough = KMeans(1000, init="random", n_init=1, max_iter=4, random_state=0)
    capped = make_pipeline(ClusterUnits(rough, gamma), Ridge(1e-3))
    svr = LinearSVR(epsilon=0.1, random_state=0)
    svr = svr if n_outputs == 1 else MultiOutputRegressor(svr)
    spatial = n_features <= 3
    return {
        "RBFInterpolator": (
            rbf.RBFInterpolator(kernel="linear", **own),
            "SciPy",
            SciPyInterpolator(neighbors=None if dense else 50),
        )
        if dense or spatial
        else None,  # SciPy's dense solve would not fit, and its neighbours are another model
        "RegularizedRBF": (
            rbf.RegularizedRBF(**smooth, degree=-1 if dense else 0),
            *(
                ("KernelRidge", KernelRidge(0.1, kernel="rbf", gamma=gamma))
                if dense
                else ("KMeans, Ridge", capped)
            ),
        ),
        "RegularizedRBFClassifier": (
            rbf.RegularizedRBFClassifier(**smooth),
            *(
                ("NumPy, calibrated", OneHot(LeftOutRidge(0.1, gamma)))
                if dense
                else ("KMeans, Ridge, calibrated", OneHot(capped))
            ),
        ),
        "KMeansRBFRegressor": (
            rbf.KMeansRBFRegressor(alpha=0.1, **layer),
            "KMeans, Ridge",
            make_pipeline(clusters, Ridge(0.1)),
        ),
        "KMeansRBFClassifier": (
            rbf.KMeansRBFClassifier(alpha=0.1, **layer),
            "KMeans, logistic",
            make_pipeline(clusters, LogisticRegression()),
        ),
        "RBFFeatures": (rbf.RBFFeatures(**layer), "KMeans, rbf_kernel", clusters),
        "OLSRBF": (rbf.OLSRBF(**forward), "matching pursuit", pursuit),
        "OLSRBFClassifier": (rbf.OLSRBFClassifier(**forward), "matching pursuit", OneHot(pursuit)),
        "GradientRBFRegressor": (
            rbf.GradientRBFRegressor(**descent),
            "MLPRegressor",
            MLPRegressor(**perceptron),
        ),
        "GradientRBFClassifier": (
            rbf.GradientRBFClassifier(**descent),
            "MLPClassifier",
            MLPClassifier(**perceptron),
        ),
        "GRNNRegressor": (rbf.GRNNRegressor(spread=spread / 3), "NumPy", KernelAverage(9 * gamma)),
        "PNNClassifier": (
            rbf.PNNClassifier(spread=spread / 3),
            "NumPy, calibrated",
            OneHot(KernelAverage(9 * gamma)),
        ),
        "TransferRBFRegressor": (
            rbf.TransferRBFRegressor(C=1.0, epsilon=0.1, overlap=2.0, n_centers=units // 2, **own),
            "KMeans, LinearSVR",
            make_pipeline(ClusterUnits(KMeans(units // 2, random_state=0), gamma), svr),
        ),
        "ResourceAllocatingRBF": (rbf.ResourceAllocatingRBF(**own), "floor", Floor(100)),
        "EvolutionaryRBFRegressor": (
            rbf.EvolutionaryRBFRegressor(**picks),
            "floor",
            Floor(candidates),
        ),
        "EvolutionaryRBFClassifier": (
            rbf.EvolutionaryRBFClassifier(**picks),
            "floor",
            Floor(candidates),
        ),
        "AutoRBFRegressor": (rbf.AutoRBFRegressor(), "floor", Floor(min(n_rows, 4000))),
        "AutoRBFClassifier": (rbf.AutoRBFClassifier(), "floor", Floor(min(n_rows, 4000))),
    }
