"""The rank of factors that have slopes: the first factor's, plus that of its Schur complement S."""

from collections.abc import Callable

import numpy as np

from .._base._types import Array
from ._block import STRONGEST, Rank
from ._levels import connect_levels
from ._preconditioners import eliminate_sparsely, entry_budget
from ._slope_system import MOST_DENSE, SlopeSystem

# An eigenvalue of S below this, with each column of H of norm 1, is the rounding of long sums.
_ROUNDING = 1e-9


def rank_with_slopes(
    system: SlopeSystem, is_live: Array | None, count_null_vectors: Callable[..., Rank]
) -> Rank:
    """The system's only weights are `is_live`. The probe is `Block._count_null_vectors`."""
    used = int(np.count_nonzero(system.diagonal))
    nullity = _nullity(system, is_live, count_null_vectors) if used else Rank(0, True)
    return Rank(system.first_rank + used - nullity.value, nullity.is_exact)


def _nullity(system: SlopeSystem, is_live: Array | None, probe: Callable[..., Rank]) -> Rank:
    """Small connected sets are decomposed. Large ones have few ties, or else little fill."""
    is_used = system.diagonal > 0
    if system.is_dense:
        matrix = system.as_dense()[np.ix_(is_used, is_used)]
        return Rank(_count_zero_eigenvalues(matrix, system.diagonal[is_used]), True)

    factors = [term.factor for term in (system.first.terms[0], *system.others.terms)]
    of_groups, *of_others = connect_levels(factors, is_live)
    sets = np.concatenate(of_others)
    is_small = np.bincount(sets, minlength=of_groups.max() + 1) <= MOST_DENSE
    rows = np.flatnonzero(is_small[of_groups].take(factors[0].codes))
    small = _nullity_by_set(system, rows, np.flatnonzero(is_small[sets] & is_used), sets)
    if not (is_probed := system.flag_in_design(is_used & ~is_small[sets])).any():
        return Rank(small, True)
    if not (large := probe(is_probed, 1.0, 0, rounds=1)).is_exact:
        cholesky = eliminate_sparsely(system, STRONGEST - 1)
        assert cholesky is not None  # The system leaves out the groups that do not fit.
        if cholesky.is_complete and system.groups_that_fit(entry_budget(system)).all():
            return Rank(cholesky.nullity, True)
        large = probe(is_probed, 1.0, max(large.value, cholesky.nullity - small))
    return Rank(small + large.value, large.is_exact)


def _nullity_by_set(system: SlopeSystem, rows: Array, columns: Array, sets: Array) -> int:
    """Of the part of S that whole connected sets, with these rows and columns, make."""
    if len(columns) == 0:
        return 0
    columns = columns[np.argsort(sets[columns], kind="stable")]
    entries = system.as_sparse(rows)[columns][:, columns].tocoo()  # In the order of their rows.
    ends = np.flatnonzero(np.diff(sets[columns], append=-1)) + 1
    parts = np.split(np.arange(entries.nnz), np.searchsorted(entries.row, ends[:-1]))
    nullity = 0
    for start, end, own in zip([0, *ends[:-1]], ends, parts, strict=True):
        matrix = np.zeros((end - start, end - start))
        matrix[entries.row[own] - start, entries.col[own] - start] = entries.data[own]
        nullity += _count_zero_eigenvalues(matrix, system.diagonal[columns[start:end]])
    return nullity


def _count_zero_eigenvalues(matrix: Array, squares: Array) -> int:
    scaled = matrix / np.sqrt(np.outer(squares, squares))
    return int(np.count_nonzero(np.linalg.eigvalsh(scaled) <= _ROUNDING))
