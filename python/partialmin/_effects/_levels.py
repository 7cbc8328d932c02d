"""The compiled pieces of the iterative solver, each with its choice of backend."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._base._backend import compiled
from .._base._types import Array
from .._groups._groups import Groups, handle_for
from ..reference._effects import _levels as reference
from ..reference._effects import _sparse_cholesky as _sparse_factor


def _handles(factors: Sequence[Groups]) -> tuple[object, ...]:
    return tuple(handle_for(factor, factor.n_rows, "factors") for factor in factors)


def _codes(factors: Sequence[Groups]) -> tuple[list[Array], list[int]]:
    return [factor.codes for factor in factors], [factor.n_groups for factor in factors]


def sum_levels(
    rows: Array, factors: Sequence[Groups], weights: Array | None
) -> tuple[Array, Array]:
    """Each level's weighted sum of the rows, and each column's weighted sum of squares."""
    sums: tuple[Array, Array] | None = compiled().sum_levels(rows, _handles(factors), weights)
    return sums or reference.sum_levels(rows, *_codes(factors), weights)


def subtract_levels(rows: Array, factors: Sequence[Groups], effects: Array) -> None:
    if not compiled().subtract_levels(rows, _handles(factors), effects):
        reference.subtract_levels(rows, *_codes(factors), effects)


def connect_levels(factors: Sequence[Groups], weights: Array | None) -> list[Array]:
    """For each factor, the connected set of each level. Rows of weight 0 connect nothing."""
    sets = compiled().connect_levels(_handles(factors), weights)
    return split_levels(
        reference.connect_levels(*_codes(factors), weights) if sets is None else sets, factors
    )


def split_levels(stacked: Array, factors: Sequence[Groups]) -> list[Array]:
    return np.split(stacked, np.cumsum([factor.n_groups for factor in factors[:-1]], dtype=int))


class _CompiledCells:
    # A group's share of the matrix costs the square of its cells. Few are large, or else the
    # factors are well connected; either way iterations soon make up for leaving them out.
    _WIDEST = (512, 32, 2)

    def __init__(self, handle: object, count: int, diagonal: Array) -> None:
        self._native, self._handle, self.count, self.diagonal = compiled(), handle, count, diagonal

    def multiply(self, x: Array) -> Any:
        return self._native.cells_multiply(self._handle, x)

    def means(self, x: Array) -> Any:
        return self._native.cells_means(self._handle, x)

    def cost_to_form(self) -> int:
        return int(self._native.cells_cost_to_form(self._handle, self._WIDEST[0]))

    def form(self, most: int) -> Any:
        attempts = (self._native.cells_form(self._handle, widest, most) for widest in self._WIDEST)
        return next(filter(None, attempts), None)


def make_cells(
    factors: Sequence[Groups], weights: Array | None
) -> _CompiledCells | reference.Cells:
    """The Schur complement that is left when the first factor is eliminated."""
    parts = compiled().cells_create(_handles(factors), weights)
    return _CompiledCells(*parts) if parts else reference.Cells(*_codes(factors), weights)


class _CompiledFactor:
    def __init__(self, handle: object, entries: int, nullity: int, is_complete: bool) -> None:
        self._native, self._handle = compiled(), handle
        self.entries, self.nullity, self.is_complete = entries, nullity, is_complete

    def solve(self, b: Array) -> Any:
        return self._native.factor_solve(self._handle, b)


def make_factor(
    matrix: Any, diagonal: Array, terms: Array, most_steps: int, most_entries: int
) -> _CompiledFactor | _sparse_factor.SparseFactor:
    """`matrix` is symmetric: a compressed SciPy array, or the three arrays of compiled cells.

    `terms` counts the rows that were summed into each of its rows.
    """
    arrays = matrix if isinstance(matrix, tuple) else (matrix.indptr, matrix.indices, matrix.data)
    diagonal = diagonal if isinstance(matrix, tuple) else matrix.diagonal()
    # Equal terms all round the same way, so the error of a long sum grows with its length.
    sizes = diagonal * (1 + terms[len(terms) - len(diagonal) :] / 400)
    if parts := compiled().factor_create(*arrays, sizes, most_steps, most_entries):
        return _CompiledFactor(*parts)
    return _sparse_factor.SparseFactor(matrix, sizes, most_steps, most_entries)
