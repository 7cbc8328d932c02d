"""NNLS for any device: the method of Lawson and Hanson, with bounds and a total, on a batch.

Each round moves every unfinished problem towards the optimum of its face. One that meets a bound
holds that variable. One that arrives frees the variable that would lower the residual most.
"""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from ..._base._warnings import ConvergenceWarning, warn
from ._faces import EPSILON, face_inverse, pivot_of, scales_of, times, with_ridge


class _Problems(NamedTuple):
    """Each field has a row per problem."""

    position: Tensor
    matrix: Tensor
    scales: Tensor
    target: Tensor
    lower: Tensor
    upper: Tensor
    x: Tensor
    is_free: Tensor
    was_tried: Tensor  # Freed since the residual last fell. Refusing these prevents cycles.
    least: Tensor  # The least residual so far.

    def take(self, rows: Tensor) -> Self:
        return type(self)(*(field[rows] for field in self))


def solve(
    A: Tensor, B: Tensor, lower: Tensor, upper: Tensor, total: Tensor | None, l2: Tensor
) -> Tensor:
    """`B` has the whole batch shape. A problem that is invalid or infeasible gets NaN."""
    batch, k = B.shape[:-1], A.shape[-1]
    is_valid = _find_valid(A, B, lower, upper, total, l2).expand(batch).flatten()

    def flat(value: Tensor, *core: int) -> Tensor:
        return value.expand((*batch, *core)).reshape(batch.numel(), *core)

    Q, R = torch.linalg.qr(A.nan_to_num(0, 0, 0))
    matrix = with_ridge(R, l2)
    rows = matrix.shape[-2]
    target = torch.nn.functional.pad(times(Q.mT, B), (0, rows - R.shape[-2]))
    lower, upper = flat(lower, k), flat(upper, k)
    x, is_free = _start(lower, upper, None if total is None else flat(total))
    problems = _Problems(
        torch.arange(len(x), device=x.device), flat(matrix, rows, k), flat(scales_of(matrix), k),
        flat(target, rows), lower, upper, x, is_free, torch.zeros_like(is_free),
        x.new_full((len(x),), torch.inf),
    ).take(is_valid)  # fmt: skip

    answers = torch.full_like(x, torch.nan, memory_format=torch.contiguous_format)
    for _ in range(30 * k + 300):
        if len(problems.x) == 0:
            break
        problems, is_done = _advance(problems, total is not None)
        answers[problems.position] = problems.x
        problems = problems.take(~is_done)
    if unsolved := int((~is_valid).sum()) + len(problems.x):
        warn(
            f"{unsolved} of {len(x)} problems have no optimum: {len(problems.x)} reached the limit "
            "of iterations, and the rest have invalid input or no feasible point",
            ConvergenceWarning,
        )
    return answers.reshape(*batch, k)


def _find_valid(
    A: Tensor, B: Tensor, lower: Tensor, upper: Tensor, total: Tensor | None, l2: Tensor
) -> Tensor:
    """As in `nnls_batch`, a fault in something that all the problems share raises."""
    lower, upper, _ = torch.broadcast_tensors(lower, upper, A.new_empty(A.shape[-1]))
    has_room = (lower <= upper) & (lower < torch.inf) & (upper > -torch.inf)
    checks = {
        "A must be finite": A.isfinite().all(-1).all(-1),
        "lower must not exceed upper, and neither may be NaN": has_room.all(-1),
        "l2 must be finite and non-negative": torch.atleast_1d(l2.isfinite() & (l2 >= 0)).all(-1),
    }
    if total is not None:
        least, most = (
            bound.sum(-1) + sign * A.shape[-1] * EPSILON * bound.abs().sum(-1)
            for bound, sign in ((lower, -1), (upper, 1))
        )
        is_within = total.isfinite() & (least <= total) & (total <= most)
        checks["total must be finite, and between the sums of lower and upper"] = is_within
    is_valid = B.isfinite().all(-1)
    for message, holds in checks.items():
        if holds.ndim == 0 and not holds:
            raise ValueError(message)
        is_valid = is_valid & holds
    return is_valid


def _start(lower: Tensor, upper: Tensor, total: Tensor | None) -> tuple[Tensor, Tensor]:
    """The point nearest zero, whose variables then fill up in turn until they meet the total."""
    x = torch.zeros_like(lower).clamp(lower, upper)
    if total is None:
        return x, (lower < x) & (x < upper)
    gap = (total - x.sum(-1))[:, None]
    bound = torch.where(gap > 0, upper, lower)
    room = (bound - x).abs()
    usable = room.minimum(gap.abs())
    taken = (gap.abs() - (usable.cumsum(-1) - usable)).clamp(min=0)
    x = torch.where(taken >= room, bound, x + gap.sign() * taken)
    is_free = (lower < x) & (x < upper)
    # Some variable must be free to keep the total, even if it lies on a bound.
    stand_in = pivot_of(torch.ones_like(x), lower < upper)
    return x, torch.where(is_free.any(-1, keepdim=True), is_free, stand_in)


def _advance(p: _Problems, has_total: bool) -> tuple[_Problems, Tensor]:
    """One round, and which problems it has finished."""
    k = p.x.shape[-1]
    inverse = face_inverse(p.matrix, p.scales, p.is_free, has_total, 4 * k * EPSILON)
    step = times(inverse, p.target - times(p.matrix, p.x))
    step = step + times(inverse, p.target - times(p.matrix, p.x + step))  # Removes its rounding.
    bound = torch.where(step > 0, p.upper, p.lower)
    length, blocker = torch.where(step == 0, torch.inf, (bound - p.x) / step).min(-1, keepdim=True)
    arrives, variables = length >= 1, torch.arange(k, device=step.device)
    is_stopped = ~arrives & (variables == blocker)
    x = torch.where(is_stopped, bound, p.x + length.clamp(max=1) * step).clamp(p.lower, p.upper)

    residual = p.target - times(p.matrix, x)
    size = residual.norm(dim=-1)
    was_tried = p.was_tried & (size >= p.least)[:, None]
    gains = _gains(p, inverse, residual, has_total)
    gains = torch.where(x == p.lower, gains, -gains)
    may_enter = arrives & ~p.is_free & ~was_tried & (p.lower < p.upper)
    gain, best = torch.where(may_enter, gains, 0).max(-1, keepdim=True)
    rounding = EPSILON * (p.target.norm(dim=-1) + (p.scales * x).norm(dim=-1))
    enters = (gain > 4 * rounding[:, None]) & (variables == best)
    advanced = p._replace(
        x=x,
        is_free=p.is_free & ~is_stopped | enters,
        was_tried=was_tried | enters,
        least=size.minimum(p.least),
    )
    return advanced, arrives[:, 0] & ~enters.any(-1)


def _gains(p: _Problems, inverse: Tensor, residual: Tensor, has_total: bool) -> Tensor:
    """The residual's component along what each column adds to the face.

    Unlike the gradient, this stands out from rounding even if the column adds very little.
    """
    columns = p.matrix
    if has_total:
        columns = columns - times(p.matrix, pivot_of(p.scales, p.is_free).double())[..., None]
    scales = scales_of(columns).maximum(p.scales)
    columns = columns / scales[:, None, :]
    for _ in range(2):  # Once is not enough to make them orthogonal.
        columns = columns - p.matrix @ (inverse @ columns)
    lengths = columns.square().sum(-2).sqrt()
    is_new = lengths > 8 * p.x.shape[-1] * EPSILON
    return torch.where(is_new, times(columns.mT, residual) / lengths, 0)
