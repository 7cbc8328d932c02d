"""The flattened loss."""

from typing import Any

import numpy as np

from ..._base._types import Array, Reduction
from ..._inputs._outputs import deliver, reduce_losses
from .._groups._partitions import group_sums
from ._segments import unless_zero


def _per_item(per_list: Array | None, list_id: Array, summands: Array) -> Array:
    """Each item's entry of `per_list`, or if that is None its list's sum of the summands."""
    if per_list is not None:
        return per_list[list_id].astype(float)
    if list_id.max(initial=0) > len(list_id):
        list_id = np.unique(list_id, return_inverse=True)[1]
    sums: Array = group_sums(summands, list_id, 0)[list_id]
    return sums


@np.errstate(all="ignore")
def flattened_loss(
    scores: Array,
    labels: Array,
    list_id: Array,
    u: Array,
    sizes: Array | None,
    totals: Array | None,
    exposure: Array | None,
    list_weights: Array | None,
    linear_above: float | None,
    reduction: Reduction,
    sparse: bool,
    grad: Array | None,
    grad_u: Array | None,
) -> tuple[Any, Array, Array]:
    threshold = np.inf if linear_above is None else linear_above
    scale = 1 / max(len(scores), 1) if reduction == "mean" else 1.0
    weight = scale if list_weights is None else scale * list_weights[list_id].astype(float)
    total = weight * _per_item(totals, list_id, labels)
    share = total / _per_item(sizes, list_id, np.ones(len(scores)))
    reward = weight * labels.astype(float)
    own_u = u[list_id].astype(float)

    argument = own_u + scores
    if exposure is not None:
        argument = np.where(exposure == 0, -np.inf, argument + np.log(exposure.astype(float)))
    slope = unless_zero(total, np.exp(np.minimum(argument, threshold)))
    rise = slope * (1 + np.fmax(argument - threshold, 0))
    penalty = np.where(rise == np.inf, rise, rise - share * (own_u + 1))
    losses = np.where(total == 0, 0, penalty) - unless_zero(reward, scores)
    by_u = slope - share if sparse else group_sums(slope - share, list_id, len(u))
    return (
        reduce_losses(losses, reduction, scores.dtype),
        deliver(slope - reward, grad, scores.dtype),
        deliver(by_u, grad_u, scores.dtype),
    )
