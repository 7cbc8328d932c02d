"""Which levels of several factors the rows connect, and what follows for their effects."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._base._types import Array
from .._groups._groups import Groups
from ._levels import connect_levels, weigh_levels


class _Sets(NamedTuple):
    """The connected sets of two factors."""

    numbers: list[Array]  # For each of the two, each level's set.
    with_rows: int  # How many of the sets have any.


class Connections:
    """Within a connected set of two factors, a constant can move freely from one to the other."""

    def __init__(self, factors: Sequence[Groups], is_live: Array | None) -> None:
        """`is_live` is 1 for a row that has weight, and 0 for one that has none."""
        self._factors, self._is_live = factors, is_live
        self._sets: dict[tuple[Groups, Groups], _Sets] = {}
        counts = [of.sizes for of in factors] if is_live is None else weigh_levels(factors, is_live)
        self.has_rows = [count > 0 for count in counts]
        self.sizes = [int(np.count_nonzero(flags)) for flags in self.has_rows]

    def subset(self, positions: Sequence[int]) -> "Connections":
        """Those of some factors. A pair is still connected only once."""
        part = Connections([self._factors[at] for at in positions], self._is_live)
        part._sets = self._sets
        return part

    def _sets_of(self, a: int, b: int) -> _Sets:
        if a > b:
            numbers, count = self._sets_of(b, a)
            return _Sets(numbers[::-1], count)
        if (pair := (self._factors[a], self._factors[b])) not in self._sets:
            numbers = connect_levels(pair, self._is_live)
            fewer = int(self.sizes[b] < self.sizes[a])
            levels = np.bincount(numbers[fewer][self.has_rows[(a, b)[fewer]]])
            self._sets[pair] = _Sets(numbers, int(np.count_nonzero(levels)))
        return self._sets[pair]

    def count_sets(self, a: int, b: int) -> int:
        return self._sets_of(a, b).with_rows

    def null_vector(self) -> Array:
        """For two factors. Each connected set moves its own number from the second to the first."""
        first, second = self._sets_of(0, 1).numbers
        return np.concatenate([first, -second]).astype(float)[:, None]

    def essential(self) -> list[int]:
        """The factors that are no coarsening of another, largest first."""
        kept: list[int] = []
        for factor in sorted(range(len(self.sizes)), key=lambda at: -self.sizes[at]):
            if all(self.count_sets(finer, factor) < self.sizes[factor] for finer in kept):
                kept.append(factor)
        return kept

    def normalise(self, effects: Sequence[Array], level_weights: Sequence[Array]) -> None:
        """Centres each factor within its sets with the earlier factor that splits it most."""
        for later in reversed(range(1, len(effects))):
            earlier = int(np.argmax([self.count_sets(at, later) for at in range(later)]))
            earlier_sets, sets = self._sets_of(earlier, later).numbers
            count = 1 + max(earlier_sets.max(initial=0), sets.max(initial=0))
            weights = level_weights[later]
            totals = np.bincount(sets, weights, count)
            for source, target in zip(effects[later].T, effects[earlier].T, strict=True):
                means = np.bincount(sets, weights * source, count) / np.where(totals > 0, totals, 1)
                source -= means.take(sets)
                target += means.take(earlier_sets)
