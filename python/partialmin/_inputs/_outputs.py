"""The arguments that shape a result: `out` and `reduction`."""

from typing import Any

import numpy as np

from .._base._scalars import check_choice
from .._base._types import Array, Reduction


def check_out(
    out: Any,
    shape: tuple[int, ...],
    first: Array,
    inputs: dict[str, Array | None],
    *,
    in_place: bool,
    name: str = "out",
) -> None:
    """Refuse an `out` that does not fit, or that overlaps one of the `inputs`.

    It takes its dtype from the input `first`, and if `in_place` it may be that very array.
    """
    if out is None:
        return
    if not isinstance(out, np.ndarray) or hasattr(out, "mask"):
        raise TypeError(f"{name} must be a NumPy array, got {type(out).__name__}")
    if out.dtype.newbyteorder("=") != first.dtype:
        raise TypeError(
            f"{name} must have dtype {first.dtype} to match {next(iter(inputs))}, got {out.dtype}; "
            "omit out to get a new array"
        )
    if out.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, got {out.shape}")
    if not out.flags.writeable:
        raise ValueError(f"{name} is read-only; omit out to get a new array")
    for position, (input_name, array) in enumerate(inputs.items()):
        if array is None or (in_place and position == 0 and _is_same_view(out, array)):
            continue
        if np.shares_memory(out, array):
            raise ValueError(
                f"{name} overlaps {input_name}; pass other memory, or omit out to get a new array"
            )


def check_answer(out: Any, shape: tuple[int, ...], **inputs: Array | None) -> None:
    """As `check_out`, for a solver, which answers in float64."""
    check_out(out, shape, np.empty(0), {"a solver's answer": None, **inputs}, in_place=False)


def _is_same_view(a: Array, b: Array) -> bool:
    axes = zip(a.shape, a.strides, b.strides, strict=True)
    same_steps = all(size <= 1 or step == other for size, step, other in axes)
    return same_steps and a.ctypes.data == b.ctypes.data


def direct(out: Array | None, *inputs: Array | None) -> Array | None:
    """`out` if the kernels can write straight to it, or else None for a temporary.

    The first of the `inputs` is the one that `out` may be.
    """
    if out is None:
        return None
    plain = np.asarray(out)
    flags = plain.flags
    if not ((flags.c_contiguous or flags.f_contiguous) and flags.aligned and plain.dtype.isnative):
        return None
    first, *others = inputs
    if first is not None and not (first.shape == plain.shape and _is_same_view(plain, first)):
        others.append(first)
    interleaved = any(other is not None and np.may_share_memory(plain, other) for other in others)
    return None if interleaved else plain


def deliver(result: Array, out: Array | None, dtype: np.dtype[Any]) -> Array:
    """The result in `out`, or else in the right dtype."""
    with np.errstate(over="ignore", under="ignore"):
        if out is None:
            return result.astype(dtype, copy=False)
        if result is not out:
            np.copyto(out, result)
    return out


def check_reduction(reduction: object) -> None:
    check_choice(reduction, "reduction", ("sum", "mean", "none"))


@np.errstate(all="ignore")
def reduce_losses(losses: Array, reduction: Reduction, dtype: np.dtype[Any]) -> Any:
    """For a mean, the losses are already divided by their number."""
    return losses.astype(dtype) if reduction == "none" else dtype.type(losses.sum())
