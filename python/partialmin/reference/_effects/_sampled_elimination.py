"""Cholesky's elimination of a graph's Laplacian, with a random tree in place of each clique."""

from typing import Any

import numpy as np

from ..._base._exchange import SparseCholesky
from ..._base._types import Array
from ._sparse_cholesky import LEAST_PIVOT, Triangle, independent_nodes

# From this degree on, a graph is taken to be so well connected that its diagonal will do.
_MOST_DEGREE = 64


def _sample_cliques(stars: Any, rng: np.random.Generator) -> Any:
    """A row holds a node's links. Each neighbour picks a heavier one, with odds by weight."""
    import scipy.sparse

    rows = np.repeat(np.arange(stars.shape[0]), np.diff(stars.indptr))
    order = np.lexsort((-stars.data, rows))
    ends, weights = stars.indices[order], stars.data[order]
    running = np.r_[0, np.cumsum(weights / stars.sum(axis=1)[rows])]
    at = np.flatnonzero(np.arange(len(rows)) > stars.indptr[rows])
    first = stars.indptr[rows[at]]
    heavier = running[at] - running[first]
    points = running[first] + rng.random(len(at)) * heavier
    picked = np.clip(np.searchsorted(running, points, "right") - 1, first, at - 1)
    shape = (stars.shape[1],) * 2
    links = scipy.sparse.csr_array((weights[at] * heavier, (ends[at], ends[picked])), shape)
    return links + links.T


def eliminate_by_sampling(links: Any, signs: Array) -> SparseCholesky:
    """Of the Laplacian with these signs on its rows and columns, an independent set at a time."""
    rng, triangle, entries = np.random.default_rng(0), Triangle(len(signs)), 0
    nodes, masses = np.arange(len(signs)), links.sum(axis=1)
    while len(nodes) > 0:
        links.eliminate_zeros()
        pivots, degrees = links.sum(axis=1), np.diff(links.indptr).astype(np.int64)
        firm = np.where(pivots > LEAST_PIVOT * masses, pivots, masses)
        triangle.inverses[nodes] = (firm > 0) / np.where(firm > 0, firm, 1)
        if degrees.min() >= _MOST_DEGREE:
            break
        chosen = independent_nodes(links, degrees, rng)
        stars, later = links[chosen][:, ~chosen], nodes[~chosen]
        shares = stars.T.tocsr()
        shares.data = shares.data / pivots[chosen][shares.indices]
        lower = shares.multiply(-signs[later, None]).multiply(signs[nodes[chosen]]).tocsr()
        triangle.stages.append((nodes[chosen], later, lower))
        entries += lower.nnz
        links = links[~chosen][:, ~chosen] + _sample_cliques(stars, rng)
        nodes, masses = later, masses[~chosen] + shares @ masses[chosen]
    return SparseCholesky(triangle, entries, 0, len(nodes) == 0)
