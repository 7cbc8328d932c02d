"""A linear ranker."""

import math
from typing import Any, ClassVar, Self

from sklearn.base import BaseEstimator

from ... import fit_ranker, ndcg
from ..._base._public import public
from ..._base._types import Array, ArrayLike
from ..._groups._groups import Groups
from ..._lists._likelihoods import Loss, Ties
from ..._ranker._errors import Cov
from ..._ranker._lists import WeightType
from ._inputs import GroupsMixin, finite_in_its_words, read_target


@public
class ListwiseRanker(GroupsMixin, BaseEstimator):
    """`partialmin.fit_ranker` as an estimator. Validate it with a splitter that keeps lists whole.

    Parameters
    ----------
    group_column, if_no_groups
        As in `GroupedNNLS`. The groups are the lists, and new ones need no special treatment.
    l2, lower, upper, max_iter, tol, weight_type, loss, ties, cov
        As in `partialmin.fit_ranker`, whose `clusters` and `positions` are arguments of `fit`.
    k : int, optional
        How many places of each list `score` counts.

    Attributes
    ----------
    coef_ : (d,) array
    n_iter_ : int
    result_ : RankerFit

    Examples
    --------
    >>> from partialmin.integrations.sklearn import ListwiseRanker
    >>> X, chosen, shopper = [[1], [0]] * 3, [1, 0, 1, 0, 0, 1], [0, 0, 1, 1, 2, 2]
    >>> round(ListwiseRanker(k=1).fit(X, chosen, shopper).score(X, chosen, shopper), 3)
    0.667
    """

    __metadata_request__fit: ClassVar = dict.fromkeys(
        ["groups", "exposure", "clusters", "positions"], True
    )
    __metadata_request__predict_proba: ClassVar = {"groups": True, "exposure": True}
    __metadata_request__score: ClassVar = {"groups": True}

    # For estimators that were stored without these.
    weight_type: WeightType = "sampling"
    loss: Loss = "softmax"
    ties: Ties = "breslow"
    cov: Cov | None = None

    def __init__(
        self,
        *,
        group_column: Any = None,
        l2: ArrayLike = 0.0,
        lower: ArrayLike = -math.inf,
        upper: ArrayLike = math.inf,
        max_iter: int = 200,
        tol: float = 1e-10,
        k: int | None = None,
        if_no_groups: str = "warn",
        weight_type: WeightType = "sampling",
        loss: Loss = "softmax",
        ties: Ties = "breslow",
        cov: Cov | None = None,
    ) -> None:
        self.group_column, self.if_no_groups, self.k = group_column, if_no_groups, k
        self.l2, self.lower, self.upper, self.max_iter, self.tol = l2, lower, upper, max_iter, tol
        self.weight_type, self.loss, self.ties, self.cov = weight_type, loss, ties, cov

    def fit(
        self,
        X: Any,
        y: Any,
        groups: Any = None,
        exposure: Any = None,
        list_weights: Any = None,
        clusters: Any = None,
        positions: Any = None,
    ) -> Self:
        rows = {"exposure": exposure, "clusters": clusters, "positions": positions}
        X, groups = self._read_for_fit(X, y, groups, **rows)
        with finite_in_its_words(self, X):
            self.result_ = fit_ranker(
                X,
                read_target(y),
                groups,
                **rows,
                loss=self.loss,
                ties=self.ties,
                cov=self.cov,
                list_weights=list_weights,
                weight_type=self.weight_type,
                l2=self.l2,
                lower=self.lower,
                upper=self.upper,
                maxiter=self.max_iter,
                tol=self.tol,
            )
        self.coef_, self.n_iter_ = self.result_.coef, self.result_.iterations
        return self

    def _read_lists(self, X: Any, groups: Any, method: str, **rows: Any) -> tuple[Any, Any]:
        X, groups = self._read_new_rows(X, groups, method, **rows)
        return X, Groups.from_sizes([X.shape[0]]) if groups is None else groups

    def predict(self, X: Any) -> Array:
        """Return the scores, which need no groups."""
        X, _ = self._read_new_rows(X, None, None)
        return self.result_.predict(X)

    def predict_proba(self, X: Any, groups: Any = None, exposure: Any = None) -> Array:
        """Return each item's chance of being the one chosen from its list."""
        rows = self._read_lists(X, groups, "predict_proba", exposure=exposure)
        return self.result_.predict_proba(*rows, exposure=exposure)

    def score(self, X: Any, y: Any, groups: Any = None, sample_weight: None = None) -> float:
        """Return the lists' mean NDCG. Pipelines pass `sample_weight`, which must be None."""
        if sample_weight is not None:
            raise ValueError("sample_weight must be None, since NDCG is a mean over whole lists")
        X, groups = self._read_lists(X, groups, "score", y=y)
        return float(ndcg(self.result_.predict(X), y, groups, k=self.k))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "result_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.positive_only = True
        tags.input_tags.sparse = True
        return tags
