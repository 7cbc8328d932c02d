"""The solvers in compiled code. The C API checks every value."""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

import partialmin as pm

from ..._base._public import public
from ..._base._types import Array
from ._calling import c_function, implements, output
from ._handles import SolverType
from ._options import OPTIONS, sized_options
from ._parameters import (
    GROUPS,
    NULL,
    OUT,
    WEIGHTS,
    Answer,
    Handle,
    Input,
    Integer,
    Real,
)

_SOLUTION = (OUT, NULL, Answer(), Real("kkt"), Integer("iterations"))
_SOLVER = Handle("solver", kind=SolverType)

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
