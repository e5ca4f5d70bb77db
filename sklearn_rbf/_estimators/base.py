"""What all estimators share: checks, the seed, and showing what was chosen."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from sklearn_rbf._compute.kernel import Kernel
from sklearn_rbf._compute.threads import limited_blas, thread_count
from sklearn_rbf._data import Array, Rows, prepare_rows
from sklearn_rbf._data.as_numbers import check_magnitude
from sklearn_rbf._data.table import read_table
from sklearn_rbf._estimators.docstrings import completed_doc
from sklearn_rbf._estimators.parameters import SHARED_RULES, Rule, Splitter
from sklearn_rbf._estimators.spread_warnings import warn_about_spread
from sklearn_rbf._network import Encoding, ExpNetwork, InputMap, RBFNetwork, SingleNetwork
from sklearn_rbf._network.wrappers import radial_part
from sklearn_rbf._tuning.encoder import encode
from sklearn_rbf._tuning.error_bars import with_uncertainty
from sklearn_rbf._tuning.grouping import number_groups
from sklearn_rbf._tuning.importance import importances, typical_values
from sklearn_rbf._tuning.job import Chosen, Fit, Job
from sklearn_rbf._tuning.losses import Loss
from sklearn_rbf._tuning.progress import progress_bar
from sklearn_rbf._tuning.request import Request, is_auto
from sklearn_rbf._tuning.safeguard import carry_safeguard, safeguarded


@dataclass(eq=False, repr=False, kw_only=True)
class RBFEstimator(BaseEstimator):
    """A family subclasses this with its parameters as fields, their `_rules` and its `_train`.

    A docstring with examples gains the entries of its bases, and of the twin that it is `like`.

    Parameters
    ----------
    categorical_features : "from_dtype", list or None, default="from_dtype"
        The columns that are categories, by name, position or mask; by default, text and categories.
    cv : "auto", "time", int, splitter or list of splits, default="auto"
        What tuning holds out: single rows, or the `groups` given to `fit`; blocks of consecutive
        rows; or a splitter's test sets.
    random_state : int, RandomState, Generator or None, default=0
        Orders the rows, and so draws every sample of them: for tuning, candidates or centres.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    network_ : RBFNetwork
    """

    random_state: int | np.random.RandomState | np.random.Generator | None = 0
    categorical_features: str | ArrayLike | None = "from_dtype"
    cv: str | int | Splitter | Iterable = "auto"
    verbose: int = False

    __metadata_request__fit = {"groups": True}  # as the group splitters do
    _rules: ClassVar[dict[str, Rule]] = {}
    _fit: ClassVar[Callable[..., None]]  # of (X, y, sample_weight, groups)
    _train: ClassVar[Callable[..., Fit]]  # of (rows, request, job)
    network_: RBFNetwork = field(init=False)

    def __init_subclass__(cls, like: type | None = None, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if cls.__doc__ and "Examples\n" in cls.__doc__:
            cls.__doc__ = completed_doc(cls, [cls, like or cls, *cls.__mro__])

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit the network. If this fails, the estimator is left as it was.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Numbers, or a data frame that may also hold text, categories, dates and gaps.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            For a classifier, one column of labels of any kind.
        sample_weight : array-like of shape (n_samples,), optional
            A weight of two is the same as a repeated row, and zero leaves a row out.
        groups : array-like of shape (n_samples,), optional
            The batch, subject or hole of each row. Every automatic choice, the calibration and the
            error bars then aim at groups that the model has not seen.
        """
        with self._fitting(fresh=not getattr(self, "warm_start", False)):
            self._fit(X, y, sample_weight, groups)
        return self

    @cached_property
    def feature_importances_(self) -> Array:
        """Each column's share of the effect on the output; worked out when it is first read.

        The effect is the RMS change of the output when the column takes another of its values.
        """
        check_is_fitted(self)
        return importances(self.network_, self._typical)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.string = True
        tags.input_tags.allow_nan = self._takes_gaps()
        return tags

    def _read(self, X: Any, like: RBFNetwork | None = None) -> Array:
        """X as the values of a `Table`, for `_prepare` to encode; or as `like` encodes it."""
        if like is not None:
            try:
                encoded = np.asarray(like.check_rows(X), dtype=float)
            except ValueError as error:
                if getattr(self, "warm_start", False):
                    error.add_note("warm_start keeps the columns. Set it to False to start afresh.")
                raise
            if like is not vars(self).get("network_"):
                validate_data(self, X, skip_check_array=True)
            self._encoding = like.encoding
            check_magnitude(X=encoded)
            return encoded
        self._table = read_table(self, X, self.categorical_features)
        if not self._takes_gaps(self._table.values.shape[1]):
            self._table.refuse_gaps()
        check_magnitude(X=self._table.values)
        return self._table.values

    def _takes_gaps(self, n_columns: int | None = None) -> bool:
        """Not if lengths or centres are in X's own units, in which a gap has no place.

        Those passed back from a model are not: they carry its safeguard, or are for more numbers.
        """
        names = "centers", "spread", "metric", "overlap", "kernel"
        centers, spread, metric, *_ = given = [getattr(self, name, "auto") for name in names]
        if isinstance(metric, InputMap) or any(hasattr(value, "safeguard") for value in given):
            return True
        if not isinstance(metric, str):
            return n_columns is not None and np.shape(metric)[0] > n_columns
        if not isinstance(centers, str):
            return n_columns is not None and np.shape(centers)[-1] > n_columns
        return isinstance(spread, str) or metric not in ("auto", "euclidean")

    def _may_encode_y(self) -> bool:
        """Not if the network must meet its rows, or will see them again."""
        return self._request().alpha != 0 and not getattr(self, "warm_start", False)

    def _encoded(
        self, X: Array, Y: Array | None, weight: Array, group: Array | None, seed: int
    ) -> tuple[Array, Array | None]:
        """The rows that `_read` gave as numbers, and their ties. It learns the encoding."""
        table = vars(self).get("_table")
        if table is None or not (table.levels or table.times or len(table.gappy)):
            return X, None
        if not self._takes_gaps(X.shape[1]):
            table = replace(table, times=())  # lengths in seconds say nothing of cycles
        Y = Y if self._may_encode_y() else None
        self._encoding, X, ties = encode(table, Y, weight, group, seed)
        return X, ties

    def _note(self, rows: Rows) -> None:
        """Keep what importances need, and what fills a gap if the rows were plain numbers."""
        encoding = vars(self).get("_encoding")
        self._typical, self._total_weight = typical_values(rows, encoding), rows.weight.sum()
        if "_table" in vars(self):
            encoding = encoding or Encoding(self._typical[len(self._typical) // 2].copy())
            self._encoding = replace(encoding, takes_gaps=self._takes_gaps(len(encoding.fills)))

    def _prepare(
        self, X: Array, y: Any, Y: Array, weight: Array, groups: Any, job: Job, **merging: bool
    ) -> tuple[Rows, Array]:
        """The prepared rows of `Y`, and each given row's place; `y` is for a splitter to see."""
        group = number_groups(self.cv, groups, X, y, weight)
        X, ties = self._encoded(X, Y, weight, group, job.seed)
        rows, site = prepare_rows(X, Y, weight, job.seed, group=group, **merging)
        self._note(rows)
        return replace(rows, ties=ties), site

    def _request(self) -> Request:
        return Request.parse(**vars(self))

    def _trained(self, rows: Rows, job: Job) -> Fit:
        request = self._request()

        def method(rows: Rows) -> Fit:
            return safeguarded(self._train(rows, request, job), rows, request, job)

        # A classifier's calibration is a choice, even where its penalty is given.
        is_judged = request.alpha is None or is_classifier(self)
        fit = job.fit(method, rows) if is_judged else method(rows)
        self._warn_about_spread(fit.network, rows)
        self._state = fit.state
        return fit if is_classifier(self) else with_uncertainty(fit, rows, request)

    @contextmanager
    def _fitting(self, *, fresh: bool = True) -> Iterator[None]:
        """Check the parameters, and put the estimator back as it was if the block fails.

        Fitted state must therefore be replaced, never changed in place. Unless the block builds on
        it, `fresh` clears it first.
        """
        before = dict(vars(self))
        try:
            for name, value in before.items():
                if rule := self._rules.get(name) or SHARED_RULES.get(name):
                    rule.check(name, value)
                is_shown = name.endswith("_") and not name.startswith("_")
                if (fresh and is_shown) or name in ("feature_importances_", "linear_share_"):
                    delattr(self, name)
            # BLAS does not see a container's quota.
            with limited_blas(thread_count()), progress_bar(bool(self.verbose)):
                yield
            for name in ("_table", "_encoding"):  # the network holds what is left of them
                self.__dict__.pop(name, None)
        except BaseException:
            self.__dict__ = before
            raise

    def _job(self, loss: Loss) -> Job:
        state: Any = self.random_state
        if isinstance(state, np.random.Generator):
            state = state.integers(2**31)
        elif not isinstance(state, Integral):
            state = check_random_state(state).randint(2**31)
        return Job(loss, int(state), bool(self.verbose))

    def _warn_about_spread(self, network: RBFNetwork, rows: Rows) -> None:
        given = [name for name in ("spread", "overlap") if not is_auto(getattr(self, name, "auto"))]
        if given:
            warn_about_spread(network, rows.X, given[0])

    def _show(self, network: RBFNetwork, chosen: Chosen, flat_output: bool) -> None:
        """Set the public attributes that describe a fit."""
        shown: dict[str, Any] = dict(chosen)
        network = radial_part(network.inner if isinstance(network, ExpNetwork) else network)
        if isinstance(network, SingleNetwork):
            layer, intercept = network.layer, network.tail_weights[:1].sum(axis=0)  # 0 if no tail
            shown = {
                "kernel": layer.kernel.shown,
                "metric": layer.input_map.shown,
                "n_centers": len(layer),
                "centers": layer.centers,
                "spreads": np.full(np.shape(layer.spreads) or len(layer), layer.spreads),
                "weights": network.weights[:, 0] if flat_output else network.weights,
                "intercept": float(intercept[0]) if flat_output else intercept,
            } | shown
            if not layer.kernel.formula.has_width:  # any other value would draw a warning
                shown |= dict.fromkeys(shown.keys() & {"spread", "overlap"}, "auto")
        if safeguard := shown.pop("safeguard", None):
            carry_safeguard(shown, safeguard)
        for name, value in shown.items():
            setattr(self, f"{name}_", deepcopy(value))  # writing to it must not reach the network

    def _labelled(self, network: RBFNetwork, flat_output: bool) -> Any:
        """The network with what it needs to take the user's own input."""
        names = tuple(self.feature_names_in_) if hasattr(self, "feature_names_in_") else None
        owner, encoding = type(self).__name__, vars(self).get("_encoding")
        return replace(
            network, feature_names=names, flat_output=flat_output, owner=owner, encoding=encoding
        )

    def _fitted_network(self) -> Any:
        if "network_" not in vars(self):
            check_is_fitted(self, "network_")
        return self.network_


@dataclass(eq=False, repr=False, kw_only=True)
class UnitParameters(RBFEstimator):
    """For every family but the blend.

    Parameters
    ----------
    kernel : str or Kernel, default="auto"
        The units' profile; "auto" is the Gaussian.
    metric : str, array or another model's ``metric_``, default="auto"
        The input map. "auto" chooses by validation, but is "euclidean" with a numeric `spread`.

    Attributes
    ----------
    n_centers_ : int
    centers_ : ndarray of shape (n_centers_, n_features)
        In X's units.
    spreads_ : ndarray of shape (n_centers_,)
        After any overlap, in the mapped coordinates.
    weights_, intercept_ : ndarray or float
        The output layer, which `RBFFeatures` lacks, with a column for each of several outputs or
        classes. These and the centres exist where the network is one layer, so not for patches.
    linear_share_ : float
        Present if a self-tuned model shares its output with ridge regression.
    """

    kernel: str | Kernel = "auto"
    metric: str | ArrayLike | InputMap = "auto"
