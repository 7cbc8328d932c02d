"""A regressor and a transformer with an intercept for each group."""

import math
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, RegressorMixin, TransformerMixin
from sklearn.metrics import r2_score

from ... import grouped_nnls
from ..._base._public import public
from ..._base._scalars import check_choice
from ..._base._types import Array, ArrayLike, Names
from ..._effects._intercepts import restore_intercepts, store_intercepts
from ..._effects._learned_means import LearnedMeans, learn_means
from ..._groups._groups import Groups
from ..._inputs._columns import read_features
from ..._inputs._indexes import check_indexes
from ._inputs import GroupsMixin, finite_in_its_words, read_target, read_weights, unmasked

_GROUPS = {"groups": True}


class _GroupedEstimator(GroupsMixin, BaseEstimator):
    unseen: Any

    def _read_grouped_rows(self, X: Any, groups: Any, method: str) -> tuple[Any, Any]:
        X, groups = self._read_new_rows(X, groups, method)
        if self._has_groups:
            return X, groups
        if groups is not None:
            raise ValueError(f"{method} got groups, but the fit had none; pass them to fit too")
        return X, Groups.from_sizes([X.shape[0]])


@public
class GroupedNNLS(RegressorMixin, _GroupedEstimator):
    """`partialmin.grouped_nnls` as a regressor.

    Parameters
    ----------
    group_column : name, position or list of them, optional
        The column of X that holds the labels, and is no feature. A list gives several factors.
        If it is set, the argument ``groups`` is left to the splitter.
    lower, upper, total, constraints, l1, l2, penalty
        As in `partialmin.grouped_nnls`. They concern the features, so leave out the group column.
        The penalties are set against the sum of squares and not its mean, as in `Ridge`: `Lasso`'s
        ``alpha`` is ``l1`` divided by the number of rows.
    unseen : {"mean", "raise"}
        What a group that the fit has not seen gets: the mean intercept, or an error.
    if_no_groups : {"warn", "raise", "pool"}
        What `fit` does when it gets no groups, as when a search withholds them. "pool" fits one
        intercept, and "warn" does so with a warning.

    Attributes
    ----------
    coef_, intercepts_, labels_
        Those of `result_`.
    result_ : GroupedFit

    Examples
    --------
    >>> from partialmin.integrations.sklearn import GroupedNNLS
    >>> size_and_town = [[1, 0], [2, 0], [1, 1], [2, 1]]
    >>> GroupedNNLS(group_column=1).fit(size_and_town, [12, 14, 22, 24]).predict([[3, 1]])
    array([26.])
    """

    __metadata_request__fit: ClassVar = _GROUPS
    __metadata_request__predict: ClassVar = _GROUPS
    __metadata_request__score: ClassVar = _GROUPS

    # For an estimator that was pickled before it had these parameters.
    total: float | None = None
    constraints: Any = None
    l1: ArrayLike = 0.0
    penalty: ArrayLike = None

    def __init__(
        self,
        *,
        group_column: Any = None,
        lower: ArrayLike = 0.0,
        upper: ArrayLike = math.inf,
        total: float | None = None,
        constraints: Any = None,
        l1: ArrayLike = 0.0,
        l2: ArrayLike = 0.0,
        penalty: ArrayLike = None,
        unseen: str = "mean",
        if_no_groups: str = "warn",
    ) -> None:
        self.group_column, self.unseen, self.if_no_groups = group_column, unseen, if_no_groups
        self.lower, self.upper, self.total, self.constraints = lower, upper, total, constraints
        self.l1, self.l2, self.penalty = l1, l2, penalty

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        check_choice(self.unseen, "unseen", ("mean", "raise"))
        X, groups = self._read_for_fit(X, y, groups, sample_weight=sample_weight)
        weights = read_weights(sample_weight, X.shape[0])
        with finite_in_its_words(self, X):
            self.result_ = fit = grouped_nnls(
                X,
                read_target(y),
                groups,
                weights=weights,
                lower=self.lower,
                upper=self.upper,
                total=self.total,
                constraints=self.constraints,
                l1=self.l1,
                l2=self.l2,
                penalty=self.penalty,
            )
        self.coef_, self.intercepts_, self.labels_ = fit.coef, fit.intercepts, fit.labels
        return self

    def predict(self, X: Any, groups: Any = None) -> Array:
        rows = self._read_grouped_rows(X, groups, "predict")
        return self.result_.predict(*rows, unseen=self.unseen)

    def score(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> float:
        """Return R squared."""
        check_indexes(X=X, y=y, groups=groups, sample_weight=sample_weight)
        predictions = self.predict(X, groups)
        weights = read_weights(sample_weight, len(predictions))
        return float(r2_score(unmasked(y, "y"), predictions, sample_weight=weights))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "result_")


@public
class GroupDemeaner(OneToOneFeatureMixin, TransformerMixin, _GroupedEstimator):
    """Subtracts from each row the means that its group had in the training data.

    The parameters are those of `GroupedNNLS`. The group column is left out of the result.

    Examples
    --------
    >>> from partialmin.integrations.sklearn import GroupDemeaner
    >>> demeaner = GroupDemeaner().fit([[1.0], [3.0], [10.0]], groups=["a", "a", "b"])
    >>> demeaner.transform([[4.0], [4.0]], groups=["a", "b"])
    array([[ 2.],
           [-6.]])
    """

    __metadata_request__fit: ClassVar = _GROUPS
    __metadata_request__transform: ClassVar = _GROUPS

    _names: Names = None  # Of the features. scikit-learn keeps them only if they are all text.

    def __init__(
        self, *, group_column: Any = None, unseen: str = "mean", if_no_groups: str = "warn"
    ) -> None:
        self.group_column, self.unseen, self.if_no_groups = group_column, unseen, if_no_groups

    def fit(self, X: Any, y: Any = None, groups: Any = None, sample_weight: Any = None) -> Self:
        self._learn(X, groups, sample_weight)
        return self

    def fit_transform(
        self, X: Any, y: Any = None, groups: Any = None, sample_weight: Any = None
    ) -> Array:
        return self._learn(X, groups, sample_weight)

    def _learn(self, X: Any, groups: Any, sample_weight: Any) -> Array:
        check_choice(self.unseen, "unseen", ("mean", "raise"))
        X, groups = self._read_for_fit(X, None, groups, sample_weight=sample_weight)
        x, names = read_features(X, "X")
        with finite_in_its_words(self, X):
            means, residuals = learn_means(
                x, groups, read_weights(sample_weight, len(x)), "X", names
            )
        self._terms = [store_intercepts(term) for term in means.terms]
        self._names = names
        return residuals

    def transform(self, X: Any, groups: Any = None) -> Array:
        X, groups = self._read_grouped_rows(X, groups, "transform")
        means = LearnedMeans(tuple(restore_intercepts(*term) for term in self._terms))
        x, names = read_features(X, "X")
        if names and self._names and names != self._names and set(names) & set(self._names):
            raise ValueError(
                f"X must have the features {list(self._names)} in that order, as in the fit, "
                f"got {list(names)}"
            )
        return means.subtract_from(x, groups, self.unseen)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        return np.delete(super().get_feature_names_out(input_features), self._group_positions)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_terms")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
