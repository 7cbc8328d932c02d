"""The solvers and the stream in compiled code. The C API checks every argument."""

import operator
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core.errors import TypingError
from numba.extending import overload, register_jitable

import partialmin as pm

from ..._base._public import public
from ..._base._types import Array
from ._calling import as_vector, c_function, implements, output, pointer_to
from ._handles import SolverType, StreamType

_nnls = c_function("pm_nnls", value_at=(4, 2))
_nnls_gram = c_function("pm_nnls_gram", value_at=(3, 2))
_grouped_nnls = c_function("pm_grouped_nnls", value_at=(5, 2))
_solve = c_function("pm_solver_solve", value_at=(2, 2))
_update = c_function("pm_stream_update")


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
    return (x, None, 0.0, 0.0, 0)


def _bound(bound: Any, otherwise: float) -> Any:
    """To the C API, no lower bound means 0, but to Python it means -inf."""
    return as_vector(otherwise if bound is None else bound)


@overload(_bound, strict=False)
def _choose_bound(bound: Any, otherwise: Any) -> Any:
    if isinstance(bound, types.NoneType):
        return lambda bound, otherwise: as_vector(otherwise)
    return lambda bound, otherwise: as_vector(bound)


@register_jitable
def _options(lower: Any, upper: Any, total: Any, l2: float, x0: Any, maxiter: int) -> Any:
    return (
        _bound(lower, -np.inf),
        _bound(upper, np.inf),
        x0,
        pointer_to(total),
        np.float64(l2),
        int(maxiter),
    )


@implements(pm.nnls)
def nnls(
    A: Any,
    b: Any,
    lower: Any = 0.0,
    upper: Any = np.inf,
    total: Any = None,
    weights: Any = None,
    l2: float = 0.0,
    x0: Any = None,
    maxiter: int = 0,
) -> Any:
    x, options = np.empty(A.shape[1]), _options(lower, upper, total, l2, x0, maxiter)
    return NNLSTuple(x, _nnls((A, b, weights, options, _solution(x), None)))


@implements(pm.nnls_gram)
def nnls_gram(
    H: Any,
    c: Any,
    lower: Any = 0.0,
    upper: Any = np.inf,
    total: Any = None,
    l2: float = 0.0,
    x0: Any = None,
    maxiter: int = 0,
) -> Any:
    x, options = np.empty(H.shape[1]), _options(lower, upper, total, l2, x0, maxiter)
    return GramTuple(x, _nnls_gram((H, c, options, _solution(x), None)))


@implements(pm.grouped_nnls)
def grouped_nnls(
    Z: Any,
    p: Any,
    groups: Any,
    weights: Any = None,
    lower: Any = 0.0,
    upper: Any = np.inf,
    l2: float = 0.0,
    x0: Any = None,
) -> Any:
    coef, intercepts = np.empty(Z.shape[1]), np.empty(groups.n_groups)
    options = _options(lower, upper, None, l2, x0, 0)
    rnorm = _grouped_nnls((Z, p, groups, weights, options, _solution(coef), intercepts, None, None))
    return GroupedTuple(coef, intercepts, rnorm * rnorm)


@implements((SolverType, "solve"))
def solve(solver: Any, b: Any, out: Any = None) -> Any:
    x = output(out, solver._n_columns, np.float64)
    return NNLSTuple(x, _solve((solver, b, _solution(x), None)))


@implements((StreamType, "update"))
def update(stream: Any, z: Any, p: float, group: int, weights: float = 1.0, out: Any = None) -> Any:
    coef = output(out, stream.n_features, np.float64)
    _update((stream, z, np.float64(p), _as_key(group), np.float64(weights), coef, None))
    return coef


def _as_key(group: Any) -> Any:
    return operator.index(group)


@overload(_as_key, strict=False)
def _choose_as_key(group: Any) -> Any:
    if not isinstance(group, types.Integer):
        raise TypingError(f"group must be an integer in compiled code, got {group}")
    return lambda group: group


def _implement_change(name: str) -> None:
    change = c_function(f"pm_stream_{name}")

    @implements((StreamType, name))
    def run(stream: Any, z: Any, p: Any, group: Any, weights: Any = None) -> None:
        block = np.atleast_2d(z)
        change((stream, block, as_vector(p), as_vector(group), as_vector(weights), None))


_implement_change("add")
_implement_change("remove")
