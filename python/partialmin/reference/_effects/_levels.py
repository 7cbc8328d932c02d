"""Rows against the levels of several factors, which are numbered one factor after another."""

import itertools
from typing import Any

import numpy as np

from ..._base._exchange import Cells, LevelSums, Partition, SparseCholesky, SparseRows
from ..._base._types import Array
from .._groups._partitions import group_maxima, group_sums
from .._groups._projection import demean, group_means
from ._sampled_elimination import eliminate_by_sampling

_Factors = tuple[Partition, ...]
_Terms = tuple[tuple[Partition, Array | None], ...]


def _indicators(factors: _Factors) -> Any:
    import scipy.sparse

    counts = [len(factor.sizes) for factor in factors]
    levels = np.column_stack([factor.codes for factor in factors]) + np.cumsum([0, *counts[:-1]])
    offsets = np.arange(len(levels) + 1) * len(factors)
    parts = (np.ones(levels.size), levels.ravel(), offsets)
    return scipy.sparse.csr_array(parts, shape=(len(levels), sum(counts)))


def sum_levels(rows: Array, factors: _Factors, weights: Array | None) -> LevelSums:
    weighted = rows if weights is None else rows * weights[:, None]
    return LevelSums(_indicators(factors).T @ weighted, np.einsum("ij,ij->j", weighted, rows))


def subtract_levels(rows: Array, factors: _Factors, effects: Array) -> None:
    rows -= _indicators(factors) @ effects


def _times(multipliers: Array | None, rows: Array) -> Array:
    return rows if multipliers is None else rows * multipliers[:, None]


def pass_terms(
    count: int,
    rows: Array | None,
    sources: _Terms,
    effects: Array,
    targets: _Terms,
    weights: Array | None,
    out: Array | None,
) -> LevelSums:
    rest = np.zeros((count, effects.shape[1])) if rows is None else rows.copy()
    for factor, multipliers in sources:
        own, effects = np.split(effects, [len(factor.sizes)])
        rest -= _times(multipliers, own[factor.codes])
    if out is not None:
        out[:] = rest
    weighted = _times(weights, rest)
    sums = [_indicators((factor,)).T @ _times(of, weighted) for factor, of in targets]
    return LevelSums(np.vstack([rest[:0], *sums]), np.einsum("ij,ij->j", weighted, rest))


def connect_levels(factors: _Factors, weights: Array | None) -> Array:
    from scipy.sparse.csgraph import connected_components

    links = _indicators(factors)
    links = links if weights is None else links[weights > 0]
    sets: Array = connected_components(links.T @ links, directed=False)[1]
    return sets


def peel_singletons(factors: _Factors, weights: Array | None) -> Array:
    levels = _indicators(factors).indices.reshape(-1, len(factors))
    live = np.arange(len(levels)) if weights is None else np.flatnonzero(weights)
    counts = np.bincount(levels[live].ravel())
    sums = np.zeros(len(counts), np.int64)  # The sum of a level's row numbers names its last row.
    np.add.at(sums, levels[live], live[:, None])
    is_peeled, touched = np.zeros(len(levels), bool), np.arange(len(counts))
    while len(rows := np.unique(sums[touched[counts[touched] == 1]])):
        is_peeled[rows], touched = True, levels[rows]
        np.subtract.at(sums, touched, rows[:, None])
        np.subtract.at(counts, touched, 1)
    return np.flatnonzero(is_peeled)


class _Complement:
    """The Schur complement that is left when the first factor is eliminated."""

    def __init__(self, factors: _Factors, weights: Array | None):
        self.groups, self.given_weights = factors[0], weights
        self.all = _indicators(factors)
        self.factors = factors
        self.others = self.all[:, len(self.groups.sizes) :]
        self.weights = np.ones(len(self.groups.codes)) if weights is None else weights

    def diagonal_of(self, factor: Partition) -> Array:
        levels, count = factor.codes, len(factor.sizes)
        groups, n_groups, w = self.groups.codes, len(self.groups.sizes), self.weights
        is_heaviest = w == group_maxima(w, groups, n_groups, 0.0)[groups]
        heaviest_levels = group_maxima(np.where(is_heaviest, levels, 0), groups, n_groups, 0)
        is_other = levels != heaviest_levels[groups]
        pairs = np.unique(groups * np.int64(count) + levels, return_inverse=True)[1]
        totals = group_sums(w, groups, n_groups)[groups]
        # Subtracting the heaviest level's weight from the total could leave nothing.
        others = group_sums(w * is_other, groups, n_groups)[groups]
        others = np.where(is_other, totals - group_sums(w, pairs, 0)[pairs], others)
        return group_sums(w / np.where(totals > 0, totals, 1) * others, levels, count)


def cells_lay_out(factors: _Factors, weights: Array | None) -> _Factors:
    return factors


def cells_create(layout: _Factors, weights: Array | None) -> Cells:
    complement = _Complement(layout, weights)
    diagonal = np.concatenate([complement.diagonal_of(factor) for factor in layout[1:]])
    return Cells(complement, len(complement.weights), diagonal)


def cells_multiply(handle: _Complement, x: Array) -> Array:
    centred = demean(handle.others @ x, handle.groups, handle.given_weights, None)
    product: Array = handle.others.T @ (centred * handle.weights[:, None])
    return product


def cells_gather(handle: _Complement, z: Array, weights: Array | None, centres: Array) -> LevelSums:
    rows = z.copy()
    for term in np.hsplit(centres, 2):
        term[:] = group_means(rows, handle.groups, weights, None)
        rows -= term[handle.groups.codes]
    return sum_levels(rows, handle.factors[1:], weights)


def cells_subtract(
    handle: _Complement, factors: _Factors, z: Array, centres: Array, x: Array, out: Array
) -> None:
    shifts, offsets = np.hsplit(centres, 2)
    effects, codes = handle.others @ x, factors[0].codes
    offsets -= group_means(effects, handle.groups, handle.given_weights, None)
    out[:] = z - shifts[codes] - offsets[codes] - effects


def cells_cost_to_form(handle: _Complement, widest: int) -> int:
    return int(7 * handle.all.nnz)


def cells_form(handle: _Complement, widest: int, most: int) -> SparseRows:
    """The normal matrix of all the factors. Eliminating its first rows gives the complement."""
    matrix = (handle.all.T @ handle.all.multiply(handle.weights[:, None])).tocsr()
    return SparseRows(matrix.indptr, matrix.indices, matrix.data, matrix.diagonal())


def cells_sample(handle: _Complement) -> list[SparseCholesky]:
    """Each pair of factors is a graph, in which the rows join their two levels."""
    import scipy.sparse

    counts = [len(factor.sizes) for factor in handle.factors]
    size, factor_of = sum(counts), np.repeat(np.arange(len(counts)), counts)
    levels = handle.all.indices.reshape(len(handle.weights), -1).T
    triangles = []
    for one, other in itertools.combinations(range(len(levels)), 2):
        links = scipy.sparse.csr_array((handle.weights, (levels[one], levels[other])), (size, size))
        triangles.append(eliminate_by_sampling(links + links.T, np.where(factor_of == one, 1, -1)))
    return triangles
