"""Cholesky's elimination, least degree first, for as long as it is affordable."""

from typing import Any

import numpy as np

from ..._base._exchange import SparseCholesky, SparseRows
from ..._base._types import Array
from .._groups._partitions import group_maxima

LEAST_PIVOT = 1e-13  # Up to this share of the terms behind it, a pivot is rounding.


def independent_nodes(matrix: Any, degrees: Array, rng: np.random.Generator) -> Array:
    """Flags nodes of low degree, of which no two are neighbours."""
    claims = np.where(degrees <= 2 * degrees.min() + 2, rng.random(len(degrees)) - degrees, -np.inf)
    rows = np.repeat(np.arange(len(degrees)), degrees)
    strongest = group_maxima(claims[matrix.indices], rows, len(degrees), -np.inf)
    chosen: Array = (claims >= strongest) & (claims > -np.inf)
    return chosen


class Triangle:
    """L D L', in stages: some pivots, the later rows, and the block of L between them."""

    def __init__(self, size: int) -> None:
        self.inverses = np.zeros(size)
        self.stages: list[tuple[Array, Array, Any]] = []

    def solve(self, b: Array) -> Array:
        """With fewer rows than the matrix, `b` and the answer stand for its last ones."""
        x = np.zeros((len(self.inverses), b.shape[1]))
        x[len(x) - len(b) :] = b
        for pivots, later, lower in self.stages:
            x[later] -= lower @ x[pivots]
        x *= self.inverses[:, None]
        for pivots, later, lower in reversed(self.stages):
            x[pivots] -= lower.T @ x[later]
        return x[len(x) - len(b) :]


class _Elimination(Triangle):
    """Eliminates an independent set at a time. Of what remains, only the diagonal is kept."""

    def __init__(self, matrix: Any, sizes: Array, most_steps: int, most_entries: int) -> None:
        super().__init__(len(sizes))
        rng = np.random.default_rng(0)
        nodes = np.arange(len(sizes))
        # Random vectors that undergo the elimination tell the size of the terms behind a pivot.
        probes = np.sqrt(sizes)[:, None] * rng.uniform(-1, 1, (len(nodes), 4))
        self.entries = self.nullity = 0
        while len(nodes) > 0:
            pivots, degrees = matrix.diagonal(), np.diff(matrix.indptr).astype(np.int64)
            masses = np.maximum(sizes[nodes], np.sum(probes**2, axis=1))
            is_rounding = pivots <= LEAST_PIVOT * masses
            firm = np.where(is_rounding, masses, pivots)
            self.inverses[nodes] = (firm > 0) / np.where(firm > 0, firm, 1)
            is_affordable = int(degrees.min()) ** 2 * len(nodes) / 3 <= most_steps
            if not is_affordable or self.entries + matrix.nnz > 2 * most_entries:
                break
            chosen = independent_nodes(matrix, degrees, rng)
            most_steps -= int(degrees[chosen] @ degrees[chosen])
            rest = matrix[~chosen]
            border = rest[:, chosen]
            lower = border.multiply((self.inverses[nodes] * ~is_rounding)[chosen]).tocsr()
            self.stages.append((nodes[chosen], nodes[~chosen], lower))
            self.entries += lower.nnz
            self.nullity += int(np.sum(chosen & is_rounding & (sizes[nodes] > 0)))
            matrix = rest[:, ~chosen] - lower @ border.T
            # A sum that cancels is dropped from the pattern, which must stay symmetric.
            matrix = ((matrix + matrix.T) / 2).tocsr()
            nodes, probes = nodes[~chosen], probes[~chosen] - lower @ probes[chosen]
        self.is_complete = len(nodes) == 0


def cholesky_create(
    matrix: SparseRows, sizes: Array, most_steps: int, most_entries: int
) -> SparseCholesky:
    import scipy.sparse

    rows = scipy.sparse.csr_array(
        (matrix.values, matrix.columns, matrix.offsets), (len(sizes),) * 2
    )
    done = _Elimination(rows, sizes, most_steps, most_entries)
    return SparseCholesky(done, done.entries, done.nullity, done.is_complete)


def cholesky_solve(handle: Triangle, b: Array) -> Array:
    return handle.solve(b)
