"""The public functions, which choose between the kernels and plain torch operations."""

from typing import Any

import torch
from torch import Tensor

from ..._base._public import public
from ..._base._types import Reduction
from ..._groups._groups import Groups
from ..._inputs._outputs import check_reduction
from . import _autograd, _portable
from ._arguments import (
    check_pairing,
    check_values,
    in_order_of_groups,
    in_order_of_ids,
    kernels_serve,
    may_have_index,
    read_ids,
    read_scores,
    read_vector,
    require,
)


@public
def segment_logsumexp(x: Tensor, groups: Groups | Tensor) -> Tensor:
    """Return log(sum(exp(x))) over each group, as `partialmin.segment_logsumexp` does.

    `groups` is a `Groups`, which is the faster, or a tensor of integer labels. The result has one
    entry for each distinct label, in rising order. The columns of a 2-D `x` are treated separately.
    """
    if isinstance(x, Tensor) and x.ndim == 2:
        return torch.stack([segment_logsumexp(column, groups) for column in x.unbind(1)], 1)
    values = read_scores(x, "x")
    ids, count = read_ids(groups, "groups", values)
    if kernels_serve(values):
        return _autograd.logsumexp(values, ids, count).to(x.dtype)
    return _portable.logsumexp(values, *_positions(ids, count)).to(x.dtype)


@public
def segment_softmax(x: Tensor, groups: Groups | Tensor) -> Tensor:
    """Return exp(x) / sum(exp(x)) within each group, as `partialmin.segment_softmax` does.

    A group of only ``-inf`` gives zeros. The arguments are those of `segment_logsumexp`.
    """
    return _softmax(x, groups, log=False)


@public
def segment_log_softmax(x: Tensor, groups: Groups | Tensor) -> Tensor:
    """Return the logarithm of `segment_softmax`, accurate even where that rounds to 0 or 1."""
    return _softmax(x, groups, log=True)


def _softmax(x: Tensor, groups: Groups | Tensor, log: bool) -> Tensor:
    if isinstance(x, Tensor) and x.ndim == 2:
        return torch.stack([_softmax(column, groups, log) for column in x.unbind(1)], 1)
    values = read_scores(x, "x")
    ids, count = read_ids(groups, "groups", values)
    if kernels_serve(values):
        return _autograd.softmax(values, ids, count, log).to(x.dtype)
    logs = _portable.log_softmax(values, *_positions(ids, count))
    return (logs if log else logs.exp()).to(x.dtype)


@public
def listwise_loss(
    scores: Tensor,
    labels: Any,
    groups: Groups | Tensor,
    *,
    exposure: Any = None,
    list_weights: Any = None,
    reduction: Reduction = "sum",
) -> Tensor:
    """Return the loss of `partialmin.listwise_loss`, with `groups` as in `segment_logsumexp`.

    Half-precision scores give a float32 loss.
    """
    check_reduction(reduction)
    check_pairing(labels=labels, groups=groups, exposure=exposure)
    scores = read_scores(scores, "scores")
    ids, count = read_ids(groups, "groups", scores)
    labels = read_vector(labels, "labels", scores, scores.shape[0])
    exposure = read_vector(exposure, "exposure", scores, scores.shape[0])
    if may_have_index(list_weights):
        list_weights = in_order_of_groups(list_weights, groups)
    weights = read_vector(list_weights, "list_weights", scores, count)
    if kernels_serve(scores, labels, exposure, weights):
        return _autograd.listwise(scores, labels, ids, count, exposure, weights, reduction)
    codes, count = _positions(ids, count)
    weights = read_vector(weights, "list_weights", scores, count)
    check_values(labels, exposure, list_weights=weights)
    losses = _portable.listwise(scores, labels.to(scores.dtype), codes, count, exposure, weights)
    return _reduce(losses, reduction)


@public
def flattened_loss(
    scores: Tensor,
    labels: Any,
    list_id: Groups | Tensor,
    u: Tensor,
    *,
    sizes: Any = None,
    totals: Any = None,
    exposure: Any = None,
    list_weights: Any = None,
    linear_above: float | None = None,
    reduction: Reduction = "sum",
) -> Tensor:
    """Return the loss of `partialmin.flattened_loss`, differentiable in `scores` and `u`.

    `list_id` holds positions in `u`. A mini-batch must pass the whole data set's `sizes` and
    `totals`; `FlattenedRankingLoss` sees to that.
    """
    check_reduction(reduction)
    if linear_above is not None and not linear_above >= 0:
        raise ValueError(f"linear_above must be at least 0, got {linear_above}")
    check_pairing(labels=labels, list_id=list_id, exposure=exposure)
    scores = read_scores(scores, "scores")
    u = read_scores(u, "u").to(scores.dtype)
    ids, _ = read_ids(list_id, "list_id", scores)
    labels = read_vector(labels, "labels", scores, scores.shape[0])
    exposure = read_vector(exposure, "exposure", scores, scores.shape[0])
    if may_have_index(*(terms := (sizes, totals, list_weights))):
        sizes, totals, list_weights = in_order_of_ids(list_id, u.shape[0], *terms)
    sizes = read_vector(sizes, "sizes", scores, u.shape[0])
    totals = read_vector(totals, "totals", scores, u.shape[0])
    weights = read_vector(list_weights, "list_weights", scores, u.shape[0])
    ids = ids if ids.dtype == torch.int32 else ids.long()
    rest = (sizes, totals, exposure, weights, linear_above)
    if kernels_serve(scores, labels, sizes, totals, exposure, weights):
        return _autograd.flattened(scores, u, labels, ids, *rest, reduction)
    require((ids >= 0) & (ids < u.shape[0]), "list_id must lie in range(len(u))")
    if sizes is not None:
        require(sizes[ids] > 0, "sizes must be positive for each list with a row")
    check_values(labels, exposure, totals=totals, list_weights=weights)
    return _reduce(_portable.flattened(scores, u, labels.to(scores.dtype), ids, *rest), reduction)


def _positions(ids: Tensor, count: int | None) -> tuple[Tensor, int]:
    if count is not None:
        return ids.long(), count
    distinct, codes = ids.unique(return_inverse=True)
    return codes, distinct.shape[0]


def _reduce(losses: Tensor, reduction: Reduction) -> Tensor:
    if reduction == "none":
        return losses
    return losses.sum() / (torch.sym_max(losses.shape[0], 1) if reduction == "mean" else 1)
