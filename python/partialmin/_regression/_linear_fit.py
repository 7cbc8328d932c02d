"""Least squares beside a block, without the later of collinear columns, in one stage or two."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._base._types import Array, Names
from .._inputs._options import Options, read_options
from .._linalg._ranges import column_norms
from .._linalg._rank import Directions
from .._results._solutions import GroupedSolution
from .._results._wald import wald_test
from ._block_fit import Reduced, later_collinear, solve_reduced, without_columns
from ._covariances import Scheme
from ._errors_in_memory import errors_of_reduced
from ._standard_errors import StandardErrors


class LinearSolution(NamedTuple):
    solution: GroupedSolution
    errors: StandardErrors
    reduced: Reduced  # Of the observed features and the target.
    first_stages: tuple[tuple[float, float], ...] = ()  # The F and p-value of each.


def _solve(
    reduced: Reduced, options: Options, is_absent: Array
) -> tuple[GroupedSolution, Reduced, Options]:
    options = without_columns(options, is_absent)
    reduced = reduced._replace(root=reduced.root * np.append(~is_absent, True))
    return solve_reduced(reduced, options), reduced, options


def fit_linear(reduced: Reduced, options: Options, scheme: Scheme, tol: float) -> LinearSolution:
    solution, screened, options = _solve(reduced, options, later_collinear(reduced, tol))
    return LinearSolution(solution, errors_of_reduced(scheme, screened, solution, options), reduced)


def _mixed(reduced: Reduced, mixing: Array) -> Reduced:
    """For other columns, each a mixture of these."""
    scales = reduced.scales[np.argmax(np.abs(mixing) * reduced.norms[:, None], axis=0)]
    scaled, removal = mixing / reduced.scales[:, None] * scales, reduced.removal
    removal = removal._replace(
        residuals=removal.residuals @ scaled, effects=removal.effects @ scaled
    )
    errors = (of @ np.abs(mixing) for of in (reduced.rounding, reduced.noise, reduced.norms))
    return Reduced(reduced.block, removal, scales, reduced.root @ mixing, *errors)


def _later_collinear_of(reduced: Reduced, mixing: Array, norms: Array, tol: float) -> Array:
    """Of some mixtures of the columns, with no pass over the rows."""
    small = reduced._replace(
        root=reduced.root @ mixing, noise=reduced.noise @ np.abs(mixing), norms=norms
    )
    return later_collinear(small, tol)


def fit_two_stages(
    reduced: Reduced, n_exogenous: int, names: Names, options: Options, scheme: Scheme, tol: float
) -> LinearSolution:
    """The columns are the exogenous and instrumented ones, which `names` names, and then the
    instruments and the target."""
    assert names is not None
    size, picks = len(names), np.eye(len(reduced.norms))
    observed = picks[:, np.r_[:size, -1]]
    exogenous = picks[:, np.r_[:n_exogenous, size : len(picks)]]
    is_absent = _later_collinear_of(reduced, observed, reduced.norms @ observed, tol)
    is_useless = _later_collinear_of(reduced, exogenous, reduced.norms @ exogenous, tol)
    instrumented = n_exogenous + np.flatnonzero(~is_absent[n_exogenous:])
    _check_count(is_useless[n_exogenous:], [names[at] for at in instrumented])
    exogenous = exogenous[:, :-1][:, ~is_useless]

    fitted, directions = observed.copy(), Directions.of_rows(reduced.root @ exogenous)
    stages = directions.pseudoinverse() @ reduced.root[:, instrumented]
    fitted[:, instrumented] = exogenous @ stages
    kept = fitted * np.append(~is_absent, True)
    is_lost = _later_collinear_of(reduced, kept, reduced.norms @ observed, tol) & ~is_absent
    if is_lost.any():
        raise ValueError(
            f"the instruments do not move {names[np.argmax(is_lost)]} apart from the other "
            "columns, so its coefficient is not identified"
        )
    count = int(np.count_nonzero(~is_useless[n_exogenous:]))
    tests = tuple(
        _test_first_stage(_mixed(reduced, np.c_[exogenous, picks[:, at]]), count, scheme)
        if at in instrumented
        else (np.nan, np.nan)
        for at in range(n_exogenous, size)
    )

    actual = _mixed(reduced, observed)
    solution, _, options = _solve(actual._replace(root=reduced.root @ fitted), options, is_absent)
    # With this target, the fitted columns leave the residuals of the observed ones.
    kept[:, -1] -= (observed - fitted)[:, :-1] @ solution.slopes.x
    errors = errors_of_reduced(scheme, _mixed(reduced, kept), solution, options)
    rnorm = column_norms(actual.root @ np.append(-solution.slopes.x, 1)[:, None])[0]
    solution.slopes = replace(solution.slopes, rnorm=float(rnorm))
    return LinearSolution(solution, errors, actual, tests)


def _check_count(is_useless: Array, instrumented: list[object]) -> None:
    if (count := np.count_nonzero(~is_useless)) < len(instrumented):
        more = f", beside {is_useless.sum()} that the effects or other columns explain"
        raise ValueError(
            f"too few instruments: {len(instrumented)} instrumented column(s) "
            f"({', '.join(map(str, instrumented))}) need as many, but there are {count}"
            + more
            * bool(is_useless.any())
        )


def _test_first_stage(reduced: Reduced, count: int, scheme: Scheme) -> tuple[float, float]:
    """That the last `count` features, the instruments, have no effect."""
    size = len(reduced.norms) - 1
    options = read_options(size, None, lower=None)
    solution = solve_reduced(reduced, options)
    errors = errors_of_reduced(scheme, reduced, solution, options)
    if not (errors.stderr[-count:] > 0).all():
        is_exact = solution.slopes.rnorm <= reduced.noise @ np.abs(np.append(solution.slopes.x, 1))
        return (np.inf, 0.0) if is_exact else (np.nan, np.nan)
    restrictions = np.eye(count, size + 1, size - count)
    test = wald_test(
        restrictions, [""] * size, solution.slopes.x, errors.stderr, errors.covariance, errors.t_dof
    )
    return test.statistic, test.pvalue
