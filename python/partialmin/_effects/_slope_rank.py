"""The rank of factors that have slopes: the first factor's, plus that of its Schur complement."""

from collections.abc import Callable

import numpy as np

from .._base._types import Array
from ._block import Rank
from ._levels import connect_levels
from ._slope_system import MOST_FORMED_BY_PRODUCTS, SlopeSystem

# A connected set with more columns is probed, not decomposed.
_MOST_DECOMPOSED = 600

# An eigenvalue of S below this, with each column of H of norm 1, is the rounding of long sums.
_ROUNDING = 1e-9


def _count_nonzero_eigenvalues(matrix: Array, roots: Array) -> int:
    return int(np.count_nonzero(np.linalg.eigvalsh(matrix / np.outer(roots, roots)) > _ROUNDING))


def rank_with_slopes(
    system: SlopeSystem, is_live: Array | None, count_null_vectors: Callable[[Array], Rank]
) -> Rank:
    """The system's only weights are `is_live`. See `Block._count_null_vectors` for the probe."""
    is_used, rank = system.diagonal > 0, system.first_rank
    roots = np.sqrt(np.where(is_used, system.diagonal, 1))
    if not is_used.any():
        return Rank(rank, True)
    if len(roots) <= MOST_FORMED_BY_PRODUCTS:
        matrix = system.multiply(np.eye(len(roots)))
        return Rank(rank + _count_nonzero_eigenvalues(matrix, roots), True)

    groups = system.first.terms[0].factor
    of_groups, *of_others = connect_levels(
        [groups, *(of for of, _ in system.others.terms)], is_live
    )
    sets = np.concatenate(of_others)
    is_small = np.bincount(sets, minlength=of_groups.max() + 1) <= _MOST_DECOMPOSED
    if len(columns := np.flatnonzero(is_small[sets] & is_used)):
        columns = columns[np.argsort(sets[columns], kind="stable")]
        sparse = system.as_sparse(np.flatnonzero(is_small[of_groups].take(groups.codes)))
        entries = sparse[columns][:, columns].tocoo()  # In the order of their rows.
        ends = np.flatnonzero(np.diff(sets[columns], append=-1)) + 1
        parts = np.split(np.arange(entries.nnz), np.searchsorted(entries.row, ends[:-1]))
        for start, end, own in zip([0, *ends[:-1]], ends, parts, strict=True):
            matrix = np.zeros((end - start, end - start))
            matrix[entries.row[own] - start, entries.col[own] - start] = entries.data[own]
            rank += _count_nonzero_eigenvalues(matrix, roots[columns[start:end]])
    if not (is_probed := is_used & ~is_small[sets]).any():
        return Rank(rank, True)
    nullity = count_null_vectors(system.flag_in_design(is_probed))
    return Rank(rank + int(is_probed.sum()) - nullity.value, nullity.is_exact)
