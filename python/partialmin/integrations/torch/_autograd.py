"""The derivatives of the operators on lists.

A loss's backward pass scales the slopes that the operator returned. Those are outputs too, so a
second derivative arrives as a gradient for them, and is taken from the portable form of the loss.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from . import _operators, _portable
from ._wrapping import Gradients, as_columns, differentiable


def _codes(ids: Tensor, count: int | None) -> Tensor:
    return _factorize(ids) if count is None else ids


def _spread(per_list: Tensor, codes: Tensor) -> Tensor:
    """Under vmap, PyTorch 2.4 takes only indexes of 64 bits."""
    return per_list.index_select(0, codes.long())


def _sum(first: Tensor | None, second: Tensor | None) -> Tensor | None:
    return second if first is None else first if second is None else first + second


def list_sums(values: Tensor, ids: Tensor, count: int | None) -> Tensor:
    """For each item, the sum over its list."""
    codes = _codes(ids, count)
    room = codes.shape[0] if count is None else count
    return _spread(reduce(values, codes, room, "sum"), codes)


def _curvature(total: Callable[..., Tensor], point: Gradients, vectors: Gradients) -> Gradients:
    """The Hessian of `total` times the vectors."""
    gradient = torch.func.grad(total, tuple(range(len(point))))
    products: Gradients = torch.func.vjp(gradient, *point)[1](vectors)
    return products


def _sum_or_mean_rule(inputs: Any, outputs: Any, of_value: Tensor) -> Gradients:
    _, ids, count, kind = inputs
    codes = _codes(ids, count)
    spread = _spread(of_value, codes)
    if kind == "sum":
        return (spread,)
    sizes = list_sums(torch.ones_like(codes, dtype=spread.dtype), codes, count or codes.shape[0])
    return (spread / _portable.across(sizes, spread),)


def _max_rule(inputs: Any, outputs: Any, of_value: Tensor) -> Gradients:
    x, codes, peaks = inputs[0].detach(), _codes(*inputs[1:]), outputs[0].detach()
    is_top = (x == _spread(peaks, codes)) & (x != -torch.inf)
    ties = reduce(is_top.to(x.dtype), codes, peaks.shape[0], "sum").clamp(min=1)
    shares = of_value / torch.where(peaks.isnan(), peaks, ties)
    return (torch.where(is_top | x.isnan(), _spread(shares, codes), 0),)


def _logsumexp_rule(inputs: Any, outputs: Any, of_value: Any, of_softmax: Any) -> Gradients:
    (_, ids, count), (_, softmax) = inputs, outputs
    first = None if of_value is None else softmax * _spread(of_value, _codes(ids, count))
    if of_softmax is None:
        return (first,)
    return (_sum(first, _normalize_backward(softmax, of_softmax, ids, count, False)),)


def _normalize_rule(inputs: Any, outputs: Any, of_value: Tensor) -> Gradients:
    return (_normalize_backward(outputs[0], of_value, *inputs[1:]),)


def _normalize_backward_rule(inputs: Any, outputs: Any, vector: Tensor) -> Gradients:
    """The derivatives of p (g - sum(p g)) in p and g, or of g - p sum(g) in log(p) and g."""
    value, upstream, ids, count, log = inputs
    softmax = value.exp() if log else value
    mean = list_sums(softmax * vector, ids, count)
    if log:
        return -vector * softmax * list_sums(upstream, ids, count), vector - mean
    centred = upstream - list_sums(softmax * upstream, ids, count)
    return vector * centred - upstream * mean, softmax * (vector - mean)


def _list_loss_rule(portable: Callable[..., Tensor]) -> Callable[..., Gradients]:
    def rule(inputs: Any, outputs: Any, of_loss: Any, of_grad: Any) -> Gradients:
        scores, labels, ids, count, option, weights, reduction = inputs
        if of_loss is not None and reduction == "none":
            of_loss = _spread(of_loss, _codes(ids, count))
        gradient = None if of_loss is None else of_loss * outputs[1]
        if of_grad is None:
            return (gradient,)
        codes = _codes(ids, count).long()
        room = weights.shape[0] if weights is not None else count or codes.shape[0]
        divisor = (count or codes.max() + 1) if reduction == "mean" else 1

        def total(scores: Tensor) -> Tensor:
            return portable(scores, labels, codes, room, option, weights).sum() / divisor

        return (_sum(gradient, _curvature(total, (scores,), (of_grad,))[0]),)

    return rule


def _flattened_rule(inputs: Any, outputs: Any, of_loss: Any, *of_slopes: Any) -> Gradients:
    scores, u, labels, ids, sizes, totals, exposure, weights, linear_above, reduction = inputs
    by_score, by_u = (None if of_loss is None else of_loss * slope for slope in outputs[1:])
    per_item = reduction == "none"
    if any(vector is not None for vector in of_slopes):
        labels, ids = labels.to(scores.dtype), ids.long()
        if per_item:  # The slopes in u are per item, so each item is given a u of its own.
            ones = torch.ones_like(labels)
            sizes = _portable.segment_sum(ones, ids, u.shape[0]) if sizes is None else sizes
            totals = _portable.segment_sum(labels, ids, u.shape[0]) if totals is None else totals
            sizes, totals = sizes[ids], totals[ids]
            weights = None if weights is None else weights[ids]
        point, own = (
            (scores, u[ids] if per_item else u),
            torch.arange(len(ids)) if per_item else ids,
        )

        def total(scores: Tensor, u: Tensor) -> Tensor:
            losses = _portable.flattened(
                scores, u, labels, own, sizes, totals, exposure, weights, linear_above
            )
            return losses.mean() if reduction == "mean" else losses.sum()

        pairs = zip(of_slopes, point, strict=True)
        vectors = tuple(torch.zeros_like(x) if vector is None else vector for vector, x in pairs)
        by_score, by_u = map(_sum, (by_score, by_u), _curvature(total, point, vectors))
    if per_item and by_u is not None:
        by_u = _portable.segment_sum(by_u, ids, u.shape[0])
    return by_score, by_u


_COLUMNS = as_columns(1)
reduce = differentiable(_operators.reduce, _sum_or_mean_rule, _COLUMNS, reads_first_input=False)
maximum = differentiable(_operators.maximum, _max_rule, _COLUMNS, reads_value=True)
logsumexp = differentiable(_operators.logsumexp, _logsumexp_rule, _COLUMNS, reads_first_input=False)
normalize = differentiable(
    _operators.normalize, _normalize_rule, _COLUMNS, reads_first_input=False, reads_value=True
)
_normalize_backward = differentiable(
    _operators.normalize_backward, _normalize_backward_rule, as_columns(2)
)
listwise = differentiable(_operators.listwise, _list_loss_rule(_portable.listwise))
plackett_luce = differentiable(_operators.plackett_luce, _list_loss_rule(_portable.plackett_luce))
flattened = differentiable(_operators.flattened, _flattened_rule)
_factorize = differentiable(_operators.factorize, lambda *unused: ())
