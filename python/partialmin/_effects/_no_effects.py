"""The empty block, for fits that have no free effects."""

from typing import Self

import numpy as np

from .._base._exchange import Intercepts
from .._base._types import Array, ArrayLike
from .._groups._groups import Groups
from ._block import Block, Rank, Removal
from ._terms import weighted_squares


class NoEffects(Block):
    _is_iterative = False

    def __init__(self, n_rows: int, weights: ArrayLike = None) -> None:
        self._set_options(n_rows, weights, 1e-10, None)

    def _known_rank(self) -> Rank:
        return Rank(0, True)

    def _rank_beside(self, *clusterings: Groups) -> Rank:
        return Rank(0, True)

    def _with_weights(self, weights: Array | None) -> Self:
        return type(self)(self._n_rows, weights)

    def _take(self, rows: Array) -> Self:
        weights = None if self.weights is None else self.weights[rows]
        return type(self)(int(np.count_nonzero(rows)), weights)

    def _remove(self, z: Array, keeps_effects: bool, tol: float) -> Removal:
        rows, width = np.array(z, float, order="C"), z.shape[1]
        squares = weighted_squares(rows, self._weights)
        return Removal(rows, np.zeros((0, width)), squares, np.zeros(width), np.ones(width, bool))

    def _combine(self, effects: Array) -> Array:
        return np.zeros((self._n_rows, effects.shape[1]))

    def _as_intercepts(self, effects: Array) -> Intercepts:
        return Intercepts(effects, np.zeros(0, np.intp), None)

    def _count_singletons(self) -> int:
        return 0
