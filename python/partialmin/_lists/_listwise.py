"""The listwise loss and its derivatives."""

from typing import Any

from .._base._backend import Declined, compiled
from .._base._exchange import KnownLabels
from .._base._public import public
from .._base._types import Array, ArrayLike, Reduction
from .._groups._groups import Groups, check_covers
from .._groups._per_group import read_per_group
from .._inputs._arrays import as_floats, as_optional_vector, as_vector, check_weights
from .._inputs._indexes import check_indexes
from .._inputs._outputs import check_out, check_reduction, deliver, direct
from .._inputs._relevance import check_labels
from ..reference._door import answer
from ._ids import as_lists, numbered


@public
def listwise_loss(
    scores: ArrayLike,
    labels: ArrayLike,
    groups: ArrayLike,
    *,
    exposure: ArrayLike = None,
    list_weights: ArrayLike = None,
    reduction: Reduction = "sum",
    out: Array | None = None,
) -> tuple[Any, Array]:
    """Return the loss v (Y log(sum(e exp(s))) - sum(y s)) of ragged lists, and its gradient.

    Y is the sum of a list's labels. With one positive per list this is the softmax cross-entropy.
    A list without a positive adds exactly zero. An item with a score of ``-inf`` and no label is
    ignored; with a label it makes the loss infinite. `ListwiseLoss` prepares all but the scores.

    Parameters
    ----------
    scores : (n,) array-like
        The results are float32 if the scores are, and float64 otherwise.
    labels : (n,) array-like
        Relevance y >= 0, binary or graded.
    groups : Groups or (n,) labels
        The list of each item. Rows may come in any order, but are fastest in list order.
    exposure : (n,) array-like, optional
        The chance e >= 0 that each item was seen. It scales the penalty and not the reward, so
        the loss can be negative. An item with exposure 0 is ignored, and may not be a positive.
    list_weights : (n_groups,) array-like, optional
        The weight v >= 0 of each list, in the order of ``Groups.labels``. A pandas series is
        matched by its index.
    reduction : {"sum", "mean", "none"}
        The mean divides by the number of lists, never by weights. "none" gives each list's loss,
        with the gradient of their sum.
    out : (n,) array, optional
        Receives the gradient. May be `scores` itself.

    Returns
    -------
    loss : scalar, or (n_groups,) array
    grad : (n,) array

    Examples
    --------
    >>> loss, grad = pm.listwise_loss([0.0, 0.0, 1.0], [1, 0, 0], [7, 7, 9])
    >>> print(loss == np.log(2), grad)
    True [-0.5  0.5  0. ]
    """
    lists = as_lists(groups)
    result = compiled().listwise_loss(
        scores, labels, lists._handle, None, exposure, list_weights, reduction, None, out
    )
    if type(result) is Declined:
        items = {"scores": scores, "labels": labels, "groups": groups, "exposure": exposure}
        return read_and_run("listwise_loss", items, numbered(lists), list_weights, reduction, out)
    return result


@public
def listwise_hessian_diagonal(
    scores: ArrayLike,
    labels: ArrayLike,
    groups: ArrayLike,
    *,
    exposure: ArrayLike = None,
    list_weights: ArrayLike = None,
    reduction: Reduction = "sum",
    out: Array | None = None,
) -> Array:
    """Return the diagonal v Y p (1 - p) of the Hessian of `listwise_loss`, with its arguments.

    p is an item's probability within its list, exposure included. The result is never negative,
    and keeps its digits when p is close to 1.

    Examples
    --------
    >>> pm.listwise_hessian_diagonal([0.0, 0.0], [1, 0], [0, 0])
    array([0.25, 0.25])
    """
    lists = as_lists(groups)
    result = compiled().listwise_hessian_diagonal(
        scores, labels, lists._handle, None, exposure, list_weights, reduction, None, out
    )
    if type(result) is Declined:
        items = {"scores": scores, "labels": labels, "groups": groups, "exposure": exposure}
        function = "listwise_hessian_diagonal"
        _, result = read_and_run(function, items, numbered(lists), list_weights, reduction, out)
    return result


@public
def listwise_hvp(
    scores: ArrayLike,
    labels: ArrayLike,
    groups: ArrayLike,
    vector: ArrayLike,
    *,
    exposure: ArrayLike = None,
    list_weights: ArrayLike = None,
    reduction: Reduction = "sum",
    out: Array | None = None,
) -> Array:
    """Return the Hessian of `listwise_loss` times a vector x: v Y p (x - sum(p x)).

    The time is linear in the items. The other arguments are those of `listwise_loss`.

    Examples
    --------
    >>> pm.listwise_hvp([0.0, 0.0], [1, 0], [0, 0], [1.0, 0.0])
    array([ 0.25, -0.25])
    """
    lists = as_lists(groups)
    result = compiled().listwise_hvp(
        scores, labels, lists._handle, vector, exposure, list_weights, reduction, None, out
    )
    if type(result) is Declined:
        items = {"scores": scores, "labels": labels, "groups": groups, "exposure": exposure}
        items["vector"] = vector
        _, result = read_and_run(
            "listwise_hvp", items, numbered(lists), list_weights, reduction, out
        )
    return result


def read_and_run(
    function: str,
    items: dict[str, ArrayLike],
    lists: Groups,
    list_weights: ArrayLike,
    reduction: Reduction,
    out: Array | None,
    known: KnownLabels | None = None,
) -> tuple[Any, Array]:
    """The loss, which is None for the Hessian's functions, and the result for each item."""
    check_indexes(**items)
    check_reduction(reduction)
    scores = as_floats(items["scores"], "scores", (1,))
    check_covers(lists, len(scores), "scores")
    labels = as_vector(items["labels"], "labels", len(scores), "item")
    exposure = as_optional_vector(items["exposure"], "exposure", len(scores), "item")
    vector = (
        as_vector(items["vector"], "vector", len(scores), "item") if "vector" in items else None
    )
    weights = read_per_group(list_weights, "list_weights", lists, "list")
    inputs = {"scores": scores, "labels": labels, "exposure": exposure}
    inputs |= {"vector": vector, "list_weights": weights}
    check_out(out, scores.shape, scores, inputs, in_place=True)

    def check() -> None:
        check_labels(labels, exposure)
        check_weights(weights, "list_weights")

    problem = (scores, labels, lists._partition(), vector, exposure, weights, reduction)
    target = direct(out, *inputs.values())
    result = answer(
        lambda backend: getattr(backend, function)(*problem, known, target),
        entries=len(scores),
        check=check,
    )
    loss, per_item = result if function == "listwise_loss" else (None, result)
    return loss, deliver(per_item, out, scores.dtype)
