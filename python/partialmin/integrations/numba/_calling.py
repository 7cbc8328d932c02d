"""Calls of the C API from compiled code."""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.extending import intrinsic, overload, overload_method, register_jitable

from ..._base._backend import native_extension
from ..._base._warnings import AccuracyWarning, ConvergenceWarning
from ._handles import HandleType

_LIBRARY = ctypes.CDLL(native_extension().__file__)
_DTYPES = {types.float32: 0, types.float64: 1, types.int32: 2, types.int64: 3}
_DTYPES |= {types.uint8: 4, types.boolean: 4}
_UNBOUNDED, _INACCURATE, _OVERFLOW, _OUT_OF_MEMORY = 2, 4, 5, 7
_WORD, _POINTER = ir.IntType(64), cgutils.voidptr_t


def _call(builder: Any, name: str, result: Any, arguments: list[Any]) -> Any:
    signature = ir.FunctionType(result, [value.type for value in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _link(name: str) -> None:
    """Linking by name, and not by address, lets Numba cache the caller."""
    binding.add_symbol(name, ctypes.cast(getattr(_LIBRARY, name), ctypes.c_void_p).value)


def c_function(name: str, *, value_at: tuple[int, int] | None = None) -> Callable[..., float]:
    """A compiled function of one tuple of arguments, which raises unless the status is PM_OK.

    None becomes NULL, an array a ``pm_array*``, and a nested tuple a pointer to a structure. It
    returns the double that C left in one of those: `value_at` is the argument and the field.
    """
    _link(name)

    def attempt(_: Any, arguments: Any) -> Any:
        _check_readable(arguments)

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            lowered = _lower_each(context, builder, arguments, values[0])
            status, value = _call(builder, name, ir.IntType(32), lowered), ir.DoubleType()(0)
            if value_at is not None:
                fields = builder.bitcast(lowered[value_at[0]], ir.DoubleType().as_pointer())
                value = builder.load(builder.gep(fields, [_WORD(value_at[1])]))
            return context.make_tuple(builder, signature.return_type, [status, value])

        return types.Tuple([types.int32, types.float64])(arguments), generate

    compiled = intrinsic(attempt)

    def call(arguments: Any) -> float:
        status, value = compiled(arguments)
        if status != 0:
            _raise_error(status)
        return value  # type: ignore[no-any-return]

    function: Callable[..., float] = register_jitable(call)
    return function


def _make_last_error(_: Any) -> Any:
    def generate(context: Any, builder: Any, *_: Any) -> Any:
        # The text is ASCII and is never freed, so the string needs no owner.
        text = cgutils.create_struct_proxy(types.unicode_type)(context, builder)
        text.data = _call(builder, "pm_last_error", _POINTER, [])
        text.length = _call(builder, "strlen", _WORD, [text.data])
        text.kind, text.is_ascii = text.kind.type(1), text.is_ascii.type(1)
        text.hash = text.hash.type(-1)
        return text._getvalue()

    return types.unicode_type(), generate


_link("pm_last_error")
_last_error = intrinsic(_make_last_error)


@register_jitable
def _raise_error(status: int) -> None:
    message = _last_error()
    if status <= _UNBOUNDED:
        raise ConvergenceWarning(message)
    if status == _INACCURATE:
        raise AccuracyWarning(message)
    if status <= _OVERFLOW:
        raise ValueError(message)
    if status == _OUT_OF_MEMORY:
        raise MemoryError(message)
    raise RuntimeError(message)


def _check_readable(kind: Any) -> None:
    if isinstance(kind, types.BaseTuple):
        for member in kind:
            _check_readable(member)
    elif isinstance(kind, types.Array):
        if kind.dtype not in _DTYPES or kind.ndim not in (1, 2) or not kind.aligned:
            raise TypingError(
                "arrays must be aligned, 1-D or 2-D, and of float32, float64, int32, int64, uint8 "
                f"or bool, got {kind}"
            )
    elif not (is_absent(kind) or isinstance(kind, HandleType | types.Float | types.Integer)):
        raise TypingError(f"partialmin cannot take {kind} in compiled code")


def _lower_each(context: Any, builder: Any, kinds: Any, values: Any) -> list[Any]:
    members = cgutils.unpack_tuple(builder, values, len(kinds))
    return [_lower(context, builder, *pair) for pair in zip(kinds, members, strict=True)]


def _lower(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if is_absent(kind):
        return _POINTER(None)
    if isinstance(kind, HandleType):
        return cgutils.create_struct_proxy(kind)(context, builder, value=value).address
    if isinstance(kind, types.Number):
        wide = types.float64 if isinstance(kind, types.Float) else types.int64
        return context.cast(builder, value, kind, wide)
    if isinstance(kind, types.BaseTuple):
        fields = _lower_each(context, builder, kind, value)
    else:
        array = context.make_array(kind)(context, builder, value)
        shape = [*cgutils.unpack_tuple(builder, array.shape), _WORD(1)]
        size = _WORD(context.get_abi_sizeof(context.get_data_type(kind.dtype)))
        strides = [
            builder.sdiv(step, size) for step in cgutils.unpack_tuple(builder, array.strides)
        ]
        fields = [builder.bitcast(array.data, _POINTER), _WORD(_DTYPES[kind.dtype]), *shape[:2]]
        fields += [*strides, _WORD(1)][:2]
    structure = cgutils.make_anonymous_struct(builder, fields)
    return builder.bitcast(cgutils.alloca_once_value(builder, structure), _POINTER)


def is_absent(kind: Any) -> bool:
    return kind is None or isinstance(kind, types.NoneType | types.Omitted)


def output(out: Any, shape: Any, dtype: Any) -> Any:
    """`out`, or if that is None a new array."""
    return np.empty(shape, dtype) if out is None else out


@overload(output, strict=False)
def _output(out: Any, shape: Any, dtype: Any) -> Any:
    if is_absent(out):
        return lambda out, shape, dtype: np.empty(shape, dtype)
    if not (isinstance(out, types.Array) and out.mutable):
        raise TypingError(f"out must be a writable array, got {out}")
    return lambda out, shape, dtype: out


def pointer_to(number: Any) -> Any:
    """What becomes a ``const double*``, or NULL for None."""
    return None if number is None else (float(number),)


@overload(pointer_to, strict=False)
def _pointer_to(number: Any) -> Any:
    return (lambda number: None) if is_absent(number) else (lambda number: (np.float64(number),))


def as_vector(value: Any) -> Any:
    """A number as an array of one entry. Arrays and None stay as they are."""
    return value if value is None else np.atleast_1d(value)


@overload(as_vector, strict=False)
def _as_vector(value: Any) -> Any:
    if isinstance(value, types.Integer):
        return lambda value: np.full(1, value, np.int64)
    if isinstance(value, types.Float | float):
        return lambda value: np.full(1, value, np.float64)
    return lambda value: value


def implements(target: Any) -> Callable[[Any], Any]:
    """Makes the decorated function the compiled form of a function, or of a (type, method name)."""

    def register(function: Any) -> Any:
        choose = functools.wraps(function)(lambda *kinds, **named: function)
        if isinstance(target, tuple):
            return overload_method(*target, strict=False)(choose)
        return overload(target, strict=False)(choose)

    return register
