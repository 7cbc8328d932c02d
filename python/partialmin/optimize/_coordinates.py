"""Coordinate descent on a bounded quadratic."""

import math
from typing import Literal

import numpy as np

from .._base._progress import steps
from .._base._public import public
from .._base._scalars import as_count, as_number, check_choice
from .._base._types import Array, ArrayLike
from .._inputs._arrays import check_finite
from .._inputs._options import penalty_gram, read_options
from .._nnls._single import check_semidefinite, read_quadratic
from .._results._status import Status, check_representable, kkt_residual, warn_not_converged
from ..reference._door import engine
from ._problem import open_slopes
from ._result import DescentResult


@public
def coordinate_descent(
    H: ArrayLike,
    c: ArrayLike,
    *,
    rule: Literal["cyclic", "greedy"] = "cyclic",
    lower: ArrayLike = 0.0,
    upper: ArrayLike = math.inf,
    l2: ArrayLike = 0.0,
    penalty: ArrayLike = None,
    x0: ArrayLike = None,
    tol: float = 1e-12,
    maxiter: int = 10_000,
    check_convex: bool = True,
    progress: bool = False,
) -> DescentResult:
    """Minimise x'Hx / 2 - c'x plus quadratic penalties within bounds, one variable at a time.

    This is the problem of `nnls_gram`, which is exact and the better choice for up to a few
    hundred variables, or for correlated ones. An iteration here is k steps, and costs O(k^2).

    Parameters
    ----------
    H : (k, k) array-like
        Symmetric and positive semidefinite.
    c : (k,) array-like
    rule : {"cyclic", "greedy"}
        Take the variables in turn, or always the one whose step gains most.
    lower, upper, l2, penalty, x0
        As in `nnls`. For `l1`, a `total` or `constraints`, use `nnls_gram`.
    tol : float
        The run has converged when `kkt`, which is that of `nnls`, is at most this.
    maxiter : int
    check_convex : bool
        Checking `H` costs a Cholesky decomposition, often more than the descent. Turn it off if
        `H` is a Gram matrix by construction. An indefinite `H` may then give a local minimum.
    progress : bool
        Shows the work with tqdm.

    Examples
    --------
    >>> result = pm.optimize.coordinate_descent([[2, 1], [1, 2]], [4, -1], rule="greedy")
    >>> result.x, result.history
    (array([2., 0.]), array([ 0., -4.]))
    """
    check_choice(rule, "rule", ("cyclic", "greedy"))
    tol, maxiter = as_number(tol, "tol", least=0), as_count(maxiter, "maxiter")
    h, c, names = read_quadratic(H, c)
    options = read_options(len(h), names, lower=lower, upper=upper, l2=l2, penalty=penalty, x0=x0)
    x0, is_penalised = options["x0"], penalty is not None or options["l2"].any()
    check_finite(h, "H", names)
    check_finite(c, "c")
    h = np.ascontiguousarray(h.T if h.flags.f_contiguous else h, float)
    h, c = h + penalty_gram(options) if is_penalised else h, np.ascontiguousarray(c, float)
    if check_convex or (np.diag(h) < 0).any():
        check_semidefinite(h)

    start = np.zeros(len(c)) if x0 is None else x0
    descent = _Descent(h, c, options["lower"], options["upper"], start)
    status = descent.run(rule == "greedy", tol, maxiter, progress)
    check_representable(descent.x, "H", "c")
    result = DescentResult(
        status=status,
        iterations=len(descent.gains),
        kkt=descent.kkt(),
        x=descent.x,
        fun=(value := float(descent.x @ (descent.gradient - c)) / 2),
        jac=descent.gradient,
        # Summing back from the end keeps the digits of the small gains.
        history=value + np.cumsum([0.0, *reversed(descent.gains)])[::-1],
    )
    if not result.converged:
        warn_not_converged("coordinate_descent", result)
    return result


class _Descent:
    def __init__(self, h: Array, c: Array, lower: Array, upper: Array, start: Array) -> None:
        self.h, self.c, self.lower, self.upper = h, c, lower, upper
        self.diagonal = np.diag(h)
        self.x = np.clip(start, lower, upper)
        self.gradient = h @ self.x - c if self.x.any() else -c
        self.gains: list[float] = []

    def kkt(self) -> float:
        problem = (self.diagonal, self.c, self.lower, self.upper)
        return kkt_residual(*problem, self.x, self.gradient)

    @np.errstate(over="ignore", invalid="ignore")
    def run(self, greedy: bool, tol: float, maxiter: int, progress: bool) -> Status:
        if not self._settle_linear_variables():
            return Status.UNBOUNDED
        # Between rounds, Ctrl-C is answered and the gradient sheds its rounding.
        per_round = min(max(2**27 // (len(self.c) ** 2 + 1), 8), 500)
        problem = (self.h, self.c, self.lower, self.upper, greedy, tol / 2)
        for _ in steps(-(-maxiter // per_round), progress, "coordinate_descent"):
            before, gains = self.x.copy(), np.empty(min(per_round, maxiter - len(self.gains)))
            sweeps = engine().sweep_coordinates(*problem, self.x, self.gradient, gains)
            self.gains += gains[:sweeps].tolist()
            self.gradient = self.h @ self.x - self.c
            if not self.kkt() > tol:
                break
            if self._falls_for_ever(self.x - before):
                return Status.UNBOUNDED
        return Status.OPTIMAL if self.kkt() <= tol else Status.ITERATION_LIMIT

    def _settle_linear_variables(self) -> bool:
        """One without curvature goes straight to a bound. False if there is none to go to."""
        if self.diagonal.all():
            return True
        slopes = open_slopes(self.x, self.gradient, self.lower, self.upper) * (self.diagonal == 0)
        targets = np.where(slopes > 0, self.lower, np.where(slopes < 0, self.upper, self.x))
        self.x = np.where(np.isfinite(targets), targets, self.x)
        return bool(np.isfinite(targets).all())

    def _falls_for_ever(self, direction: Array) -> bool:
        direction = direction * np.isinf(np.where(direction > 0, self.upper, self.lower))
        terms = np.sqrt(self.diagonal) @ np.abs(direction)
        is_flat = direction @ self.h @ direction <= 1e-15 * terms**2
        return bool(is_flat and self.c @ direction > 1e-6 * (np.abs(self.c) @ np.abs(direction)))
