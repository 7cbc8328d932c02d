"""How a fit's unidentified columns follow from the rest, which a new row must do too."""

from typing import NamedTuple, Self

import numpy as np

from .._base._types import Array
from .._linalg._ranges import column_peaks
from .._linalg._rank import Directions
from .._linalg._row_sums import sum_rows, with_root
from ._block_fit import Reduced

# A row may miss a dependence by this share of its terms, as one in float32 would.
_SLACK = 1e-6


class Dependences(NamedTuple):
    mixtures: Array  # Each column takes a fitted row, less its effects, to about 0.
    limits: Array

    @classmethod
    def of(cls, reduced: Reduced, is_unidentified: Array) -> Self | None:
        if not is_unidentified.any():
            return None
        rest, weights, scales = reduced.removal.residuals, reduced.block._weights, reduced.scales
        root = with_root(sum_rows(rest, None, weights), rest, None, weights).matrix
        kept, mixtures = (
            np.flatnonzero(~is_unidentified),
            np.eye(len(scales))[:, :-1][:, is_unidentified],
        )
        mixtures[kept] = -Directions.of_rows(root[:, kept]).pseudoinverse() @ root @ mixtures
        missed, mixtures = column_peaks(rest @ mixtures), (mixtures * scales[:, None])[:-1]
        total = len(rest) if reduced.block.weights is None else reduced.block.weights.sum()
        typical = reduced.norms[:-1] / np.sqrt(total)
        return cls(mixtures, 2 * missed + 1e-3 * _SLACK * typical @ np.abs(mixtures))

    def flag_broken(self, z: Array, centred: Array) -> Array:
        """`centred` is `z` less the effects' fit to each column."""
        terms = (np.abs(z) + np.abs(z - centred)) @ np.abs(self.mixtures)
        flags: Array = (np.abs(centred @ self.mixtures) > self.limits + _SLACK * terms).any(axis=1)
        return flags
