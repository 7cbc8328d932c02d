"""Several Dask collections as one list of partitions, and work on those."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from importlib import import_module
from itertools import accumulate, pairwise
from typing import Any

import dask
import dask.array
import numpy as np

from ..._base._types import Names
from ..._groups._groups import Groups, as_groups
from ..._inputs import _frames
from ..._inputs._arrays import as_numbers
from ..._inputs._indexes import check_indexes

# How many summaries one task holds at a time.
_FAN_IN = 4

_OPTIONAL = ("weights", "exposure", "clusters")


def is_frame(value: Any) -> bool:
    return dask.is_dask_collection(value) and hasattr(value, "divisions")


def _is_lazy(value: Any) -> bool:
    return is_frame(value) or isinstance(value, dask.array.Array)


def _pack(*pieces: Any) -> tuple[Any, ...]:
    return pieces


def _check_rows(shape: tuple[int, ...], name: str, first: Any, first_name: str) -> None:
    if len(shape) not in (1, 2):
        raise ValueError(f"{name} must be 1-D or 2-D, got shape {shape}")
    is_known = not is_frame(first) and not np.isnan(first.shape[0] + shape[0])
    if is_known and shape[0] != first.shape[0]:
        raise ValueError(f"{name} has {shape[0]} rows, but {first_name} has {first.shape[0]}")


def _cut(value: Any, rows: Any, name: str, first: Any, first_name: str) -> list[Any]:
    """The delayed pieces of `rows`, which were read from the argument `value` in memory."""
    _check_rows(rows.shape, name, first, first_name)
    if hasattr(value, "iloc"):  # The pieces keep its index, which a Dask series must agree with.
        rows = _frames.like(value, rows).iloc
    bounds = pairwise(accumulate(first.chunks[0], initial=0))
    return [dask.delayed(rows[start:stop], traverse=False) for start, stop in bounds]


def _align(value: Any, name: str, first: Any, first_name: str) -> Any:
    if is_frame(value):
        if is_frame(first) and first.known_divisions and value.known_divisions:
            same = value.divisions == first.divisions
            value = value if same else value.repartition(divisions=first.divisions, force=True)
    else:
        _check_rows(value.shape, name, first, first_name)
        chunks: dict[int, Any] = {1: -1} if value.ndim == 2 and value.numblocks[1] > 1 else {}
        if not is_frame(first) and not np.isnan(first.shape[0] + value.shape[0]):
            chunks[0] = first.chunks[0]
        value = value.rechunk(chunks) if chunks else value
    count, wanted = (of.npartitions if is_frame(of) else of.numblocks[0] for of in (value, first))
    if count != wanted:
        raise ValueError(
            f"{name} has {count} partitions, but {first_name} has {wanted}; repartition it"
        )
    return value


def _come_from_one_frame(values: Sequence[Any]) -> bool:
    """Dask's optimiser merges the partitions of a read, and keeps only such frames in step."""
    if not all(map(is_frame, values)):
        return False
    from dask.dataframe.dask_expr._expr import are_co_aligned

    return bool(are_co_aligned(*(value.expr for value in values)))


def _delayed_pieces(value: Any) -> Any:
    """One for each partition that the user sees."""
    if is_frame(value):
        narrow = value.simplify()  # It reads only the columns needed, but may skip whole files.
        value = narrow if narrow.npartitions == value.npartitions else value
    return np.ravel(value.to_delayed(optimize_graph=False))


class Partitions:
    """The arguments that have a row each, of which the first sets the partitions."""

    def __init__(self, **arguments: Any) -> None:
        given = {name: value for name, value in arguments.items() if value is not None}
        if missing := [name for name in arguments if name not in (*given, *_OPTIONAL)]:
            raise TypeError(f"{missing[0]} must be a Dask array, series or frame, got None")
        first_name, first = next(iter(arguments.items()))
        if not _is_lazy(first):
            raise TypeError(
                f"{first_name} must be a Dask array or frame, got {type(first).__name__}; "
                "data in memory goes to partialmin's own function"
            )
        self._lazy = {
            name: _align(value, name, first, first_name)
            for name, value in given.items()
            if _is_lazy(value)
        }
        self.first = self._lazy[first_name]  # With its columns in one chunk.
        # Labels in memory are read once and as a whole, and the partitions get their codes.
        self.coded: Groups | None = None
        self._in_memory = self._read_in_memory(given, first_name)
        self._given = (*self._lazy, *self._in_memory)
        self.share_a_frame = _come_from_one_frame(list(self._lazy.values()))

    def _read_in_memory(self, given: dict[str, Any], first_name: str) -> dict[str, list[Any]]:
        check_indexes(**given)
        pieces = {}
        for name in (name for name in given if name not in self._lazy):
            if is_frame(self.first) or np.isnan(self.first.shape[0]):
                raise TypeError(f"{name} must be a Dask array, series or frame, as {first_name} is")
            if name == "groups":
                self.coded = as_groups(given[name])
                rows = self.coded.codes
            elif name == "clusters":
                rows = as_groups(given[name], name).codes
            else:
                rows = as_numbers(given[name], name)
            pieces[name] = _cut(given[name], rows, name, self.first, first_name)
        return pieces

    @cached_property
    def _parts(self) -> list[Any]:
        """Each is a delayed tuple of the pieces of the arguments that were given."""
        first, *others = self._lazy.values()
        if self.share_a_frame:
            # As one expression, the frames share their reads, and only of the columns needed.
            packed = first.map_partitions(
                _pack, *others, meta=(None, object), enforce_metadata=False
            )
            return list(packed.to_delayed())
        pieces = [*map(_delayed_pieces, [first, *others]), *self._in_memory.values()]
        return [dask.delayed(_pack)(*part) for part in zip(*pieces, strict=True)]

    @property
    def width(self) -> int:
        return 1 if self.first.ndim == 1 else len(self.names or range(self.first.shape[1]))

    @property
    def names(self) -> Names:
        return tuple(self.first.columns) if is_frame(self.first) and self.first.ndim == 2 else None

    def apply(self, at: int, function: Callable[..., Any], *arguments: Any) -> Any:
        """A delayed ``function(*arguments, **pieces)`` for one partition."""
        return dask.delayed(_run)(function, at, self._given, self._parts[at], *arguments)

    def map(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        return [self.apply(at, function, *arguments) for at in range(len(self._parts))]

    def map_in_frame(self, function: Callable[..., Any], meta: Any, *scalars: Any) -> Any:
        """As `map`, for arguments that `share_a_frame`, with a result that shares it too.

        Dask then pairs the result's rows with the frame's by position. It pairs unrelated frames
        by index, which goes wrong where the index repeats, as it does across Parquet files.
        """
        first, *others = self._lazy.values()
        task = partial(_run_in_frame, function, self._given)
        return first.map_partitions(task, *others, *scalars, meta=meta, enforce_metadata=False)

    def reduce_in_frame(self, combine: Callable[..., Any], function: Callable[..., Any]) -> Any:
        """As `in_a_tree` of `map`, as a scalar for `map_in_frame`, which then shares its reads."""
        return self.map_in_frame(function, (None, object)).reduction(
            _in_a_cell,
            combine=lambda cells: _in_a_cell(combine(*cells[0])),
            aggregate=lambda cells: combine(*cells[0]),
            meta=np.float64(0),
            split_every=_FAN_IN,
        )


def _in_a_cell(value: Any) -> Any:
    """A frame of one entry, since Dask's reductions concatenate what they are given."""
    return import_module("pandas").DataFrame(np.fromiter([value], object), dtype=object)


def _run_in_frame(
    function: Callable[..., Any], given: Sequence[str], *arguments: Any, partition_info: Any = None
) -> Any:
    pieces, scalars = arguments[: len(given)], arguments[len(given) :]
    return _run(function, partition_info["number"], given, pieces, *scalars)


def _run(
    function: Callable[..., Any], at: int, given: Sequence[str], pieces: Any, *arguments: Any
) -> Any:
    try:
        return function(*arguments, **dict(zip(given, pieces, strict=True)))
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"in partition {at}: {error}") from None


def in_a_tree(combine: Callable[..., Any], parts: list[Any]) -> Any:
    """The order is fixed, so the answer does not depend on which worker did what."""
    while len(parts) > 1:
        starts = range(0, len(parts), _FAN_IN)
        parts = [dask.delayed(combine)(*parts[first : first + _FAN_IN]) for first in starts]
    return parts[0]
