"""The flattened loss as a CVXPY expression, for rankers under constraints of your own."""

from typing import Any

import numpy as np

from .._base._extras import needs_extra
from .._base._types import ArrayLike, Reduction
from .._inputs._indexes import check_indexes, index_of
from .._inputs._outputs import check_reduction
from .._lists._flattened import check_values, read_items, read_lists

with needs_extra("cvxpy"):
    import cvxpy

__all__ = ["flattened_loss"]


def flattened_loss(
    scores: Any,
    labels: ArrayLike,
    list_id: ArrayLike,
    u: Any = None,
    *,
    sizes: ArrayLike = None,
    totals: ArrayLike = None,
    exposure: ArrayLike = None,
    list_weights: ArrayLike = None,
    reduction: Reduction = "sum",
) -> Any:
    """Return the loss of `partialmin.flattened_loss` as one convex expression.

    Its size as an expression tree does not depend on the number of lists.

    Parameters
    ----------
    scores : (n,) affine expression
    u : (n_lists,) affine expression, optional
        By default a new variable, so that minimising the result minimises the listwise loss.
    labels, list_id, sizes, totals, exposure, list_weights, reduction
        As in `partialmin.flattened_loss`.

    Examples
    --------
    >>> import cvxpy
    >>> from partialmin.integrations.cvxpy import flattened_loss
    >>> X, coef = np.array([[1.0], [0.0]] * 3), cvxpy.Variable(1)
    >>> loss = flattened_loss(X @ coef, [1, 0, 1, 0, 0, 1], [0, 0, 1, 1, 2, 2])
    >>> _ = cvxpy.Problem(cvxpy.Minimize(loss), [coef <= 5]).solve()
    >>> np.exp(coef.value).round(2)
    array([2.])
    """
    check_reduction(reduction)
    # CVXPY drops the index of a pandas constant.
    check_indexes(scores=scores, labels=labels, list_id=list_id, exposure=exposure)
    scores = cvxpy.Expression.cast_to_const(scores)
    items = read_items(np.empty(scores.shape), labels, list_id, exposure)
    y, ids, seen = items.labels, items.list_id, items.exposure
    if u is None:
        given = [len(values) for values in (sizes, totals, list_weights) if values is not None]
        count = getattr(list_id, "n_groups", None) or int(ids.max(initial=0)) + 1
        u = cvxpy.Variable(given[0] if given else count)
    is_named = index_of(u) is not None
    shape = cvxpy.Expression.cast_to_const(u).shape
    lists = read_lists(u if is_named else np.empty(shape), sizes, totals, list_weights, list_id)
    u = cvxpy.Expression.cast_to_const(lists.u if is_named else u)
    check_values(items, lists)
    sizes, totals, weights = lists.sizes, lists.totals, lists.list_weights

    sizes = np.bincount(ids) if sizes is None else sizes
    weight = np.ones(len(ids)) if weights is None else weights[ids].astype(float)
    mass = weight * (np.bincount(ids, y) if totals is None else totals)[ids]
    seen = np.ones(len(ids)) if seen is None else seen.astype(float)
    # The exponential of an item that does not count must not constrain its score.
    counts = mass * seen > 0
    argument = cvxpy.multiply(1.0 * counts, u[ids] + scores) + np.log(np.where(counts, seen, 1))
    losses = (
        cvxpy.multiply(mass * counts, cvxpy.exp(argument))
        - cvxpy.multiply(mass / sizes[ids], u[ids] + 1)
        - cvxpy.multiply(weight * y, scores)
    )
    if reduction == "none":
        return losses
    return cvxpy.sum(losses) / (len(ids) if reduction == "mean" else 1)
