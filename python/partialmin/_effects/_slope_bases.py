"""Within each level, well-conditioned columns that span the same as its slope variables.

Beside an intercept, variables such as t, t^2 and t^3 in years agree to many digits. Each level
measures them from one of its own rows, and takes from each what the earlier ones explain. Its
slopes are solved for, kept and applied in those local columns.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._base._types import EPSILON, Array, Names
from .._groups._groups import Groups, total_weights
from .._groups._means import group_means, read_and_project
from .._linalg._ranges import column_peaks
from ._slope_variables import Variables
from ._terms import Term, Terms

# What the earlier columns leave of one is rounding, if it is below this share of the terms.
_ROUNDING = 16 * EPSILON

_ROWS_IN_CACHE = 2**14


class Orthogonal(NamedTuple):
    """Column j in a level is the sum over i of mixing[level, i, j] (given[i] - means[level, i])."""

    columns: list[Array]
    means: Array
    mixing: Array
    squares: Array  # (levels, q). 0, like the column itself, where that was only rounding.
    noise: Array  # (levels, q). The norm up to which it would be.


def orthogonalise(
    given: Sequence[Array],
    factor: Groups,
    weights: Array | None,
    epsilons: Array | float = 0.0,
    sizes: Array | float = 0.0,
) -> Orthogonal:
    """Gram-Schmidt within levels, for columns known to `epsilons` of their norm plus `sizes`."""

    def dot(a: Array, b: Array) -> Array:
        return Terms([Term(factor, a)], len(a)).sum(b[:, None], weights).by_level[:, 0]

    codes, shape = factor.codes, (factor.n_groups, len(given))
    columns = [read_and_project("demean", of, factor, factor, weights, None) for of in given]
    means = np.column_stack([group_means(of, factor, weights=weights) for of in given])
    squares = np.column_stack([dot(column, column) for column in columns])
    errors = (_ROUNDING + epsilons) * np.sqrt(squares) + epsilons * sizes
    mixing, noise = np.tile(np.eye(shape[1]), (shape[0], 1, 1)), np.empty(shape)
    for j, column in enumerate(columns):
        for _ in range(2 if j else 0):  # The second pass removes the rounding of the first.
            for i in range(j):
                shares = dot(columns[i], column) / np.where(squares[:, i] > 0, squares[:, i], 1)
                column -= shares.take(codes) * columns[i]
                mixing[:, :, j] -= shares[:, None] * mixing[:, :, i]
            read_and_project("demean", column, factor, factor, weights, column)
            squares[:, j] = dot(column, column)
        noise[:, j] = np.einsum("li,li->l", np.abs(mixing[:, :, j]), errors)
        if (is_lost := (squares[:, j] > 0) & (np.sqrt(squares[:, j]) <= noise[:, j])).any():
            squares[is_lost, j] = 0
            column[is_lost.take(codes)] = 0
    return Orthogonal(columns, means, mixing, squares, noise)


class LocalBasis(NamedTuple):
    """A level's column j is scales[j] times the sum over i of mixing[i, j] (t[i] - origins[i])."""

    units: Array  # (q,). Powers of two. t is the variables times these, and so lies within ±1.
    origins: Array  # (levels, q).
    mixing: Array  # (levels, q, q), upper triangular with a unit diagonal.
    scales: Array  # (levels, q). 0 where the level's rows do not determine a slope.
    noise: Array  # (levels, q). Bounds the unscaled column on those rows.
    epsilons: Array
    names: Names

    def columns(self, levels: Array, values: Array) -> list[Array]:
        columns = self._unscaled(levels, values)
        for column, scales in zip(columns, self.scales.T, strict=True):
            column *= scales.take(levels)
        return columns

    def _unscaled(self, levels: Array, values: Array) -> list[Array]:
        parts = zip(values.T, self.units, self.origins.T, strict=True)
        columns = [of * unit - origins.take(levels) for of, unit, origins in parts]
        for j in reversed(range(1, len(columns))):
            for start in range(0, len(levels), _ROWS_IN_CACHE):
                rows = slice(start, start + _ROWS_IN_CACHE)
                multiples = self.mixing[levels[rows], :j, j].T
                _add_products(columns[j][rows], multiples, [of[rows] for of in columns[:j]])
        return columns

    def flag_undetermined(self, levels: Array, values: Array) -> Array:
        """Flags the rows whose effect depends on a slope that their level does not have."""
        flags = np.zeros(len(levels), bool)
        rows = np.flatnonzero((self.scales == 0).any(axis=1).take(levels))
        levels, values = levels[rows], values[rows]
        errors = 4 * (EPSILON + self.epsilons) * np.abs(values * self.units)
        slack = 2 * self.noise[levels] + np.einsum("ri,rij->rj", errors, abs(self.mixing[levels]))
        is_off = np.abs(np.column_stack(self._unscaled(levels, values))) > slack
        flags[rows] = (is_off & (self.scales[levels] == 0)).any(axis=1)
        return flags

    def in_given_units(self, intercepts: Array, local: Array) -> tuple[Array, Array]:
        """From the (levels, q, m) slopes of the columns, the values at 0 and the variables' own."""
        slopes = np.einsum("lij,lj,ljm->lim", self.mixing, self.scales, local)
        at_zero = intercepts - np.einsum("li,lim->lm", self.origins, slopes)
        return at_zero, slopes * self.units[:, None]


def find_basis(factor: Groups, variables: Variables, is_live: Array | None) -> LocalBasis:
    """Only the rows that are live decide which slopes a level has."""
    exponents = np.clip(np.frexp(column_peaks(variables.values))[1], -1000, 1000)
    units, codes = np.ldexp(1.0, -exponents), factor.codes
    chosen = factor._handle.first_rows
    if is_live is not None:
        chosen, live = np.full(factor.n_groups, -1), np.flatnonzero(is_live)
        np.maximum.at(chosen, codes[live], live)
    origins = np.zeros((factor.n_groups, len(units)))
    origins[chosen >= 0] = variables.values[chosen[chosen >= 0]] * units
    parts = zip(variables.values.T, units, origins.T, strict=True)
    shifted = [of * unit - own.take(codes) for of, unit, own in parts]

    roots = np.sqrt(total_weights(factor, is_live))[:, None]
    epsilons = EPSILON + variables.epsilons
    found = orthogonalise(shifted, factor, is_live, epsilons, np.abs(origins) * roots)
    scales = roots / np.sqrt(np.where(found.squares > 0, found.squares, np.inf))
    return LocalBasis(
        units, origins, found.mixing, scales, found.noise, variables.epsilons, variables.names
    )


def _add_products(total: Array, left: Array, right: Sequence[Array]) -> None:
    """With one rounding, at the end, since the terms nearly cancel. After Dekker and Knuth."""
    lost = np.zeros(len(total))
    for a, b in zip(left, right, strict=True):
        (a_high, a_low), (b_high, b_low), product = _halves(a), _halves(b), a * b
        lost += (a_high * b_high - product + a_high * b_low + a_low * b_high) + a_low * b_low
        rounded = total + product
        added = rounded - total
        lost += (total - (rounded - added)) + (product - added)
        total[:] = rounded
    total += lost


def _halves(x: Array) -> tuple[Array, Array]:
    """Two terms of 26 bits each, whose products are therefore exact."""
    stretched = x * (2**27 + 1)
    high = stretched - (stretched - x)
    return high, x - high
