"""Levels of a factor that every null vector of the effects must move alike.

Two rows that agree in all the other factors differ only in this one, so a change of the effects
that changes neither row moves both their levels by the same amount. In a well-connected design a
few rows link all the levels so, which settles its part in the rank without a solver.
"""

from collections.abc import Sequence

import numpy as np

from .._base._types import Array
from .._groups._groups import Groups
from ._levels import connect_levels

_FIRST_SAMPLE = 2**15
_GROWTH = 6


def moves_in_sets(
    factor: Groups, others: Sequence[Groups], has_rows: Array, is_live: Array | None, sets: int
) -> bool:
    """True only if such links join the levels that have rows into no more than so many sets."""
    largest, wanted = max(others, key=lambda of: of.n_groups), _FIRST_SAMPLE
    ends = np.cumsum(largest.sizes)
    while True:
        # Linked rows share a level of the largest factor, so a sample takes its levels whole.
        is_taken = largest.codes <= int(np.searchsorted(ends, wanted))
        rows = np.flatnonzero(is_taken if is_live is None else is_taken & (is_live > 0))
        cells = Groups(others[0].codes[rows])
        for other in others[1:]:
            cells = Groups(cells.codes * np.int64(other.n_groups) + other.codes[rows])
        own = Groups.from_codes(factor.codes[rows], factor.n_groups)
        if len(np.unique(connect_levels([cells, own], None)[1][has_rows])) <= sets:
            return True
        is_hopeless = wanted > _FIRST_SAMPLE and cells.n_groups == len(rows)  # Not one link yet.
        if is_hopeless or wanted >= factor.n_rows:
            return False
        wanted *= _GROWTH
