"""What can be read off the levels of the factors, one at a time."""

from collections.abc import Sequence

import numpy as np

from ..._base._types import Array
from ..._effects._block import Block
from ..._effects._fixed_effects import FixedEffects
from ..._effects._singletons import SINGLETONS, singleton_rows
from ..._groups._groups import Groups
from ...reference._door import engine
from ._families import Family
from ._rows import KeptRows


def factors_of(block: Block) -> Sequence[Groups]:
    return block.factors if isinstance(block, FixedEffects) else ()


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
    flags = np.zeros(len(y), bool)
    for edge in family.edges:
        gaps = edge - y if edge else y
        gaps = gaps if is_live is None else gaps * is_live
        for factor in factors:
            totals = engine().rescale_and_sum(gaps, None, None, factor._partition())
            if (is_constant := (totals == 0) & (factor.sizes > 0)).any():
                flags |= is_constant.take(factor.codes)
    return flags if is_live is None else flags & is_live
