"""The likelihood of a ranking."""

from typing import Any, Literal

import numpy as np

from .._base._public import public
from .._base._types import Array, ArrayLike, Reduction
from .._groups._groups import as_groups, check_covers
from .._groups._per_group import read_per_group
from .._inputs._arrays import as_floats, as_vector, check_weights
from .._inputs._indexes import check_indexes
from .._inputs._outputs import check_out, check_reduction, reduce_losses
from ._likelihoods import RankedLists, check_likelihood


@public
def plackett_luce_loss(
    scores: ArrayLike,
    labels: ArrayLike,
    groups: ArrayLike,
    *,
    ties: Literal["breslow", "efron"] = "breslow",
    list_weights: ArrayLike = None,
    reduction: Reduction = "sum",
    out: Array | None = None,
) -> tuple[Any, Array]:
    """Return the loss v sum(log(sum(exp(s[y <= y[j]]))) - s[j]) of ragged lists, and its gradient.

    The outer sum is over the items j with a positive label: each is picked from the items of its
    list whose label is not higher. This is ListMLE, the rank-ordered logit and Cox's partial
    likelihood. Finite scores never overflow, and the time is n log n at worst. An item with a score
    of ``-inf`` and no label is ignored; with a label it makes the loss infinite.

    Parameters
    ----------
    scores : (n,) array-like
        The results are float32 if the scores are, and float64 otherwise.
    labels : (n,) array-like
        The best item has the highest label, and only their order matters. 0 means unranked: such an
        item is never picked, and loses to all that are.
    ties : {"breslow", "efron"}
        For m equal positive labels. "breslow" picks each from the same items. "efron" takes 1 / m
        of all m away after each pick, which is closer to the mean over their orders.
    groups, list_weights, reduction, out
        As in `listwise_loss`.

    Returns
    -------
    loss : scalar, or (n_groups,) array
    grad : (n,) array

    Examples
    --------
    Three equal scores give each of the six orders the same chance.

    >>> loss, grad = pm.plackett_luce_loss([0.0, 0.0, 0.0], [3, 2, 1], [7, 7, 7])
    >>> print(np.exp(loss).round(9), grad.round(3))
    6.0 [-0.667 -0.167  0.833]
    """
    check_likelihood("plackett-luce", ties)
    check_reduction(reduction)
    lists = as_groups(groups)
    check_indexes(scores=scores, labels=labels, groups=groups)
    scores = as_floats(scores, "scores", (1,))
    check_covers(lists, len(scores), "scores")
    labels = as_vector(labels, "labels", len(scores), "item")
    weights = read_per_group(list_weights, "list_weights", lists, "list")
    inputs = {"scores": scores, "labels": labels, "list_weights": weights}
    check_out(out, scores.shape, scores, inputs, in_place=True)
    check_weights(labels, "labels")
    check_weights(weights, "list_weights")
    if reduction == "mean":
        weights = np.ones(lists.n_groups) if weights is None else weights.astype(float)
        weights /= lists.n_groups
    losses, grad = RankedLists(labels, lists, ties, weights).losses(scores, out)
    return reduce_losses(losses, reduction, scores.dtype), grad
