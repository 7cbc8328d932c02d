"""Least squares with bounds."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._base._backend import compiled
from .._base._public import public
from .._base._types import Array, ArrayLike, Solution
from .._inputs import _frames
from .._inputs._arrays import as_floats, as_optional_vector, check_finite, check_weights
from .._inputs._columns import Names
from .._inputs._options import as_target, read_options
from .._results._status import SolverResult, warn_not_converged
from ..reference._nnls import _least_squares as reference


@public
class NNLSResult(SolverResult):
    """What `nnls` returns. It unpacks and indexes as ``(x, rnorm)``."""

    __slots__ = ()

    @property
    def x(self) -> Array:
        return self._solution[0]

    @property
    def rnorm(self) -> float:
        """The weighted norm of ``A @ x - b``, without the penalty of `l2`."""
        return self._solution[1]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._solution[:2])

    def __getitem__(self, index: int | slice) -> Any:
        return self._solution[:2][index]

    def __len__(self) -> int:
        return 2

    def __repr__(self) -> str:
        return self._describe("x", "rnorm")


@public
class GramResult(SolverResult):
    """What `nnls_gram` returns."""

    __slots__ = ()

    @property
    def x(self) -> Array:
        return self._solution[0]

    @property
    def objective(self) -> float:
        """x'(H + l2 I)x / 2 - c'x."""
        return self._solution[1]

    def __repr__(self) -> str:
        return self._describe("x", "objective")


def nnls(
    A: ArrayLike,
    b: ArrayLike,
    *,
    lower: ArrayLike = 0.0,
    upper: ArrayLike = math.inf,
    total: float | None = None,
    weights: ArrayLike = None,
    l2: float = 0.0,
    x0: ArrayLike = None,
    maxiter: int | None = None,
) -> NNLSResult:
    """Minimise sum(w (A x - b)^2) + l2 |x|^2 subject to lower <= x <= upper.

    A drop-in for ``scipy.optimize.nnls``, aimed at up to 64 columns and correct beyond. The answer
    does not depend on the columns' units. Among several minimisers it may return any.

    Parameters
    ----------
    A : (m, k) array-like
    b : (m,) or (m, 1) array-like
    lower, upper : float or (k,) array-like
        May be infinite, or None for no bound. Equal bounds fix a variable.
    total : float, optional
        Adds the constraint ``sum(x) == total``.
    weights : (m,) array-like, optional
        Finite and non-negative.
    l2 : float >= 0
    x0 : (k,) array-like, optional
        A warm start. It may be stale or infeasible; the optimum is the same.
    maxiter : int, optional
        At the limit, the best feasible point so far is returned with a `ConvergenceWarning`.
        None or, as in SciPy, 0 means the default, which is ``30 k + 300``.

    Returns
    -------
    NNLSResult
        Unpacks as ``(x, rnorm)``, and has `dual`, `status`, `converged`, `iterations` and `kkt`.

    Examples
    --------
    >>> x, rnorm = pm.nnls([[1, 0], [0, 1]], [3, -4])
    >>> x, rnorm
    (array([3., 0.]), 4.0)
    >>> pm.nnls(np.eye(3), [0.9, 0.5, -1], total=1).x
    array([0.7, 0.3, 0. ])
    """
    solution = compiled().nnls(A, b, weights, lower, upper, total, l2, x0, maxiter)
    if solution is None:
        solution = _convert_and_solve(A, b, weights, lower, upper, total, l2, x0, maxiter)
    result = NNLSResult()
    result._solution = solution
    if solution[3]:
        warn_not_converged("nnls", result)
    return result


def _convert_and_solve(A: ArrayLike, b: ArrayLike, weights: ArrayLike, *given: Any) -> Solution:
    _frames.check_indexes(A=A, b=b, weights=weights)
    a, names = as_floats(A, "A", (2,)), _frames.column_names(A)
    b = as_target(b, "b", len(a), "A")
    weights = as_optional_vector(weights, "weights", len(a), "row")
    options = read_options(a.shape[1], names, *given)

    solution: Solution | None = compiled().nnls(a, b, weights, *options)
    if solution is None:
        check_finite(a, "A", names)
        check_finite(b, "b")
        check_weights(weights, "weights")
        solution = reference.nnls(a, b, weights, *options)
        check_representable(solution[0], "A", "b")
    return solution


def nnls_gram(
    H: ArrayLike,
    c: ArrayLike,
    *,
    lower: ArrayLike = 0.0,
    upper: ArrayLike = math.inf,
    total: float | None = None,
    l2: float = 0.0,
    x0: ArrayLike = None,
    maxiter: int | None = None,
) -> GramResult:
    """Minimise x'(H + l2 I)x / 2 - c'x subject to lower <= x <= upper.

    With ``H = A.T @ A`` and ``c = A.T @ b`` this is `nnls`, whose options it takes. Forming H
    squares the condition number, so call `nnls` if you have A. If the objective falls without
    limit, the status is ``Status.UNBOUNDED`` and a `ConvergenceWarning` is issued.

    Parameters
    ----------
    H : (k, k) array-like
        Symmetric and positive semidefinite, to within 1e-6 of its diagonal.
    c : (k,) array-like

    Returns
    -------
    GramResult
        Has `x`, `objective`, `dual`, `status`, `converged`, `iterations` and `kkt`.

    Examples
    --------
    >>> result = pm.nnls_gram([[4, 0], [0, 1]], [8, -1])
    >>> result.x, result.objective
    (array([2., 0.]), -8.0)
    """
    solution = compiled().nnls_gram(H, c, lower, upper, total, l2, x0, maxiter)
    if solution is None:
        solution = _convert_and_solve_gram(H, c, lower, upper, total, l2, x0, maxiter)
    result = GramResult()
    result._solution = solution
    if solution[3]:
        warn_not_converged("nnls_gram", result)
    return result


def read_quadratic(H: ArrayLike, c: ArrayLike) -> tuple[Array, Array, Names]:
    _frames.check_indexes(H=H, c=c)
    h = as_floats(H, "H", (2,))
    if h.shape[0] != h.shape[1]:
        raise ValueError(f"H must be square, got shape {h.shape}")
    return h, as_target(c, "c", len(h), "H"), _frames.column_names(H)


def _convert_and_solve_gram(H: ArrayLike, c: ArrayLike, *given: Any) -> Solution:
    h, c, names = read_quadratic(H, c)
    options = read_options(len(h), names, *given)

    solution: Solution | None = compiled().nnls_gram(h, c, *options)
    if solution is None:
        check_finite(h, "H", names)
        check_finite(c, "c")
        check_semidefinite(h + options.l2 * np.eye(len(h)))
        solution = reference.nnls_gram(h, c, *options)
        check_representable(solution[0], "H", "c")
    return solution


@np.errstate(all="ignore")
def check_semidefinite(h: Array) -> None:
    tolerance = 1e-6  # H may have been summed in float32.
    norms = np.sqrt(np.abs(np.diag(h)))
    if (asymmetric := np.abs(h - h.T) > tolerance * norms * norms[:, None]).any():
        i, j = np.argwhere(asymmetric)[0]
        raise ValueError(
            f"H must be symmetric, but H[{i}, {j}] = {h[i, j]} and H[{j}, {i}] = {h[j, i]}"
        )
    scaled = np.where(h == 0, 0, h / norms / norms[:, None])
    try:
        is_semidefinite = np.isfinite(np.linalg.cholesky(scaled + tolerance * np.eye(len(h)))).all()
    except np.linalg.LinAlgError:
        is_semidefinite = False
    if not is_semidefinite:
        raise ValueError(
            "H must be positive semidefinite, but its least eigenvalue is "
            f"{np.linalg.eigvalsh(h)[0]:.3g}; raise l2 to make the problem convex"
        )


def check_representable(values: Array, matrix_name: str, target_name: str) -> None:
    if not np.isfinite(values).all():
        raise ValueError(f"the solution overflows float64; rescale {matrix_name} or {target_name}")
