"""Which code runs: the extension or its NumPy reference, and on which instruction set.

`compiled()` may be offered arguments as the user gave them, and declines what it cannot take. On
the NumPy backend it is a stand-in that declines everything. docs/architecture.md has the rest.
"""

import enum
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import update_wrapper
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal, TypeVar, cast, final

from ._public import public
from ._scalars import check_choice
from ._warnings import warn

if TYPE_CHECKING:
    from ._protocol import Backend, Extension

_BACKENDS = ("native", "numpy")
_Function = TypeVar("_Function", bound=Callable[..., object])


@final
class Declined(enum.Enum):
    """Why a kernel gave no answer. It has then written nothing."""

    WRONG_FORM = "an argument has a type, shape or layout that the kernel cannot read"
    INVALID_VALUE = "the kernel holds a value to be invalid"
    OUT_OF_RANGE = "a value is beyond the range of the kernel"


class _Declining:
    def __getattr__(self, name: str) -> Callable[..., Declined]:
        return lambda *arguments, **options: Declined.WRONG_FORM


def _load_extension() -> tuple[Any, ImportError | None]:
    try:
        return import_module(".._partialmin", __package__), None
    except ImportError as error:
        return _DECLINING, error


_DECLINING = _Declining()
extension: "Extension"  # The stand-in, if it cannot be loaded.
extension, _load_error = _load_extension()


def _resolve(name: str, source: str) -> Any:
    check_choice(name, source, _BACKENDS)
    if name == "native" and _load_error is not None:
        raise ImportError(
            f"{source} is 'native', but the extension cannot be loaded: {_load_error}"
        ) from _load_error
    return extension if name == "native" else _DECLINING


def _default_backend() -> Any:
    if name := os.environ.get("PARTIALMIN_BACKEND"):
        return _resolve(name, "PARTIALMIN_BACKEND")
    if _load_error is not None:
        warn(
            f"partialmin's extension cannot be loaded ({_load_error}), so the much slower NumPy "
            "reference is running. Reinstall the package, or set PARTIALMIN_BACKEND=numpy.",
            RuntimeWarning,
        )
    return extension


_current: "ContextVar[Backend]" = ContextVar("partialmin_backend", default=_default_backend())  # noqa: B039
compiled = _current.get


def is_native() -> bool:
    return not isinstance(compiled(), _Declining)


def with_entrance(function: _Function) -> _Function:
    """Lets the extension answer a well-formed call without a Python frame, and pass on the rest."""
    if _load_error is not None:
        return function
    wrapper = extension.entrance(function.__qualname__, function)
    return cast(_Function, update_wrapper(wrapper, function))


def native_extension() -> "Extension":
    """For what has no twin. Raises if the extension cannot be loaded."""
    found: Extension = _resolve("native", "the backend needed")
    return found


@public
def cmake_prefix() -> str:
    """Return the folder to put on ``CMAKE_PREFIX_PATH`` for ``find_package(partialmin)``."""
    return os.path.dirname(native_extension().__file__)


@public
@contextmanager
def use_backend(name: Literal["native", "numpy"]) -> Iterator[None]:
    """Run a ``with`` block on the compiled kernels or on their NumPy reference.

    Only the current thread or task is affected, and on free-threaded Python the threads that it
    starts meanwhile. The environment variable ``PARTIALMIN_BACKEND`` sets the default for the whole
    process.
    """
    token = _current.set(_resolve(name, "the backend"))
    try:
        yield
    finally:
        _current.reset(token)


def _apply_isa_variable() -> None:
    name = os.environ.get("PARTIALMIN_ISA")
    if not name or _load_error is not None:
        return
    check_choice(name, "PARTIALMIN_ISA", ("baseline", "avx2", "avx512"))
    if not extension.select_isa(name):
        warn(
            f"PARTIALMIN_ISA is {name!r}, which this machine lacks; using {extension.isa()!r}",
            RuntimeWarning,
        )


_apply_isa_variable()
