"""Many least-squares problems in one call."""

import math
from dataclasses import replace

import numpy as np

from .._base._public import public
from .._base._types import Array, ArrayLike, Names
from .._base._warnings import ConvergenceWarning, warn
from .._inputs import _frames
from .._inputs._arrays import as_floats, as_numbers, check_finite, check_weights
from .._inputs._indexes import check_indexes, index_of
from .._inputs._names import is_default, names_in, order_by_name, series_names
from .._inputs._options import read_options
from .._inputs._outputs import check_answer, deliver, direct
from .._results._solutions import BatchResult
from .._results._status import Status
from ..reference._door import answer


@public
def nnls_batch(
    A: ArrayLike,
    B: ArrayLike,
    *,
    lower: ArrayLike = 0.0,
    upper: ArrayLike = math.inf,
    total: float | None = None,
    weights: ArrayLike = None,
    l2: float = 0.0,
    x0: ArrayLike = None,
    maxiter: int | None = None,
    out: Array | None = None,
) -> BatchResult:
    """Solve `nnls` for each row of `B`, several problems to a vector and on several threads.

    A problem with NaN, infinity or a negative weight gets ``Status.INVALID_INPUT`` and an answer of
    NaN, and leaves the others alone. One `ConvergenceWarning` counts the problems without an
    optimum. A fault in something that all of them share raises.

    Parameters
    ----------
    A : (m, k) or (r, m, k) array-like
        One matrix for all the problems, or one for each.
    B : (r, m) array-like
        Named columns are matched with the index of `A`, as are those of `weights`.
    lower, upper, total, l2, maxiter
        As in `nnls`, and the same for all the problems.
    weights : (m,) or (r, m) array-like, optional
    x0 : (k,) or (r, k) array-like, optional
        A row with NaN, as in the answer to an invalid problem, means a cold start.
    out : (r, k) float64 array, optional
        Receives `x`.

    Examples
    --------
    >>> pm.nnls_batch(np.eye(2), [[3, -4], [-1, 2]]).x
    array([[3., 0.],
           [0., 2.]])
    """
    a, targets = as_floats(A, "A", (2, 3)), as_floats(B, "B", (2,))
    names, (rows, size), count = _frames.column_names(A), a.shape[-2:], len(targets)
    if targets.shape[1] != rows or a.shape[:-2] not in ((), (count,)):
        raise ValueError(
            f"B must have a row for each problem, shape ({len(a) if a.ndim == 3 else 'r'}, {rows}) "
            f"for A of shape {a.shape}, got shape {targets.shape}"
        )
    options = read_options(
        size, names, lower=lower, upper=upper, total=total, l2=l2, maxiter=maxiter
    )
    channels = _name_channels(A, B, weights)
    targets = _in_order(targets, B, "B", channels, "the index of A")
    by_problem = {"B": B, "weights": weights, "x0": x0}
    check_indexes(**{name: of for name, of in by_problem.items() if getattr(of, "ndim", 0) == 2})
    weights = _per_problem(weights, "weights", count, rows, channels, "the channels")
    starts = _per_problem(x0, "x0", count, size, names, "the columns of A")
    if starts is not None and out is not None and np.may_share_memory(starts, out):
        starts = starts.copy()
    check_answer(out, (count, size), A=a, B=targets, weights=weights)
    if a.ndim == 2:
        check_finite(a, "A", names)
    if weights is not None and weights.ndim == 1:
        check_weights(weights, "weights")

    writable = direct(out, None, a, targets, weights)
    writable = writable if writable is not None and writable.flags.c_contiguous else None
    result = answer(
        lambda backend: backend.nnls_batch(a, targets, weights, starts, writable, **options),
        entries=targets.size * size,
    )
    if out is not None:
        result = replace(result, x=deliver(result.x, out, out.dtype))
    if result.status.any():
        first = int(np.argmax(result.status != Status.OPTIMAL))
        message = (
            f"nnls_batch found no optimum for {np.count_nonzero(result.status)} of {count} "
            f"problems; the first is problem {first}, with {Status(result.status[first])}"
        )
        warn(message, ConvergenceWarning)
    return result


def _per_problem(
    value: ArrayLike, name: str, count: int, size: int, names: Names, what: str
) -> Array | None:
    if value is None:
        return None
    array = as_numbers(value, name)
    if array.shape not in ((size,), (count, size)):
        raise ValueError(
            f"{name} must have shape ({size},) or ({count}, {size}), got shape {array.shape}"
        )
    return _in_order(array, value, name, names, what)


def _names_along_a_row(value: ArrayLike) -> Names:
    if isinstance(value, list | tuple):
        return series_names(value[0]) if value else None
    if (rows := index_of(value)) is not None:
        return names_in(value.columns if value.ndim == 2 else rows.index)
    return _frames.column_names(value)


def _name_channels(A: ArrayLike, B: ArrayLike, weights: ArrayLike) -> Names:
    """The names of the rows of `A`, or failing those, of the columns of `B`."""
    rows = index_of(A)
    if rows is None or not is_default(rows.index):
        return _names_along_a_row(B) if rows is None else tuple(rows.index)
    # The default index names nothing, unless another argument has the same numbers out of order.
    named = _names_along_a_row(B) or _names_along_a_row(weights)
    return tuple(rows.index) if named and set(named) == set(rows.index) else _names_along_a_row(B)


def _in_order(array: Array, value: ArrayLike, name: str, names: Names, what: str) -> Array:
    """`array` holds `value`. Its last axis is put in the order of the names."""
    if isinstance(value, list | tuple) and array.ndim == 2 and any(map(series_names, value)):
        pairs = zip(array, value, strict=True)
        return np.array([_in_order(row, given, name, names, what) for row, given in pairs])
    return array[..., order_by_name(names, _names_along_a_row(value), name, what)]
