"""Many least-squares problems in one call."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ..._base._backend import Declined, compiled
from ..._base._public import public
from ..._base._types import Array, ArrayLike
from ..._base._warnings import warn
from ..._inputs._outputs import check_answer
from ..._results._batch import BatchResult, warn_of_unsolved
from ._arguments import Batch, as_unconverted, is_dask_array, read_batch
from ._blocks import solve_in_blocks
from ._lazy import solve_lazily


@public
def nnls_batch(
    A: ArrayLike,
    B: ArrayLike,
    *,
    lower: ArrayLike = 0.0,
    upper: ArrayLike = math.inf,
    total: ArrayLike = None,
    constraints: Any = None,
    weights: ArrayLike = None,
    l1: ArrayLike = 0.0,
    l2: ArrayLike = 0.0,
    penalty: ArrayLike = None,
    x0: ArrayLike = None,
    maxiter: int | None = None,
    out: Array | None = None,
    progress: bool = False,
) -> BatchResult:
    """Solve `nnls` for each vector along the last axis of `B`, such as each pixel of an image.

    A problem with NaN, infinity or a negative weight gets ``Status.INVALID_INPUT``, and one with no
    feasible point gets ``Status.INFEASIBLE``. Their answers are NaN, and they leave the others
    alone. One `ConvergenceWarning` counts the problems without an optimum. A fault in something
    that all of them share raises.

    Parameters
    ----------
    A : (m, k) or (..., m, k) array-like
        One matrix for all the problems, or a stack that broadcasts against them.
    B : (..., m) array-like
        Of any real dtype. It is read in blocks, so a memory map is never converted whole. If it is
        a Dask array and there is no `out`, the fields of the result are lazy Dask arrays.
        Named columns are matched with the index of `A`, as are those of `weights`.
    lower, upper, l1, l2
        As in `nnls`. They broadcast against `x`, which has shape (..., k).
    total : float or (...) array-like, optional
    weights : array-like, optional
        It broadcasts against `B`.
    constraints, penalty, maxiter
        As in `nnls`, and the same for all the problems.
    x0 : array-like, optional
        It broadcasts against `x`. A row with NaN, as in the answer to an invalid problem, means a
        cold start.
    out : (..., k) float64 array, optional
        Receives `x`. It may be a memory map, or `x0`.
    progress : bool
        Show a bar. It needs tqdm.

    Examples
    --------
    >>> pm.nnls_batch(np.eye(2), [[3, -4], [-1, 2]]).x
    array([[3., 0.],
           [0., 2.]])
    """
    options: dict[str, Any] = {
        "lower": lower,
        "upper": upper,
        "total": total,
        "constraints": constraints,
    }
    options |= {"l1": l1, "l2": l2, "penalty": penalty}
    if weights is None and x0 is None and maxiter is None and out is None and not progress:
        outcome = compiled().nnls_batch(A, B, None, {}, **options)
        if not isinstance(outcome, Declined):
            warn_of_unsolved(outcome)
            return outcome

    batch = read_batch(A, B, weights, x0, maxiter=maxiter, **options)
    if out is not None:
        batch = _make_way_for(out, batch, is_start=x0 is out)
    elif is_dask_array(B):
        if progress:
            warn("a lazy result has no progress; use dask.diagnostics.ProgressBar", UserWarning)
        return solve_lazily(batch)
    result = solve_in_blocks(batch, out, progress)
    warn_of_unsolved(result)
    return result


def _make_way_for(out: Array, batch: Batch, *, is_start: bool) -> Batch:
    """Check `out`. A block's answers may overwrite its own start, but nothing read later."""
    own = {name: as_unconverted(array, name) for name, array in batch.own.items()}
    others = {name: array for name, array in (batch.shared | own).items() if name != "x0"}
    check_answer(out, (*own["B"].shape[:-1], batch.size), **others)
    if "x0" in own and not is_start and np.may_share_memory(own["x0"], out):
        own["x0"] = own["x0"].copy()
    return replace(batch, own=own)
