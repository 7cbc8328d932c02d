"""The listwise loss as a sum over items."""

import math
from typing import Any, NamedTuple

import numpy as np

from .._base._backend import Declined, compiled
from .._base._public import public
from .._base._scalars import as_number
from .._base._types import Array, ArrayLike, Reduction
from .._groups._groups import Groups
from .._groups._per_group import order_of_groups
from .._inputs._arrays import (
    as_floats,
    as_integers,
    as_optional_vector,
    as_vector,
    check_weights,
    refuse,
)
from .._inputs._indexes import check_indexes, index_of
from .._inputs._outputs import check_out, check_reduction, deliver, direct
from .._inputs._relevance import check_labels
from ..reference._door import answer


@public
def flattened_loss(
    scores: ArrayLike,
    labels: ArrayLike,
    list_id: ArrayLike,
    u: ArrayLike,
    *,
    sizes: ArrayLike = None,
    totals: ArrayLike = None,
    exposure: ArrayLike = None,
    list_weights: ArrayLike = None,
    linear_above: float | None = None,
    reduction: Reduction = "sum",
    sparse: bool = False,
    out: tuple[Array, Array] | None = None,
) -> tuple[Any, Array, Array]:
    """Return the loss v (Y (e exp(u + s) - (u + 1) / n) - y s) of items, and its two gradients.

    One extra variable u per list makes `listwise_loss` a sum over items, so items can be shuffled
    freely into mini-batches. The minimum over u, at `optimal_u`, is the listwise loss.

    Parameters
    ----------
    scores, labels, exposure : (n,) array-like
        As in `listwise_loss`.
    list_id : (n,) integers, or Groups
        Each item's position in `u`, `sizes`, `totals` and `list_weights`. A pandas series whose
        index holds these ids is matched by it.
    u : (n_lists,) array-like
    sizes, totals : (n_lists,) array-like, optional
        Each list's number of items n and sum of labels Y. Left out, they come from the rows given,
        so a mini-batch must pass those of the whole data set.
    list_weights : (n_lists,) array-like, optional
    linear_above : float >= 0, optional
        Continues the exponential along its tangent where u + s + log(e) passes this value. The
        loss stays convex and keeps its minimum, and nothing overflows.
    reduction : {"sum", "mean", "none"}
        The mean divides by the number of items. "none" gives each item's loss, with the gradients
        of their sum.
    sparse : bool
        If true, `grad_u` has each item's share, and the cost does not depend on ``len(u)``.
    out : pair of arrays, optional
        Receives ``(grad, grad_u)``. The first may be `scores` itself.

    Returns
    -------
    loss : scalar, or (n,) array
    grad : (n,) array
    grad_u : (n_lists,) array, or (n,) if `sparse`

    Examples
    --------
    >>> scores, labels, list_id = [0.0, 0.0], [1, 0], [0, 0]
    >>> u = pm.optimal_u(scores, list_id)
    >>> loss, grad, grad_u = pm.flattened_loss(scores, labels, list_id, u)
    >>> print(f"{loss:.6f}", grad, grad_u)
    0.693147 [-0.5  0.5] [0.]
    """
    if out is None:
        grad = grad_u = None
    elif isinstance(out, tuple | list) and len(out) == 2:
        grad, grad_u = out
    else:
        raise TypeError(f"out must be a pair of arrays (grad, grad_u), got {type(out).__name__}")
    result = compiled().flattened_loss(
        scores, labels, list_id, u, sizes, totals, exposure, list_weights,
        linear_above, reduction, sparse, grad, grad_u,
    )  # fmt: skip
    if type(result) is not Declined:
        return result

    check_reduction(reduction)
    threshold = math.inf if linear_above is None else linear_above
    threshold = as_number(threshold, "linear_above", least=0, finite=False)
    items, lists = read_terms(scores, labels, list_id, u, sizes, totals, exposure, list_weights)
    return _run(items, lists, threshold, reduction, bool(sparse), grad, grad_u)


class Items(NamedTuple):
    scores: Array
    labels: Array
    list_id: Array
    exposure: Array | None


class ListTerms(NamedTuple):
    u: Array
    sizes: Array | None
    totals: Array | None
    list_weights: Array | None


def read_terms(
    scores: ArrayLike,
    labels: ArrayLike,
    list_id: ArrayLike,
    u: ArrayLike,
    sizes: ArrayLike,
    totals: ArrayLike,
    exposure: ArrayLike,
    list_weights: ArrayLike,
) -> tuple[Items, ListTerms]:
    """The lists are put in the order of `u`, since its gradient must come in that."""
    items = read_items(scores, labels, list_id, exposure)
    lists = read_lists(u, sizes, totals, list_weights, list_id)
    if (order := _order_of(u, "u", list_id, len(lists.u))) is None:
        return items, lists
    _check_ids(items.list_id, len(order))
    back = np.argsort(order)
    reordered: list[Any] = [None if values is None else values[back] for values in lists]
    return items._replace(list_id=order[items.list_id]), ListTerms(*reordered)


def _order_of(value: ArrayLike, name: str, list_id: ArrayLike, count: int) -> Array | None:
    if index_of(value) is None or len(value) != count:
        return None
    if isinstance(list_id, Groups) and list_id.n_groups == count:
        return order_of_groups(value, name, list_id.labels, list_id._has_names, list_id._is_zoned)
    # Raw ids are positions, so an index of anything else is no rival to them.
    is_positions = np.isin(np.arange(count), value.index).all()
    return order_of_groups(value, name, np.arange(count)) if is_positions else None


def read_items(
    scores: ArrayLike, labels: ArrayLike, list_id: ArrayLike, exposure: ArrayLike
) -> Items:
    check_indexes(scores=scores, labels=labels, list_id=list_id, exposure=exposure)
    scores = as_floats(scores, "scores", (1,))
    list_id = list_id.codes if isinstance(list_id, Groups) else as_integers(list_id, "list_id")
    return Items(
        scores,
        as_vector(labels, "labels", len(scores), "item"),
        as_vector(list_id, "list_id", len(scores), "item"),
        as_optional_vector(exposure, "exposure", len(scores), "item"),
    )


def read_lists(
    u: ArrayLike, sizes: ArrayLike, totals: ArrayLike, list_weights: ArrayLike, list_id: ArrayLike
) -> ListTerms:
    """Each in the order of the ids. Series that the ids cannot match must agree with each other."""
    count = len(first := as_floats(u, "u", (1,)))
    given = {"u": u, "sizes": sizes, "totals": totals, "list_weights": list_weights}
    orders = {name: _order_of(value, name, list_id, count) for name, value in given.items()}
    check_indexes(**{name: value for name, value in given.items() if orders[name] is None})
    read: dict[str, Any] = {}
    for name, value in (given | {"u": first}).items():
        values, order = as_optional_vector(value, name, count, "entry of u"), orders[name]
        read[name] = values if values is None or order is None else values[order]
    return ListTerms(**read)


def _run(
    items: Items,
    lists: ListTerms,
    threshold: float,
    reduction: Reduction,
    sparse: bool,
    grad: Array | None,
    grad_u: Array | None,
) -> tuple[Any, Array, Array]:
    scores, inputs = items.scores, items._asdict() | lists._asdict()
    check_out(grad, scores.shape, scores, inputs, in_place=True, name="out[0]")
    shape_u = scores.shape if sparse else lists.u.shape
    check_out(grad_u, shape_u, scores, inputs | {"out[0]": grad}, in_place=False, name="out[1]")

    targets = direct(grad, *inputs.values()), direct(grad_u, None, grad, *inputs.values())
    loss, by_score, by_u = answer(
        lambda backend: backend.flattened_loss(
            scores, items.labels, items.list_id, lists.u, lists.sizes, lists.totals, items.exposure,
            lists.list_weights, threshold, reduction, sparse, *targets,
        ),
        entries=len(scores),
        check=lambda: check_values(items, lists),
    )  # fmt: skip
    return loss, deliver(by_score, grad, scores.dtype), deliver(by_u, grad_u, scores.dtype)


def _check_ids(list_id: Array, n_lists: int) -> None:
    outside = (list_id < 0) | (list_id >= n_lists)
    refuse(outside, list_id, "list_id", f"lie in range(len(u)) = range({n_lists})")


def check_values(items: Items, lists: ListTerms) -> None:
    """Only the lists that the rows name are checked, so that a sparse call stays cheap."""
    check_labels(items.labels, items.exposure)
    list_id, n_lists = items.list_id, len(lists.u)
    _check_ids(list_id, n_lists)
    for name in ("sizes", "totals", "list_weights"):
        if (values := getattr(lists, name)) is None:
            continue
        named = values[list_id]
        if not (np.isfinite(named) & (named > 0 if name == "sizes" else named >= 0)).all():
            relevant = np.bincount(list_id, minlength=n_lists) > 0
            check_weights(values, name, relevant)
            refuse((values == 0) & relevant, values, name, "be positive for each list with a row")
