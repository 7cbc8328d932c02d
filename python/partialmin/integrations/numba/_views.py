"""Numba's arrays as the C API's ``pm_array``.

C takes aligned memory, strides that count elements, and contiguous outputs. Numba's types do not
say whether an array is so: a field of a packed record array looks like any other. So each is tested
as the call is made, and one that does not suit is lent to C as a copy.
"""

import math
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils

WORD, POINTER = ir.IntType(64), cgutils.voidptr_t
DTYPES = {types.float32: 0, types.float64: 1, types.int32: 2, types.int64: 3}
DTYPES |= {types.uint8: 4, types.boolean: 4}


class View(NamedTuple):
    """A matrix, or a vector as one column. All but the dtype are LLVM values."""

    dtype: Any
    data: Any
    rows: Any
    columns: Any
    row_stride: Any  # In bytes.
    column_stride: Any


class _Loan(NamedTuple):
    given: View
    lent: View
    is_copy: Any
    is_output: bool


class Frame:
    """Generates what surrounds one call of C."""

    def __init__(self, context: Any, builder: Any) -> None:
        self.context, self.builder = context, builder
        self.answer: Any = None  # The address of the double that the call returns.
        self._loans: list[_Loan] = []

    def cast(self, value: Any, kind: Any, wanted: Any) -> Any:
        return self.context.cast(self.builder, value, kind, wanted)

    def pointer_to(self, fields: list[Any]) -> Any:
        structure = cgutils.make_anonymous_struct(self.builder, fields)
        return self.builder.bitcast(cgutils.alloca_once_value(self.builder, structure), POINTER)

    def size_of(self, dtype: Any) -> Any:
        return WORD(self.context.get_abi_sizeof(self.context.get_data_type(dtype)))

    def describe(self, view: View) -> Any:
        """A ``pm_array*`` for a view that suits C."""
        size = self.size_of(view.dtype)
        strides = [self.builder.sdiv(step, size) for step in (view.row_stride, view.column_stride)]
        shape = [view.rows, view.columns]
        return self.pointer_to([view.data, WORD(DTYPES[view.dtype]), *shape, *strides])

    def lend(self, given: View, *, contiguous: bool, is_output: bool = False) -> Any:
        """A ``pm_array*`` for any view. It is valid until `settle`."""
        builder, size = self.builder, self.size_of(given.dtype)
        is_copy = builder.not_(self._is_aligned(given))
        if contiguous:
            is_copy = builder.or_(is_copy, builder.not_(self._is_contiguous(given)))
        width, data = builder.mul(given.columns, size), cgutils.alloca_once(builder, POINTER)
        builder.store(given.data, data)
        with cgutils.if_unlikely(builder, is_copy):
            builder.store(self.context.nrt.allocate(builder, builder.mul(given.rows, width)), data)
            if not is_output:
                copy = given._replace(data=builder.load(data), row_stride=width, column_stride=size)
                self._copy(given, copy)
        lent = given._replace(
            data=builder.load(data),
            row_stride=builder.select(is_copy, width, given.row_stride),
            column_stride=builder.select(is_copy, size, given.column_stride),
        )
        self._loans.append(_Loan(given, lent, is_copy, is_output))
        return self.describe(lent)

    def settle(self, has_answered: Any) -> None:
        """Frees the copies, once those of outputs are delivered."""
        for given, lent, is_copy, is_output in self._loans:
            with cgutils.if_unlikely(self.builder, is_copy):
                if is_output:
                    with self.builder.if_then(has_answered):
                        self._copy(lent, given)
                self.context.nrt.free(self.builder, lent.data)

    def spoil(self) -> None:
        """Fills the outputs and the answer with NaN."""
        for given in (loan.given for loan in self._loans if loan.is_output):
            nan = self.context.get_constant(given.dtype, math.nan)
            self._copy(view_of_number(self, given.dtype, nan), given)
        if self.answer is not None:
            self.builder.store(ir.DoubleType()(math.nan), self.answer)

    def _is_aligned(self, view: View) -> Any:
        builder = self.builder
        bits = builder.or_(view.row_stride, view.column_stride)
        bits = builder.or_(bits, builder.ptrtoint(view.data, WORD))
        return builder.icmp_unsigned("==", builder.urem(bits, self.size_of(view.dtype)), WORD(0))

    def _is_contiguous(self, view: View) -> Any:
        builder, size = self.builder, self.size_of(view.dtype)

        def steps_by(count: Any, stride: Any, wanted: Any) -> Any:
            is_single = builder.icmp_signed("<=", count, WORD(1))
            return builder.or_(is_single, builder.icmp_signed("==", stride, wanted))

        def is_dense(inner: tuple[Any, Any], outer: tuple[Any, Any]) -> Any:
            whole = builder.mul(inner[0], size)
            return builder.and_(steps_by(*inner, size), steps_by(*outer, whole))

        rows, columns = (view.rows, view.row_stride), (view.columns, view.column_stride)
        return builder.or_(is_dense(columns, rows), is_dense(rows, columns))

    def _copy(self, source: View, target: View) -> None:
        copy = _copier(self.builder.module, self.size_of(target.dtype).constant)
        places = [(view.data, view.row_stride, view.column_stride) for view in (source, target)]
        self.builder.call(copy, [target.rows, target.columns, *places[0], *places[1]])


def _copier(module: Any, size: int) -> Any:
    """A function of the shape, and then the data and strides of a source and of a target."""
    signature = ir.FunctionType(ir.VoidType(), [WORD, WORD, *[POINTER, WORD, WORD] * 2])
    function = cgutils.get_or_insert_function(module, signature, f"partialmin_copy_{size}")
    if not function.is_declaration:
        return function
    function.linkage = "internal"
    function.attributes.add("noinline")
    builder = ir.IRBuilder(function.append_basic_block())
    with cgutils.loop_nest(builder, function.args[:2], WORD) as (row, column):

        def entry(data: Any, row_stride: Any, column_stride: Any) -> Any:
            offset = builder.add(builder.mul(row, row_stride), builder.mul(column, column_stride))
            return builder.bitcast(builder.gep(data, [offset]), ir.IntType(8 * size).as_pointer())

        value = builder.load(entry(*function.args[2:5]), align=1)
        builder.store(value, entry(*function.args[5:]), align=1)
    builder.ret_void()
    return function


def view_of(frame: Frame, kind: Any, value: Any) -> View:
    builder = frame.builder
    array = frame.context.make_array(kind)(frame.context, builder, value)
    shape = [*cgutils.unpack_tuple(builder, array.shape), WORD(1)]
    strides = [*cgutils.unpack_tuple(builder, array.strides), frame.size_of(kind.dtype)]
    return View(kind.dtype, builder.bitcast(array.data, POINTER), *shape[:2], *strides[:2])


def view_of_number(frame: Frame, dtype: Any, number: Any) -> View:
    """One entry, with strides of 0."""
    return View(dtype, frame.pointer_to([number]), WORD(1), WORD(1), WORD(0), WORD(0))
