"""What a fit cannot predict once its separated rows have been dropped."""

from typing import Any, NamedTuple, Self

import numpy as np

from ..._base._exchange import Intercepts
from ..._base._types import Array, ArrayLike
from ..._effects._block import Block
from ..._effects._intercepts import intercepts_for, restore_intercepts, store_intercepts
from ..._linalg._rank import Directions
from .._block_fit import Reduced

# A row that the direction moves by more than this, relative to its terms, is not determined.
_LEAST_MOVEMENT = 1e-6


class LostDirection(NamedTuple):
    """A random change of the coefficients and the effects that changes no kept row.

    It does change a row like the separated ones, for which the finite coefficients would give an
    ordinary mean where the data asks for one at the edge.
    """

    coef: Array
    intercepts: Intercepts

    @classmethod
    def of(cls, reduced: Reduced, block: Block, peaks: Array, is_unidentified: Array) -> Self:
        draws = np.random.default_rng(0).uniform(1, 2, len(peaks))
        planted = is_unidentified * draws / np.where(peaks > 0, peaks, 1)
        root, effects = reduced.root[:, :-1], reduced.removal.effects
        directions = Directions.of_rows(root, reduced.noise[:-1])
        coef = planted - directions.whitening() @ (root @ planted @ directions.basis)
        assert effects is not None
        return cls(coef, block._as_intercepts(effects @ (np.append(-coef, 0) / reduced.scales)))

    def flag_undetermined(
        self, z: Array, order: Array | slice, groups: ArrayLike, unseen: str
    ) -> Array:
        """`order` picks the coefficient of each column of `z`."""
        moves = z @ self.coef[order] + intercepts_for(self.intercepts, groups, unseen)
        terms = 1 + np.abs(z) @ np.abs(self.coef[order])
        flags: Array = np.abs(moves) > _LEAST_MOVEMENT * terms
        return flags

    def store(self) -> tuple[Any, ...]:
        return self.coef, store_intercepts(self.intercepts)

    @classmethod
    def restore(cls, coef: Array, intercepts: tuple[Any, ...]) -> Self:
        return cls(coef, restore_intercepts(*intercepts))
