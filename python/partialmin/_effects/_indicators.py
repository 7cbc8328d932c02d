"""The factors that a matrix of indicator columns was made from."""

from typing import Any

import numpy as np

from .._base._types import Array


def flag_nested_factors(columns: Any, clusters: Array) -> Array:
    """Flags the columns of each factor whose every level lies within one cluster.

    `columns` is sparse, by columns and without zeros. A factor is a run of adjacent indicators that
    share no row. Any other column, such as a slope within a group, belongs to none.
    """
    count = columns.shape[1]
    runs, is_nested = np.arange(count), np.zeros(count, bool)
    last_runs = np.full(columns.shape[0], -1)  # For each row, the last run that it was in.
    run = None
    for at in range(count):
        entries = slice(*columns.indptr[at : at + 2])
        rows, values = columns.indices[entries], columns.data[entries]
        if (values != values[:1]).any():
            run = None
            continue
        if run is None or (last_runs[rows] == run).any():
            run = at
        runs[at] = last_runs[rows] = run
        is_nested[at] = (clusters[rows] == clusters[rows[:1]]).all()
    is_flagged: Array = np.bincount(runs, ~is_nested, count)[runs] == 0
    return is_flagged
