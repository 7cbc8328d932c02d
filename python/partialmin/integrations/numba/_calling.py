"""Calls of the C API from compiled code."""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload, overload_method, register_jitable

from ..._base._backend import native_extension
from ._failures import (
    INACCURATE,
    INFEASIBLE,
    INVALID_INPUT,
    UNBOUNDED,
    raise_error,
    warn_if_parallel,
)
from ._parameters import Prototype, check_each, is_absent, lower_each
from ._views import POINTER, WORD, Frame

_LIBRARY = ctypes.CDLL(native_extension().__file__)
_STATUS = ir.IntType(32)


def _call(builder: Any, name: str, result: Any, arguments: list[Any]) -> Any:
    signature = ir.FunctionType(result, [value.type for value in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _link(name: str, function: Any) -> None:
    """Linking by name, and not by address, lets Numba cache the caller."""
    binding.add_symbol(name, ctypes.cast(function, ctypes.c_void_p).value)


# Code that Numba cached under an earlier release calls the solvers that take no size.
for _name in ("pm_last_error", "pm_nnls", "pm_nnls_gram", "pm_grouped_nnls"):
    _link(_name, getattr(_LIBRARY, _name))
_link("partialmin_warn_if_parallel", warn_if_parallel)


def c_function(name: str, *prototypes: Prototype, refusal: str = "") -> Callable[..., float]:
    """A compiled function of a tuple of arguments, nested as the prototypes are.

    It returns the `Answer` among them. Unless the status is PM_OK it raises, or in a parallel loop
    warns and gives NaN. If its second argument is true it fails with `refusal`, without calling C.
    """
    _link(name, getattr(_LIBRARY, name))

    def attempt(_: Any, arguments: Any, is_refused: Any) -> Any:
        check_each(prototypes, arguments)

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            frame = Frame(context, builder)
            lowered = lower_each(frame, prototypes, arguments, values[0])
            slot = cgutils.alloca_once_value(builder, _STATUS(INVALID_INPUT))
            with cgutils.if_likely(builder, builder.not_(values[1])):
                builder.store(_call(builder, name, _STATUS, lowered), slot)
            status, cause = builder.load(slot), cgutils.alloca_once(builder, POINTER)
            frame.settle(_has_answered(builder, status))
            with cgutils.if_unlikely(builder, cgutils.is_not_null(builder, status)):
                own = context.insert_const_string(builder.module, refusal)
                text = builder.select(values[1], own, _call(builder, "pm_last_error", POINTER, []))
                builder.store(text, cause)
                is_told = _call(builder, "partialmin_warn_if_parallel", ir.IntType(8), [text])
                with builder.if_then(cgutils.is_not_null(builder, is_told)):
                    frame.spoil()
                    builder.store(_STATUS(0), slot)
            answer = ir.DoubleType()(0) if frame.answer is None else builder.load(frame.answer)
            results = [builder.load(slot), builder.load(cause), answer]
            return context.make_tuple(builder, signature.return_type, results)

        result = types.Tuple([types.int32, types.voidptr, types.float64])
        return result(arguments, types.boolean), generate

    compiled = intrinsic(attempt)

    def call(arguments: Any, is_refused: bool = False) -> float:
        status, cause, answer = compiled(arguments, is_refused)
        if status != 0:
            raise_error(status, _as_string(cause))
        return answer  # type: ignore[no-any-return]

    function: Callable[..., float] = register_jitable(call)
    return function


def _has_answered(builder: Any, status: Any) -> Any:
    has_answered = builder.icmp_signed("<=", status, _STATUS(UNBOUNDED))
    for other in (INACCURATE, INFEASIBLE):
        has_answered = builder.or_(has_answered, builder.icmp_signed("==", status, _STATUS(other)))
    return has_answered


@intrinsic
def _as_string(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        # The text is ASCII and outlasts the exception's way out, so the string needs no owner.
        text = cgutils.create_struct_proxy(types.unicode_type)(context, builder)
        text.data, text.length = values[0], _call(builder, "strlen", WORD, [values[0]])
        text.kind, text.is_ascii = text.kind.type(1), text.is_ascii.type(1)
        text.hash = text.hash.type(-1)
        return text._getvalue()

    return types.unicode_type(address), generate


def output(out: Any, shape: Any, dtype: Any) -> Any:
    """`out`, or if that is None a new array. It holds floats, so that it can hold NaN."""
    return np.empty(shape, np.float32 if dtype == np.float32 else float) if out is None else out


@overload(output, strict=False)
def _output(out: Any, shape: Any, dtype: Any) -> Any:
    if not is_absent(out):
        return lambda out, shape, dtype: out
    floats = np.float32 if dtype.dtype == types.float32 else np.float64
    return lambda out, shape, dtype: np.empty(shape, floats)


def implements(target: Any) -> Callable[[Any], Any]:
    """Makes the decorated function the compiled form of a function, or of a (type, method name)."""

    def register(function: Any) -> Any:
        choose = functools.wraps(function)(lambda *kinds, **named: function)
        if isinstance(target, tuple):
            return overload_method(*target, strict=False)(choose)
        return overload(target, strict=False)(choose)

    return register
