"""Two-stage networks: centres, then spreads, then weights."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from sklearn_rbf._data import Rows
from sklearn_rbf._estimators.base import RBFEstimator
from sklearn_rbf._estimators.classifier import RBFClassifier
from sklearn_rbf._estimators.hidden_layer import LAYER_RULES, layer_spec
from sklearn_rbf._estimators.parameters import AUTO_POSITIVE, COUNT, Rule
from sklearn_rbf._estimators.regressor import RBFRegressor
from sklearn_rbf._methods.two_stage.batches import add_batch
from sklearn_rbf._methods.two_stage.both_stages import OutputSpec, TwoStageFit, fit_two_stage
from sklearn_rbf._tuning.job import Fit, Job
from sklearn_rbf._tuning.losses import SquaredLoss

_SOLVERS = ("auto", "ridge", "pinv", "lms")


class _TwoStage(RBFEstimator):
    _rules = LAYER_RULES | {
        "solver": Rule(_SOLVERS),
        "learning_rate": AUTO_POSITIVE,
        "max_iter": COUNT,
    }

    def __init__(
        self,
        *,
        n_centers: int | str = "auto",
        centers: Any = "kmeans",
        spread: Any = "auto",
        overlap: float | str = "auto",
        alpha: float | str = "auto",
        kernel: Any = "auto",
        metric: Any = "auto",
        normalize: bool = False,
        fit_intercept: bool = True,
        solver: str = "auto",
        fuzziness: float | str = "auto",
        learning_rate: float | str = "auto",
        max_iter: int = 100,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.n_centers = n_centers
        self.centers = centers
        self.spread = spread
        self.overlap = overlap
        self.alpha = alpha
        self.kernel = kernel
        self.metric = metric
        self.normalize = normalize
        self.fit_intercept = fit_intercept
        self.solver = solver
        self.fuzziness = fuzziness
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.random_state = random_state
        self.verbose = verbose

    def _output_spec(self) -> OutputSpec:
        return OutputSpec(
            self.solver, self.alpha, bool(self.fit_intercept), self.learning_rate, self.max_iter
        )


class KMeansRBFRegressor(RBFRegressor, _TwoStage):
    """The textbook two-stage network: centres and spreads from X, then linear weights.

    Every "auto" is chosen by leave-one-out error. Time is linear in the rows, and memory does not
    grow with them.

    Parameters
    ----------
    n_centers : int or "auto", default="auto"
        Capped at the number of distinct rows, and ignored if `centers` is an array.
    centers : {"kmeans", "competitive", "fcm", "random", "grid"} or array, default="kmeans"
        k-means, competitive learning, fuzzy c-means, random samples, a regular grid, or an
        (n_centers, n_features) array in X's units.
    spread : {"auto", "nearest", "dmax", "cluster"}, float or array, default="auto"
        The distance to the nearest other centre; the largest distance between centres over the
        square root of their number; each cluster's RMS radius; one length; or one for each centre.
    overlap : float or "auto", default="auto"
        Multiplies the spreads. "auto" is 1 if `spread` is numeric.
    alpha : float or "auto", default="auto"
        The penalty on the squared weights, against the weighted sum of squared errors.
    kernel : str or Kernel, default="auto"
        "auto" is the Gaussian.
    metric : str or array, default="auto"
        The input map. "auto" is "euclidean" if `spread` or `centers` holds numbers.
    normalize : bool, default=False
        Whether to divide each activation by their sum.
    fit_intercept : bool, default=True
    solver : {"auto", "ridge", "pinv", "lms"}, default="auto"
        "auto" is ridge. For the pseudo-inverse and least-mean-squares steps, ``alpha="auto"`` is 0.
    fuzziness : float or "auto", default="auto"
        The exponent of fuzzy c-means, above 1. "auto" nears 1 as the features grow in number.
    learning_rate : float or "auto", default="auto"
        LMS's rate. In `fit` it falls evenly from this to zero. One that diverges is an error.
    max_iter : int, default=100
        LMS's epochs.
    random_state : int, RandomState, Generator or None, default=0
    verbose : bool, default=False
        Whether to show progress bars.

    Attributes
    ----------
    network_ : RBFNetwork
    n_centers_, spread_, overlap_, alpha_, kernel_, metric_, solver_
        The choices; passing them back gives the same model. `spread_` is the rule or the numbers.
    centers_ : ndarray of shape (n_centers, n_features)
        In X's units.
    spreads_ : ndarray of shape (n_centers,)
        After overlap, in the mapped coordinates.
    weights_ : ndarray of shape (n_centers,) or (n_centers, n_outputs)
    intercept_ : float or ndarray of shape (n_outputs,)
    fuzziness_ : float
        With ``centers="fcm"``.
    learning_rate_ : float
        With ``solver="lms"``.
    loss_curve_ : list of float
        With ``solver="lms"``: the mean squared error met in each epoch, or each batch.
    n_iter_ : int
        LMS's epochs or batches; 1 for the other solvers.

    Examples
    --------
    >>> from sklearn_rbf import KMeansRBFRegressor
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    >>> model = KMeansRBFRegressor(centers=[[1, 1], [0, 0]], spread=1, solver="pinv").fit(X, y)
    >>> model.weights_.round(3), round(model.intercept_, 3)
    (array([-2.503, -2.503]), 2.841)
    """

    _fit: TwoStageFit

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from one more batch. If this fails, the estimator is left as it was.

        The hidden layer is fixed by `fit`, or by the first batches once they hold two rows a
        centre (100 rows if `n_centers` is "auto"). With given centres, spreads and alpha, the
        result is that of one `fit` on all the batches. ``solver="lms"`` takes a step for each row,
        in order.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        earlier = vars(self).get("_fit")
        with self._fitting(fresh=earlier is None):
            X, y, weight = self._check_training_data(X, y, sample_weight, reset=earlier is None)
            Y, kept = y.reshape(len(y), -1), weight > 0
            if earlier is not None and Y.shape[1] != earlier.network.n_outputs:
                raise ValueError(
                    f"y has {Y.shape[1]} outputs, but the earlier rows had "
                    f"{earlier.network.n_outputs}. Give the same outputs, or start again with fit."
                )
            batch = Rows(X, Y, weight, np.zeros(Y.shape)).take(kept)
            job, hidden = self._job(SquaredLoss()), layer_spec(self)
            fit = add_batch(earlier, batch, job, hidden, self._output_spec())
            # Fewer rows than units may well miss most of them, however wide they are.
            if earlier is None and len(batch) >= (hidden.given_count or 1):
                self._warn_about_spread(fit.network, batch)
            self._store(fit, y.ndim == 1 if earlier is None else self.network_.flat_output)
        return self

    def _train(self, rows: Rows, job: Job) -> Fit:
        return fit_two_stage(rows, job, layer_spec(self), self._output_spec())

    def _store(self, fit: Fit, flat_output: bool) -> None:
        assert isinstance(fit, TwoStageFit)
        super()._store(fit, flat_output)
        self._fit = fit


class KMeansRBFClassifier(RBFClassifier, _TwoStage):
    """The two-stage network with one output for each class, and calibrated probabilities.

    Every "auto" is chosen by out-of-sample log loss.

    Parameters
    ----------
    n_centers, centers, spread, overlap, alpha, kernel, metric, normalize, fit_intercept
        As for `KMeansRBFRegressor`.
    solver : {"auto", "ridge", "pinv", "lms", "logistic"}, default="auto"
        "logistic" trains sigmoid or softmax output units by log loss, with `alpha` as one over
        `LogisticRegression`'s C. The others fit linear outputs to one-hot targets.
    fuzziness, learning_rate
        As for `KMeansRBFRegressor`.
    max_iter : int, default=100
        LMS's epochs, or the most steps of "logistic".
    class_weight : dict, "balanced" or None, default=None
    random_state : int, RandomState, Generator or None, default=0
    verbose : bool, default=False
        Whether to show progress bars.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    network_ : RBFNetwork
    n_centers_, spread_, overlap_, alpha_, kernel_, metric_, solver_, centers_, spreads_, n_iter_
        As for `KMeansRBFRegressor`.
    weights_ : ndarray of shape (n_centers, n_classes)
    intercept_ : ndarray of shape (n_classes,)
    loss_curve_ : list of float
        With "lms" or "logistic": the training loss at each step.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_rbf import KMeansRBFClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> KMeansRBFClassifier().fit(X, y).predict(X[[0, 60, 120]])
    array([0, 1, 2])
    """

    _rules = _TwoStage._rules | {"solver": Rule((*_SOLVERS, "logistic"))}

    def __init__(
        self,
        *,
        n_centers: int | str = "auto",
        centers: Any = "kmeans",
        spread: Any = "auto",
        overlap: float | str = "auto",
        alpha: float | str = "auto",
        kernel: Any = "auto",
        metric: Any = "auto",
        normalize: bool = False,
        fit_intercept: bool = True,
        solver: str = "auto",
        fuzziness: float | str = "auto",
        learning_rate: float | str = "auto",
        max_iter: int = 100,
        class_weight: Any = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        super().__init__(
            n_centers=n_centers,
            centers=centers,
            spread=spread,
            overlap=overlap,
            alpha=alpha,
            kernel=kernel,
            metric=metric,
            normalize=normalize,
            fit_intercept=fit_intercept,
            solver=solver,
            fuzziness=fuzziness,
            learning_rate=learning_rate,
            max_iter=max_iter,
            random_state=random_state,
            verbose=verbose,
        )
        self.class_weight = class_weight

    def _train(self, rows: Rows, job: Job) -> Fit:
        return fit_two_stage(rows, job, layer_spec(self), self._output_spec(), held_out=True)
