"""Least squares on a face of the feasible set, where some variables are free and the rest held.

All of it is batched, in float64 and in plain torch operations. Columns are scaled to length 1, so
that nothing depends on their units.
"""

import torch
from torch import Tensor

EPSILON = torch.finfo(torch.float64).eps

# Normal equations lose as many digits as the trace of their inverse has.
_MOST_LOST = 1e5


def times(matrix: Tensor, vector: Tensor) -> Tensor:
    """A matrix that the batch shares is not repeated."""
    return torch.einsum("...ij,...j->...i", matrix, vector)


def column_lengths(matrix: Tensor) -> Tensor:
    """Without overflow or underflow."""
    peaks = matrix.abs().amax(-2, keepdim=True)
    return peaks[..., 0, :] * (matrix / torch.where(peaks == 0, 1, peaks)).square().sum(-2).sqrt()


def scales_of(matrix: Tensor) -> Tensor:
    """The columns' lengths. A zero column has no unit of its own, and takes the least."""
    lengths = column_lengths(matrix)
    least = torch.where(lengths == 0, torch.inf, lengths).amin(-1, keepdim=True)
    return torch.where(lengths == 0, least.nan_to_num(posinf=1), lengths)


def with_ridge(matrix: Tensor, l2: Tensor) -> Tensor:
    """The penalty as further rows."""
    if not l2.any():
        return matrix
    k = matrix.shape[-1]
    batch = torch.broadcast_shapes(matrix.shape[:-2], l2.shape[:-1])
    ridge = l2.sqrt().expand(*batch, k).diag_embed()
    return torch.cat([matrix.expand(*batch, -1, k), ridge], -2)


def pivot_of(scales: Tensor, is_free: Tensor) -> Tensor:
    """Flags the free variable with the shortest column, which is best left to keep the total."""
    position = torch.where(is_free, scales, torch.inf).argmin(-1, keepdim=True)
    return is_free & (torch.arange(scales.shape[-1], device=scales.device) == position)


def _directions(scales: Tensor, is_free: Tensor, has_total: bool) -> Tensor:
    """An orthonormal basis of the face in scaled variables, among columns of zeros.

    With a total it comes from a reflection, whose small entries keep their digits.
    """
    identity = is_free.to(scales.dtype).diag_embed()
    if not has_total:
        return identity
    is_pivot = pivot_of(scales, is_free)
    normal = torch.where(is_free, (scales * is_pivot).sum(-1, keepdim=True) / scales, 0)
    mirror = normal + is_pivot * normal.norm(dim=-1, keepdim=True)
    mirror = mirror / mirror.norm(dim=-1, keepdim=True).clamp(min=1)
    return (identity - 2 * mirror[..., :, None] * mirror[..., None, :]) * ~is_pivot[..., None, :]


def face_inverse(
    matrix: Tensor, scales: Tensor, is_free: Tensor, has_total: bool, cutoff: float
) -> Tensor:
    """K, such that the step K r along the face best fits r, and is the shortest that does.

    Singular values below `cutoff` count as zero. The normal equations are tried first, and the
    problems for which they would lose digits are redone by an SVD.
    """
    directions = _directions(scales, is_free, has_total)
    columns = (matrix / scales[..., None, :]) @ directions
    is_unused = (directions == 0).all(-2).to(matrix.dtype)
    factor, failure = torch.linalg.cholesky_ex(columns.mT @ columns + is_unused.diag_embed())
    identity = torch.eye(factor.shape[-1], dtype=factor.dtype, device=factor.device)
    root = torch.linalg.solve_triangular(factor, identity, upper=False)
    inverse = root.mT @ root @ columns.mT
    is_hard = (failure != 0) | ~(root.square().sum((-2, -1)) < _MOST_LOST)
    inverse[is_hard] = torch.linalg.pinv(columns[is_hard], atol=cutoff, rtol=0.0)
    return directions @ inverse / scales[..., :, None]
