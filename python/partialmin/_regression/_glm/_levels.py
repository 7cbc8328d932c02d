"""What can be read off the levels of the factors, one at a time."""

from collections.abc import Sequence

import numpy as np

from ..._base._types import Array
from ..._effects._block import Block
from ..._effects._fixed_effects import FixedEffects
from ..._effects._levels import split_levels, sum_levels
from ..._effects._singletons import singleton_rows
from ..._groups._groups import Groups
from ._families import Family
from ._rows import KeptRows

SINGLETONS = "singletons"


def factors_of(block: Block) -> Sequence[Groups]:
    return block.factors if isinstance(block, FixedEffects) else ()


def level_totals(values: Array, factors: Sequence[Groups], weights: Array | None) -> list[Array]:
    return split_levels(sum_levels(values[:, None], factors, weights).by_level[:, 0], factors)


def flag_idle_levels(family: Family, rows: KeptRows, drops_singletons: bool) -> dict[str, Array]:
    """By reason, the rows that one level's effect fits perfectly, once other such rows are gone."""
    if not (factors := factors_of(rows.block)):
        return {}
    size, is_live = len(rows.y), rows.is_live
    found = {family.constant_level: np.zeros(size, bool), SINGLETONS: np.zeros(size, bool)}
    while True:
        is_constant = _flag_constant_levels(family, rows.y, factors, is_live)
        if has_constant := is_constant.any():
            found[family.constant_level] |= is_constant
            is_live = ~is_constant if is_live is None else is_live & ~is_constant
        alone = singleton_rows(factors, is_live) if drops_singletons else np.zeros(0, np.intp)
        if len(alone) > 0:
            found[SINGLETONS][alone] = True
            is_live = ~found[SINGLETONS] if is_live is None else is_live & ~found[SINGLETONS]
        # With one edge, the loss of rows that lie at it leaves no other level constant.
        elif not has_constant or len(family.edges) == 1:
            return {reason: flags for reason, flags in found.items() if flags.any()}


def _flag_constant_levels(
    family: Family, y: Array, factors: Sequence[Groups], is_live: Array | None
) -> Array:
    flags, counted = np.zeros(len(y), bool), None if is_live is None else 1.0 * is_live
    for edge in family.edges:
        gaps = level_totals(edge - y if edge else y, factors, counted)
        for factor, gap in zip(factors, gaps, strict=True):
            if (is_constant := (gap == 0) & (factor.sizes > 0)).any():
                flags |= is_constant.take(factor.codes)
    return flags if is_live is None else flags & is_live
