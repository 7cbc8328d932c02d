"""Gives an operator its derivative and its batching, for autograd, torch.func and the compiler."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

Gradients = tuple[Tensor | None, ...]
Dims = Sequence[int | None]
# batching(apply, size, dims, inputs) gives the outputs, with the batch along their first axis.
Batching = Callable[[Callable[..., Any], int, Dims, Sequence[Any]], Any]


def _each(function: Callable[..., Tensor], *outputs: Any) -> Any:
    """An operator returns a tensor, or a tuple of them."""
    return tuple(map(function, *outputs)) if isinstance(outputs[0], tuple) else function(*outputs)


def batch_first(value: Tensor, dim: int | None, size: int) -> Tensor:
    return value.expand(size, *value.shape) if dim is None else value.movedim(dim, 0)


def one_by_one(apply: Callable[..., Any], size: int, dims: Dims, inputs: Sequence[Any]) -> Any:
    pairs = zip(inputs, dims, strict=True)
    samples = [[value] * size if dim is None else value.unbind(dim) for value, dim in pairs]
    outputs = [apply(*sample) for sample in zip(*samples, strict=True)]
    return _each(lambda *parts: torch.stack(parts), *outputs)


def as_columns(leading: int) -> Batching:
    """For an operator that treats the columns of so many leading inputs separately."""

    def batching(apply: Callable[..., Any], size: int, dims: Dims, inputs: Sequence[Any]) -> Any:
        if any(dim is not None for dim in dims[leading:]):
            return one_by_one(apply, size, dims, inputs)
        wide = [batch_first(inputs[at], dims[at], size).movedim(0, 1) for at in range(leading)]
        outputs = apply(*[value.flatten(1) for value in wide], *inputs[leading:])
        return _each(lambda part: part.unflatten(1, wide[0].shape[1:]).movedim(1, 0), outputs)

    return batching


def differentiable(
    operator: Any,
    rule: Callable[..., Gradients],
    batching: Batching = one_by_one,
    *,
    reads_first_input: bool = True,
    reads_value: bool = False,
) -> Callable[..., Tensor]:
    """The operator's first output, as a function of its inputs.

    `rule(inputs, outputs, *upstream)` gives the gradients of the leading inputs. The first input
    and the first output are kept for it only if it reads them, and are None otherwise.
    """

    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        value, *slopes = output if isinstance(output, tuple) else (output,)
        ctx.set_materialize_grads(False)
        ctx.constants = [None if isinstance(given, Tensor) else given for given in inputs]
        first, *others = (given if isinstance(given, Tensor) else None for given in inputs)
        first, value = first if reads_first_input else None, value if reads_value else None
        ctx.save_for_backward(first, *others, value, *slopes)

    def backward(ctx: Any, *upstream: Tensor | None) -> Gradients:
        saved, count = ctx.saved_tensors, len(ctx.constants)
        pairs = zip(saved, ctx.constants, strict=False)
        inputs = [constant if tensor is None else tensor for tensor, constant in pairs]
        is_idle = all(vector is None for vector in upstream)
        gradients = (None,) * count if is_idle else rule(inputs, saved[count:], *upstream)
        # Inside vmap, or once exported, a caller cannot see that an argument requires a gradient.
        if any(needs := ctx.needs_input_grad[len(gradients) :]):
            name = operator._schema.arguments[len(gradients) + needs.index(True)].name
            raise RuntimeError(f"{operator.name()} has no gradient in {name} here; detach it")
        return *gradients, *[None] * (count - len(gradients))

    def forward(*inputs: Any) -> Any:
        return operator(*inputs)

    def vmap(info: Any, dims: Dims, *inputs: Any) -> tuple[Any, int]:
        return batching(wrapper.apply, info.batch_size, dims, inputs), 0

    # Function.apply would otherwise work this out on every call.
    forward.__signature__ = inspect.signature(forward)  # type: ignore[attr-defined]

    # torch.func cannot use what is registered on an operator, so there is a Function too.
    torch.library.register_autograd(operator, backward, setup_context=setup_context)
    steps: list[Callable[..., Any]] = [forward, setup_context, backward, vmap]
    methods = {step.__name__: staticmethod(step) for step in steps}
    wrapper: Any = type(operator.name().partition("::")[2], (torch.autograd.Function,), methods)

    # After a graph break, Dynamo would trace each frame below this one, down to the NumPy calls.
    apply = torch.compiler.disable(wrapper.apply)

    # Traced by autograd itself: Dynamo's version of a Function would lose second derivatives.
    @torch.compiler.allow_in_graph
    def value(*inputs: Any) -> Tensor:
        output = apply(*inputs)
        return output[0] if isinstance(output, tuple) else output

    return value  # type: ignore[no-any-return]
