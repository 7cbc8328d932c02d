"""Several Dask collections as one list of partitions, and work on those."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import dask
import dask.array
import numpy as np

from ..._base._types import Names

# How many summaries one task holds at a time.
_FAN_IN = 4


def is_frame(value: Any) -> bool:
    return dask.is_dask_collection(value) and hasattr(value, "divisions")


def _pack(*pieces: Any) -> tuple[Any, ...]:
    return pieces


def _align(value: Any, name: str, first: Any, first_name: str) -> Any:
    if not (is_frame(value) or isinstance(value, dask.array.Array)):
        if is_frame(first) or np.isnan(first.shape[0]):
            raise TypeError(f"{name} must be a Dask array, series or frame, as {first_name} is")
        value = dask.array.from_array(np.asarray(value), chunks=-1)
    if is_frame(value):
        if is_frame(first) and first.known_divisions and value.known_divisions:
            same = value.divisions == first.divisions
            value = value if same else value.repartition(divisions=first.divisions, force=True)
    elif value.ndim not in (1, 2):
        raise ValueError(f"{name} must be 1-D or 2-D, got shape {value.shape}")
    else:
        chunks: dict[int, Any] = {1: -1} if value.ndim == 2 and value.numblocks[1] > 1 else {}
        if not is_frame(first) and not np.isnan(first.shape[0] + value.shape[0]):
            if value.shape[0] != first.shape[0]:
                raise ValueError(
                    f"{name} has {value.shape[0]} rows, but {first_name} has {first.shape[0]}"
                )
            chunks[0] = first.chunks[0]
        value = value.rechunk(chunks) if chunks else value
    count, wanted = (of.npartitions if is_frame(of) else of.numblocks[0] for of in (value, first))
    if count != wanted:
        raise ValueError(
            f"{name} has {count} partitions, but {first_name} has {wanted}; repartition it"
        )
    return value


class Partitions(NamedTuple):
    first: Any  # The first argument, with its columns in one chunk.
    parts: list[Any]  # Each is a delayed tuple of the pieces of the arguments that were given.
    given: tuple[str, ...]

    @classmethod
    def of(cls, **arguments: Any) -> "Partitions":
        given = {name: value for name, value in arguments.items() if value is not None}
        first_name, first = next(iter(arguments.items()))
        if not (is_frame(first) or isinstance(first, dask.array.Array)):
            raise TypeError(
                f"{first_name} must be a Dask array or frame, got {type(first).__name__}; "
                "data in memory goes to partialmin's own function"
            )
        values = [_align(value, name, first, first_name) for name, value in given.items()]
        if all(map(is_frame, values)):
            # As one expression, the frames share their reads, and only of the columns needed.
            packed = first.map_partitions(
                _pack, *values[1:], meta=(None, object), enforce_metadata=False
            )
            return cls(first, packed.to_delayed(), tuple(given))
        pieces = (np.ravel(value.to_delayed(optimize_graph=False)) for value in values)
        parts = [dask.delayed(_pack)(*part) for part in zip(*pieces, strict=True)]
        return cls(values[0], parts, tuple(given))

    @property
    def width(self) -> int:
        return 1 if self.first.ndim == 1 else len(self.names or range(self.first.shape[1]))

    @property
    def names(self) -> Names:
        return tuple(self.first.columns) if is_frame(self.first) and self.first.ndim == 2 else None

    def apply(self, at: int, function: Callable[..., Any], *arguments: Any) -> Any:
        """A delayed ``function(*arguments, **pieces)`` for one partition."""
        return dask.delayed(_run)(function, at, self.given, self.parts[at], *arguments)

    def map(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        return [self.apply(at, function, *arguments) for at in range(len(self.parts))]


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
