"""Least squares with bounds, linear constraints and penalties."""

import math
from typing import Any

import numpy as np

from .._base._backend import with_entrance
from .._base._public import public
from .._base._types import Array, ArrayLike, Names
from .._inputs import _frames
from .._inputs._arrays import as_floats, as_optional_vector, as_target, check_finite, check_weights
from .._inputs._indexes import check_indexes, index_of
from .._inputs._names import match_names, names_in
from .._inputs._options import penalty_gram, read_options
from .._results._solutions import GramResult, NNLSResult
from .._results._status import check_solution, warn_not_converged
from ..reference._door import answer


@public
@with_entrance
def nnls(
    A: ArrayLike,
    b: ArrayLike,
    *,
    lower: ArrayLike = 0.0,
    upper: ArrayLike = math.inf,
    total: float | None = None,
    weights: ArrayLike = None,
    constraints: Any = None,
    l1: ArrayLike = 0.0,
    l2: ArrayLike = 0.0,
    penalty: ArrayLike = None,
    x0: ArrayLike = None,
    maxiter: int | None = None,
) -> NNLSResult:
    """Minimise sum(w (A x - b)^2) / 2 plus penalties, subject to bounds and linear constraints.

    The penalties are ``sum(l1 * |x|) + sum(l2 * x**2) / 2 + |penalty @ x|^2 / 2``. With the
    defaults this is a drop-in for ``scipy.optimize.nnls``. The answer does not depend on the units
    of the columns or of the constraints. Among several minimisers it may return any.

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
    constraints : scipy.optimize.LinearConstraint, tuple (A, lb, ub), or a list of them
        Adds ``lb <= A @ x <= ub``. Rows may be equalities, one-sided, repeated or dependent. If no
        point meets them, the status is ``Status.INFEASIBLE``, `x` is NaN, and a
        `ConvergenceWarning` names rows that conflict, counting from 0 through the whole list.
    l1, l2 : float or (k,) array-like, >= 0
    penalty : (q, k) array-like or sparse matrix, optional
        Such as second differences, which make `x` smooth.
    x0 : (k,) array-like, optional
        A warm start. It may be stale or infeasible; the optimum is the same.
    maxiter : int, optional
        At the limit, the best feasible point so far is returned with a `ConvergenceWarning`.
        None or, as in SciPy, 0 means the default, which is ``30 (k + rows of constraints) + 300``.

    Returns
    -------
    NNLSResult
        Unpacks as ``(x, rnorm)``, and has `dual`, `multipliers`, `status`, `converged`,
        `iterations` and `kkt`.

    Examples
    --------
    >>> x, rnorm = pm.nnls([[1, 0], [0, 1]], [3, -4])
    >>> x, rnorm
    (array([3., 0.]), 4.0)
    >>> pm.nnls(np.eye(3), [0.9, 0.5, -1], total=1).x
    array([0.7, 0.3, 0. ])
    """
    check_indexes(A=A, b=b, weights=weights)
    a, names = as_floats(A, "A", (2,)), _frames.column_names(A)
    b = as_target(b, "b", len(a), "A")
    weights = as_optional_vector(weights, "weights", len(a), "row")
    options = read_options(
        a.shape[1], names, lower=lower, upper=upper, total=total,
        constraints=constraints, l1=l1, l2=l2, penalty=penalty, x0=x0, maxiter=maxiter,
    )  # fmt: skip

    def check() -> None:
        check_finite(a, "A", names)
        check_finite(b, "b")
        check_weights(weights, "weights")

    result = answer(
        lambda backend: backend.nnls(a, b, weights, **options), entries=a.size, check=check
    )
    check_solution(result, "A", "b")
    if result.status:
        warn_not_converged("nnls", result)
    return result


@public
@with_entrance
def nnls_gram(
    H: ArrayLike,
    c: ArrayLike,
    *,
    lower: ArrayLike = 0.0,
    upper: ArrayLike = math.inf,
    total: float | None = None,
    constraints: Any = None,
    l1: ArrayLike = 0.0,
    l2: ArrayLike = 0.0,
    penalty: ArrayLike = None,
    x0: ArrayLike = None,
    maxiter: int | None = None,
) -> GramResult:
    """Minimise x'Hx / 2 - c'x plus penalties, subject to bounds and linear constraints.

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
        Has `x`, `objective`, `dual`, `multipliers`, `status`, `converged`, `iterations` and `kkt`.

    Examples
    --------
    >>> result = pm.nnls_gram([[4, 0], [0, 1]], [8, -1])
    >>> result.x, result.objective
    (array([2., 0.]), -8.0)
    """
    h, c, names = read_quadratic(H, c)
    options = read_options(
        len(h), names, lower=lower, upper=upper, total=total,
        constraints=constraints, l1=l1, l2=l2, penalty=penalty, x0=x0, maxiter=maxiter,
    )  # fmt: skip

    def check() -> None:
        check_finite(h, "H", names)
        check_finite(c, "c")
        check_semidefinite(h + penalty_gram(options))

    result = answer(lambda backend: backend.nnls_gram(h, c, **options), entries=h.size, check=check)
    check_solution(result, "H", "c")
    if result.status:
        warn_not_converged("nnls_gram", result)
    return result


def read_quadratic(H: ArrayLike, c: ArrayLike) -> tuple[Array, Array, Names]:
    """The rows of `H` and the entries of `c` follow the columns' names, if they carry them."""
    h, names = as_floats(H, "H", (2,)), _frames.column_names(H)
    if h.shape[0] != h.shape[1]:
        raise ValueError(f"H must be square, got shape {h.shape}")
    row_order, order = _order_of_rows(H, names), _order_of_rows(c, names)
    if order is None:
        check_indexes(H=H, c=c)
        order = row_order if index_of(c) else None
    c = as_target(c, "c", len(h), "H")
    return h if row_order is None else h[row_order], c if order is None else c[order], names


def _order_of_rows(value: ArrayLike, names: Names) -> list[int] | None:
    rows = index_of(value)
    given = None if rows is None else names_in(rows.index)
    if names is None or given is None or len(given) != len(names) or set(given) != set(names):
        return None
    return match_names(names, given, "the index")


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
