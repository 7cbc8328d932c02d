"""The public functions of lists, which choose between the kernels and plain torch operations."""

from typing import Any, Literal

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
    check_weights,
    in_order_of_ids,
    kernels_serve,
    may_have_index,
    read_floats,
    read_like,
    read_vector,
    refuse_gradients,
    require,
)
from ._layout import Layout, read_layout, read_ranking


@public
def segment_sum(
    x: Tensor, groups: Any = None, *, mask: Any = None, n_groups: int | None = None
) -> Tensor:
    """Return the sum of each group, as `partialmin.segment_sum` does. An empty one gives 0.

    Parameters
    ----------
    x : (n, ...) tensor of floats, or (lists, items, ...) if `groups` is None
        Further axes, such as attention heads, are treated separately.
    groups : Groups, (n,) tensor of integers, other labels, or None
        A `Groups` is the fastest. The result has a row for each distinct label, in rising order.
    mask : (lists, items) booleans, optional
        True for the real items of padded lists. The others change no value, and have gradient 0.
    n_groups : int, optional
        Makes `groups` codes in ``range(n_groups)``. Each has a row in the result, used or not.

    Examples
    --------
    >>> import torch
    >>> from partialmin.integrations.torch import segment_sum
    >>> segment_sum(torch.tensor([1.0, 2.0, 4.0]), torch.tensor([2, 0, 2]), n_groups=3)
    tensor([2., 0., 5.])
    """
    rows, lists = _read(x, groups, mask, n_groups, 0)
    return lists.per_list(_sums(rows, lists), x)


@public
def segment_mean(
    x: Tensor, groups: Any = None, *, mask: Any = None, n_groups: int | None = None
) -> Tensor:
    """Return the mean of each group, or 0 if it is empty, with the arguments of `segment_sum`."""
    rows, lists = _read(x, groups, mask, n_groups, 0)
    if lists.mask is not None:
        means = _sums(rows, lists) / _portable.across(lists.mask.sum(1).clamp(min=1), rows)
    elif kernels_serve(rows):
        means = _autograd.reduce(rows, lists.ids, lists.n_groups, "mean")
    else:
        codes, count = lists.codes()
        sums = _portable.segment_sum(rows, codes, count)
        means = sums / _portable.sizes(codes, sums)
    return lists.per_list(means, x)


@public
def segment_max(
    x: Tensor, groups: Any = None, *, mask: Any = None, n_groups: int | None = None
) -> Tensor:
    """Return the maximum of each group, or -inf if it is empty.

    Tied maxima share the gradient equally, and an item at ``-inf`` has none. The arguments are
    those of `segment_sum`.
    """
    rows, lists = _read(x, groups, mask, n_groups, -torch.inf)
    if kernels_serve(rows):
        return lists.per_list(_autograd.maximum(rows, lists.ids, lists.n_groups), x)
    return lists.per_list(_portable.segment_max(rows, *lists.codes()), x)


@public
def segment_logsumexp(
    x: Tensor, groups: Any = None, *, mask: Any = None, n_groups: int | None = None
) -> Tensor:
    """Return log(sum(exp(x))) over each group, as `partialmin.segment_logsumexp` does.

    An empty group gives ``-inf``. The arguments are those of `segment_sum`.
    """
    rows, lists = _read(x, groups, mask, n_groups, -torch.inf)
    return lists.per_list(_logsumexp(rows, lists), x)


@public
def segment_softmax(
    x: Tensor, groups: Any = None, *, mask: Any = None, n_groups: int | None = None
) -> Tensor:
    """Return exp(x) / sum(exp(x)) within each group, as `partialmin.segment_softmax` does.

    Padding, and a group of only ``-inf``, give zeros. The arguments are those of `segment_sum`.
    """
    rows, lists = _read(x, groups, mask, n_groups, -torch.inf)
    if kernels_serve(rows):
        return lists.per_item(_autograd.normalize(rows, lists.ids, lists.n_groups, False), x, 0)
    return lists.per_item(_portable.log_softmax(rows, *lists.codes()).exp(), x, 0)


@public
def segment_log_softmax(
    x: Tensor, groups: Any = None, *, mask: Any = None, n_groups: int | None = None
) -> Tensor:
    """Return the logarithm of `segment_softmax`, accurate even where that rounds to 0 or 1."""
    rows, lists = _read(x, groups, mask, n_groups, -torch.inf)
    if kernels_serve(rows):
        logs = _autograd.normalize(rows, lists.ids, lists.n_groups, True)
    else:
        logs = _portable.log_softmax(rows, *lists.codes())
    return lists.per_item(logs, x, -torch.inf)


@public
def optimal_u(
    scores: Tensor,
    groups: Any = None,
    *,
    exposure: Any = None,
    mask: Any = None,
    n_groups: int | None = None,
) -> Tensor:
    """Return the `u` at which `flattened_loss` is least, as `partialmin.optimal_u` does.

    An empty or fully masked list gets 0. Half-precision scores give float32.
    """
    check_pairing(groups=groups, exposure=exposure)
    scores = read_floats(scores, "scores")
    lists = read_ranking(scores, groups, mask, n_groups)
    exposure = _read_exposure(exposure, lists, scores)
    check_weights(exposure=exposure)
    logs = _logsumexp(_portable.with_exposure(lists.rows(scores, -torch.inf), exposure), lists)
    return torch.where(logs == -torch.inf, 0, -logs)


@public
def listwise_loss(
    scores: Tensor,
    labels: Any,
    groups: Any = None,
    *,
    exposure: Any = None,
    list_weights: Any = None,
    reduction: Reduction = "sum",
    mask: Any = None,
    n_groups: int | None = None,
) -> Tensor:
    """Return the loss of `partialmin.listwise_loss`, with lists given as in `segment_sum`.

    `labels` and `exposure` have the shape of `scores`. Half-precision scores give a float32 loss.
    The mean counts empty and fully masked lists too.
    """
    check_reduction(reduction)
    check_pairing(labels=labels, groups=groups, exposure=exposure)
    scores = read_floats(scores, "scores")
    lists = read_ranking(scores, groups, mask, n_groups)
    scores, labels = lists.rows(scores, -torch.inf), lists.read_items(labels, "labels", scores, 0)
    exposure = _read_exposure(exposure, lists, scores)
    weights = lists.read_list_weights(list_weights, groups, scores)
    if kernels_serve(scores, labels, exposure, weights):
        ids, count = lists.ids, lists.n_groups
        return _autograd.listwise(scores, labels, ids, count, exposure, weights, reduction)
    codes, count = lists.codes()
    weights = read_vector(weights, "list_weights", scores, count)
    check_values(labels, exposure, list_weights=weights)
    return _reduce(_portable.listwise(scores, labels, codes, count, exposure, weights), reduction)


@public
def plackett_luce_loss(
    scores: Tensor,
    labels: Any,
    groups: Any = None,
    *,
    ties: Literal["breslow", "efron"] = "breslow",
    list_weights: Any = None,
    reduction: Reduction = "sum",
    mask: Any = None,
    n_groups: int | None = None,
) -> Tensor:
    """Return the loss of `partialmin.plackett_luce_loss`, with the arguments of `listwise_loss`.

    Only the order of the labels counts, so labels that require a gradient are refused.
    """
    check_reduction(reduction)
    if ties not in ("breslow", "efron"):
        raise ValueError(f"ties must be 'breslow' or 'efron' for this loss, got {ties!r}")
    refuse_gradients("plackett_luce_loss", labels=labels)
    check_pairing(labels=labels, groups=groups)
    scores = read_floats(scores, "scores")
    lists = read_ranking(scores, groups, mask, n_groups)
    scores = lists.rows(scores, -torch.inf)
    labels = lists.read_items(labels, "labels", scores, 0, exactly=True)  # Rounding would tie them.
    weights = lists.read_list_weights(list_weights, groups, scores)
    if kernels_serve(scores, weights):
        ids, count = lists.ids, lists.n_groups
        return _autograd.plackett_luce(scores, labels, ids, count, ties, weights, reduction)
    codes, count = lists.codes()
    weights = read_vector(weights, "list_weights", scores, count)
    check_weights(labels=labels, list_weights=weights)
    return _reduce(_portable.plackett_luce(scores, labels, codes, count, ties, weights), reduction)


@public
def flattened_loss(
    scores: Tensor,
    labels: Any,
    list_id: Any,
    u: Tensor,
    *,
    sizes: Any = None,
    totals: Any = None,
    exposure: Any = None,
    list_weights: Any = None,
    linear_above: float | None = None,
    reduction: Reduction = "sum",
    mask: Any = None,
    n_groups: int | None = None,
) -> Tensor:
    """Return the loss of `partialmin.flattened_loss`, differentiable in `scores` and `u`.

    `list_id` holds positions in `u`, or is None for padded lists, of which `u` has one entry each.
    A mini-batch must pass the whole data set's `sizes` and `totals`; `FlattenedRankingLoss` sees to
    that. The mean divides by the number of real items.
    """
    check_reduction(reduction)
    if linear_above is not None and not linear_above >= 0:
        raise ValueError(f"linear_above must be at least 0, got {linear_above}")
    check_pairing(labels=labels, list_id=list_id, exposure=exposure)
    given = read_floats(scores, "scores")
    u = read_floats(u, "u")
    if u.ndim != 1:
        raise ValueError(f"u must be 1-D, got shape {tuple(u.shape)}")
    if n_groups is None and not isinstance(list_id, (Tensor, Groups)) and list_id is not None:
        n_groups = u.shape[0]  # Or the positions would be taken for labels, and renumbered.
    lists = read_ranking(given, list_id, mask, n_groups, "list_id")
    u = read_like(u, "u", given)
    if (list_id is None or n_groups is not None) and u.shape[0] != lists.n_groups:
        raise ValueError(f"u must have shape ({lists.n_groups},), got {tuple(u.shape)}")
    scores, labels = lists.rows(given, -torch.inf), lists.read_items(labels, "labels", given, 0)
    exposure = _read_exposure(exposure, lists, scores)
    if may_have_index(*(terms := (sizes, totals, list_weights))):
        sizes, totals, list_weights = in_order_of_ids(list_id, u.shape[0], *terms)
    sizes = read_vector(sizes, "sizes", scores, u.shape[0])
    totals = read_vector(totals, "totals", scores, u.shape[0])
    weights = read_vector(list_weights, "list_weights", scores, u.shape[0])
    ids = lists.ids if lists.ids.dtype == torch.int32 else lists.ids.long()
    if lists.mask is None:
        rest = (sizes, totals, exposure, weights, linear_above)
        loss = _flattened(scores, u, labels, ids, rest, reduction)
        return lists.per_item(loss, given, 0) if reduction == "none" else loss

    # Padding has a term in u whatever its score, so each item's loss is masked before the sum.
    real = lists.mask.sum(1)
    sizes = torch.where(real > 0, real if sizes is None else sizes, 1)
    rest = (sizes, totals, exposure, weights, linear_above)
    losses = _flattened(scores, torch.where(real > 0, u, 0), labels, ids, rest, "none")
    losses = lists.per_item(losses, given, 0)
    if reduction == "none":
        return losses
    return losses.sum() / (real.sum().clamp(min=1) if reduction == "mean" else 1)


def _flattened(
    scores: Tensor, u: Tensor, labels: Tensor, ids: Tensor, rest: Any, reduction: Reduction
) -> Tensor:
    sizes, totals, exposure, weights, _ = rest
    if kernels_serve(scores, labels, sizes, totals, exposure, weights):
        return _autograd.flattened(scores, u, labels, ids, *rest, reduction)
    require((ids >= 0) & (ids < u.shape[0]), "list_id must lie in range(len(u))")
    if sizes is not None:
        require(sizes[ids] > 0, "sizes must be positive for each list with a row")
    check_values(labels, exposure, totals=totals, list_weights=weights)
    return _reduce(_portable.flattened(scores, u, labels.to(scores.dtype), ids, *rest), reduction)


def _read(x: Tensor, groups: Any, mask: Any, n_groups: Any, fill: float) -> tuple[Tensor, Layout]:
    values = read_floats(x, "x")
    lists = read_layout(values, "x", groups, mask, n_groups)
    return lists.rows(values, fill), lists


def _read_exposure(exposure: Any, lists: Layout, scores: Tensor) -> Tensor | None:
    return None if exposure is None else lists.read_items(exposure, "exposure", scores, 1)


def _sums(rows: Tensor, lists: Layout) -> Tensor:
    if kernels_serve(rows):
        return _autograd.reduce(rows, lists.ids, lists.n_groups, "sum")
    return _portable.segment_sum(rows, *lists.codes())


def _logsumexp(rows: Tensor, lists: Layout) -> Tensor:
    if kernels_serve(rows):
        return _autograd.logsumexp(rows, lists.ids, lists.n_groups)
    return _portable.logsumexp(rows, *lists.codes())


def _reduce(losses: Tensor, reduction: Reduction) -> Tensor:
    if reduction == "none":
        return losses
    return losses.sum() / (torch.sym_max(losses.shape[0], 1) if reduction == "mean" else 1)
