"""The losses in plain torch operations, for any device and any order of derivative.

Masked values are replaced before they are used, since 0 * inf in a backward pass is NaN.
"""

import torch
from torch import Tensor


def segment_sum(values: Tensor, codes: Tensor, count: int) -> Tensor:
    return values.new_zeros(count).index_add(0, codes, values)


def _with_exposure(scores: Tensor, exposure: Tensor | None) -> Tensor:
    if exposure is None:
        return scores
    unseen = exposure == 0
    return torch.where(unseen, -torch.inf, scores + torch.where(unseen, 1, exposure).log())


def _peaks(x: Tensor, codes: Tensor, count: int) -> Tensor:
    lowest = x.new_full((count,), torch.finfo(x.dtype).min)
    return lowest.scatter_reduce(0, codes, x.detach(), "amax")


def _gaps(x: Tensor, peaks: Tensor) -> Tensor:
    """Items at an infinite peak share it, rather than giving inf - inf."""
    finite = torch.where(peaks == torch.inf, torch.where(x == peaks, 0, -torch.inf), x)
    return finite - torch.where(peaks == torch.inf, 0, peaks)


def _log_mass(gaps: Tensor, codes: Tensor, count: int) -> Tensor:
    """The terms at the peak are summed apart, so a clear winner keeps its tiny loss."""
    is_top = (gaps == 0).to(gaps.dtype)
    tops = segment_sum(is_top, codes, count)
    excess = segment_sum(gaps.exp() - is_top, codes, count) + (tops - 1).clamp(min=0)
    return torch.where((tops == 0) & (excess == 0), -torch.inf, excess.log1p())


def logsumexp(x: Tensor, codes: Tensor, count: int) -> Tensor:
    peaks = _peaks(x, codes, count)
    return peaks + _log_mass(_gaps(x, peaks[codes]), codes, count)


def log_softmax(x: Tensor, codes: Tensor, count: int) -> Tensor:
    gaps = _gaps(x, _peaks(x, codes, count)[codes])
    log_mass = _log_mass(gaps, codes, count)
    return gaps - torch.where(log_mass == -torch.inf, 0, log_mass)[codes]


def _times(scale: Tensor, values: Tensor) -> Tensor:
    """scale * values, but 0 where the scale is 0 and the value is not finite."""
    return scale * torch.where((scale == 0) & ~values.isfinite(), 0, values)


def listwise(
    scores: Tensor,
    labels: Tensor,
    codes: Tensor,
    count: int,
    exposure: Tensor | None,
    weights: Tensor | None,
) -> Tensor:
    """Each list's loss."""
    logits = _with_exposure(scores, exposure)
    peaks = _peaks(logits, codes, count)[codes]
    log_mass = _log_mass(_gaps(logits, peaks), codes, count)
    rewards = segment_sum(_times(labels, _gaps(scores, peaks)), codes, count)
    finite_mass = torch.where(log_mass == -torch.inf, 0, log_mass)
    losses = _times(segment_sum(labels, codes, count), finite_mass) - rewards
    return losses if weights is None else _times(weights, losses)


def flattened(
    scores: Tensor,
    u: Tensor,
    labels: Tensor,
    ids: Tensor,
    sizes: Tensor | None,
    totals: Tensor | None,
    exposure: Tensor | None,
    weights: Tensor | None,
    linear_above: float | None,
) -> Tensor:
    """Each item's loss."""
    if sizes is None:
        sizes = segment_sum(torch.ones_like(scores), ids, u.shape[0])
    total = (segment_sum(labels, ids, u.shape[0]) if totals is None else totals)[ids]
    weight = torch.ones_like(total) if weights is None else weights[ids]
    argument = _with_exposure(u[ids] + scores, exposure)
    idle = (weight * total == 0) & ~argument.detach().exp().isfinite()
    argument = torch.where(idle, 0, argument)
    if linear_above is None:
        penalty = argument.exp()
    else:
        beyond = argument > linear_above
        excess = torch.where(beyond, argument - linear_above, 0)
        penalty = torch.where(beyond, linear_above, argument).exp() * (1 + excess)
    penalty = torch.where(penalty == torch.inf, penalty, penalty - (u[ids] + 1) / sizes[ids])
    losses = _times(total, penalty) - _times(labels, scores)
    return _times(weight, losses)
