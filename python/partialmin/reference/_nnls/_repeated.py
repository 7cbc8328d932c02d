"""Many problems, one after another, for a prepared matrix."""

from dataclasses import dataclass, replace
from typing import Unpack

import numpy as np

from ..._base._backend import Declined
from ..._base._types import Array
from ..._inputs._options import Options
from ..._inputs._outputs import deliver
from ..._results._solutions import NNLSResult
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
