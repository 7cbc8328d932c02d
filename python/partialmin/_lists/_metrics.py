"""How well scores rank ragged lists."""

from typing import Any, Literal, TypeAlias

from .._base._backend import Declined, compiled
from .._base._exchange import Metric
from .._base._public import public
from .._base._scalars import as_count, check_choice
from .._base._types import Array, ArrayLike, Reduction
from .._groups._groups import Groups, check_covers
from .._inputs._arrays import as_floats, as_vector, check_weights
from .._inputs._indexes import check_indexes
from .._inputs._outputs import check_reduction
from ..reference._door import answer
from ._ids import as_lists, numbered

Ties: TypeAlias = Literal["average", "first"]

_NO_CUTOFF = 2**62


@public
def ndcg(
    scores: ArrayLike,
    labels: ArrayLike,
    groups: ArrayLike,
    *,
    k: int | None = None,
    gain: Literal["exponential", "linear"] = "exponential",
    ties: Ties = "average",
    reduction: Reduction = "mean",
) -> Any:
    """Return sum(gain / log2(1 + rank)) of each list, over the most that it could be.

    A list without a positive counts as 0, as in scikit-learn; LightGBM and XGBoost count it as 1.
    A NaN score makes its list's value NaN. The result is float64.

    Parameters
    ----------
    scores, labels, groups
        As in `listwise_loss`.
    k : int, optional
        Count only the best `k` items of each list.
    gain : {"exponential", "linear"}
        ``2**y - 1`` or ``y``.
    ties : {"average", "first"}
        "average" gives the exact mean over all orders of the items whose scores are equal, so the
        order of the rows does not matter. "first" ranks the earlier row higher.
    reduction : {"mean", "sum", "none"}
        Over lists. "none" follows the order of ``Groups.labels``.

    Examples
    --------
    >>> pm.ndcg([3, 2, 1, 5], [0, 0, 1, 2], ["a", "a", "a", "b"], reduction="none")
    array([0.5, 1. ])
    """
    check_choice(gain, "gain", ("exponential", "linear"))
    metric = Metric.LINEAR_NDCG if gain == "linear" else Metric.EXPONENTIAL_NDCG
    return _measure(metric, scores, labels, groups, k, ties, reduction)


@public
def mrr(
    scores: ArrayLike,
    labels: ArrayLike,
    groups: ArrayLike,
    *,
    k: int | None = None,
    ties: Ties = "average",
    reduction: Reduction = "mean",
) -> Any:
    """Return 1 / rank of each list's best-ranked positive, or 0 if none is among the best `k`.

    The arguments and conventions are those of `ndcg`.

    Examples
    --------
    >>> print(pm.mrr([3, 2, 1, 5], [0, 1, 1, 0], ["a", "a", "a", "b"]))
    0.25
    >>> print(pm.mrr([7, 7], [1, 0], [0, 0]), pm.mrr([7, 7], [1, 0], [0, 0], ties="first"))
    0.75 1.0
    """
    return _measure(Metric.RECIPROCAL_RANK, scores, labels, groups, k, ties, reduction)


def _measure(
    metric: Metric,
    scores: Any,
    labels: Any,
    groups: Any,
    k: int | None,
    ties: Ties,
    reduction: Reduction,
) -> Any:
    check_reduction(reduction)
    check_choice(ties, "ties", ("average", "first"))
    cutoff = _NO_CUTOFF if k is None else min(as_count(k, "k", least=1), _NO_CUTOFF)
    lists, measure = as_lists(groups), (metric, cutoff, ties == "average")
    values = compiled().measure_lists(scores, labels, lists._handle, *measure)
    if type(values) is Declined:
        check_indexes(scores=scores, labels=labels, groups=groups)
        values = _read_and_run(scores, labels, numbered(lists), measure)
    if reduction == "none":
        return values
    return values.sum() / (max(len(values), 1) if reduction == "mean" else 1)


def _read_and_run(
    scores: Any, labels: Any, lists: Groups, measure: tuple[Metric, int, bool]
) -> Array:
    scores = as_floats(scores, "scores", (1,))
    check_covers(lists, len(scores), "scores")
    labels = as_vector(labels, "labels", len(scores), "item")
    return answer(
        lambda backend: backend.measure_lists(scores, labels, lists._partition(), *measure),
        entries=len(scores),
        check=lambda: check_weights(labels, "labels"),
    )
