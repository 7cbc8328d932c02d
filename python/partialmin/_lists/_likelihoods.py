"""The likelihoods of labelled lists, prepared once for many scores."""

from typing import Any, Literal, TypeAlias

import numpy as np

from .._base._exchange import Rule
from .._base._scalars import check_choice
from .._base._types import Array, ArrayLike
from .._groups._groups import Groups, check_covers
from .._groups._per_group import read_per_group
from .._inputs._arrays import as_floats, as_optional_vector, as_vector, check_weights, refuse
from .._inputs._outputs import deliver, direct
from .._inputs._relevance import check_labels
from ..reference._door import engine
from ._prepared import ListwiseLoss

Loss: TypeAlias = Literal["softmax", "plackett-luce"]
Ties: TypeAlias = Literal["breslow", "efron", "exact"]


def check_likelihood(loss: object, ties: object) -> None:
    check_choice(loss, "loss", ("softmax", "plackett-luce"))
    check_choice(ties, "ties", ("breslow", "efron", "exact"))
    if loss == "plackett-luce" and ties == "exact":
        raise ValueError(
            "the Plackett-Luce loss takes ties='breslow' or 'efron', got 'exact', which is for "
            "loss='softmax' with labels of 0 and 1"
        )


def is_listwise(loss: Loss, ties: Ties) -> bool:
    """Whether the likelihood is that of `listwise_loss`, where a label is a weight."""
    return loss == "softmax" and ties == "breslow"


def check_tied_labels(labels: Array, loss: Loss, ties: Ties, name: str = "labels") -> None:
    if loss == "softmax" and ties != "breslow":
        remedy = "graded ones need ties='breslow' or loss='plackett-luce'"
        rule = f"be 0 or 1 for ties={ties!r} ({remedy})"
        refuse((labels != 0) & (labels != 1), labels, name, rule)


def _contiguous(values: Array, dtype: Any = None) -> Array:
    return np.require(values, dtype, ["C", "A"])


def rank_lists(labels: Array, lists: Groups) -> tuple[Array, Array]:
    """The rows by list and rising label, and flags there for each positive label's first."""
    return engine().rank_lists(_contiguous(labels), lists._partition())


class RankedLists:
    """Lists sorted by their checked labels. Scores are float vectors in the rows' own order."""

    def __init__(self, labels: Array, lists: Groups, ties: Ties, weights: Array | None) -> None:
        self._lists, self._rule = lists, Rule[ties.upper()]
        self._order, self._opens = rank_lists(labels, lists)
        self._weights = None if weights is None else _contiguous(np.array(weights, float))

    def _problem(self, scores: Array) -> tuple[Array, Array, Array, Any, Rule, Array | None]:
        scores, lists = _contiguous(scores), self._lists._partition()
        return scores, self._order, self._opens, lists, self._rule, self._weights

    def losses(self, scores: Array, out: Array | None = None) -> tuple[Array, Array]:
        """Each list's weighted loss in float64, and the gradient. `out` has been checked."""
        problem = self._problem(scores)
        target = direct(out, problem[0])
        losses, gradient = engine().ranked_loss(
            *problem, None if target is None else _contiguous(target)
        )
        if out is not None and target is not None:
            return losses, out
        return losses, deliver(gradient, out, scores.dtype)

    def __call__(self, scores: Array, *, out: Array | None = None) -> tuple[Any, Array]:
        losses, gradient = self.losses(scores, out)
        return losses.sum(), gradient

    def hessian_diagonal(self, scores: Array) -> Array:
        return engine().ranked_hessian_diagonal(*self._problem(scores))

    def hvp(self, scores: Array, vectors: Array) -> Array:
        """In float64, for a vector or for each column of a matrix."""
        columns = _contiguous(vectors[:, None] if vectors.ndim == 1 else vectors, float)
        return engine().ranked_hvp(*self._problem(scores), columns).reshape(vectors.shape)


class Likelihood:
    """The negative log-likelihood of each valid `loss` and `ties`, summed over weighted lists.

    An exposure multiplies its item's exp(score). Scores and results are in the rows' own order, and
    the arrays returned have the scores' float type. `exposure_term` is what the value lacks of the
    loss, whose reward ignores exposures. No call changes the object.
    """

    def __init__(
        self,
        labels: ArrayLike,
        groups: Groups,
        *,
        loss: Loss,
        ties: Ties,
        exposure: ArrayLike = None,
        list_weights: ArrayLike = None,
    ) -> None:
        check_likelihood(loss, ties)
        self.groups = groups
        labels = as_vector(labels, "labels", groups.n_rows, "item")
        exposure = as_optional_vector(exposure, "exposure", groups.n_rows, "item")
        weights = read_per_group(list_weights, "list_weights", groups, "list")
        check_labels(labels, exposure)
        check_weights(weights, "list_weights")
        check_tied_labels(labels, loss, ties)
        self._model: ListwiseLoss | RankedLists
        self._offsets: Array | None = None
        if is_listwise(loss, ties):
            self._model = ListwiseLoss(labels, groups, exposure=exposure, list_weights=weights)
        else:
            self._model, labels = RankedLists(labels, groups, ties, weights), labels > 0
        self.exposure_term = 0.0
        if exposure is not None:
            with np.errstate(divide="ignore"):
                logs = np.log(exposure, dtype=float)
            rows = np.flatnonzero(labels)
            terms = labels[rows] * logs[rows]
            terms = terms if weights is None else terms * weights[groups.codes[rows]]
            self.exposure_term = float(terms.sum())
            self._offsets = None if is_listwise(loss, ties) else logs

    def _read(self, scores: ArrayLike) -> tuple[Array, np.dtype[Any]]:
        """The scores for the model, and the type of the results."""
        values = as_floats(scores, "scores", (1,))
        check_covers(self.groups, len(values), "scores")
        if self._offsets is None:
            return values, values.dtype
        return np.where(self._offsets == -np.inf, 0, values) + self._offsets, values.dtype

    def __call__(self, scores: ArrayLike, out: Array | None = None) -> tuple[Any, Array]:
        """The value and the gradient. `out` receives the gradient, and may be `scores`."""
        values, dtype = self._read(scores)
        value, gradient = self._model(values, out=out if values.dtype == dtype else None)
        if self._offsets is None:
            value = np.float64(value) - self.exposure_term
        return value, deliver(gradient, out, dtype)

    def hessian_diagonal(self, scores: ArrayLike) -> Array:
        values, dtype = self._read(scores)
        return deliver(self._model.hessian_diagonal(values), None, dtype)

    def hvp(self, scores: ArrayLike, v: ArrayLike) -> Array:
        """The Hessian times `v`, which is (n,) or (n, h)."""
        values, dtype = self._read(scores)
        vectors = as_floats(v, "v", (1, 2))
        check_covers(self.groups, len(vectors), "v")
        if vectors.ndim == 1 or isinstance(self._model, RankedLists):
            return deliver(self._model.hvp(values, vectors), None, dtype)
        products = np.empty(vectors.shape, dtype, order="F")
        for column, product in zip(vectors.T, products.T, strict=True):
            self._model.hvp(values, column, out=product)
        return products
