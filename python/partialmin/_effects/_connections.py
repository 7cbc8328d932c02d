"""Which levels of several factors the rows connect, and what follows for their effects."""

from collections.abc import Sequence

import numpy as np

from .._base._types import Array
from .._groups._groups import Groups, total_weights
from ._levels import connect_levels


class Connections:
    """Within a connected set of two factors, a constant can move freely from one to the other."""

    def __init__(self, factors: Sequence[Groups], is_live: Array | None) -> None:
        """`is_live` is 1 for a row that has weight, and 0 for one that has none."""
        self._factors, self._is_live = factors, is_live
        self._sets: dict[tuple[int, int], list[Array]] = {}
        self.has_rows = [total_weights(factor, is_live) > 0 for factor in factors]
        self.sizes = [int(np.count_nonzero(flags)) for flags in self.has_rows]

    def _sets_of(self, a: int, b: int) -> list[Array]:
        if a > b:
            return self._sets_of(b, a)[::-1]
        if (a, b) not in self._sets:
            self._sets[a, b] = connect_levels([self._factors[a], self._factors[b]], self._is_live)
        return self._sets[a, b]

    def count_sets(self, a: int, b: int) -> int:
        return int(np.count_nonzero(np.bincount(self._sets_of(a, b)[1][self.has_rows[b]])))

    def null_vector(self) -> Array:
        """For two factors. Each connected set moves its own number from the second to the first."""
        first, second = self._sets_of(0, 1)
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
            earlier_sets, sets = self._sets_of(earlier, later)
            count, weights = len(earlier_sets) + len(sets), level_weights[later]
            totals = np.bincount(sets, weights, count)
            for source, target in zip(effects[later].T, effects[earlier].T, strict=True):
                means = np.bincount(sets, weights * source, count) / np.where(totals > 0, totals, 1)
                source -= means[sets]
                target += means[earlier_sets]
