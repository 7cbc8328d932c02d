"""Least squares with bounded coefficients and a free intercept for each group."""

import math
from collections.abc import Hashable
from typing import Any

from . import _frames
from ._arrays import as_floats, as_optional_vector, check_finite, check_weights
from ._backend import compiled
from ._grouped_fit import GroupedFit
from ._groups import Groups, as_groups, handle_for
from ._nnls import check_representable
from ._results import warn_not_converged
from ._solver_options import as_target, read_options
from ._types import ArrayLike, GroupedSolution
from .reference import _least_squares as reference


def grouped_nnls(
    Z: ArrayLike,
    p: ArrayLike,
    groups: ArrayLike,
    *,
    weights: ArrayLike = None,
    lower: ArrayLike = 0.0,
    upper: ArrayLike = math.inf,
    l2: float = 0.0,
    x0: ArrayLike = None,
) -> GroupedFit:
    """Minimise sum(w (Z coef + intercepts[group] - p)^2) + l2 |coef|^2 for bounded coef.

    The best intercept of a group is its mean of ``p - Z @ coef``, which leaves a small `nnls` on
    the demeaned data. Nothing of the size of `Z` is built, and well-conditioned data is read once.

    Parameters
    ----------
    Z : (n, d) array-like or data frame
        A 1-D `Z` is one column.
    p : (n,) array-like
    groups : Groups or (n,) labels
    weights : (n,) array-like, optional
        Finite and non-negative.
    lower, upper, l2, x0
        As in `nnls`. They concern the coefficients; the intercepts are free.

    Examples
    --------
    >>> size, price = [1, 2, 1, 2], [12, 14, 22, 24]
    >>> fit = pm.grouped_nnls(size, price, ["east", "east", "west", "west"])
    >>> fit.coef, fit.intercepts
    (array([2.]), array([10., 20.]))
    >>> fit.predict([3], ["west"])
    array([26.])
    """
    labels_or_handle = groups._handle if type(groups) is Groups else groups
    solution = compiled().grouped_nnls(Z, p, labels_or_handle, weights, lower, upper, l2, x0)
    if solution is None:
        _frames.check_indexes(Z=Z, p=p, groups=groups, weights=weights)
        names, prepared = _frames.column_names(Z), as_groups(groups)
        solution = _convert_and_solve(Z, p, prepared, weights, names, (lower, upper, None, l2, x0))
        fit = GroupedFit._from_solution(solution, prepared.labels, prepared.n_rows, names)
    else:
        # This path is timed in microseconds, and the arrays are read-only already.
        fit = GroupedFit()
        fit._solution, fit._intercepts, fit._group_weights, fit._unidentified, labels = solution
        fit._labels = groups.labels if labels is None else labels
        fit._n_rows, fit._names = len(p), None
    if solution[0][3]:
        warn_not_converged("grouped_nnls", fit)
    return fit


def _convert_and_solve(
    Z: ArrayLike,
    p: ArrayLike,
    groups: Groups,
    weights: ArrayLike,
    names: tuple[Hashable, ...] | None,
    given: tuple[Any, Any, None, float, Any],
) -> GroupedSolution:
    z = as_floats(Z, "Z", (1, 2))
    z = z[:, None] if z.ndim == 1 else z
    p = as_target(p, "p", len(z), "Z")
    handle = handle_for(groups, len(z), "Z")
    weights = as_optional_vector(weights, "weights", len(z), "row")
    lower, upper, _, l2, x0, _ = read_options(z.shape[1], names, *given, None)

    options = (weights, lower, upper, l2, x0)
    solution: GroupedSolution | None = compiled().grouped_nnls(z, p, handle, *options)
    if solution is None:
        check_finite(z, "Z", names)
        check_finite(p, "p")
        check_weights(weights, "weights")
        solution = reference.grouped_nnls(z, p, groups.codes, groups.n_groups, *options)
        check_representable(solution[0][0], "Z", "p")
        check_representable(solution[1], "Z", "p")
    return solution
