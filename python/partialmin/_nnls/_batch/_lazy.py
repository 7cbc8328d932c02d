"""A batch whose targets are a Dask array. Each of its blocks is solved by one task."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..._base._exchange import fields_of
from ..._base._types import Array
from ..._results._batch import BatchResult, warn_of_unsolved
from ._arguments import Batch, as_unconverted
from ._blocks import solve_in_blocks


def solve_lazily(batch: Batch) -> BatchResult:
    """The fields of the result are Dask arrays, cut from one that holds them side by side."""
    import dask.array

    axes = tuple(f"problems {axis}" for axis in range(len(batch.shape)))
    cuts_of = dict(zip(axes, batch.own["B"].chunks, strict=False))
    arguments: list[Any] = []
    for name, given in batch.own.items():
        n_inner = len(batch.part_shape(name))
        outer = axes[len(axes) + n_inner - given.ndim :]
        # Each argument is cut as the targets are, along the axes on which it is not repeated.
        lengths = zip(outer, given.shape, strict=False)
        cuts = [1 if length == 1 else cuts_of[axis] for axis, length in lengths]
        chunks = dict(enumerate([*cuts, *[-1] * n_inner]))
        if name == "B":
            chunks = {len(axes): -1}
        inner = tuple(f"{name} {axis}" for axis in range(n_inner))
        arguments += [dask.array.asarray(given).rechunk(chunks), outer + inner]

    places = _place_fields(batch.size, batch.n_constraints)
    packed = dask.array.blockwise(
        _BlockSolver(replace(batch, own={}), tuple(batch.own)),
        (*axes, "fields"),
        *arguments,
        new_axes={"fields": places["multipliers"].stop},
        concatenate=True,
        align_arrays=False,
        token="nnls_batch",
        meta=np.empty((0,) * (len(axes) + 1)),
    )
    types = fields_of(BatchResult._allocate((0,), 0, 0))
    return BatchResult(
        **{name: packed[..., at].astype(types[name].dtype) for name, at in places.items()}
    )


def _place_fields(size: int, n_constraints: int) -> dict[str, Any]:
    """Where each field is along the last axis of the packed answers."""
    places: dict[str, Any] = {"rnorm": 0, "status": 1, "iterations": 2, "kkt": 3}
    start = len(places)
    for name, length in {"x": size, "dual": size, "multipliers": n_constraints}.items():
        places[name] = slice(start, start + length)
        start += length
    return places


class _BlockSolver:
    """The task. Dask does not look into it, as it would into a dataclass."""

    def __init__(self, shared: Batch, names: tuple[str, ...]) -> None:
        self.shared, self.names = shared, names

    def __call__(self, *blocks: Array) -> Array:
        own = {name: as_unconverted(of, name) for name, of in zip(self.names, blocks, strict=True)}
        batch = replace(self.shared, own=own)
        result = solve_in_blocks(batch)
        warn_of_unsolved(result, "problems in a block")
        places = _place_fields(batch.size, batch.n_constraints)
        packed = np.empty((*batch.shape, places["multipliers"].stop))
        for name, at in places.items():
            packed[..., at] = getattr(result, name)
        return packed
