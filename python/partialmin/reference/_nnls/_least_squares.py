"""Least squares under any options. An answer that overflows has entries that are not finite."""

import math
from dataclasses import replace
from typing import Unpack

import numpy as np

from ..._base._types import EPSILON, Array
from ..._inputs._options import Options, penalty_gram, penalty_rows
from ..._results._solutions import GramResult, NNLSResult, NoisySolution
from ._active_set import ActiveSet, Constraints
from ._constrained import Objective, solve_with_retries
from ._dual_newton import DualNewton
from ._quadratics import DataQuadratic, GramQuadratic
from ._working_set import Region

_NO_EXPONENT = -100_000


def _exponents(values: Array | float) -> Array:
    return np.where(np.equal(values, 0), _NO_EXPONENT, np.frexp(values)[1])


def _constraints(options: Options) -> Constraints:
    lower = options["lower"]
    return Constraints(lower, options["upper"], np.ones(len(lower)), options["total"])


def _needs_rows(options: Options) -> bool:
    return options["constraints"] is not None or bool(options["l1"].any())


def _region(options: Options) -> Region:
    """A total becomes the last row."""
    size, total = len(options["l1"]), options["total"]
    rows, lb, ub = options["constraints"] or (np.zeros((0, size)), np.zeros(0), np.zeros(0))
    if total is not None:
        rows, lb, ub = np.vstack([rows, np.ones(size)]), np.append(lb, total), np.append(ub, total)
    lower, upper = np.append(options["lower"], lb), np.append(options["upper"], ub)
    return Region(rows, lower, upper, np.pad(options["l1"], (0, len(rows))))


def _given_rows(multipliers: Array, options: Options) -> Array:
    return multipliers[: 0 if options["constraints"] is None else len(options["constraints"].A)]


class ScaledProblem:
    """Column j of the weighted [A b] is divided by 2**exponents[j], which leaves entries near 1."""

    def __init__(self, rows: Array, weights: Array | None, options: Options) -> None:
        self.options, self.region = options, _region(options)
        penalties = penalty_rows(options)
        self.bounds = bounds = _constraints(options)
        roots = np.ones(len(rows)) if weights is None else np.sqrt(weights.astype(float))
        self.row_exponent = int(np.frexp(roots.max(initial=0))[1])
        self.roots = np.ldexp(roots, -self.row_exponent)[:, None]
        peaks = np.abs(self.roots * rows).max(axis=0, initial=0)
        self.exponents = self._choose_exponents(_exponents(peaks) + self.row_exponent, penalties)
        self.shifts = self.exponents[:-1] - self.exponents[-1]
        self.lower, self.upper = np.ldexp([bounds.lower, bounds.upper], self.shifts)
        self.penalties = np.pad(np.ldexp(penalties, -self.exponents[:-1]), [(0, 0), (0, 1)])

        self.rows = self.scale(rows)
        if len(rows) > rows.shape[1]:
            self.rows = np.asarray(np.linalg.qr(self.rows, mode="r"))
        self.relative_noise = EPSILON * (8 + math.sqrt(len(rows)))
        self.noise = self.relative_noise * np.linalg.norm(self.rows, axis=0)

    def _choose_exponents(self, exponents: Array, penalties: Array) -> Array:
        """Zero columns get a scale like the others', and b one that covers the constraints."""
        columns = np.maximum(exponents[:-1], _exponents(np.abs(penalties).max(axis=0, initial=0)))
        present = columns > _NO_EXPONENT / 2
        lightest = columns[present].min() if present.any() else 0
        forced = columns + _exponents(np.clip(0, self.bounds.lower, self.bounds.upper))
        columns = np.where(present, columns, lightest)
        nearest = np.clip(0, self.region.lower, self.region.upper)[len(columns) :]
        of_rows = np.where(
            self.region.rows.any(axis=1),
            _exponents(nearest) - self._row_exponents(columns),
            _NO_EXPONENT,
        )
        target = max([exponents[-1], *forced, *of_rows])
        return np.append(columns, [target if target > _NO_EXPONENT / 2 else lightest])

    def _row_exponents(self, columns: Array) -> Array:
        """That of each row's largest entry, once the columns are scaled."""
        rows = self.region.rows
        peaks = np.max(_exponents(rows) - columns, axis=1, initial=_NO_EXPONENT)
        return np.where(rows.any(axis=1), peaks, 0)

    def scale(self, rows: Array) -> Array:
        scaled: Array = np.ldexp(self.roots * rows, self.row_exponent - self.exponents)
        return scaled

    def solve_above(self, noise: Array) -> NoisySolution:
        """Erase the columns that are all noise, solve, and flag the dependent columns."""
        own_noise = self.noise.copy()
        self.noise[:-1] += noise
        erased = np.flatnonzero((np.linalg.norm(self.rows, axis=0) <= self.noise)[:-1])
        self.rows[:, erased] = self.noise[erased] = 0
        penalty = self.options["penalty"]
        ties = self.region.rows if penalty is None else np.vstack([self.region.rows, penalty])
        pinned = erased[~ties[:, erased].any(axis=0)]
        self.lower[pinned] = self.upper[pinned] = np.clip(0, self.lower, self.upper)[pinned]
        dependent = _dependent(DataQuadratic(self.rows, self.noise))
        # The other columns are solved for as they are, or a timestamp's noise would blur them all.
        self.noise[:-1] = np.where(dependent, self.noise[:-1], own_noise[:-1])
        return NoisySolution(self.solve(), self._unsettled(dependent))

    def _unsettled(self, dependent: Array) -> Array:
        """The dependent columns that stay so when the equalities join the data as rows."""
        columns, region, at = self.exponents[:-1], self.region, np.flatnonzero(dependent)
        is_equality = (region.lower == region.upper)[len(columns) :]
        if len(at) == 0 or not is_equality.any():
            return dependent
        norms = np.linalg.norm(self.rows[:, at], axis=0)
        units = np.where(norms > 0, norms, 1)
        rows = np.ldexp(region.rows, -columns - self._row_exponents(columns)[:, None])
        rows = rows[is_equality][:, at] / units
        peaks = np.abs(rows).max(axis=1, keepdims=True)
        both = np.vstack([self.rows[:, at] / units, rows / np.where(peaks > 0, peaks, 1)])
        noise = self.noise[at] / units + self.relative_noise * np.linalg.norm(both, axis=0)
        flags = dependent.copy()
        flags[at] = _dependent(DataQuadratic(np.pad(both, [(0, 0), (0, 1)]), np.append(noise, 0)))
        return flags

    def solve(self) -> NNLSResult:
        rows, noise, x0 = self.rows, self.noise, self.options["x0"]
        if self.penalties.any():
            rows = np.vstack([rows, self.penalties])
            noise = noise + self.relative_noise * np.linalg.norm(self.penalties, axis=0)
        start = None if x0 is None else np.ldexp(x0, self.shifts)
        solve = self._solve_with_rows if _needs_rows(self.options) else self._solve_with_bounds
        scaled = solve(rows, noise, start)
        rnorm = np.ldexp(math.hypot(*self.rows @ np.append(scaled.x, -1)), self.exponents[-1])
        x = np.clip(np.ldexp(scaled.x, -self.shifts), self.bounds.lower, self.bounds.upper)
        dual = np.ldexp(scaled.dual, self.exponents[:-1] + self.exponents[-1])
        return replace(scaled, x=x, _dual=dual, rnorm=float(rnorm))

    def _solve_with_bounds(self, rows: Array, noise: Array, start: Array | None) -> NNLSResult:
        lightest = self.shifts.min(initial=-_NO_EXPONENT)
        total = None if self.bounds.total is None else np.ldexp(self.bounds.total, lightest)
        shares = np.ldexp(1.0, (lightest - self.shifts) * (total is not None))
        method = ActiveSet(
            DataQuadratic(rows, noise), Constraints(self.lower, self.upper, shares, total)
        )
        return method.solve(start, self.options["maxiter"])

    def _solve_with_rows(self, rows: Array, noise: Array, start: Array | None) -> NNLSResult:
        columns, target, size = self.exponents[:-1], self.exponents[-1], len(self.lower)
        of_rows = self._row_exponents(columns)
        of_limits = np.where(self.region.rows.any(axis=1), -of_rows - target, 0)
        region = Region(
            np.ldexp(self.region.rows, -columns - of_rows[:, None]),
            np.append(self.lower, np.ldexp(self.region.lower[size:], of_limits)),
            np.append(self.upper, np.ldexp(self.region.upper[size:], of_limits)),
            np.minimum(np.ldexp(self.region.l1, np.append(-columns - target, of_rows)), 2.0**400),
        )
        objective = Objective(rows[:, :-1], rows[:, -1], np.zeros(size), noise)
        found = solve_with_retries(objective, region, start, self.options["maxiter"])
        multipliers = np.ldexp(found.multipliers, target * np.isfinite(found.kkt) - of_rows)
        return replace(found, _multipliers=_given_rows(multipliers, self.options))


def _solve_by_dual(rows: Array, weights: Array | None, options: Options) -> NNLSResult | None:
    """None unless there is l2, rows are few, squares are in range, and the answer is sure."""
    penalty, region = options["penalty"], _region(options)
    height = len(rows) + len(region.rows) + (0 if penalty is None else len(penalty))
    if not options["l2"].any() or len(options["l2"]) <= max(64, 2 * height):
        return None
    data = rows if weights is None else np.sqrt(weights.astype(float))[:, None] * rows
    soft = data if penalty is None else np.vstack([data, np.pad(penalty, [(0, 0), (0, 1)])])
    squares = np.sum(soft * soft, axis=0)[soft.any(axis=0)]
    if not ((squares > 1e-140) & (squares < 1e140)).all():
        return None
    found = DualNewton(soft[:, :-1], soft[:, -1], options["l2"], region).solve(options["maxiter"])
    if found is None:
        return None
    rnorm = float(np.linalg.norm(data @ np.append(found.x, -1)))
    return replace(found, rnorm=rnorm, _multipliers=_given_rows(found.multipliers, options))


@np.errstate(all="ignore")
def nnls(a: Array, b: Array, weights: Array | None, **options: Unpack[Options]) -> NNLSResult:
    rows = np.column_stack([a, b]).astype(float, copy=False)
    found = _solve_by_dual(rows, weights, options)
    return ScaledProblem(rows, weights, options).solve() if found is None else found


@np.errstate(all="ignore")
def nnls_noisy(a: Array, b: Array, noise: Array, **options: Unpack[Options]) -> NoisySolution:
    problem = ScaledProblem(np.column_stack([a, b]), None, options)
    return problem.solve_above(np.minimum(np.ldexp(noise, -problem.exponents[:-1]), 2.0**100))


@np.errstate(all="ignore")
def nnls_gram(h: Array, c: Array, **options: Unpack[Options]) -> GramResult:
    h, c = h.astype(float), c.astype(float)
    h, x0, maxiter = h + (h.T - h) / 2 + penalty_gram(options), options["x0"], options["maxiter"]
    if _needs_rows(options):
        found = solve_with_retries(Objective.of_gram(h, c), _region(options), x0, maxiter)
    else:
        found = ActiveSet(GramQuadratic(h, c), _constraints(options)).solve(x0, maxiter)
    x, multipliers = found.x, _given_rows(found.multipliers, options)
    value = float(x @ (h @ x / 2 - c) + options["l1"] @ np.abs(x))
    return GramResult(found.status, found.iterations, found.kkt, x, found.dual, multipliers, value)


def _dependent(objective: DataQuadratic) -> Array:
    """Flag each column that the others explain to within the noise.

    This asks the solver's own test of curvature, so that the flags agree with its steps.
    """
    origin = np.zeros(len(objective.norms))

    def are_explained(basis: list[int]) -> Array:
        view = objective.survey(origin, basis, None, origin)
        explained: Array = view.curvatures <= view.flat_below
        return explained

    basis: list[int] = []
    for column in range(len(origin)):
        if not are_explained(basis)[column]:
            basis.append(column)
    surplus = ~np.isin(np.arange(len(origin)), basis)
    dependent = surplus.copy()
    # A column of the basis is part of a dependence if the dependence fails without it.
    for column in basis if surplus.any() else []:
        dependent[column] = not are_explained([at for at in basis if at != column])[surplus].all()
    return dependent
