"""Optimal scoring and orthogonal NMF."""

import dataclasses
from typing import Any, Self

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.utils import _safe_indexing, column_or_1d
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted

from ... import optimal_scoring, orthogonal_nmf
from ..._base._public import public
from ..._base._scalars import as_count
from ..._base._types import Array, ArrayLike
from ..._base._warnings import warn
from ..._groups._groups import as_groups
from ..._inputs import _frames
from ..._inputs._indexes import check_indexes
from ..._inputs._label_matching import positions_in
from ..._inputs._labels import has_order
from ._inputs import check_new_rows, finite_in_its_words, read_columns, read_weights, unmasked


class _Reducer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    def _read_new_rows(self, X: Any) -> Any:
        check_new_rows(self, X := read_columns(self, X, False))
        return X

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "result_")


def _read_classes(y: Any) -> Any:
    """One label per row, in a form that keeps their kinds and their order."""
    if (frame := _frames.as_frame(y, "y")) is not None:
        if _frames.is_series(frame):
            return y
    elif hasattr(y, "categories") or (isinstance(y, list | tuple) and np.ndim(y) == 1):
        return y
    return column_or_1d(unmasked(y, "y"), warn=True)


def _present_classes(classes: ArrayLike, labels: Array) -> list[Any]:
    """The stated classes that are among the `labels`, or the codes that stand for them there."""
    stated, present = list(classes), set(labels.tolist())
    if present != set(range(len(stated))) or present == set(stated):
        return [label for label in stated if label in present]
    codes: list[int] = np.argsort(np.argsort(stated)).tolist()
    warn(
        f"y holds the numbers from 0 in place of the classes {stated}. They are read as positions "
        "among the sorted classes, which is how cross_val_predict and ensembles encode y. If they "
        "are ranks, omit classes",
        UserWarning,
    )
    return codes


@public
class OptimalScoring(ClassifierMixin, _Reducer):
    """`partialmin.optimal_scoring` as a classifier, which also transforms rows to their scores.

    Parameters
    ----------
    ordered, classes, l2, fit_intercept, n_components
        As in `partialmin.optimal_scoring`. By default all the components are kept, which predicts
        as linear discriminant analysis does. A class that a fold lacks is left out of its fit.

    Attributes
    ----------
    classes_, scores_
        Sorted by label, like the columns of `predict_proba`, as scikit-learn's metrics assume.
    coef_, intercept_
        Those of `result_`.
    result_ : ScoringFit
        Its classes keep the order that `classes` or a categorical states.

    Examples
    --------
    >>> from partialmin.integrations.sklearn import OptimalScoring
    >>> OptimalScoring().fit([[1], [2], [5], [6]], ["no", "no", "yes", "yes"]).predict([[7]])
    array(['yes'], dtype='<U3')
    """

    def __init__(
        self,
        *,
        ordered: bool = False,
        classes: ArrayLike = None,
        l2: float = 0.0,
        fit_intercept: bool = True,
        n_components: int | None = None,
    ) -> None:
        self.ordered, self.classes, self.l2 = ordered, classes, l2
        self.fit_intercept, self.n_components = fit_intercept, n_components

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        check_indexes(X=X, y=y, sample_weight=sample_weight)
        X = read_columns(self, X, True, y)
        y = _read_classes(y)
        groups, weights = as_groups(y, "y"), read_weights(sample_weight, X.shape[0])
        if type_of_target(groups.labels[:20].tolist(), "y", raise_unknown=True) == "continuous":
            raise ValueError("Unknown label type: continuous. y must hold classes; bin it")
        if weights is not None and groups.n_rows == len(weights) and not weights.all():
            rows = np.flatnonzero(weights)
            X, y, weights = _safe_indexing(X, rows), _safe_indexing(y, rows), weights[rows]
            groups = as_groups(y, "y")

        classes: Any = None
        if self.classes is not None:
            classes = _present_classes(self.classes, groups.labels)
        elif self.ordered and has_order(y, groups.labels):
            classes = groups.labels
        with finite_in_its_words(self, X):
            self.result_ = fit = optimal_scoring(
                X,
                y if self.ordered and classes is None else groups,
                ordered=self.ordered,
                classes=classes,
                weights=weights,
                l2=self.l2,
                fit_intercept=self.fit_intercept,
                n_components=self.n_components,
            )
        order = np.argsort(fit.classes)
        self.classes_, self.scores_ = fit.classes[order], fit.scores[order]
        self.coef_, self.intercept_ = fit.coef.T, fit.intercept
        self._n_features_out = np.size(fit.intercept)
        return self

    def predict(self, X: Any) -> Array:
        X = self._read_new_rows(X)
        return self.result_.predict(X)

    def predict_proba(self, X: Any) -> Array:
        X = self._read_new_rows(X)
        return self.result_.predict_proba(X)[:, positions_in(self.result_.classes, self.classes_)]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of the rows whose class is predicted rightly."""
        check_indexes(X=X, y=y, sample_weight=sample_weight)
        return float(super().score(X, unmasked(y, "y"), unmasked(sample_weight, "sample_weight")))

    def transform(self, X: Any) -> Array:
        X = self._read_new_rows(X)
        return self.result_.predict_score(X).reshape(-1, self._n_features_out)


@public
class OrthogonalNMF(_Reducer):
    """`partialmin.orthogonal_nmf` as a transformer.

    Parameters
    ----------
    n_components, n_init, max_iter, random_state
        Its ``k``, ``n_init``, ``maxiter`` and ``rng``.

    Attributes
    ----------
    components_ : (n_components, d) array
    reconstruction_err_ : float
        The root of the residual sum of squares.
    n_iter_ : int
    result_ : OrthogonalNMFFit
        Without the training rows' codes.

    Examples
    --------
    >>> from partialmin.integrations.sklearn import OrthogonalNMF
    >>> OrthogonalNMF(random_state=0).fit([[3, 0, 4], [6, 1, 8], [0, 2, 0]]).components_
    array([[0.6, 0. , 0.8],
           [0. , 1. , 0. ]])
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        n_init: int = 10,
        max_iter: int = 1000,
        random_state: Any = None,
    ) -> None:
        self.n_components, self.n_init = n_components, n_init
        self.max_iter, self.random_state = max_iter, random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        self._learn(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        return self._learn(X)

    def _learn(self, X: Any) -> Array:
        X, seed = read_columns(self, X, True), self.random_state
        if (count := as_count(self.n_components, "n_components", least=1)) > X.shape[1]:
            raise ValueError(f"n_components={count} must be at most n_features={X.shape[1]}")
        seed = seed.randint(2**31) if isinstance(seed, np.random.RandomState) else seed
        with finite_in_its_words(self, X):
            fit = orthogonal_nmf(X, count, n_init=self.n_init, rng=seed, maxiter=self.max_iter)
        self.result_ = dataclasses.replace(fit, codes=fit.codes[:0].copy())
        self.components_, self.reconstruction_err_ = fit.basis.T, fit.rss**0.5
        self.n_iter_, self._n_features_out = fit.iterations, count
        fit.codes.setflags(write=True)
        return fit.codes

    def transform(self, X: Any) -> Array:
        X = self._read_new_rows(X)
        return self.result_.transform(X)

    def inverse_transform(self, X: Any) -> Array:
        check_is_fitted(self)
        return self.result_.inverse_transform(X)
