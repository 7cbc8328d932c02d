"""Least squares with bounds. An answer that overflows has entries that are not finite."""

import math
from dataclasses import replace
from typing import Unpack

import numpy as np

from ..._base._types import EPSILON, Array
from ..._inputs._options import Options
from ..._results._solutions import GramResult, NNLSResult, NoisySolution
from ._active_set import ActiveSet, Constraints
from ._quadratics import DataQuadratic, GramQuadratic

_NO_EXPONENT = -100_000


def _exponents(values: Array | float) -> Array:
    return np.where(np.equal(values, 0), _NO_EXPONENT, np.frexp(values)[1])


def _constraints(options: Options) -> Constraints:
    lower = options["lower"]
    return Constraints(lower, options["upper"], np.ones(len(lower)), options["total"])


class ScaledProblem:
    """Column j of the weighted [A b] is divided by 2**exponents[j], which leaves entries near 1."""

    def __init__(self, rows: Array, weights: Array | None, options: Options) -> None:
        self.options, l2 = options, options["l2"]
        self.bounds = bounds = _constraints(options)
        roots = np.ones(len(rows)) if weights is None else np.sqrt(weights.astype(float))
        self.row_exponent = int(np.frexp(roots.max(initial=0))[1])
        self.roots = np.ldexp(roots, -self.row_exponent)[:, None]
        peaks = np.abs(self.roots * rows).max(axis=0, initial=0)
        self.exponents = self._choose_exponents(_exponents(peaks) + self.row_exponent, l2)
        self.shifts = self.exponents[:-1] - self.exponents[-1]
        self.lower, self.upper = np.ldexp([bounds.lower, bounds.upper], self.shifts)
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

    def solve_above(self, noise: Array) -> NoisySolution:
        """Erase the columns that are all noise, solve, and flag the dependent columns."""
        own_noise = self.noise.copy()
        self.noise[:-1] += noise
        erased = np.flatnonzero((np.linalg.norm(self.rows, axis=0) <= self.noise)[:-1])
        self.rows[:, erased] = self.noise[erased] = 0
        self.lower[erased] = self.upper[erased] = np.clip(0, self.lower, self.upper)[erased]
        dependent = _dependent(DataQuadratic(self.rows, self.noise))
        # The other columns are solved for as they are, or a timestamp's noise would blur them all.
        self.noise[:-1] = np.where(dependent, self.noise[:-1], own_noise[:-1])
        return NoisySolution(self.solve(), dependent)

    def solve(self) -> NNLSResult:
        rows, noise, x0 = self.rows, self.noise, self.options["x0"]
        if self.penalties.any():
            rows = np.vstack([rows, np.diag(np.append(self.penalties, 0))[:-1]])
            noise = noise + self.relative_noise * np.append(self.penalties, 0)
        lightest = self.shifts.min(initial=-_NO_EXPONENT)
        total = None if self.bounds.total is None else np.ldexp(self.bounds.total, lightest)
        shares = np.ldexp(1.0, (lightest - self.shifts) * (total is not None))
        method = ActiveSet(
            DataQuadratic(rows, noise), Constraints(self.lower, self.upper, shares, total)
        )
        start = None if x0 is None else np.ldexp(x0, self.shifts)
        scaled = method.solve(start, self.options["maxiter"])
        rnorm = np.ldexp(math.hypot(*self.rows @ np.append(scaled.x, -1)), self.exponents[-1])
        x = np.clip(np.ldexp(scaled.x, -self.shifts), self.bounds.lower, self.bounds.upper)
        dual = np.ldexp(scaled.dual, self.exponents[:-1] + self.exponents[-1])
        return replace(scaled, x=x, _dual=dual, rnorm=float(rnorm))


@np.errstate(all="ignore")
def nnls(a: Array, b: Array, weights: Array | None, **options: Unpack[Options]) -> NNLSResult:
    rows = np.column_stack([a, b]).astype(float, copy=False)
    return ScaledProblem(rows, weights, options).solve()


@np.errstate(all="ignore")
def nnls_noisy(a: Array, b: Array, noise: Array, **options: Unpack[Options]) -> NoisySolution:
    problem = ScaledProblem(np.column_stack([a, b]), None, options)
    return problem.solve_above(np.minimum(np.ldexp(noise, -problem.exponents[:-1]), 2.0**100))


@np.errstate(all="ignore")
def nnls_gram(h: Array, c: Array, **options: Unpack[Options]) -> GramResult:
    h, c = h.astype(float), c.astype(float)
    objective = GramQuadratic(h + (h.T - h) / 2 + options["l2"] * np.eye(len(h)), c)
    found = ActiveSet(objective, _constraints(options)).solve(options["x0"], options["maxiter"])
    value = float(found.x @ (objective.gradient(found.x) - c)) / 2
    return GramResult(found.status, found.iterations, found.kkt, found.x, found.dual, value)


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
