"""Least squares with bounded coefficients and a free intercept for each group."""

import math
import warnings
from typing import Literal

from .._base._backend import compiled
from .._base._types import Array, ArrayLike, GroupedSolution, Intercepts
from .._effects._calls import as_block
from .._groups._groups import Groups, as_groups, handle_for
from .._groups._tables import is_block
from .._inputs import _frames
from .._inputs._arrays import as_optional_vector, check_finite, check_weights
from .._inputs._columns import Names, read_features
from .._inputs._options import Options, as_target, read_options
from .._nnls._single import check_representable
from .._results._status import ConvergenceWarning, warn_not_converged
from ..reference._nnls import _least_squares as reference
from ._block_fit import fit_block, reduce_rows
from ._grouped_fit import GroupedFit
from ._standard_errors import estimate_errors, read_clusters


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
    cov: Literal["classical", "robust", "cluster"] | None = None,
    clusters: ArrayLike = None,
) -> GroupedFit:
    """Minimise sum(w (Z coef + intercepts[group] - p)^2) + l2 |coef|^2 for bounded coef.

    The best intercept of a group is its mean of ``p - Z @ coef``, which leaves a small `nnls` on
    the demeaned data. With one factor and no `cov`, nothing of the size of `Z` is built, and
    well-conditioned data is read once.

    Parameters
    ----------
    Z : (n, d) array-like or data frame
        A 1-D `Z` is one column.
    p : (n,) array-like
    groups : Groups, (n,) labels, FixedEffects, (n, k) table of labels or Projector
    weights : (n,) array-like, optional
        Finite and non-negative.
    lower, upper, l2, x0
        As in `nnls`. They concern the coefficients; the intercepts are free.
    cov : {"classical", "robust", "cluster"}, optional
        Fills the fit's `stderr` and `covariance`. The small-sample rules are HC1 for robust errors
        and CR1 for clustered ones, in which a factor nested in the clusters is not counted.
    clusters : Groups or (n,) labels
        For ``cov="cluster"``.

    Examples
    --------
    >>> size, price = [1, 2, 1, 2], [12, 14, 22, 24]
    >>> fit = pm.grouped_nnls(size, price, ["east", "east", "west", "west"])
    >>> fit.coef, fit.intercepts
    (array([2.]), array([10., 20.]))
    >>> fit.predict([3], ["west"])
    array([26.])
    """
    solution = None
    if cov is None and clusters is None:
        labels_or_handle = groups._handle if type(groups) is Groups else groups
        solution = compiled().grouped_nnls(Z, p, labels_or_handle, weights, lower, upper, l2, x0)
    if solution is None:
        _frames.check_indexes(Z=Z, p=p, groups=groups, weights=weights, clusters=clusters)
        z, names = read_features(Z, "Z")
        p, weights = (
            as_target(p, "p", len(z), "Z"),
            as_optional_vector(weights, "weights", len(z), "row"),
        )
        options = read_options(z.shape[1], names, lower, upper, None, l2, x0, None)
        if cov is None and clusters is None and not is_block(groups):
            fit = _fit_one_factor(z, p, as_groups(groups), weights, names, options)
        else:
            fit, fault = _fit_with_block(z, p, groups, weights, names, options, cov, clusters)
            if fault is not None:
                warnings.warn(f"grouped_nnls: {fault}", ConvergenceWarning, stacklevel=2)
                return fit
    else:
        # This path is timed in microseconds, and the arrays are read-only already.
        fit = GroupedFit()
        fit._solution, fit._intercepts, fit._group_weights, fit._unidentified, labels = solution
        fit._labels = groups.labels if labels is None else labels
        fit._n_rows, fit._names = len(p), None
    if fit._solution[3]:
        warn_not_converged("grouped_nnls", fit)
    return fit


def _fit_one_factor(
    z: Array, p: Array, groups: Groups, weights: Array | None, names: Names, options: Options
) -> GroupedFit:
    handle = handle_for(groups, len(z), "Z")
    given = (weights, options.lower, options.upper, options.l2, options.x0)
    solution: GroupedSolution | None = compiled().grouped_nnls(z, p, handle, *given)
    if solution is None:
        check_finite(z, "Z", names)
        check_finite(p, "p")
        check_weights(weights, "weights")
        solution = reference.grouped_nnls(z, p, groups.codes, groups.n_groups, *given)
        check_representable(solution[0][0], "Z", "p")
        check_representable(solution[1], "Z", "p")
    intercepts = Intercepts(solution[1], groups.labels, solution[2])
    return GroupedFit._from_parts(solution[0], intercepts, solution[3], len(z), names)


def _fit_with_block(
    z: Array,
    p: Array,
    groups: ArrayLike,
    weights: Array | None,
    names: Names,
    options: Options,
    cov: str | None,
    clusters: ArrayLike,
) -> tuple[GroupedFit, str | None]:
    """Also says so if the block was not solved."""
    clusters, is_one_factor = read_clusters(cov, clusters, len(z)), not is_block(groups)
    groups = as_groups(groups) if is_one_factor else groups
    block = as_block(groups, weights, len(z))
    reduced = reduce_rows(block, z, p, names, not is_one_factor)
    if is_one_factor:
        fit = _fit_one_factor(z, p, groups, weights, names, options)
    else:
        fit = GroupedFit._from_parts(*fit_block(block, reduced, options), len(z), names)
    if cov is not None:
        parts = (block, reduced, fit.coef, fit._unidentified, options)
        fit._set_errors(estimate_errors(cov, clusters, *parts))
    return fit, None if reduced.removal.converged.all() else block._unconverged()
