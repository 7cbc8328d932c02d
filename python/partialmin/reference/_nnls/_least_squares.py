"""Least squares with bounds. An answer that overflows has entries that are not finite."""

import math

import numpy as np

from ..._base._types import Array, GroupedSolution, Solution
from ..._results._status import Status
from .._groups._partitions import group_sums
from .._groups._projection import demean, group_means
from ._active_set import ActiveSet, Constraints
from ._quadratics import EPSILON, DataQuadratic, GramQuadratic

_NO_EXPONENT = -100_000


def _exponents(values: Array | float) -> Array:
    return np.where(np.equal(values, 0), _NO_EXPONENT, np.frexp(values)[1])


class _ScaledProblem:
    """Column j of the weighted [A b] is divided by 2**exponents[j], which leaves entries near 1."""

    def __init__(self, rows: Array, weights: Array | None, bounds: Constraints, l2: float) -> None:
        self.bounds = bounds
        roots = np.ones(len(rows)) if weights is None else np.sqrt(weights.astype(float))
        self.row_exponent = int(np.frexp(roots.max(initial=0))[1])
        self.roots = np.ldexp(roots, -self.row_exponent)[:, None]
        peaks = np.abs(self.roots * rows).max(axis=0, initial=0)
        self.exponents = self._choose_exponents(_exponents(peaks) + self.row_exponent, l2)
        self.shifts = self.exponents[:-1] - self.exponents[-1]
        self.lower, self.upper = (np.ldexp(bound, self.shifts) for bound in bounds[:2])
        self.penalties = np.ldexp(math.sqrt(l2), -self.exponents[:-1])

        self.rows = self.scale(rows)
        if len(rows) > rows.shape[1]:
            self.rows = np.asarray(np.linalg.qr(self.rows, mode="r"))
        self.relative_noise = EPSILON * (8 + math.sqrt(len(rows)))
        self.noise = self.relative_noise * np.linalg.norm(self.rows, axis=0)

    def _choose_exponents(self, exponents: Array, l2: float) -> Array:
        """Zero columns get a scale like the others', and b one that covers the constraints."""
        columns = np.maximum(exponents[:-1], _exponents(math.sqrt(l2)))
        present = columns > _NO_EXPONENT / 2
        lightest = columns[present].min() if present.any() else 0
        forced = columns + _exponents(np.clip(0, self.bounds.lower, self.bounds.upper))
        target = max(exponents[-1], lightest + _exponents(self.bounds.total or 0.0), *forced)
        exponents = np.append(columns, target)
        return np.where(exponents > _NO_EXPONENT / 2, exponents, lightest)

    def scale(self, rows: Array) -> Array:
        scaled: Array = np.ldexp(self.roots * rows, self.row_exponent - self.exponents)
        return scaled

    def solve_above(self, noise: Array, x0: Array | None) -> tuple[Solution, Array]:
        """Erase the columns that are all noise, solve, and flag the dependent columns."""
        own_noise = self.noise.copy()
        self.noise[:-1] += noise[:-1]
        erased = np.flatnonzero((np.linalg.norm(self.rows, axis=0) <= self.noise)[:-1])
        self.rows[:, erased] = self.noise[erased] = 0
        self.lower[erased] = self.upper[erased] = np.clip(0, self.lower, self.upper)[erased]
        dependent = _dependent(DataQuadratic(self.rows, self.noise))
        # The other columns are solved for as they are, or a timestamp's noise would blur them all.
        self.noise[:-1] = np.where(dependent, self.noise[:-1], own_noise[:-1])
        return self.solve(x0, None), dependent

    def solve(self, x0: Array | None, maxiter: int | None) -> Solution:
        rows, noise = self.rows, self.noise
        if self.penalties.any():
            rows = np.vstack([rows, np.diag(np.append(self.penalties, 0))[:-1]])
            noise = noise + self.relative_noise * np.append(self.penalties, 0)
        lightest = self.shifts.min(initial=-_NO_EXPONENT)
        total = None if self.bounds.total is None else np.ldexp(self.bounds.total, lightest)
        shares = np.ldexp(1.0, (lightest - self.shifts) * (total is not None))
        method = ActiveSet(
            DataQuadratic(rows, noise), Constraints(self.lower, self.upper, shares, total)
        )
        x, _, dual, *verdict = method.solve(
            None if x0 is None else np.ldexp(x0, self.shifts), maxiter
        )
        rnorm = np.ldexp(math.hypot(*self.rows @ np.append(x, -1)), self.exponents[-1])
        x = np.clip(np.ldexp(x, -self.shifts), self.bounds.lower, self.bounds.upper)
        dual = np.ldexp(dual, self.exponents[:-1] + self.exponents[-1])
        return x, float(rnorm), dual, int(verdict[0]), int(verdict[1]), verdict[2]


@np.errstate(all="ignore")
def nnls(
    a: Array,
    b: Array,
    weights: Array | None,
    lower: Array,
    upper: Array,
    total: float | None,
    l2: float,
    x0: Array | None,
    maxiter: int | None,
) -> Solution:
    rows = np.column_stack([a, b]).astype(float, copy=False)
    bounds = Constraints(lower, upper, np.ones(len(lower)), total)
    return _ScaledProblem(rows, weights, bounds, l2).solve(x0, maxiter)


def nnls_batch(
    a: Array,
    targets: Array,
    weights: Array | None,
    lower: Array,
    upper: Array,
    total: float | None,
    l2: float,
    starts: Array | None,
    maxiter: int | None,
) -> tuple[Array, ...]:
    count, size = len(targets), a.shape[-1]
    fields: tuple[Array, ...] = (
        np.full((count, size), np.nan),
        np.full(count, np.nan),
        np.full((count, size), np.nan),
        np.full(count, Status.INVALID_INPUT, np.uint8),
        np.zeros(count, np.int64),
        np.full(count, np.nan),
    )
    for at, b in enumerate(targets):
        matrix = a if a.ndim == 2 else a[at]
        w, x0 = (rows if rows is None or rows.ndim == 1 else rows[at] for rows in (weights, starts))
        usable = np.isfinite(matrix).all() and np.isfinite(b).all()
        if not usable or (w is not None and not (np.isfinite(w) & (w >= 0)).all()):
            continue
        x0 = x0.astype(float) if x0 is not None and np.isfinite(x0).all() else None
        solution = nnls(matrix, b, w, lower, upper, total, l2, x0, maxiter)
        if np.isfinite(solution[0]).all():
            for field, value in zip(fields, solution, strict=True):
                field[at] = value
    return fields


@np.errstate(all="ignore")
def nnls_noisy(
    rows: Array, noise: Array, lower: Array, upper: Array, l2: float
) -> tuple[Solution, Array]:
    """Solve for rows [A b] whose columns have errors of norm `noise`, and flag dependent ones."""
    problem = _ScaledProblem(rows, None, Constraints(lower, upper, np.ones(len(lower)), None), l2)
    return problem.solve_above(np.minimum(np.ldexp(noise, -problem.exponents), 2.0**100), None)


@np.errstate(all="ignore")
def nnls_gram(
    h: Array,
    c: Array,
    lower: Array,
    upper: Array,
    total: float | None,
    l2: float,
    x0: Array | None,
    maxiter: int | None,
) -> Solution:
    h, c = h.astype(float), c.astype(float)
    objective = GramQuadratic(h + (h.T - h) / 2 + l2 * np.eye(len(h)), c)
    method = ActiveSet(objective, Constraints(lower, upper, np.ones(len(c)), total))
    x, _, dual, status, iterations, kkt = method.solve(x0, maxiter)
    return x, float(x @ (objective.gradient(x) - c)) / 2, dual, status, iterations, kkt


@np.errstate(all="ignore")
def grouped_nnls(
    z: Array,
    p: Array,
    codes: Array,
    n_groups: int,
    weights: Array | None,
    lower: Array,
    upper: Array,
    l2: float,
    x0: Array | None,
) -> GroupedSolution:
    raw = np.column_stack([z, p]).astype(float, copy=False)
    centred = demean(raw, codes, n_groups, weights)
    problem = _ScaledProblem(
        centred, weights, Constraints(lower, upper, np.ones(len(lower)), None), l2
    )

    # Centring exposes the rounding of the raw values, which may be far larger than its own.
    rounding = np.minimum(np.abs(centred), 4 * EPSILON * (np.abs(raw) + np.abs(centred)))
    noise = np.linalg.norm(problem.scale(rounding), axis=0)
    solution, unidentified = problem.solve_above(noise, x0)
    intercepts = group_means(raw, codes, n_groups, weights) @ np.append(-solution[0], 1)
    if not np.isfinite(centred).all():
        intercepts[:] = np.inf
    group_weights = group_sums(np.ones(len(z)) if weights is None else weights, codes, n_groups)
    return solution, intercepts, group_weights, unidentified


def _dependent(objective: DataQuadratic) -> Array:
    """Flag each column that the others explain to within the noise."""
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
