"""What a stream is made with: its width, what it forgets, and the solver's options."""

from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from .._base._exchange import StreamState
from .._base._scalars import as_count, as_number
from .._base._types import ArrayLike, Names
from .._inputs._constraints import names_by_row, variable_names
from .._inputs._names import order_by_name, read_per_column
from .._inputs._options import Options, read_options, store_options
from .._inputs._times import read_duration

if TYPE_CHECKING:
    from .._base._protocol import Backend


class Memory(NamedTuple):
    """How a stream forgets. At most one of the four ways is in use."""

    window: int = 0
    decay: float = 1.0
    span: float = 0
    halflife: float = 0
    is_dated: bool = False  # Whether the span or the half-life counts nanoseconds.

    def ways(self) -> list[str]:
        in_use = (self.window, self.decay < 1, self.span, self.halflife)
        return [name for name, is_used in zip(self._fields, in_use, strict=False) if is_used]

    def duration(self, length: float) -> Any:
        """A span or a half-life as the user may see it, in the coarsest unit that is exact."""
        if not (length and self.is_dated):
            return length or None
        count, unit = int(length), "ns"
        for coarser, ratio in (
            ("us", 1000),
            ("ms", 1000),
            ("s", 1000),
            ("m", 60),
            ("h", 60),
            ("D", 24),
        ):
            if count % ratio and count < 2**63:
                break
            count, unit = count // ratio, coarser
        return np.timedelta64(count, unit)  # type: ignore[call-overload]

    def describe(self) -> str:
        if self.span or self.halflife:
            return f"{self.ways()[0]} {self.duration(self.span or self.halflife)}"
        return f"window {self.window}" if self.window else f"decay {self.decay}"


def read_memory(window: int | None, decay: float, span: Any, halflife: Any) -> Memory:
    rows = 0 if window is None else as_count(window, "window", least=1, most=2**46)
    decay = as_number(decay, "decay")
    if not 0 < decay <= 1:
        raise ValueError(f"decay must be above 0 and at most 1, got {decay}")
    long, is_dated = (0, False) if span is None else read_duration(span, "span")
    half, is_dated = (0, is_dated) if halflife is None else read_duration(halflife, "halflife")
    memory = Memory(rows, decay, long, half, is_dated)
    if len(ways := memory.ways()) > 1:
        given = {"window": window, "decay": decay, "span": span, "halflife": halflife}
        values = " and ".join(repr(given[way]) for way in ways)
        raise ValueError(f"{' and '.join(ways)} exclude each other, got {values}")
    return memory


class NamedOptions(NamedTuple):
    """The options that came with names. They are held in the order of the first that did."""

    names: Names
    options: list[str]
    constraint_rows: list[int]


class Settings(NamedTuple):
    n_features: int
    memory: Memory
    options: Options
    named: NamedOptions | None  # Until the columns have names.

    def create(self, backend: "Backend", state: StreamState | None) -> Any:
        window, decay, span, halflife, _ = self.memory
        return backend.stream_create(
            self.n_features, window, decay, span, halflife, state, **self.options
        )

    def for_columns(self, names: Names) -> Self:
        """With the named options in the order of these columns."""
        if self.named is None:
            return self
        own, options, rows = self.named
        given = store_options(self.options)
        for name in options:
            given[name] = given[name][..., order_by_name(names, own, name, "the columns of z")]
        if rows:
            matrix, *limits = given["constraints"]
            matrix, order = (
                matrix.copy(),
                order_by_name(names, own, "constraints", "the columns of z"),
            )
            matrix[rows] = matrix[rows][:, order]
            given["constraints"] = (matrix, *limits)
        return self._replace(options=read_options(self.n_features, names, **given), named=None)


def read_settings(
    size: int, memory: Memory, total: float | None, constraints: Any, given: dict[str, ArrayLike]
) -> Settings:
    """`given` holds the other options."""
    found = {name: names for name, value in given.items() if (names := variable_names(value))}
    by_row = names_by_row(constraints, size)
    names = next(filter(None, [*found.values(), *by_row]), None)
    for bound in found.keys() & {"lower", "upper"}:  # Which only warn if their names differ.
        given = given | {bound: read_per_column(given[bound], bound, size, names)}
    options = read_options(size, names, total=total, constraints=constraints, **given)
    rows = [row for row, own in enumerate(by_row) if own]
    return Settings(
        size, memory, options, NamedOptions(names, list(found), rows) if names else None
    )
