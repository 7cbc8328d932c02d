"""The rows of a fit that have not been dropped."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..._base._types import Array
from ..._effects._block import Block
from ..._effects._nesting import live_rows


@dataclass(frozen=True)
class KeptRows:
    """The features are too large to copy, so they stay whole and `positions` picks from them."""

    z: Array
    epsilons: Array
    positions: Array | None  # None stands for all.
    y: Array
    offset: Array | None
    block: Block  # It holds the prior weights.

    @property
    def is_live(self) -> Array | None:
        return live_rows(self.block.weights)

    def features(self, rows: slice = slice(None)) -> Array:
        return self.z[rows] if self.positions is None else self.z.take(self.positions[rows], axis=0)

    def among_all(self, flags: Array) -> Array:
        """The positions of the flagged rows in the data as it was given."""
        positions = np.flatnonzero(flags)
        return positions if self.positions is None else self.positions[positions].astype(np.intp)

    def take(self, is_kept: Array) -> Self:
        return replace(
            self,
            positions=self.among_all(is_kept).astype(np.min_scalar_type(len(self.z))),
            y=self.y[is_kept],
            offset=None if self.offset is None else self.offset[is_kept],
            block=self.block._take(is_kept),
        )
