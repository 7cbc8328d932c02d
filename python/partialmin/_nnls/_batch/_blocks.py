"""Solving a batch a block at a time, so that its arguments are never converted whole."""

import itertools
import math
from dataclasses import replace
from typing import Any

import numpy as np

from ..._base._exchange import fields_of
from ..._base._progress import steps
from ..._base._types import Array
from ..._results._batch import BatchResult
from ...reference._door import answer
from ._arguments import Batch

# A block's numbers, its answers included. As doubles they take 16 MB.
_NUMBERS_IN_A_BLOCK = 1 << 21
_STEPS_OF_A_BAR = 50
_FEWEST_IN_A_STEP = 64

_Block = tuple[slice, ...]


def solve_in_blocks(batch: Batch, out: Array | None = None, progress: bool = False) -> BatchResult:
    shape = batch.shape
    spread = {
        name: _spread(array, shape + batch.part_shape(name)) for name, array in batch.own.items()
    }
    most = _problems_in_a_block(batch)
    if progress:
        most = min(most, max(math.prod(shape) // _STEPS_OF_A_BAR, _FEWEST_IN_A_STEP))
    if math.prod(shape) <= most and out is None and not progress:
        return _solve_block(replace(batch, own=spread))

    result = BatchResult._allocate(shape, batch.size, batch.n_constraints, out)
    blocks = _cut(shape, batch.own["B"].strides, most)
    for step in steps(len(blocks), progress, "nnls_batch"):
        where: Any = (*blocks[step], ...)
        part = replace(batch, own={name: array[where] for name, array in spread.items()})
        for name, values in fields_of(_solve_block(part)).items():
            getattr(result, name)[where] = values
    return result


def _spread(array: Array, shape: tuple[int, ...]) -> Array:
    return array if array.shape == shape else np.broadcast_to(array, shape)


def _problems_in_a_block(batch: Batch) -> int:
    answers = 2 * batch.size + batch.n_constraints + 4
    copied = [
        math.prod(batch.part_shape(name))
        for name, array in batch.own.items()
        if len(batch.shape) > 1 or array.dtype != _float_type(array) or not array.flags.aligned
    ]
    return max(1, _NUMBERS_IN_A_BLOCK // (answers + sum(copied)))


def _cut(shape: tuple[int, ...], strides: tuple[int, ...], most: int) -> list[_Block]:
    """Blocks of at most so many problems, each of which lies as close together as it can."""
    cuts: list[list[slice]] = [[] for _ in shape]
    for axis in sorted(range(len(shape)), key=lambda axis: abs(strides[axis])):
        length = max(1, min(shape[axis], most))
        cuts[axis] = [slice(first, first + length) for first in range(0, shape[axis], length)]
        most //= length
    outermost_first = sorted(range(len(shape)), key=lambda axis: -abs(strides[axis]))
    blocks = itertools.product(*cuts)
    return sorted(blocks, key=lambda block: [block[axis].start for axis in outermost_first])


def _float_type(array: Array) -> type[np.floating]:
    """The smaller of the two that the kernels read, if it holds every value exactly."""
    is_small = array.itemsize <= (4 if array.dtype.kind == "f" else 2)
    return np.float32 if is_small else np.float64


def _solve_block(batch: Batch) -> BatchResult:
    """Its own arguments have the full shape."""
    shape, count = batch.shape, math.prod(batch.shape)
    arguments = dict(batch.shared)
    for name, array in batch.own.items():
        floats = array.astype(_float_type(array), copy=not array.flags.aligned)
        arguments[name] = floats.reshape(count, *batch.part_shape(name))
    if "x0" in arguments:
        arguments["x0"] = _spread(arguments["x0"], (count, batch.size))
    a, targets, weights = arguments.pop("A"), arguments.pop("B"), arguments.pop("weights", None)
    result = answer(
        lambda backend: backend.nnls_batch(a, targets, weights, arguments, **batch.options),
        entries=targets.size * batch.size,
    )
    if len(shape) == 1:
        return result
    fields = fields_of(result).items()
    return BatchResult(**{name: of.reshape(shape + of.shape[1:]) for name, of in fields})
