"""Many problems: one after another for a prepared matrix, or all in one call."""

from dataclasses import dataclass, replace
from typing import Unpack

import numpy as np

from ..._base._backend import Declined
from ..._base._exchange import fields_of
from ..._base._types import Array
from ..._inputs._options import Options
from ..._inputs._outputs import deliver
from ..._results._solutions import BatchResult, NNLSResult
from ..._results._status import Status
from ._least_squares import nnls


@dataclass
class _Solver:
    a: Array
    weights: Array | None
    options: Options


def solver_create(a: Array, weights: Array | None, **options: Unpack[Options]) -> _Solver:
    return _Solver(a, weights, options)


def solver_solve(handle: _Solver, b: Array, out: Array | None) -> NNLSResult | Declined:
    result = nnls(handle.a, b, handle.weights, **handle.options)
    if np.isfinite(result.x).all():
        handle.options["x0"] = result.x.copy()
    elif result.status is not Status.INFEASIBLE:
        return Declined.OUT_OF_RANGE
    return replace(result, x=deliver(result.x, out, result.x.dtype))


def solver_start(handle: _Solver) -> Array | None:
    return handle.options["x0"]


def nnls_batch(
    a: Array,
    targets: Array,
    weights: Array | None,
    starts: Array | None,
    out: Array | None,
    **options: Unpack[Options],
) -> BatchResult:
    count, size = len(targets), a.shape[-1]
    batch = BatchResult(
        x=np.full((count, size), np.nan),
        rnorm=np.full(count, np.nan),
        dual=np.full((count, size), np.nan),
        status=np.full(count, Status.INVALID_INPUT, np.uint8),
        iterations=np.zeros(count, np.int64),
        kkt=np.full(count, np.nan),
    )
    for at, b in enumerate(targets):
        matrix = a if a.ndim == 2 else a[at]
        w, x0 = (rows if rows is None or rows.ndim == 1 else rows[at] for rows in (weights, starts))
        usable = np.isfinite(matrix).all() and np.isfinite(b).all()
        if not usable or (w is not None and not (np.isfinite(w) & (w >= 0)).all()):
            continue
        options["x0"] = x0.astype(float) if x0 is not None and np.isfinite(x0).all() else None
        result = nnls(matrix, b, w, **options)
        if np.isfinite(result.x).all():
            for name, field in fields_of(batch).items():
                field[at] = getattr(result, name)
    return replace(batch, x=deliver(batch.x, out, batch.x.dtype))
