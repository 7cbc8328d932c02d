"""Least squares with bounded coefficients and a free intercept for each group."""

import math
from typing import Literal, NamedTuple, Unpack

from .._base._backend import Declined, compiled
from .._base._public import public
from .._base._types import Array, ArrayLike, Names
from .._base._warnings import ConvergenceWarning, warn
from .._effects._calls import as_block
from .._groups._groups import Groups, as_groups, check_covers
from .._groups._tables import is_block
from .._inputs import _frames
from .._inputs._arrays import as_optional_vector, as_target, check_finite, check_weights
from .._inputs._columns import read_features
from .._inputs._options import Options, read_options
from .._results._solutions import GroupedSolution
from .._results._status import check_representable, warn_not_converged
from ..reference._door import answer
from ._block_fit import Reduced, reduce_rows, solve_reduced
from ._grouped_fit import GroupedFit
from ._standard_errors import estimate_errors, read_clusters


@public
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
    solution: GroupedSolution | Declined = Declined.WRONG_FORM
    if cov is None and clusters is None:
        solution = compiled().grouped_nnls(
            Z, p, groups._handle if type(groups) is Groups else groups, weights,
            lower=lower, upper=upper, l2=l2, x0=x0,
        )  # fmt: skip
    if type(solution) is Declined:
        _frames.check_indexes(Z=Z, p=p, groups=groups, weights=weights, clusters=clusters)
        problem = _read_problem(Z, p, weights, lower=lower, upper=upper, l2=l2, x0=x0)
        clusters = read_clusters(cov, clusters, len(problem.z))
        if is_block(groups):
            return _fit_block(problem, groups, cov, clusters)
        return _fit_one_factor(problem, as_groups(groups), cov, clusters)
    if type(groups) is Groups:
        solution.intercepts.labels = groups.labels
    if solution.slopes.status:
        warn_not_converged("grouped_nnls", solution.slopes)
    return GroupedFit(solution, None, None)


class _Problem(NamedTuple):
    z: Array
    p: Array
    weights: Array | None
    names: Names
    options: Options


def _read_problem(
    Z: ArrayLike, p: ArrayLike, weights: ArrayLike, **given: Unpack[Options]
) -> _Problem:
    z, names = read_features(Z, "Z")
    p = as_target(p, "p", len(z), "Z")
    weights = as_optional_vector(weights, "weights", len(z), "row")
    return _Problem(z, p, weights, names, read_options(z.shape[1], names, **given))


def _fit_one_factor(
    problem: _Problem, groups: Groups, cov: str | None, clusters: Groups | None
) -> GroupedFit:
    """The kernel needs no residuals, so they are found only for standard errors."""
    solution, errors = _solve_one_factor(problem, groups), None
    if cov is not None:
        reduced = _reduce(problem, groups, keeps_effects=False)
        errors = estimate_errors(cov, clusters, reduced, solution, problem.options)
    if solution.slopes.status:
        warn_not_converged("grouped_nnls", solution.slopes)
    return GroupedFit._of(solution, problem.names, errors)


def _fit_block(
    problem: _Problem, groups: ArrayLike, cov: str | None, clusters: Groups | None
) -> GroupedFit:
    reduced = _reduce(problem, groups, keeps_effects=True)
    solution, errors = solve_reduced(reduced, problem.options), None
    if cov is not None:
        errors = estimate_errors(cov, clusters, reduced, solution, problem.options)
    if not reduced.removal.converged.all():
        warn(f"grouped_nnls: {reduced.block._unconverged()}", ConvergenceWarning)
    elif solution.slopes.status:
        warn_not_converged("grouped_nnls", solution.slopes)
    return GroupedFit._of(solution, problem.names, errors)


def _reduce(problem: _Problem, groups: ArrayLike, *, keeps_effects: bool) -> Reduced:
    block = as_block(groups, problem.weights, len(problem.z))
    return reduce_rows(block, problem.z, problem.p, problem.names, keeps_effects)


def _solve_one_factor(problem: _Problem, groups: Groups) -> GroupedSolution:
    z, p, weights = problem.z, problem.p, problem.weights
    check_covers(groups, len(z), "Z")

    def check() -> None:
        check_finite(z, "Z", problem.names)
        check_finite(p, "p")
        check_weights(weights, "weights")

    solution = answer(
        lambda backend: backend.grouped_nnls(z, p, groups._partition(), weights, **problem.options),
        entries=z.size,
        check=check,
    )
    check_representable(solution.slopes.x, "Z", "p")
    check_representable(solution.intercepts.values, "Z", "p")
    solution.intercepts.labels = groups.labels
    return solution
