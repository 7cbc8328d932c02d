"""The one way to the reference. Every call that comes here has had its arguments read."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from .._base._backend import Declined, compiled, is_native
from .._base._warnings import FallbackWarning, warn

if TYPE_CHECKING:
    from .._base._protocol import Backend

_Answer = TypeVar("_Answer")

# From so many entries on, the reference takes milliseconds.
_LARGE_CALL = 100_000


def _reference() -> "Backend":
    from . import _twins  # Most processes never need them.

    return _twins


def engine() -> "Backend":
    """The backend in use, for a function that cannot decline."""
    return compiled() if is_native() else _reference()


def answer(
    call: Callable[["Backend"], _Answer | Declined],
    *,
    entries: int,
    check: Callable[[], object] | None = None,
) -> _Answer:
    """The kernel's answer to a call of so many entries, or failing that the reference's.

    Kernels find an invalid value at no cost, but not which. `check` looks, and raises for it.
    """
    outcome = call(compiled())
    if not isinstance(outcome, Declined):
        return outcome
    if check is not None:
        check()
    return _fall_back(call, outcome, entries)


def _fall_back(
    call: Callable[["Backend"], _Answer | Declined], reason: Declined, entries: int
) -> _Answer:
    outcome = call(_reference())
    assert not isinstance(outcome, Declined)
    if is_native() and entries >= _LARGE_CALL:
        warn(
            f"{reason.value}, so the much slower NumPy reference answered this call; "
            "rescale any weights, labels or exposures of extreme size",
            FallbackWarning,
        )
    return outcome


class Held(NamedTuple):
    """Something that stays with the backend that made it."""

    engine: "Backend"
    handle: Any


def hold(create: Callable[["Backend"], Any], *, entries: int) -> Held:
    def on(backend: "Backend") -> Held | Declined:
        handle = create(backend)
        return handle if isinstance(handle, Declined) else Held(backend, handle)

    return answer(on, entries=entries)
