"""The solvers' options in compiled code, as the fields of a ``pm_sized_options``."""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.core.imputils import lower_constant
from numba.extending import (
    NativeValue,
    box,
    make_attribute_wrapper,
    models,
    overload,
    register_jitable,
    register_model,
    typeof_impl,
    unbox,
)
from scipy.optimize import LinearConstraint

from ..._inputs._constraints import read_constraints
from ._parameters import Input, Integer, Real, RealOrNull, Reals, Strengths, is_absent

OPTIONS = (
    Integer("size"),
    # To the C API, no lower bound means 0, but to Python it means -inf.
    Reals("lower", optional=True, otherwise=-np.inf),
    Reals("upper", optional=True),
    Input("x0", optional=True),
    RealOrNull("total", optional=True),
    Real("the l2 that is not per variable"),
    Integer("maxiter", optional=True),
    Strengths("l1"),
    Strengths("l2"),
    Input("penalty", optional=True),
    Input("the matrix of constraints", optional=True),
    Reals("the lb of constraints", optional=True),
    Reals("the ub of constraints", optional=True),
)
_SIZE = 8 * len(OPTIONS)
_VECTOR = types.Array(types.float64, 1, "C")
_FIELDS = {"A": types.Array(types.float64, 2, "C"), "lb": _VECTOR, "ub": _VECTOR}
_TRIPLE = types.Tuple(list(_FIELDS.values()))


@register_jitable
def sized_options(
    lower: Any,
    upper: Any,
    total: Any,
    constraints: Any,
    l1: Any,
    l2: Any,
    penalty: Any,
    x0: Any,
    maxiter: Any,
) -> Any:
    rows, lb, ub = _as_triple(constraints)
    return (_SIZE, lower, upper, x0, total, 0.0, maxiter, l1, l2, penalty, rows, lb, ub)


def _as_triple(constraints: Any) -> Any:
    raise NotImplementedError("only compiled code calls this")


@overload(_as_triple, strict=False)
def _choose_as_triple(constraints: Any) -> Any:
    if is_absent(constraints):
        return lambda constraints: (None, None, None)
    if isinstance(constraints, ConstraintType):
        return lambda constraints: (constraints.A, constraints.lb, constraints.ub)
    is_triple = isinstance(constraints, types.BaseTuple) and len(constraints) == 3
    if is_triple and isinstance(constraints[0], types.Array):
        return lambda constraints: constraints
    raise TypingError(
        "constraints must be one LinearConstraint or one tuple (A, lb, ub) in compiled code, "
        f"so stack their rows; got {constraints}"
    )


class ConstraintType(types.Type):
    """A copy of a LinearConstraint's arrays."""

    def __init__(self) -> None:
        super().__init__("partialmin.LinearConstraint")


@register_model(ConstraintType)
class _Model(models.StructModel):
    def __init__(self, manager: Any, kind: ConstraintType) -> None:
        super().__init__(manager, kind, list(_FIELDS.items()))


def _arrays_of(constraint: Any) -> tuple[Any, ...]:
    size = constraint.A.shape[1]
    rows = read_constraints(constraint, size, None)
    return (np.zeros((0, size)), np.zeros(0), np.zeros(0)) if rows is None else tuple(rows)


def _of_triple(context: Any, builder: Any, kind: ConstraintType, triple: Any) -> Any:
    constraint = cgutils.create_struct_proxy(kind)(context, builder)
    for name, value in zip(_FIELDS, cgutils.unpack_tuple(builder, triple), strict=True):
        setattr(constraint, name, value)
    return constraint._getvalue()


def _call_python(c: Any, function: Any, arguments: list[Any]) -> Any:
    callee = c.pyapi.unserialize(c.pyapi.serialize_object(function))
    result = c.pyapi.call_function_objargs(callee, arguments)
    c.pyapi.decref(callee)
    return result


@unbox(ConstraintType)
def _unbox(kind: ConstraintType, value: Any, c: Any) -> Any:
    arrays = _call_python(c, _arrays_of, [value])
    slot = cgutils.alloca_once_value(c.builder, c.context.get_constant_null(kind))
    has_failed = cgutils.alloca_once_value(c.builder, cgutils.true_bit)
    with c.builder.if_then(cgutils.is_not_null(c.builder, arrays)):
        triple = c.unbox(_TRIPLE, arrays)  # Each array holds its own reference.
        c.builder.store(_of_triple(c.context, c.builder, kind, triple.value), slot)
        c.builder.store(triple.is_error, has_failed)
        c.pyapi.decref(arrays)
    return NativeValue(c.builder.load(slot), is_error=c.builder.load(has_failed))


@box(ConstraintType)
def _box(kind: ConstraintType, value: Any, c: Any) -> Any:
    fields = cgutils.create_struct_proxy(kind)(c.context, c.builder, value=value)
    arrays = [c.box(of, getattr(fields, name)) for name, of in _FIELDS.items()]
    constraint = _call_python(c, LinearConstraint, arrays)
    for array in arrays:
        c.pyapi.decref(array)
    return constraint


@lower_constant(ConstraintType)
def _lower_global(context: Any, builder: Any, kind: ConstraintType, value: Any) -> Any:
    triple = context.get_constant_generic(builder, _TRIPLE, _arrays_of(value))
    return _of_triple(context, builder, kind, triple)


@overload(LinearConstraint, strict=False)
def _construct(A: Any, lb: Any = -np.inf, ub: Any = np.inf) -> Any:
    return lambda A, lb=-np.inf, ub=np.inf: (A, lb, ub)


_CONSTRAINT = ConstraintType()
typeof_impl.register(LinearConstraint)(lambda *_: _CONSTRAINT)
for _name in _FIELDS:
    make_attribute_wrapper(ConstraintType, _name, _name)
