"""What several factors are by their labels and variables, and so share under any weights."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from .._base._scalars import as_count
from .._base._types import Array
from .._groups._groups import Groups
from .._groups._tables import Factors
from ..reference._door import engine
from ._block import Rank
from ._connections import Connections
from ._levels import partitions_of, split_levels
from ._nesting import is_nested, live_rows
from ._singletons import singleton_rows
from ._slope_design import SlopeDesign
from ._slope_variables import Slopes
from ._ties import moves_in_sets


@dataclass
class Layout:
    """The rows sorted by the largest factor, and merged into cells."""

    handle: Any
    is_sorted: bool  # Whether the rows came in that order.


class Structure:
    """Of the weights it knows only which are 0, since such rows connect nothing."""

    def __init__(self, factors: Factors, is_live: Array | None = None, slopes: Slopes = ()) -> None:
        self.factors, self.is_live, self.slopes = factors, is_live, slopes
        groups = factors.groups
        self.width = sum(of.n_groups for of in groups) + sum(
            groups[at].n_groups * of.values.shape[1] for at, of in enumerate(slopes) if of
        )
        as_count(self.width, "the number of levels", most=2**31 - 2)
        self._order = sorted(range(len(groups)), key=lambda at: -groups[at].n_groups)
        self.by_size = [groups[at] for at in self._order]
        self._rank: Rank | None = None  # Of the intercepts.
        self.rank_with_slopes: Rank | None = None  # Once it has been found.
        # A fit keeps its structure, but has no more use for these.
        self._layouts: WeakValueDictionary[object, Layout] = WeakValueDictionary()

    def under(self, weights: Array | None) -> "Structure":
        """Itself, with all that it has worked out, unless other rows have weight 0."""
        is_live = None if weights is None or weights.all() else 1.0 * (weights != 0)
        is_same = is_live is self.is_live or np.array_equal(is_live, self.is_live)  # type: ignore[arg-type]
        return self if is_same else Structure(self.factors, is_live, self.slopes)

    def existing_layout(self) -> Layout | None:
        return self._layouts.get(engine())

    def lay_out(self) -> Layout:
        """One layout serves all the weights, for as long as a solver holds it."""
        if (layout := self.existing_layout()) is None:
            factors = partitions_of(self.by_size)
            is_sorted = np.array_equal(np.diff(factors[0].first_rows), factors[0].sizes[:-1])
            handle = engine().cells_lay_out(factors, self.is_live)
            layout = self._layouts[engine()] = Layout(handle, is_sorted)
        return layout

    def subset(self, positions: Sequence[int]) -> "Structure":
        """The intercepts of some factors."""
        groups = self.factors.groups
        if len(positions) == len(groups) and not self.slopes:
            return self
        part = Structure(Factors(tuple(groups[at] for at in positions), None), self.is_live)
        part.connections = self.connections.subset(positions)
        return part

    @cached_property
    def design(self) -> SlopeDesign:
        """Requires slopes."""
        return SlopeDesign(self.factors.groups, self.slopes, self.is_live)

    @cached_property
    def terms(self) -> Array:
        """How many rows each level has, the largest factor first."""
        return np.concatenate([factor.sizes for factor in self.by_size])

    @cached_property
    def connections(self) -> Connections:
        return Connections(self.factors.groups, self.is_live)

    @cached_property
    def n_singletons(self) -> int:
        return len(singleton_rows(self.factors.groups, self.is_live))

    def in_given_order(self, effects: Array) -> Array:
        """`effects` has a row per level, the largest factor first."""
        parts = split_levels(effects, self.by_size)
        return np.vstack([parts[at] for at in np.argsort(self._order)])

    def rank(self, count_null_vectors: Callable[["Structure", Array, int], Rank]) -> Rank:
        """Of the intercepts. Beyond two factors it may take `Block._count_null_vectors`."""
        self._rank = self._rank or self._find_rank(count_null_vectors)
        return self._rank

    def _find_rank(self, count_null_vectors: Callable[["Structure", Array, int], Rank]) -> Rank:
        connections = self.connections
        kept, settled = connections.essential(), 0
        while len(kept) > 2 and (found := self._settle_one(kept)):
            kept.remove(found[0])
            settled += found[1]
        known = [
            max((connections.count_sets(earlier, later) for earlier in kept[:at]), default=0)
            for at, later in enumerate(kept)
        ]
        levels = settled + sum(connections.sizes[at] for at in kept)
        if len(kept) <= 2:
            return Rank(levels - sum(known), True)
        # Any further null vector shows in the factors beyond the first two.
        is_counted = [connections.has_rows[at] & (at in kept[2:]) for at in sorted(kept)]
        further = count_null_vectors(
            self.subset(sorted(kept)), np.concatenate(is_counted), sum(known[2:])
        )
        return Rank(levels - known[1] - further.value, further.is_exact)

    def _settle_one(self, kept: list[int]) -> tuple[int, int] | None:
        """A factor that only its connected sets tie to the rest, and the rank that it adds."""
        connections, groups = self.connections, self.factors.groups
        for at in reversed(kept[1:]):
            others = [other for other in kept if other != at]
            sets = max(connections.count_sets(other, at) for other in others)
            rest = [groups[other] for other in others]
            if moves_in_sets(groups[at], rest, connections.has_rows[at], self.is_live, sets):
                return at, connections.sizes[at] - sets
        return None

    def crossed_with(self, *clusterings: Groups) -> list[int]:
        """The positions of the factors that are nested in none of the clusterings."""
        is_live, groups = live_rows(self.is_live), self.factors.groups
        return [
            at
            for at, factor in enumerate(groups)
            if not any(is_nested(factor, clusters, is_live) for clusters in clusterings)
        ]
