"""Cholesky's elimination, least degree first, for as long as it is affordable."""

from typing import Any

import numpy as np

from ..._base._exchange import SparseCholesky, SparseRows
from ..._base._types import Array
from .._groups._partitions import group_maxima


def _independent_nodes(matrix: Any, degrees: Array, rng: np.random.Generator) -> Array:
    """Flags nodes of low degree, of which no two are neighbours."""
    claims = np.where(degrees <= 2 * degrees.min() + 2, rng.random(len(degrees)) - degrees, -np.inf)
    rows = np.repeat(np.arange(len(degrees)), degrees)
    strongest = group_maxima(claims[matrix.indices], rows, len(degrees), -np.inf)
    chosen: Array = (claims >= strongest) & (claims > -np.inf)
    return chosen


class _Elimination:
    """Eliminates an independent set at a time. Of what remains, only the diagonal is kept."""

    def __init__(self, matrix: Any, sizes: Array, most_steps: int, most_entries: int) -> None:
        rng = np.random.default_rng(0)
        nodes = np.arange(len(sizes))
        # Random vectors that undergo the elimination tell the size of the terms behind a pivot.
        probes = np.sqrt(sizes)[:, None] * rng.uniform(-1, 1, (len(nodes), 4))
        self._inverses = np.zeros(len(nodes))
        self._stages: list[tuple[Array, Array, Any]] = []
        self.entries = self.nullity = 0
        while len(nodes) > 0:
            pivots, degrees = matrix.diagonal(), np.diff(matrix.indptr).astype(np.int64)
            masses = np.maximum(sizes[nodes], np.sum(probes**2, axis=1))
            is_rounding = pivots <= 1e-13 * masses
            firm = np.where(is_rounding, masses, pivots)
            self._inverses[nodes] = (firm > 0) / np.where(firm > 0, firm, 1)
            is_affordable = int(degrees.min()) ** 2 * len(nodes) / 3 <= most_steps
            if not is_affordable or self.entries + matrix.nnz > 2 * most_entries:
                break
            chosen = _independent_nodes(matrix, degrees, rng)
            most_steps -= int(degrees[chosen] @ degrees[chosen])
            rest = matrix[~chosen]
            border = rest[:, chosen]
            lower = border.multiply((self._inverses[nodes] * ~is_rounding)[chosen]).tocsr()
            self._stages.append((nodes[chosen], nodes[~chosen], lower))
            self.entries += lower.nnz
            self.nullity += int(np.sum(chosen & is_rounding & (sizes[nodes] > 0)))
            matrix = rest[:, ~chosen] - lower @ border.T
            # A sum that cancels is dropped from the pattern, which must stay symmetric.
            matrix = ((matrix + matrix.T) / 2).tocsr()
            nodes, probes = nodes[~chosen], probes[~chosen] - lower @ probes[chosen]
        self.is_complete = len(nodes) == 0

    def solve(self, b: Array) -> Array:
        """With fewer rows than the matrix, `b` and the answer stand for its last ones."""
        x = np.zeros((len(self._inverses), b.shape[1]))
        x[len(x) - len(b) :] = b
        for pivots, later, lower in self._stages:
            x[later] -= lower @ x[pivots]
        x *= self._inverses[:, None]
        for pivots, later, lower in reversed(self._stages):
            x[pivots] -= lower.T @ x[later]
        return x[len(x) - len(b) :]


def cholesky_create(
    matrix: SparseRows, sizes: Array, most_steps: int, most_entries: int
) -> SparseCholesky:
    import scipy.sparse

    rows = scipy.sparse.csr_array(
        (matrix.values, matrix.columns, matrix.offsets), (len(sizes),) * 2
    )
    done = _Elimination(rows, sizes, most_steps, most_entries)
    return SparseCholesky(done, done.entries, done.nullity, done.is_complete)


def cholesky_solve(handle: _Elimination, b: Array) -> Array:
    return handle.solve(b)
