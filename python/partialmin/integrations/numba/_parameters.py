"""The parameters of the C API: what each accepts from compiled code, and how it reaches C.

C cannot tell a number from a pointer, so each argument's type is checked against its parameter.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.errors import TypingError

from ._handles import GroupsType, HandleType
from ._views import DTYPES, POINTER, WORD, Frame, view_of, view_of_number


def is_absent(kind: Any) -> bool:
    return kind is None or isinstance(kind, types.NoneType | types.Omitted)


def _is_real(kind: Any) -> bool:
    return isinstance(kind, types.Float | types.Integer)


def _is_array(kind: Any) -> bool:
    return isinstance(kind, types.Array) and kind.ndim in (1, 2)


@dataclass
class Parameter(ABC):
    name: str
    optional: bool = False
    rule: ClassVar[str]

    def check(self, kind: Any) -> None:
        if not (self.optional if is_absent(kind) else self._accepts(kind)):
            raise TypingError(f"{self.name} must be {self.rule} in compiled code, got {kind}")

    def lower(self, frame: Frame, kind: Any, value: Any) -> Any:
        return self._lower_none(frame) if is_absent(kind) else self._lower(frame, kind, value)

    def _lower_none(self, frame: Frame) -> Any:
        return POINTER(None)

    @abstractmethod
    def _accepts(self, kind: Any) -> bool: ...

    @abstractmethod
    def _lower(self, frame: Frame, kind: Any, value: Any) -> Any: ...


@dataclass
class Handle(Parameter):
    kind: type[HandleType] = GroupsType
    rule = "a Groups, made in Python and passed in,"  # Any other is the owner of a method.

    def _accepts(self, kind: Any) -> bool:
        return isinstance(kind, self.kind)

    def _lower(self, frame: Frame, kind: Any, value: Any) -> Any:
        return cgutils.create_struct_proxy(kind)(frame.context, frame.builder, value=value).address


@dataclass
class Input(Parameter):
    contiguous: bool = False
    rule = "a 1-D or 2-D array of float32, float64, int32, int64, uint8 or bool"

    def _accepts(self, kind: Any) -> bool:
        return _is_array(kind) and kind.dtype in DTYPES

    def _lower(self, frame: Frame, kind: Any, value: Any) -> Any:
        return frame.lend(view_of(frame, kind, value), contiguous=self.contiguous)


class Output(Parameter):
    rule = "a writable 1-D or 2-D array of floats"

    def _accepts(self, kind: Any) -> bool:
        return _is_array(kind) and isinstance(kind.dtype, types.Float) and kind.mutable

    def _lower(self, frame: Frame, kind: Any, value: Any) -> Any:
        return frame.lend(view_of(frame, kind, value), contiguous=True, is_output=True)


@dataclass
class Real(Parameter):
    """A double. None stands for `otherwise`."""

    otherwise: float = 0.0
    rule = "one real number"

    def _accepts(self, kind: Any) -> bool:
        return _is_real(kind)

    def _lower_none(self, frame: Frame) -> Any:
        return ir.DoubleType()(self.otherwise)

    def _lower(self, frame: Frame, kind: Any, value: Any) -> Any:
        return frame.cast(value, kind, types.float64)


class Datum(Real):
    """A row's target or weight, which unlike an option may be a bool."""

    def _accepts(self, kind: Any) -> bool:
        return _is_real(kind) or isinstance(kind, types.Boolean)


class RealOrNull(Real):
    def _lower_none(self, frame: Frame) -> Any:
        return POINTER(None)

    def _lower(self, frame: Frame, kind: Any, value: Any) -> Any:
        return frame.pointer_to([super()._lower(frame, kind, value)])


@dataclass
class Reals(Input):
    """A number stands for an array of one entry, and None for `otherwise` if there is one."""

    otherwise: float | None = None
    rule = f"a number, or {Input.rule}"

    def _accepts(self, kind: Any) -> bool:
        return _is_real(kind) or isinstance(kind, types.Boolean) or super()._accepts(kind)

    def _lower_none(self, frame: Frame) -> Any:
        if self.otherwise is None:
            return POINTER(None)
        return self._lower(frame, types.float64, ir.DoubleType()(self.otherwise))

    def _lower(self, frame: Frame, kind: Any, value: Any) -> Any:
        if _is_array(kind):
            return super()._lower(frame, kind, value)
        number = frame.cast(value, kind, types.float64)
        return frame.describe(view_of_number(frame, types.float64, number))


class Strengths(Reals):
    """Those of a penalty, which unlike data may not be a bool."""

    def _accepts(self, kind: Any) -> bool:
        return not isinstance(kind, types.Boolean) and super()._accepts(kind)


class Integer(Parameter):
    """An int64. None stands for 0."""

    rule = "an integer"

    def _accepts(self, kind: Any) -> bool:
        return isinstance(kind, types.Integer)

    def _lower_none(self, frame: Frame) -> Any:
        return WORD(0)

    def _lower(self, frame: Frame, kind: Any, value: Any) -> Any:
        return frame.cast(value, kind, types.int64)


class Integers(Input):
    """An integer stands for an array of one entry."""

    rule = "an integer, or an array of integers,"

    def _accepts(self, kind: Any) -> bool:
        if _is_array(kind):
            return kind.dtype in (types.int32, types.int64)
        return isinstance(kind, types.Integer)

    def _lower(self, frame: Frame, kind: Any, value: Any) -> Any:
        if _is_array(kind):
            return super()._lower(frame, kind, value)
        number = frame.cast(value, kind, types.int64)
        return frame.describe(view_of_number(frame, types.int64, number))


class Times(Integers):
    """As `Integers`, which keep every digit, or else floats."""

    rule = "a number, or an array of numbers, for a stream without a duration"

    def _accepts(self, kind: Any) -> bool:
        dtype = kind.dtype if _is_array(kind) else kind
        return isinstance(dtype, types.Float) or super()._accepts(kind)

    def _lower(self, frame: Frame, kind: Any, value: Any) -> Any:
        if not isinstance(kind, types.Float):
            return super()._lower(frame, kind, value)
        return frame.describe(view_of_number(frame, kind, value))


class Answer(Real):
    """A double in a structure, which C sets and the call returns. Its argument is None."""

    def __init__(self) -> None:
        super().__init__("the answer", optional=True)


# A parameter, or a tuple of prototypes for a pointer to a structure.
Prototype = Parameter | tuple[Any, ...]
NULL = Input("an unused argument", optional=True)
GROUPS, WEIGHTS, OUT = Handle("groups"), Input("weights", optional=True), Output("out")


def check_each(prototypes: tuple[Prototype, ...], kinds: Any) -> None:
    for prototype, kind in zip(prototypes, kinds, strict=True):
        if isinstance(prototype, tuple):
            check_each(prototype, kind)
        else:
            prototype.check(kind)


def lower_each(frame: Frame, prototypes: tuple[Prototype, ...], kinds: Any, values: Any) -> Any:
    lowered, members = [], cgutils.unpack_tuple(frame.builder, values, len(kinds))
    for prototype, kind, value in zip(prototypes, kinds, members, strict=True):
        if not isinstance(prototype, tuple):
            lowered.append(prototype.lower(frame, kind, value))
            continue
        lowered.append(frame.pointer_to(lower_each(frame, prototype, kind, value)))
        for at, field in enumerate(prototype):
            if isinstance(field, Answer):  # Every field has eight bytes.
                fields = frame.builder.bitcast(lowered[-1], ir.DoubleType().as_pointer())
                frame.answer = frame.builder.gep(fields, [WORD(at)])
    return lowered
