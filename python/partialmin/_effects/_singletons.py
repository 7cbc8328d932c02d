"""Rows that the effects fit exactly, because a level has no other."""

from collections.abc import Sequence

import numpy as np

from .._base._types import Array
from .._groups._groups import Groups
from ..reference._door import engine
from ._levels import partitions_of

SINGLETONS = "alone in a level (singletons)"  # Why such rows were dropped.


def singleton_rows(factors: Sequence[Groups], is_live: Array | None) -> Array:
    """The sorted positions of rows that are alone in a level, or are so once others have gone.

    Rows that `is_live` does not flag count as absent, and are not among them.
    """
    if is_live is None and not any((factor.sizes == 1).any() for factor in factors):
        return np.zeros(0, np.int64)
    weights = None if is_live is None else np.ascontiguousarray(is_live, float)
    return engine().peel_singletons(partitions_of(factors), weights)
