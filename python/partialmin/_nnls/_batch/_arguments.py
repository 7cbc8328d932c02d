"""Reading the arguments of a batch, without converting any that is as large as the batch."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._base._extras import if_imported
from ..._base._types import Array, ArrayLike, Names
from ..._inputs import _frames
from ..._inputs._arrays import as_array, as_floats, as_numbers, check_finite, check_weights
from ..._inputs._indexes import check_indexes, index_of
from ..._inputs._names import is_default, names_in, order_by_name, series_names
from ..._inputs._options import Options, read_options

# What stands in the shared options for one that differs by problem. These rule nothing out.
_OPEN = {"lower": -math.inf, "upper": math.inf, "total": None, "l1": 0.0, "l2": 0.0}


@dataclass(frozen=True)
class Batch:
    """The arguments by name. Those in `own` broadcast against the problems, and have any dtype."""

    rows: int
    size: int
    own: dict[str, Any]
    shared: dict[str, Array]  # Any of A, weights and x0.
    options: Options

    @property
    def shape(self) -> tuple[int, ...]:
        shape: tuple[int, ...] = self.own["B"].shape[:-1]
        return shape

    @property
    def n_constraints(self) -> int:
        rows = self.options["constraints"]
        return 0 if rows is None else len(rows.A)

    def part_shape(self, name: str) -> tuple[int, ...]:
        """The shape of one problem's part of an argument."""
        if name in ("B", "weights"):
            return (self.rows,)
        return {"A": (self.rows, self.size), "total": ()}.get(name, (self.size,))


def is_dask_array(value: object) -> bool:
    module = if_imported("dask.array")
    return module is not None and isinstance(value, module.Array)


def read_batch(
    A: ArrayLike, B: ArrayLike, weights: ArrayLike, x0: ArrayLike, **options: Any
) -> Batch:
    is_lazy = is_dask_array(B)
    a, targets = as_unconverted(A, "A", is_lazy), as_unconverted(B, "B", is_lazy)
    _check_shapes(a.shape, targets.shape)
    names, channels = _frames.column_names(A), _name_channels(A, B, weights)
    own = {"B": _in_order(targets, B, "B", channels, "the index of A")}
    batch = Batch(a.shape[-2], a.shape[-1], own=own, shared={}, options=Options())
    if a.ndim > 2:
        own["A"] = a
    else:
        batch.shared["A"] = as_floats(a, "A", (2,))
        check_finite(batch.shared["A"], "A", names)

    by_problem = {"B": B} if targets.ndim == 2 else {}
    for name, value in (
        {"weights": weights, "x0": x0} | {name: options[name] for name in _OPEN}
    ).items():
        if value is None or (name in _OPEN and np.isscalar(value)):
            continue
        array, part = as_unconverted(value, name, is_lazy), batch.part_shape(name)
        is_own = array.ndim > len(part)
        if not is_own and name in _OPEN:
            options[name] = array[0].item() if array.shape == (1,) != part else value
            continue
        _check_broadcasts(array.shape, name, batch.shape, part)
        if part:
            along = (channels, "the channels") if name == "weights" else (names, "the columns of A")
            array = _in_order(array, value, name, *along)
        if is_own:
            own[name], by_problem[name] = array, value
            options |= {name: _OPEN[name]} if name in _OPEN else {}
        else:
            batch.shared[name] = np.broadcast_to(as_numbers(array, name), part).astype(float)
    check_indexes(**by_problem)
    check_weights(batch.shared.get("weights"), "weights")
    batch.options.update(read_options(batch.size, names, **options))
    return batch


def as_unconverted(value: ArrayLike, name: str, may_be_lazy: bool = False) -> Any:
    """As `as_numbers`, but an array of real numbers stays where it lies, whatever its dtype."""
    if may_be_lazy and is_dask_array(value):
        as_numbers(value._meta, name)  # It has the dtype, and the type of the blocks.
        return value
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return as_array(value, name)
    return as_numbers(value, name)


def _check_shapes(a: tuple[int, ...], b: tuple[int, ...]) -> None:
    if len(a) < 2:
        raise ValueError(f"A must be a matrix or a stack of them, 2-D or more, got shape {a}")
    if b[-1:] != a[-2:-1] or not _broadcasts(a[:-2], b[:-1]):
        problems = ", ".join(map(str, a[:-2])) or ("r" if len(b) <= 2 else "...")
        raise ValueError(
            f"B must have a row for each problem, shape ({problems}, {a[-2]}) "
            f"for A of shape {a}, got shape {b}"
        )


def _broadcasts(shape: tuple[int, ...], to: tuple[int, ...]) -> bool:
    pairs = zip(reversed(shape), reversed(to), strict=False)
    return len(shape) <= len(to) and all(length in (1, wanted) for length, wanted in pairs)


def _check_broadcasts(
    shape: tuple[int, ...], name: str, problems: tuple[int, ...], part: tuple[int, ...]
) -> None:
    if not _broadcasts(shape, problems + part):
        raise ValueError(
            f"{name} must have shape {part} or {problems + part}, or broadcast to that, "
            f"got shape {shape}"
        )


def _names_along_a_row(value: ArrayLike) -> Names:
    if isinstance(value, list | tuple):
        return series_names(value[0]) if value else None
    if (rows := index_of(value)) is not None:
        return names_in(value.columns if value.ndim == 2 else rows.index)
    return _frames.column_names(value)


def _name_channels(A: ArrayLike, B: ArrayLike, weights: ArrayLike) -> Names:
    """The names of the rows of `A`, or failing those, of the columns of `B`."""
    rows = index_of(A)
    if rows is None or not is_default(rows.index):
        return _names_along_a_row(B) if rows is None else tuple(rows.index)
    # The default index names nothing, unless another argument has the same numbers out of order.
    named = _names_along_a_row(B) or _names_along_a_row(weights)
    return tuple(rows.index) if named and set(named) == set(rows.index) else _names_along_a_row(B)


def _in_order(array: Array, value: ArrayLike, name: str, names: Names, what: str) -> Array:
    """`array` holds `value`. Its last axis is put in the order of the names."""
    if isinstance(value, list | tuple) and array.ndim == 2 and any(map(series_names, value)):
        pairs = zip(array, value, strict=True)
        return np.array([_in_order(row, given, name, names, what) for row, given in pairs])
    order = order_by_name(names, _names_along_a_row(value), name, what)
    return array if isinstance(order, slice) else array[..., order]
