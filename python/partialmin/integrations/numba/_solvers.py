"""The solvers and the stream in compiled code. The C API checks every value."""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload, register_jitable

import partialmin as pm

from ..._base._public import public
from ..._base._types import Array
from ._calling import c_function, implements, output
from ._handles import SolverType, StreamType
from ._options import OPTIONS, sized_options
from ._parameters import (
    GROUPS,
    NULL,
    OUT,
    WEIGHTS,
    Answer,
    Datum,
    Handle,
    Input,
    Integer,
    Integers,
    Real,
    Reals,
)

_SOLUTION = (OUT, NULL, Answer(), Real("kkt"), Integer("iterations"))
_SOLVER, _STREAM = Handle("solver", kind=SolverType), Handle("stream", kind=StreamType)
_KEY_RULE = "group must be below 2**63 in compiled code; pass Groups(labels).codes"

_nnls = c_function("pm_nnls_sized", Input("A"), Input("b"), WEIGHTS, OPTIONS, _SOLUTION, NULL)
_nnls_gram = c_function("pm_nnls_gram_sized", Input("H"), Input("c"), OPTIONS, _SOLUTION, NULL)
_grouped_nnls = c_function(
    "pm_grouped_nnls_sized",
    Input("Z"),
    Input("p"),
    GROUPS,
    WEIGHTS,
    OPTIONS,
    _SOLUTION,
    OUT,
    NULL,
    NULL,
)
_solve = c_function("pm_solver_solve", _SOLVER, Input("b"), _SOLUTION, NULL)
_TICK = (Input("z"), Datum("p"), Integer("group"), Datum("weights", optional=True, otherwise=1.0))
_update = c_function("pm_stream_update", _STREAM, *_TICK, OUT, NULL, refusal=_KEY_RULE)
_BLOCK = (Input("z"), Reals("p"), Integers("group"), Reals("weights", optional=True))


@public
class NNLSTuple(NamedTuple):
    x: Array
    rnorm: float


@public
class GramTuple(NamedTuple):
    x: Array
    objective: float


@public
class GroupedTuple(NamedTuple):
    coef: Array
    intercepts: Array
    rss: float


@register_jitable
def _solution(x: Array) -> Any:
    return (x, None, None, 0.0, 0)


@implements(pm.nnls)
def nnls(
    A: Any,
    b: Any,
    lower: Any = 0.0,
    upper: Any = np.inf,
    total: Any = None,
    weights: Any = None,
    l2: Any = 0.0,
    x0: Any = None,
    maxiter: int | None = None,
    constraints: Any = None,
    l1: Any = 0.0,
    penalty: Any = None,
) -> Any:
    x = np.empty(A.shape[1])
    options = sized_options(lower, upper, total, constraints, l1, l2, penalty, x0, maxiter)
    return NNLSTuple(x, _nnls((A, b, weights, options, _solution(x), None)))


@implements(pm.nnls_gram)
def nnls_gram(
    H: Any,
    c: Any,
    lower: Any = 0.0,
    upper: Any = np.inf,
    total: Any = None,
    l2: Any = 0.0,
    x0: Any = None,
    maxiter: int | None = None,
    constraints: Any = None,
    l1: Any = 0.0,
    penalty: Any = None,
) -> Any:
    x = np.empty(H.shape[1])
    options = sized_options(lower, upper, total, constraints, l1, l2, penalty, x0, maxiter)
    return GramTuple(x, _nnls_gram((H, c, options, _solution(x), None)))


@implements(pm.grouped_nnls)
def grouped_nnls(
    Z: Any,
    p: Any,
    groups: Any,
    weights: Any = None,
    lower: Any = 0.0,
    upper: Any = np.inf,
    l2: Any = 0.0,
    x0: Any = None,
    total: Any = None,
    constraints: Any = None,
    l1: Any = 0.0,
    penalty: Any = None,
) -> Any:
    coef, intercepts = np.empty(Z.shape[1]), np.empty(groups.n_groups)
    options = sized_options(lower, upper, total, constraints, l1, l2, penalty, x0, None)
    rnorm = _grouped_nnls((Z, p, groups, weights, options, _solution(coef), intercepts, None, None))
    return GroupedTuple(coef, intercepts, rnorm * rnorm)


@implements((SolverType, "solve"))
def solve(solver: Any, b: Any, out: Any = None) -> Any:
    x = output(out, solver._n_columns, np.float64)
    return NNLSTuple(x, _solve((solver, b, _solution(x), None)))


@implements((StreamType, "update"))
def update(stream: Any, z: Any, p: float, group: int, weights: Any = None, out: Any = None) -> Any:
    coef = output(out, stream.n_features, np.float64)
    key, has_wrapped = _as_keys(group)
    _update((stream, z, p, key, weights, coef, None), has_wrapped)
    return coef


def _as_keys(group: Any) -> Any:
    """Labels in a type that C takes, and whether one was too large for it."""
    raise NotImplementedError("only compiled code calls this")


@overload(_as_keys, strict=False)
def _choose_as_keys(group: Any) -> Any:
    if group == types.uint64:
        return lambda group: (group, np.int64(group) < 0)
    dtype = group.dtype if isinstance(group, types.Array) else None
    if not isinstance(dtype, types.Integer) or dtype in (types.int32, types.int64):
        return lambda group: (group, False)
    is_unsigned = not dtype.signed

    def convert(group: Any) -> Any:
        keys = group.astype(np.int64)
        return keys, is_unsigned and keys.size > 0 and keys.min() < 0

    return convert


def _implement_change(name: str) -> None:
    change = c_function(f"pm_stream_{name}", _STREAM, *_BLOCK, NULL, refusal=_KEY_RULE)

    @implements((StreamType, name))
    def run(stream: Any, z: Any, p: Any, group: Any, weights: Any = None) -> None:
        keys, has_wrapped = _as_keys(group)
        change((stream, np.atleast_2d(z), p, keys, weights, None), has_wrapped)


_implement_change("add")
_implement_change("remove")
