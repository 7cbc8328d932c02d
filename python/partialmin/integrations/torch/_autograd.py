"""The operators' derivatives.

A backward pass scales the slopes that the operator returned. Those are outputs too, so a second
derivative arrives as a gradient for them, and is taken from the portable form of the loss.
"""

import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from . import _operators, _portable

Gradients = tuple[Tensor | None, ...]


def _differentiable(operator: Any, rule: Callable[..., Gradients]) -> Callable[..., Tensor]:
    """`rule(inputs, slopes, *upstream)` gives the gradients of the leading inputs."""

    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        ctx.set_materialize_grads(False)
        ctx.constants = [None if isinstance(value, Tensor) else value for value in inputs]
        tensors = [value if isinstance(value, Tensor) else None for value in inputs]
        ctx.save_for_backward(*tensors, *output[1:])

    def backward(ctx: Any, *upstream: Tensor | None) -> Gradients:
        saved, count = ctx.saved_tensors, len(ctx.constants)
        pairs = zip(saved, ctx.constants, strict=False)
        inputs = [constant if tensor is None else tensor for tensor, constant in pairs]
        gradients = rule(inputs, saved[count:], *upstream)
        return *gradients, *[None] * (count - len(gradients))

    def forward(*inputs: Any) -> Any:
        return operator(*inputs)

    # Function.apply would otherwise work this out on every call.
    forward.__signature__ = inspect.signature(forward)  # type: ignore[attr-defined]

    # torch.func cannot use what is registered on an operator, so there is a Function too.
    torch.library.register_autograd(operator, backward, setup_context=setup_context)
    methods = {
        "forward": staticmethod(forward),
        "setup_context": staticmethod(setup_context),
        "backward": staticmethod(backward),
    }
    function: Any = type(operator.name().partition("::")[2], (torch.autograd.Function,), methods)

    # After a graph break, Dynamo would trace each frame below this one, down to the NumPy calls.
    apply = torch.compiler.disable(function.apply)

    # Traced by autograd itself: Dynamo's version of a Function would lose second derivatives.
    @torch.compiler.allow_in_graph
    def value(*inputs: Any) -> Tensor:
        return apply(*inputs)[0]

    return value  # type: ignore[no-any-return]


def _codes(ids: Tensor, count: int | None) -> Tensor:
    return _operators.factorize(ids) if count is None else ids


def _sum(first: Tensor | None, second: Tensor | None) -> Tensor | None:
    return second if first is None else first if second is None else first + second


def _list_sums(values: Tensor, codes: Tensor, count: int | None) -> Tensor:
    """For each item, the sum over its list."""
    return _portable.segment_sum(values, codes, count or codes.shape[0])[codes]


def _curvature(total: Callable[..., Tensor], point: Gradients, vectors: Gradients) -> Gradients:
    """The Hessian of `total` times the vectors."""
    gradient = torch.func.grad(total, tuple(range(len(point))))
    products: Gradients = torch.func.vjp(gradient, *point)[1](vectors)
    return products


def _logsumexp_rule(inputs: Any, slopes: Any, of_value: Any, of_softmax: Any) -> Gradients:
    (softmax,), codes = slopes, _codes(*inputs[1:])
    scale = None if of_value is None else of_value.index_select(0, codes)
    if of_softmax is not None:
        scale = _sum(scale, of_softmax - _list_sums(softmax * of_softmax, codes, inputs[2]))
    return (None if scale is None else softmax * scale,)


def _softmax_rule(inputs: Any, slopes: Any, of_value: Any, of_softmax: Any) -> Gradients:
    (_, ids, count, log), (softmax,) = inputs, slopes
    of_softmax, of_log = (of_softmax, of_value) if log else (_sum(of_softmax, of_value), None)
    of_log = _sum(of_log, None if of_softmax is None else softmax * of_softmax)
    if of_log is None:
        return (None,)
    return (of_log - softmax * _list_sums(of_log, _codes(ids, count), count),)


def _listwise_rule(inputs: Any, slopes: Any, of_loss: Any, of_grad: Any) -> Gradients:
    scores, labels, ids, count, exposure, weights, reduction = inputs
    if of_loss is not None and reduction == "none":
        of_loss = of_loss.index_select(0, _codes(ids, count))
    gradient = None if of_loss is None else of_loss * slopes[0]
    if of_grad is None:
        return (gradient,)
    codes = _codes(ids, count).long()
    room = weights.shape[0] if weights is not None else count or codes.shape[0]
    divisor = (count or codes.max() + 1) if reduction == "mean" else 1

    def total(scores: Tensor) -> Tensor:
        arguments = (labels.to(scores.dtype), codes, room, exposure, weights)
        return _portable.listwise(scores, *arguments).sum() / divisor

    return (_sum(gradient, _curvature(total, (scores,), (of_grad,))[0]),)


def _flattened_rule(inputs: Any, slopes: Any, of_loss: Any, *of_slopes: Any) -> Gradients:
    scores, u, labels, ids, sizes, totals, exposure, weights, linear_above, reduction = inputs
    by_score, by_u = (None if of_loss is None else of_loss * slope for slope in slopes)
    per_item = reduction == "none"
    if any(vector is not None for vector in of_slopes):
        labels = labels.to(scores.dtype)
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


logsumexp = _differentiable(_operators.logsumexp, _logsumexp_rule)
softmax = _differentiable(_operators.softmax, _softmax_rule)
listwise = _differentiable(_operators.listwise, _listwise_rule)
flattened = _differentiable(_operators.flattened, _flattened_rule)
