"""Least squares with constrained coefficients and a free intercept for each group."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from .._base._backend import Declined, compiled
from .._base._public import public
from .._base._types import Array, ArrayLike, Names
from .._base._warnings import ConvergenceWarning, warn
from .._effects._calls import as_block, of_one_factor
from .._groups._groups import Groups, as_groups, check_covers
from .._groups._tables import is_block, is_table
from .._inputs._arrays import as_optional_vector, as_target, check_finite, check_weights
from .._inputs._columns import column_epsilons, read_features
from .._inputs._frames import frame_kind
from .._inputs._indexes import check_indexes
from .._inputs._options import Options, read_options
from .._results._solutions import GroupedSolution, SummedSolution
from .._results._status import Status, bound_sides, check_representable, warn_not_converged
from ..reference._door import answer
from ._block_fit import Reduced, reduce_rows, solve_reduced
from ._covariances import Cov, Scheme, read_scheme
from ._errors_in_memory import errors_of_one_factor, errors_of_reduced, has_usable_sums
from ._grouped_fit import GroupedFit
from ._scores import Rows
from ._standard_errors import StandardErrors, warn_if_vanishing

if TYPE_CHECKING:
    from .._base._protocol import Backend

_Answer = TypeVar("_Answer")


@public
def grouped_nnls(
    Z: ArrayLike,
    p: ArrayLike,
    groups: ArrayLike,
    *,
    weights: ArrayLike = None,
    lower: ArrayLike = 0.0,
    upper: ArrayLike = math.inf,
    total: float | None = None,
    constraints: Any = None,
    l1: ArrayLike = 0.0,
    l2: ArrayLike = 0.0,
    penalty: ArrayLike = None,
    x0: ArrayLike = None,
    cov: Cov | None = None,
    clusters: ArrayLike = None,
    unit: ArrayLike = None,
    time: ArrayLike = None,
    lags: int | None = None,
) -> GroupedFit:
    """Minimise sum(w (Z coef + intercepts[group] - p)^2) / 2 plus penalties, for constrained coef.

    The best intercept of a group is its mean of ``p - Z @ coef``, which leaves a small `nnls` on
    the demeaned data. With one factor, nothing of the size of `Z` is built, and well-conditioned
    data is read once, or twice for robust or clustered errors.

    Parameters
    ----------
    Z : (n, d) array-like or data frame
        A 1-D `Z` is one column.
    p : (n,) array-like
    groups : Groups, (n,) labels, FixedEffects, (n, k) table of labels or Projector
    weights : (n,) array-like, optional
        Finite and non-negative.
    lower, upper, total, constraints, l1, l2, penalty, x0
        As in `nnls`. They concern the coefficients; the intercepts are free. If no point is
        feasible, the coefficients, the intercepts and their errors are NaN.
    cov : {"classical", "robust", "cluster", "newey-west", "driscoll-kraay"}, optional
        Gives the fit standard errors, p-values, intervals and tests. The small-sample rules are
        HC1 for robust errors and CR1 for clustered ones, in which a factor nested in the clusters
        is not counted.
        Whatever holds at the optimum, be it a bound, a row or a 0 of `l1`, is taken as fixed.
    clusters : Groups, (n,) labels, or a table, dict or list of them
        For ``cov="cluster"``. Each column is one way of clustering.
    unit : Groups or (n,) labels, optional
        For ``cov="newey-west"`` on a panel. Without it, the rows are one time series.
    time : (n,) numbers, dates, periods or ordered categorical
        For Newey-West and Driscoll-Kraay errors. Each distinct time is one period after the last.
    lags : int, optional
        How many periods apart errors may be correlated. By default the fourth root of the number
        of periods, rounded down.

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
    if cov is None and clusters is None and unit is None and time is None and lags is None:
        solution = compiled().grouped_nnls(
            Z, p, groups._handle if type(groups) is Groups else groups, weights,
            lower=lower, upper=upper, total=total,
            constraints=constraints, l1=l1, l2=l2, penalty=penalty, x0=x0,
        )  # fmt: skip
    if type(solution) is Declined:
        by_row = {"Z": Z, "p": p, "groups": groups, "weights": weights}
        check_indexes(**by_row, clusters=clusters, unit=unit, time=time)
        problem = _read_problem(
            Z, p, weights, lower=lower, upper=upper, total=total,
            constraints=constraints, l1=l1, l2=l2, penalty=penalty, x0=x0,
        )  # fmt: skip
        scheme = read_scheme(
            cov, clusters=clusters, unit=unit, time=time, lags=lags,
            rows=len(problem.z), paired_with=by_row,
        )  # fmt: skip
        if not is_block(groups):
            if scheme and scheme.unit and unit is groups:  # One factorisation serves both.
                groups = scheme.unit
            elif scheme and scheme.clusters and clusters is groups and not is_table(clusters):
                groups = scheme.clusters[0]
            return _fit_one_factor(problem, as_groups(groups), scheme)
        reduced = _reduce(problem, groups, keeps_effects=True)
        return _finish_reduced(problem, solve_reduced(reduced, problem.options), reduced, scheme)
    if type(groups) is Groups:
        solution.intercepts.labels, solution.intercepts.is_zoned = groups.labels, groups._is_zoned
    if total is not None or constraints is not None:
        lower, upper = -math.inf if lower is None else lower, math.inf if upper is None else upper
        solution.sides = bound_sides(solution.slopes.x, lower, upper)
    if solution.slopes.status:
        warn_not_converged("grouped_nnls", solution.slopes)
    return GroupedFit(solution, None, None, None)


class _Problem(NamedTuple):
    z: Array
    p: Array
    weights: Array | None
    names: Names
    epsilons: Array
    options: Options
    frame_kind: str | None


def _read_problem(Z: ArrayLike, p: ArrayLike, weights: ArrayLike, **given: Any) -> _Problem:
    z, names = read_features(Z, "Z")
    p = as_target(p, "p", len(z), "Z")
    weights = as_optional_vector(weights, "weights", len(z), "row")
    options = read_options(z.shape[1], names, **given)
    return _Problem(z, p, weights, names, column_epsilons(Z, z.shape[1]), options, frame_kind(Z))


def _fit_one_factor(problem: _Problem, groups: Groups, scheme: Scheme | None) -> GroupedFit:
    """The kernel needs no residuals. It judges all the columns by the precision of one type."""
    if (problem.epsilons != np.finfo(problem.z.dtype).eps).any():
        reduced = _reduce(problem, groups, keeps_effects=True)
        solution = solve_reduced(reduced, problem.options)
        solution.intercepts = of_one_factor(solution.intercepts)
        solution.intercepts.weights = solution.intercepts.weights * reduced.block._weight_unit
        return _finish_reduced(problem, solution, reduced, scheme)
    if scheme is None:
        return _finish(problem, _solve_one_factor(problem, groups), None)
    found = _solve_and_sum(problem, groups)
    if has_usable_sums(found):
        rows = Rows(problem.z, problem.p, problem.weights, groups)
        errors = errors_of_one_factor(scheme, rows, found, problem.epsilons, problem.options)
        return _finish(problem, found.fit, errors)
    reduced = _reduce(problem, groups, keeps_effects=False)
    return _finish_reduced(problem, found.fit, reduced, scheme)


def _finish_reduced(
    problem: _Problem,
    solution: GroupedSolution,
    reduced: Reduced,
    scheme: Scheme | None,
) -> GroupedFit:
    errors = None
    if scheme is not None:
        errors = errors_of_reduced(scheme, reduced, solution, problem.options)
    unconverged = None if reduced.removal.converged.all() else reduced.block._unconverged()
    return _finish(problem, solution, errors, unconverged)


def _finish(
    problem: _Problem,
    solution: GroupedSolution,
    errors: StandardErrors | None,
    unconverged: str | None = None,
) -> GroupedFit:
    """Warns of all that is amiss. `unconverged` says why the intercepts are, if they are."""
    if errors is not None:
        warn_if_vanishing(errors, problem.names)
    if unconverged is not None:
        warn(f"grouped_nnls: {unconverged}", ConvergenceWarning)
    if solution.slopes.status is Status.INFEASIBLE or (solution.slopes.status and not unconverged):
        warn_not_converged("grouped_nnls", solution.slopes)
    return GroupedFit._of(solution, problem.names, errors, problem.options, problem.frame_kind)


def _reduce(problem: _Problem, groups: ArrayLike, *, keeps_effects: bool) -> Reduced:
    block = as_block(groups, problem.weights, len(problem.z))
    return reduce_rows(block, problem.z, problem.p, problem.names, problem.epsilons, keeps_effects)


def _solve_one_factor(problem: _Problem, groups: Groups) -> GroupedSolution:
    solution = _answer(lambda backend: backend.grouped_nnls, problem, groups)
    _check_and_label(solution, groups)
    return solution


def _solve_and_sum(problem: _Problem, groups: Groups) -> SummedSolution:
    found = _answer(lambda backend: backend.grouped_nnls_with_sums, problem, groups)
    _check_and_label(found.fit, groups)
    return found


def _answer(
    solver_of: Callable[["Backend"], Callable[..., _Answer | Declined]],
    problem: _Problem,
    groups: Groups,
) -> _Answer:
    z, p, weights = problem.z, problem.p, problem.weights
    check_covers(groups, len(z), "Z")

    def check() -> None:
        check_finite(z, "Z", problem.names)
        check_finite(p, "p")
        check_weights(weights, "weights")

    return answer(
        lambda backend: solver_of(backend)(z, p, groups._partition(), weights, **problem.options),
        entries=z.size,
        check=check,
    )


def _check_and_label(solution: GroupedSolution, groups: Groups) -> None:
    if solution.slopes.status is not Status.INFEASIBLE:
        check_representable(solution.slopes.x, "Z", "p")
        check_representable(solution.intercepts.values, "Z", "p")
    solution.intercepts.labels, solution.intercepts.is_zoned = groups.labels, groups._is_zoned
