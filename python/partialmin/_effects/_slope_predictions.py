"""What a fit's intercepts and slopes add to new rows."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._base._types import Array
from .._inputs._names import match_names
from ._slope_bases import LocalBasis
from ._slope_design import split_effects
from ._slope_variables import Variables


class LocalEffects(NamedTuple):
    """Effects as `_slope_design` lays them out. Unlike values at 0, they cost no digits."""

    effects: Array
    bases: tuple[LocalBasis | None, ...]

    def store(self) -> tuple[Any, ...]:
        return self.effects, tuple(basis and tuple(basis) for basis in self.bases)

    @classmethod
    def restore(cls, effects: Array, bases: Sequence[Any]) -> "LocalEffects":
        return cls(effects, tuple(basis and LocalBasis(*basis) for basis in bases))


def match_variables(basis: LocalBasis | None, given: Variables | None, title: str) -> Array | None:
    """One factor's variables for new rows, in the order of the fit's."""
    wanted = 0 if basis is None else len(basis.units)
    if (count := 0 if given is None else given.values.shape[1]) != wanted:
        raise ValueError(
            f"{title} has {count} slope variable(s), but it had {wanted} in the fit; pass the new "
            f"rows as pm.FixedEffects(factors{', slopes={...}' if wanted else ''}), as for the fit"
        )
    if basis is None or given is None:
        return None
    if basis.names is None or given.names is None:
        return given.values
    return given.values[:, match_names(basis.names, given.names, f"the slopes of {title}")]


class NewRows(NamedTuple):
    """Each field has an entry per factor."""

    bases: Sequence[LocalBasis | None]
    shares: Sequence[Array]  # In proportion to the fitted levels' weights.
    levels: Sequence[Array]  # Each row's, or -1 for the mean level.
    variables: Sequence[Array | None]

    def terms(self, effects: Array) -> list[Array]:
        """What each factor adds to each row, for each column of the effects."""
        parts = split_effects(effects, [len(shares) for shares in self.shares], self.bases)
        return [_effects_of(*own) for own in zip(*self, *parts, strict=True)]

    def flag_undetermined(self) -> Array:
        """Flags the rows that need a slope which their level does not have."""
        flags = np.zeros(len(self.levels[0]), bool)
        for basis, shares, levels, values in zip(*self, strict=True):
            if basis is not None and values is not None and len(levels) > 0:
                typical = np.argmax(_typical_shares(basis, shares))
                flags |= basis.flag_undetermined(np.where(levels < 0, typical, levels), values)
        return flags


def _typical_shares(basis: LocalBasis, shares: Array) -> Array:
    """The mean level is that of those with the most slopes, lest missing ones count as 0."""
    counts = np.count_nonzero(basis.scales, axis=1)
    typical: Array = shares * (counts == counts.max())
    return typical


def _effects_of(
    basis: LocalBasis | None,
    shares: Array,
    levels: Array,
    values: Array | None,
    intercepts: Array,
    slopes: Array,
) -> Array:
    total: Array = intercepts.take(levels, axis=0)
    is_unseen = levels < 0
    if basis is not None and values is not None:
        for j, column in enumerate(basis.columns(levels, values)):
            total += column[:, None] * slopes[levels, j]
        if is_unseen.any():
            total[is_unseen] = _mean_line(basis, shares, intercepts, slopes, values[is_unseen])
    elif is_unseen.any():
        total[is_unseen] = np.average(intercepts, axis=0, weights=shares)
    return total


def _mean_line(
    basis: LocalBasis, shares: Array, intercepts: Array, slopes: Array, values: Array
) -> Array:
    """The weighted mean of the levels' effects at those values."""
    shares = _typical_shares(basis, shares)
    origin = basis.origins[np.argmax(shares)]
    moved = basis._replace(origins=basis.origins - origin)
    height, slope = (np.average(of, 0, shares) for of in moved.in_given_units(intercepts, slopes))
    line: Array = height + (values - origin / basis.units) @ slope
    return line
