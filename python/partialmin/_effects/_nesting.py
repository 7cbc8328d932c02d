"""Whether each group lies within one cluster. Rows without weight do not count."""

import numpy as np

from .._base._types import Array
from .._groups._groups import Groups
from .._linalg._row_sums import row_blocks


def live_rows(weights: Array | None) -> Array | None:
    """Flags the rows of some weight. None stands for all."""
    return None if weights is None or weights.min(initial=1) > 0 else weights > 0


def live_sizes(groups: Groups, is_live: Array | None) -> Array:
    if is_live is None:
        return groups.sizes
    return np.bincount(groups.codes[is_live], minlength=groups.n_groups)


def enclosing_clusters(groups: Groups, clusters: Groups, is_live: Array | None) -> Array | None:
    """Each group's one cluster, or -1 if it has no live row. None if any group has several."""
    inner, outer = groups.codes, clusters.codes
    enclosing = np.full(groups.n_groups, -1, outer.dtype)
    if is_live is None:
        has_rows = groups.sizes > 0
        enclosing[has_rows] = outer[groups._handle.first_rows[has_rows]]
    else:
        inner, outer = inner[is_live], outer[is_live]
        enclosing[inner] = outer
    if groups is clusters or (groups.n_groups == clusters.n_groups and (inner == outer).all()):
        return enclosing
    for block in row_blocks(inner[:, None]):
        if not np.array_equal(enclosing.take(inner[block]), outer[block]):
            return None
    return enclosing


def is_nested(groups: Groups, clusters: Groups, is_live: Array | None) -> bool:
    return enclosing_clusters(groups, clusters, is_live) is not None
