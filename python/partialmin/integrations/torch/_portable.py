"""The functions of lists in plain torch operations, for any device and any order of derivative.

Masked values are replaced before they are used, since 0 * inf in a backward pass is NaN.
"""

import torch
from torch import Tensor


def segment_sum(values: Tensor, codes: Tensor, count: int) -> Tensor:
    return values.new_zeros(count, *values.shape[1:]).index_add(0, codes, values)


def across(vector: Tensor, like: Tensor) -> Tensor:
    """A vector with an entry per row, shaped to broadcast against `like`."""
    return vector if like.ndim == 1 else vector[:, None]


def sizes(codes: Tensor, sums: Tensor) -> Tensor:
    """What to divide each list's `sums` by for a mean, which is 0 for an empty list."""
    return across(segment_sum(torch.ones_like(codes), codes, sums.shape[0]).clamp(min=1), sums)


def _greatest(x: Tensor, codes: Tensor, count: int, least: float) -> Tensor:
    start = x.new_full((count, *x.shape[1:]), least)
    return start.scatter_reduce(0, across(codes, x).expand(x.shape), x, "amax")


def segment_max(x: Tensor, codes: Tensor, count: int) -> Tensor:
    # An item at -inf has no gradient.
    return _greatest(torch.where(x == -torch.inf, -torch.inf, x), codes, count, -torch.inf)


def demean(z: Tensor, codes: Tensor, count: int, weights: Tensor | None) -> Tensor:
    weights = across(z.new_ones(z.shape[0]) if weights is None else weights.to(z.dtype), z)
    totals = segment_sum(weights, codes, count)[codes]
    shares = weights / torch.where(totals == 0, 1, totals)

    def means(values: Tensor) -> Tensor:
        return segment_sum(_times(shares, values), codes, count)[codes]

    # The second pass removes the rounding of the first, so a large level costs no digits.
    centred = z - means(z).detach()
    return centred - means(centred)


def with_exposure(scores: Tensor, exposure: Tensor | None) -> Tensor:
    if exposure is None:
        return scores
    unseen = exposure == 0
    return torch.where(unseen, -torch.inf, scores + torch.where(unseen, 1, exposure).log())


def _peaks(x: Tensor, codes: Tensor, count: int) -> Tensor:
    return _greatest(x.detach(), codes, count, torch.finfo(x.dtype).min)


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
    logits, labels = with_exposure(scores, exposure), labels.to(scores.dtype)
    peaks = _peaks(logits, codes, count)[codes]
    log_mass = _log_mass(_gaps(logits, peaks), codes, count)
    rewards = segment_sum(_times(labels, _gaps(scores, peaks)), codes, count)
    finite_mass = torch.where(log_mass == -torch.inf, 0, log_mass)
    losses = _times(segment_sum(labels, codes, count), finite_mass) - rewards
    return losses if weights is None else _times(weights, losses)


def _running_masses(x: Tensor, codes: Tensor) -> tuple[Tensor, Tensor]:
    """For sorted codes: each list's maximum so far, and its sum so far of exp(x - maximum).

    Each round doubles the reach of the sums, so the time is n log n.
    """
    peaks = x.detach().clamp(min=torch.finfo(x.dtype).min)
    masses, positions = _gaps(x, peaks).exp(), torch.arange(x.shape[0], device=x.device)
    reach = 1
    while reach < x.shape[0]:
        is_joined = (codes.roll(reach) == codes) & (positions >= reach)
        earlier = torch.where(is_joined, peaks.roll(reach), -torch.inf)
        joint = torch.maximum(peaks, earlier)
        carried = torch.where(is_joined, masses.roll(reach), 0) * _gaps(earlier, joint).exp()
        peaks, masses, reach = joint, masses * _gaps(peaks, joint).exp() + carried, 2 * reach
    return peaks, masses


def plackett_luce(
    scores: Tensor, labels: Tensor, codes: Tensor, count: int, ties: str, weights: Tensor | None
) -> Tensor:
    """Each list's loss. Sorted by label, an item is picked from its run of ties and all before."""
    order = labels.argsort(stable=True)
    order = order[codes[order].argsort(stable=True)]
    scores, labels, codes = scores[order], labels[order], codes[order]
    positions = torch.arange(scores.shape[0], device=scores.device)
    opens_list = (codes != codes.roll(1)) | (positions == 0)
    opens_run = opens_list | (labels != labels.roll(1))
    first = torch.where(opens_run, positions, 0).cummax(0).values
    tied = segment_sum(torch.ones_like(first), first, scores.shape[0])[first]

    running_peaks, masses = _running_masses(scores, codes)
    peaks, has_lower = running_peaks[first + tied - 1], ~opens_list[first]
    lower_peaks = torch.where(has_lower, running_peaks[first - 1], -torch.inf)
    lower = torch.where(has_lower, masses[first - 1], 0) * _gaps(lower_peaks, peaks).exp()
    gaps = _gaps(scores, peaks)
    level = segment_sum(gaps.exp(), first, scores.shape[0])[first]
    if ties == "efron":
        level = level * (first + tied - positions) / tied
    # 1 is taken from the winner's own term, so that its tiny loss keeps its digits.
    log_mass = torch.where(lower + level == 0, 0, lower + (level - 1)).log1p()
    losses = segment_sum(torch.where(labels > 0, log_mass - gaps, 0), codes, count)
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
    argument = with_exposure(u[ids] + scores, exposure)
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
