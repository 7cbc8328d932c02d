"""Rows against the levels of several factors, which are numbered one factor after another."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._base._types import Array
from .._groups._partitions import group_maxima, group_sums
from .._groups._projection import demean, group_means


def indicators(codes: Sequence[Array], counts: Sequence[int]) -> Any:
    import scipy.sparse

    levels = np.column_stack(codes) + np.cumsum([0, *counts[:-1]])
    offsets = np.arange(len(levels) + 1) * len(codes)
    parts = (np.ones(levels.size), levels.ravel(), offsets)
    return scipy.sparse.csr_array(parts, shape=(len(levels), sum(counts)))


def sum_levels(
    rows: Array, codes: Sequence[Array], counts: Sequence[int], weights: Array | None
) -> tuple[Array, Array]:
    weighted = rows if weights is None else rows * weights[:, None]
    return indicators(codes, counts).T @ weighted, np.einsum("ij,ij->j", weighted, rows)


def subtract_levels(
    rows: Array, codes: Sequence[Array], counts: Sequence[int], effects: Array
) -> None:
    rows -= indicators(codes, counts) @ effects


def connect_levels(codes: Sequence[Array], counts: Sequence[int], weights: Array | None) -> Array:
    from scipy.sparse.csgraph import connected_components

    links = indicators(codes if weights is None else [of[weights > 0] for of in codes], counts)
    sets: Array = connected_components(links.T @ links, directed=False)[1]
    return sets


class Cells:
    """The Schur complement that is left when the first factor is eliminated."""

    def __init__(self, codes: Sequence[Array], counts: Sequence[int], weights: Array | None):
        self._all = indicators(codes, counts)
        self._others = self._all[:, counts[0] :]
        self._weights = np.ones(len(codes[0])) if weights is None else weights
        self._groups = (codes[0], counts[0], weights)
        self.count = len(codes[0])
        self.diagonal = np.concatenate(list(map(self._diagonal_of, codes[1:], counts[1:])))

    def _diagonal_of(self, levels: Array, count: int) -> Array:
        groups, n_groups, _ = self._groups
        w = self._weights
        is_heaviest = w == group_maxima(w, groups, n_groups, 0.0)[groups]
        anchors = group_maxima(np.where(is_heaviest, levels, 0), groups, n_groups, 0)
        is_other = levels != anchors[groups]
        pairs = np.unique(groups * np.int64(count) + levels, return_inverse=True)[1]
        totals = group_sums(w, groups, n_groups)[groups]
        # Subtracting the heaviest level's weight from the total could leave nothing.
        others = group_sums(w * is_other, groups, n_groups)[groups]
        others = np.where(is_other, totals - group_sums(w, pairs, 0)[pairs], others)
        return group_sums(w / np.where(totals > 0, totals, 1) * others, levels, count)

    def multiply(self, x: Array) -> Array:
        centred = demean(self._others @ x, *self._groups)
        product: Array = self._others.T @ (centred * self._weights[:, None])
        return product

    def means(self, x: Array) -> Array:
        return group_means(self._others @ x, *self._groups)

    def cost_to_form(self) -> int:
        return int(20 * self._all.nnz)

    def form(self, most: int) -> Any:
        """The normal matrix of all the factors. Eliminating its first rows gives the complement."""
        return self._all.T @ self._all.multiply(self._weights[:, None])
