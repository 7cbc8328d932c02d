"""Which columns say nothing. Telling that exactly takes a solve, so most fits only bound it."""

import numpy as np

from ..._base._types import Array
from ..._linalg._ranges import column_norms
from ..._linalg._rank import Directions
from .._block_fit import Reduced, later_collinear, reduce_rows
from ._rows import KeptRows


def are_independent(reduced: Reduced, is_absent: Array) -> bool:
    present = np.flatnonzero(~is_absent)
    return Directions.of_rows(reduced.root[:, present], reduced.noise[present]).rank == len(present)


def may_be_collinear(reduced: Reduced, peaks: Array, prior: Array | None, tol: float) -> bool:
    """Under the prior weights, of which those of `reduced` are at most some multiple."""
    if (weights := reduced.block.weights) is None:
        most = float(reduced.block.n_rows)
    elif prior is None:
        most = len(weights) * weights.max()
    else:
        most = prior.sum() * np.max(weights / np.where(prior > 0, prior, np.inf))
    norms = np.append(peaks, 0) * np.sqrt(most)
    return bool(later_collinear(reduced._replace(norms=norms), tol).any())


def flag_absent(rows: KeptRows, collinear_tol: float | None) -> Array:
    """The later of collinear columns, or without a tolerance those that the block absorbs."""
    no_target = np.zeros(len(rows.y))
    reduced = reduce_rows(rows.block, rows.features(), no_target, None, rows.epsilons, False)
    if collinear_tol is not None:
        return later_collinear(reduced, collinear_tol)
    flags: Array = column_norms(reduced.root) <= reduced.noise
    return flags[:-1]
