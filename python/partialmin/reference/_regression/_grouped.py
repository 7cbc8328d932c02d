"""Least squares with an intercept for each group."""

from typing import Unpack

import numpy as np

from ..._base._exchange import Intercepts, Partition
from ..._base._types import EPSILON, Array
from ..._inputs._options import Options
from ..._results._solutions import GroupedSolution, SummedSolution
from .._groups._projection import demean, group_means, group_weights
from .._linalg import sum_rows
from .._nnls._least_squares import ScaledProblem


@np.errstate(all="ignore")
def grouped_nnls(
    z: Array, p: Array, groups: Partition | Array, weights: Array | None, **options: Unpack[Options]
) -> GroupedSolution:
    assert isinstance(groups, Partition)
    raw = np.column_stack([z, p]).astype(float, copy=False)
    centred = demean(raw, groups, weights, None)
    problem = ScaledProblem(centred, weights, options)

    # Centring exposes the rounding of the raw values, which may be far larger than its own.
    unit = max(4 * EPSILON, float(np.finfo(z.dtype).eps))
    rounding = np.minimum(np.abs(centred), unit * (np.abs(raw) + np.abs(centred)))
    found = problem.solve_above(np.linalg.norm(problem.scale(rounding), axis=0)[:-1])
    values = group_means(raw, groups, weights, None) @ np.append(-found.slopes.x, 1)
    if not np.isfinite(centred).all():
        values[:] = np.inf
    intercepts = Intercepts(values, None, group_weights(groups, weights))
    is_live = None if weights is None else 1.0 * (weights > 0)
    singletons = np.count_nonzero(group_weights(groups, is_live) == 1)
    return GroupedSolution(found.slopes, found.unidentified, intercepts, len(z), int(singletons))


def grouped_nnls_with_sums(
    z: Array, p: Array, groups: Partition, weights: Array | None, **options: Unpack[Options]
) -> SummedSolution:
    fit = grouped_nnls(z, p, groups, weights, **options)
    return SummedSolution(fit, sum_rows(z, p, groups, weights, False))
