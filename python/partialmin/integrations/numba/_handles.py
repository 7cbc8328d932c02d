"""Groups, solvers and streams as arguments of compiled functions."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import (
    NativeValue,
    box,
    make_attribute_wrapper,
    models,
    register_model,
    typeof_impl,
    unbox,
)

from ... import NNLS, Groups, StreamingGroupedNNLS, use_backend
from ..._base._backend import Declined, native_extension


class HandleType(types.Type):
    """The C API's handle, the size of an answer, and the Python object that owns both."""

    def __init__(self) -> None:
        super().__init__(f"partialmin.{type(self).__name__}")


class GroupsType(HandleType):
    pass


class SolverType(HandleType):
    pass


class StreamType(HandleType):
    pass


class DatedStreamType(StreamType):
    """A stream whose span or half-life is a duration."""


class _Model(models.StructModel):
    def __init__(self, manager: Any, kind: HandleType) -> None:
        members = [("address", types.voidptr), ("size", types.int64), ("owner", types.pyobject)]
        super().__init__(
            manager, kind, [*members, ("meminfo", types.MemInfoPointer(types.voidptr))]
        )


def _open(value: Any) -> tuple[int, int]:
    if isinstance(value, Groups):
        with use_backend("native"):
            handle, size = value._partition().native, value.n_groups
    elif isinstance(value, NNLS):
        handle, size = value._handle, value.shape[1]
    elif value._time_kind == "durations":
        raise TypeError("a stream's times must be dates or numbers for it to enter compiled code")
    elif value._keys.table is None:
        handle, size = value._handle, value.n_features
    else:
        raise TypeError("a stream's labels must be integers for it to enter compiled code")
    address = native_extension().address_of(handle)
    if isinstance(address, Declined):
        raise TypeError(f"{value!r} was made on the NumPy backend, which compiled code cannot call")
    return address, size


def _unbox(kind: HandleType, value: Any, c: Any) -> Any:
    handle = cgutils.create_struct_proxy(kind)(c.context, c.builder)
    opener = c.pyapi.unserialize(c.pyapi.serialize_object(_open))
    opened = c.pyapi.call_function_objargs(opener, [value])
    c.pyapi.decref(opener)
    with c.builder.if_then(cgutils.is_not_null(c.builder, opened)):
        handle.address = c.pyapi.long_as_voidptr(c.pyapi.tuple_getitem(opened, 0))
        handle.size = c.pyapi.long_as_longlong(c.pyapi.tuple_getitem(opened, 1))
        handle.owner = value
        # This keeps the owner alive if compiled code stores the handle.
        handle.meminfo = c.pyapi.nrt_meminfo_new_from_pyobject(handle.address, value)
        c.pyapi.decref(opened)
    return NativeValue(handle._getvalue(), is_error=cgutils.is_null(c.builder, opened))


def _box(kind: HandleType, value: Any, c: Any) -> Any:
    owner = cgutils.create_struct_proxy(kind)(c.context, c.builder, value=value).owner
    c.pyapi.incref(owner)
    c.context.nrt.decref(c.builder, kind, value)
    return owner


def _register(kind: type[HandleType], size_name: str) -> HandleType:
    register_model(kind)(_Model)
    unbox(kind)(_unbox)
    box(kind)(_box)
    make_attribute_wrapper(kind, "size", size_name)
    return kind()


_GROUPS, _SOLVER = _register(GroupsType, "n_groups"), _register(SolverType, "_n_columns")
_STREAM, _DATED = _register(StreamType, "n_features"), _register(DatedStreamType, "n_features")
typeof_impl.register(Groups)(lambda *_: _GROUPS)
typeof_impl.register(NNLS)(lambda *_: _SOLVER)
typeof_impl.register(StreamingGroupedNNLS)(
    lambda stream, _: _DATED if stream._is_dated else _STREAM
)
