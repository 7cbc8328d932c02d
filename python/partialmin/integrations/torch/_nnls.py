"""NNLS as a layer.

Near the optimum x, the same variables stay free, and they solve a linear system whose matrix is
H = A'A + diag(l2) on the face. So with g the gradient in x, u = H^+ g and r = B - A x, the
gradients are A u in B, r u' - (A u) x' in A, and -u x in l2. The response u is an operator with a
derivative of the same form, which gives every higher order. It works with columns scaled to
length 1, since u is in the inverse square of their units, and could overflow.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

import partialmin as pm

from ..._base._public import public
from . import _active_set
from ._arguments import kernels_serve, read_numbers, refuse_gradients
from ._faces import EPSILON, face_inverse, scales_of, times, with_ridge
from ._operators import array_of, define, tensor_of
from ._wrapping import Batching, Dims, Gradients, batch_first, differentiable


@public
def nnls(
    A: Any, B: Any, *, lower: Any = 0.0, upper: Any = math.inf, total: Any = None, l2: Any = 0.0
) -> Tensor:
    """Return ``partialmin.nnls_batch(A, B, ...).x``, differentiable in `A`, `B` and `l2`.

    The derivatives come from the optimality conditions, and are finite at degenerate points too. A
    variable that is on its bound, to within rounding, counts as held there. If the free columns are
    dependent, the derivative is the one of least norm once they are scaled to length 1.

    Parameters
    ----------
    A : (m, k) or (..., m, k) tensor
    B : (..., m) tensor
        Either may be an array. The work is done in float64. The result, of shape (..., k), is
        float64 if one of them is, and float32 otherwise.
    lower, upper, l2 : float or tensor
        They broadcast against the result. A bound may be infinite, or None.
    total : float or (...) tensor, optional
        Adds the constraint ``x.sum(-1) == total``. It and the bounds may not require a gradient.

    Examples
    --------
    >>> import torch
    >>> from partialmin.integrations.torch import nnls
    >>> B = torch.tensor([3.0, -4.0], requires_grad=True)
    >>> nnls(2 * torch.eye(2), B).sum().backward()
    >>> B.grad
    tensor([0.5000, 0.0000])
    """
    refuse_gradients("nnls", lower=lower, upper=upper, total=total)
    devices = [value.device for value in (A, B) if isinstance(value, Tensor)]
    device = next((one for one in devices if one.type != "cpu"), torch.device("cpu"))
    A, B = read_numbers(A, "A", device), read_numbers(B, "B", device)
    batch = _batch_shape(A, B)
    shape = (*batch, A.shape[-1])
    lower = _read_option(-math.inf if lower is None else lower, "lower", shape, device)
    upper = _read_option(math.inf if upper is None else upper, "upper", shape, device)
    total = None if total is None else _read_option(total, "total", batch, device)
    l2 = _read_option(l2, "l2", shape, device)

    is_rounded = A.is_floating_point() and A.dtype != torch.float64
    epsilon = torch.finfo(torch.float32).eps if is_rounded else EPSILON
    solve = _by_kernels if kernels_serve(B) else _by_active_set
    x = solve(A.double(), B.double().expand(*batch, -1), l2, lower, upper, total, epsilon)
    return x if torch.float64 in (A.dtype, B.dtype) else x.float()


def _batch_shape(A: Tensor, B: Tensor) -> tuple[int, ...]:
    shapes = zip(reversed(A.shape[:-2]), reversed(B.shape[:-1]), strict=False)
    fits = all(one == other or one == 1 or other == 1 for one, other in shapes)
    if A.ndim < 2 or B.ndim < 1 or A.shape[-2] != B.shape[-1] or not fits:
        raise ValueError(
            "A must have shape (..., m, k) and B shape (..., m), with batches that broadcast, "
            f"got {tuple(A.shape)} and {tuple(B.shape)}"
        )
    if A.shape[-2] == 0 or A.shape[-1] == 0:
        raise ValueError(f"A must have a row and a column, got shape {tuple(A.shape)}")
    return tuple(torch.broadcast_shapes(A.shape[:-2], B.shape[:-1]))


def _read_option(value: Any, name: str, shape: tuple[int, ...], device: torch.device) -> Tensor:
    if isinstance(value, (int, float, list, tuple)):
        value = torch.tensor(value, dtype=torch.float64)
    option = read_numbers(value, name, device).double()
    sizes = zip(reversed(option.shape), reversed(shape), strict=False)
    if option.ndim > len(shape) or any(size != 1 and size != wanted for size, wanted in sizes):
        raise ValueError(f"{name} must broadcast to shape {shape}, got {tuple(option.shape)}")
    return option


def _solve_by_kernels(A: Tensor, B: Tensor, *rest: Any) -> Tensor:
    pairs = zip(("l2", "lower", "upper", "total"), rest, strict=False)
    options = {name: array_of(value)[()] for name, value in pairs if value is not None}
    return tensor_of(pm.nnls_batch(array_of(A), array_of(B), **options).x.copy())


def _solve_by_active_set(A: Tensor, B: Tensor, l2: Tensor, *rest: Any) -> Tensor:
    lower, upper, total, _ = rest
    return _active_set.solve(A, B, lower, upper, total, l2)


def _find_free(A: Tensor, x: Tensor, lower: Tensor, upper: Tensor) -> Tensor:
    """A variable is on its bound if the distance is lost in the rounding of its own rows of A x."""
    scales = scales_of(A)
    sizes = (A / scales[..., None, :]).abs()
    rounding = 32 * EPSILON * times(sizes.mT @ sizes, scales * x.abs()) / scales
    return (x - lower).minimum(upper - x) > rounding


def _respond(A: Tensor, gradient: Tensor, l2: Tensor, *face: Any) -> Tensor:
    """H^+ g, in scaled variables. It is NaN where a gradient reaches a problem with no answer."""
    x, lower, upper, has_total, epsilon = face
    k, is_free = A.shape[-1], _find_free(A, x, lower, upper)
    matrix = with_ridge(torch.linalg.qr(A, mode="r").R, l2.nan_to_num(0, 0, 0).clamp(min=0))
    cutoff = max(epsilon * math.sqrt(k), 4 * EPSILON * max(k, math.sqrt(A.shape[-2])))
    inverse = face_inverse(matrix, scales_of(matrix), is_free, has_total, cutoff)
    inverse = inverse * scales_of(A)[..., :, None]
    gradient = torch.where(is_free | x.isnan(), gradient, 0)
    response = times(inverse, times(inverse.mT, gradient))
    return torch.where(x.isnan() & (gradient != 0), torch.nan, response).contiguous()


def _outer(left: Tensor, right: Tensor, A: Tensor) -> Tensor:
    """Summed over the problems that share a matrix."""
    if A.ndim == 2:
        return left.reshape(-1, A.shape[0]).mT @ right.reshape(-1, A.shape[1])
    return (left[..., :, None] * right[..., None, :]).sum_to_size(A.shape)


def _finite(values: Tensor) -> Tensor:
    """So that an invalid problem does not spoil the gradient of what it shares with others."""
    return torch.where(values.isfinite(), values, 0)


def _solution_rule(inputs: Any, outputs: Any, upstream: Tensor) -> Gradients:
    A, B, l2, lower, upper, total, epsilon = inputs
    A, B, x = _finite(A), _finite(B), _finite(outputs[0])
    scales = scales_of(A.detach())
    face = outputs[0].detach(), lower, upper, total is not None, epsilon
    u = _response(A, upstream / scales, l2, *face)
    by_B = times(A / scales[..., None, :], u)
    by_A = _outer(B - times(A, x), u, A) / scales[..., None, :] - _outer(by_B, x, A)
    return by_A, by_B, -(u * x / scales).sum_to_size(l2.shape)


def _response_rule(inputs: Any, outputs: Any, upstream: Tensor) -> Gradients:
    (A, _, l2, *face), (u,) = inputs, outputs
    v, scales = _response(A, upstream, l2, *face), scales_of(A.detach())
    unit = A / scales[..., None, :]
    by_unit = -_outer(times(unit, u), v, A) - _outer(times(unit, v), u, A)
    return by_unit / scales[..., None, :], v, -(u / scales * v / scales).sum_to_size(l2.shape)


def _as_batch(*core_ranks: int) -> Batching:
    """The leading inputs have so many axes of their own. The second has the whole batch."""

    def batching(apply: Callable[..., Any], size: int, dims: Dims, inputs: Sequence[Any]) -> Any:
        whole, moved = batch_first(inputs[1], dims[1], size), list(inputs)
        for at, core_rank in enumerate(core_ranks):
            if (dim := dims[at]) is not None:
                value = inputs[at].movedim(dim, 0)
                moved[at] = value[:, *[None] * (whole.ndim - 1 + core_rank - value.ndim)]
        moved[1] = whole
        return apply(*moved)

    return batching


def _fake(A: Tensor, vectors: Tensor, *rest: Any) -> Tensor:
    return A.new_empty(*vectors.shape[:-1], A.shape[-1])


def _solver(name: str, solve: Callable[..., Tensor], on: str) -> Callable[..., Tensor]:
    """`epsilon` is the precision in which A was given, and matters only to the derivative."""
    schema = (
        "(Tensor A, Tensor B, Tensor l2, Tensor lower, Tensor upper, Tensor? total, float epsilon) "
        "-> Tensor"
    )
    operator = define(name, schema, solve, _fake, on)
    return differentiable(operator, _solution_rule, _as_batch(2, 1, 1, 1, 1, 0), reads_value=True)


_by_kernels = _solver("nnls", _solve_by_kernels, "cpu")
_by_active_set = _solver("portable_nnls", _solve_by_active_set, "default")
_response = differentiable(
    define(
        "nnls_response",
        "(Tensor A, Tensor gradient, Tensor l2, Tensor x, Tensor lower, Tensor upper, "
        "bool has_total, float epsilon) -> Tensor",
        _respond,
        _fake,
        "default",
    ),
    _response_rule,
    _as_batch(2, 1, 1, 1, 1, 1),
    reads_value=True,
)
