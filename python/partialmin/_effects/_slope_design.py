"""The columns of factors that have slopes, whatever the weights.

The effects have a row for each level's intercept, factor by factor, as they do without slopes. Then
come the slopes: factor by factor, within that variable by variable, and within that level by level.
They are those of the local columns of `_slope_bases`.
"""

from collections.abc import Sequence

import numpy as np

from .._base._types import Array
from .._groups._groups import Groups
from ._slope_bases import LocalBasis, find_basis
from ._slope_variables import Slopes
from ._terms import Term, Terms


def split_effects(
    effects: Array, sizes: Sequence[int], bases: Sequence[LocalBasis | None]
) -> tuple[list[Array], list[Array]]:
    """Views of each factor's (levels, m) intercepts, and of its (levels, q, m) slopes."""
    counts = [0 if basis is None else len(basis.units) for basis in bases]
    parts = np.split(effects, np.cumsum([*sizes, *np.multiply(sizes, counts)[:-1]]))
    slopes = [
        part.reshape(count, size, effects.shape[1]).swapaxes(0, 1)
        for part, count, size in zip(parts[len(sizes) :], counts, sizes, strict=True)
    ]
    return parts[: len(sizes)], slopes


class SlopeDesign:
    def __init__(self, factors: Sequence[Groups], slopes: Slopes, is_live: Array | None) -> None:
        self.factors = factors
        self.bases: list[LocalBasis | None] = []
        self.columns: list[list[Array]] = []
        terms = [Term(factor) for factor in factors]
        for factor, variables in zip(factors, slopes, strict=True):
            basis, columns = None, []
            if variables is not None:
                basis = find_basis(factor, variables, is_live)
                columns = basis.columns(factor.codes, variables.values)
            self.bases.append(basis)
            self.columns.append(columns)
            terms += [Term(factor, column) for column in columns]
        self.terms = Terms(terms, factors[0].n_rows)

    def split(self, effects: Array) -> tuple[list[Array], list[Array]]:
        return split_effects(effects, [factor.n_groups for factor in self.factors], self.bases)

    def in_given_units(self, effects: Array) -> tuple[tuple[Array, ...], tuple[Array | None, ...]]:
        """Each factor's values where its variables are 0, and its slopes in them."""
        values, slopes = [], []
        parts = self.split(effects[:, None] if effects.ndim == 1 else effects)
        for basis, intercepts, local in zip(self.bases, *parts, strict=True):
            at_zero, own = (
                (intercepts, local) if basis is None else basis.in_given_units(intercepts, local)
            )
            values.append(at_zero.reshape(len(at_zero), *effects.shape[1:]))
            slopes.append(basis and own.reshape(*own.shape[:2], *effects.shape[1:]))
        return tuple(values), tuple(slopes)
