"""From sparse columns and positions to estimates.

Separations are set aside as they are found, and the search starts again on what remains. Where
there is room for a Hessian, the dense fit's Newton method confirms the end and gives the errors.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, hstack

from ..._base._progress import steps
from ..._base._types import Array
from ..._groups._groups import Groups
from ..._inputs._arrays import is_sparse
from ..._inputs._options import Options
from ..._results._status import Status, bound_sides
from .._errors import Clusters, Cov, Errors, find_errors
from .._estimates import Estimates
from .._lists import Lists
from .._newton import PATIENCE, TINY_STEP, iterate
from .._objective import Objective, Point
from .._positions import terms_with_positions
from .._summary import MOST_COLUMNS_WITH_ERRORS
from ._lists import SparseLists
from ._search import Terms, truncated_newton
from ._separation import Comparisons

# The loss may be level for so many steps while they wear down an outlier, by a factor of e each.
_PLATEAU = 50


class _Limits(NamedTuple):
    maxiter: int
    tol: float
    progress: bool


class _End(NamedTuple):
    """Where a search stopped. It has an objective and a point if it formed the Hessian."""

    coef: Array
    converged: bool
    history: list[float]
    kkt: float
    objective: Objective | None = None
    point: Point | None = None


class _Unseparated(Objective):
    """`Comparisons` looks for the separations of sparse lists."""

    def separation_within(self, may_fall: Array, may_rise: Array) -> None:
        return None


def fit_sparse(
    source: Lists,
    positions: Groups | None,
    options: Options,
    cov: Cov | None,
    clusters: Clusters | None,
    maxiter: int,
    tol: float,
    progress: bool,
) -> Estimates:
    whole, terms = _read(source, positions, options)
    widest = max(source.width * is_sparse(source.x), whole.width - source.width)
    has_hessian = cov is not None or widest <= MOST_COLUMNS_WITH_ERRORS
    is_unpenalised = terms.l2 == 0
    comparisons = Comparisons(whole, terms) if (is_unpenalised & ~whole.is_void).any() else None
    # A loose tolerance would end the search before a separation shows.
    limits = _Limits(maxiter, min(tol, TINY_STEP) if comparisons else tol, progress)
    rest, end = _search_to_the_limit(whole, terms, comparisons, limits, has_hessian)

    unidentified, undetermined = _diagnose(rest, terms, end.objective)
    coef, signs = end.coef, np.zeros(whole.width)
    status = Status.OPTIMAL if end.converged else Status.ITERATION_LIMIT
    diverging = np.zeros(whole.width, bool)
    if comparisons and comparisons.are_separated:
        coef, signs, status = comparisons.far_out(coef), comparisons.signs(), Status.UNBOUNDED
        before = _diagnose(whole, terms, _Unseparated(whole, *terms) if has_hessian else None)
        is_confined = np.isfinite(terms.lower) & np.isfinite(terms.upper)
        diverging = (signs != 0) | undetermined & ~before[1] & ~is_confined
        unidentified = before[0] | unidentified & ~diverging
    held = bound_sides(end.coef, terms.lower, terms.upper)
    errors = _errors(rest, end, held != 0, diverging, cov, clusters)
    coef = coef * whole.units
    limit = np.where(signs != 0, signs * np.inf, np.nan)
    coef[source.width :] = np.where(diverging | unidentified, limit, coef)[source.width :]
    return Estimates(
        status=status,
        iterations=len(end.history) - 1,
        kkt=end.kkt,
        loss=end.history[-1] + whole.exposure_term,
        loglik=-float(rest.likelihood(rest.logits(end.coef))[0]),
        history=np.array(end.history) + whole.exposure_term,
        coef=coef,
        unidentified=unidentified,
        held=held,
        diverging=diverging,
        errors=errors,
    )


def _read(source: Lists, positions: Groups | None, options: Options) -> tuple[SparseLists, Terms]:
    if not is_sparse(source.x):
        source.peaks()
    x, count = csr_array(source.x, dtype=float), 0
    if positions is not None and (count := positions.n_groups - 1):
        codes = source.in_list_order(positions.codes)
        offsets = np.r_[0, np.cumsum(codes > 0)].astype(x.indptr.dtype)
        columns = codes[codes > 0] - 1
        marks = csr_array((np.ones(len(columns)), columns, offsets), (len(codes), count))
        x = csr_array(hstack([x, marks], "csr"))
    lower, upper, l2 = terms_with_positions(options, count)
    lists = SparseLists(source, x, source.roundings_with_marks(count), l2)
    return lists, Terms(lower / lists.units, upper / lists.units, l2 * lists.units * lists.units)


def _search_to_the_limit(
    whole: SparseLists,
    terms: Terms,
    comparisons: Comparisons | None,
    limits: _Limits,
    has_hessian: bool,
) -> tuple[SparseLists, _End]:
    rest = whole
    while True:
        if comparisons:
            comparisons.separate_by_columns()
            rest, terms = comparisons.remainder(), comparisons.pinned_terms()
        end = _search(rest, terms, comparisons, limits, has_hessian)
        if end is not None and has_hessian:
            end = _confirm(_Unseparated(rest, *terms), end, comparisons, limits)
        if end is not None:
            return rest, end


def _search(
    lists: SparseLists,
    terms: Terms,
    comparisons: Comparisons | None,
    limits: _Limits,
    has_hessian: bool,
) -> _End | None:
    """None if it finds a separation."""
    history: list[float] = []
    tol, counts = (
        max(limits.tol, TINY_STEP),
        steps(limits.maxiter + 1, limits.progress, "fit_ranker"),
    )
    for done, at in zip(counts, truncated_newton(lists, terms), strict=False):
        history.append(at.value)
        is_level = done >= _PLATEAU and math.isclose(history[-_PLATEAU], at.value, rel_tol=1e-13)
        converged = at.decrement <= tol and (is_level or (at.is_solved and at.size <= tol))
        # Columns that are too alike for conjugate gradients are left to the Hessian.
        ends = converged or done == limits.maxiter or (has_hessian and not at.is_solved)
        if comparisons and (ends or done % PATIENCE == 0) and comparisons.separate_along(at.coef):
            return None
        if ends:
            break
    return _End(at.coef, converged, history, at.decrement)


def _confirm(
    objective: Objective, end: _End, comparisons: Comparisons | None, limits: _Limits
) -> _End | None:
    """None if it finds a separation."""
    budget = limits.maxiter + 1 - len(end.history)
    outcome = iterate(objective, objective.at(end.coef), budget, limits.tol)
    point = outcome.point
    if comparisons and outcome.iterations and comparisons.separate_along(point.coef):
        return None
    kkt = objective.decrement(point, objective.newton_step(point))
    history = end.history[:-1] + outcome.history
    return _End(point.coef, outcome.status == Status.OPTIMAL, history, kkt, objective, point)


def _diagnose(lists: SparseLists, terms: Terms, objective: Objective | None) -> tuple[Array, Array]:
    """The unidentified columns, and those of them that no penalty settles."""
    if objective is not None:
        return objective.unidentified, objective.undetermined
    unidentified = lists.probe_dependence(terms.l2 == 0)
    return unidentified, unidentified & (terms.l2 == 0)


def _errors(
    lists: SparseLists,
    end: _End,
    is_held: Array,
    diverging: Array,
    cov: Cov | None,
    clusters: Clusters | None,
) -> Errors | None:
    if end.objective is None or end.point is None:
        return None
    by_cluster = None
    if clusters is not None:
        _, slopes = lists.likelihood(lists.logits(end.coef))
        by_cluster = lists.gradient_products(slopes, clusters.codes[lists.rows])
    errors, units = (
        find_errors(end.objective, end.point, is_held, diverging, cov, by_cluster),
        lists.units,
    )
    return Errors(
        errors.stderr * units,
        errors.robust_stderr * units,
        errors.covariance * units * units[:, None],
    )
