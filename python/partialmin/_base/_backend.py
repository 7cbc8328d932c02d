"""Which code runs: the backend, the instruction set and the number of threads.

Every public function first offers its arguments, as they are, to `compiled()`. If that declines,
by returning None, the function converts them and offers them again. If it declines once more,
the function looks for the fault and raises. Finding none, it calls the NumPy reference. So the
NumPy backend is just a stand-in for the extension that declines everything.
"""

import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from typing import Any, Literal, NamedTuple

from .._version import __version__
from ._public import public
from ._scalars import as_count, check_choice

_BACKENDS = ("native", "numpy")
_MOST_THREADS = 1024


class _Declining:
    def __getattr__(self, name: str) -> Callable[..., None]:
        return lambda *arguments: None


def _load_extension() -> tuple[Any, ImportError | None]:
    try:
        return import_module(".._partialmin", __package__), None
    except ImportError as error:
        return _DECLINING, error


_DECLINING = _Declining()
_extension, _load_error = _load_extension()
_threads = 1


def _resolve(name: str, source: str) -> Any:
    check_choice(name, source, _BACKENDS)
    if name == "native" and _load_error is not None:
        raise ImportError(
            f"{source} is 'native', but the extension cannot be loaded: {_load_error}"
        ) from _load_error
    return _extension if name == "native" else _DECLINING


def _default_backend() -> Any:
    if name := os.environ.get("PARTIALMIN_BACKEND"):
        return _resolve(name, "PARTIALMIN_BACKEND")
    if _load_error is not None:
        warnings.warn(
            f"partialmin's extension cannot be loaded ({_load_error}), so the much slower NumPy "
            "reference is running. Reinstall the package, or set PARTIALMIN_BACKEND=numpy.",
            RuntimeWarning,
            stacklevel=2,
        )
    return _extension


_current: ContextVar[Any] = ContextVar("partialmin_backend", default=_default_backend())  # noqa: B039
compiled = _current.get


@public
class Info(NamedTuple):
    """What `info` returns. On the NumPy backend, `isa` is None."""

    backend: str
    isa: str | None
    threads: int
    version: str


def info() -> Info:
    """Report the backend, instruction set, thread count and version in use.

    Examples
    --------
    >>> with pm.use_backend("numpy"):
    ...     pm.info().backend
    'numpy'
    """
    backend = "numpy" if compiled() is _DECLINING else "native"
    return Info(backend, compiled().isa(), _threads, __version__)


def cmake_prefix() -> str:
    """Return the folder to put on ``CMAKE_PREFIX_PATH`` for ``find_package(partialmin)``."""
    return os.path.dirname(str(import_module(".._partialmin", __package__).__file__))


@contextmanager
def use_backend(name: Literal["native", "numpy"]) -> Iterator[None]:
    """Run a ``with`` block on the compiled kernels or on their NumPy reference.

    Only the current thread or task is affected. The environment variable ``PARTIALMIN_BACKEND``
    sets the default for the whole process.
    """
    token = _current.set(_resolve(name, "the backend"))
    try:
        yield
    finally:
        _current.reset(token)


def set_num_threads(n: int) -> None:
    """Set how many threads a large call may use, for the whole process.

    The default is ``PARTIALMIN_NUM_THREADS``, then ``OMP_NUM_THREADS``, then the number of cores
    that the process may run on. Small calls always stay on the caller's thread.
    """
    global _threads
    _threads = as_count(n, "the number of threads", least=1, most=_MOST_THREADS)
    _extension.set_num_threads(_threads)


def _default_threads() -> int:
    if text := os.environ.get("PARTIALMIN_NUM_THREADS", "").strip():
        if not text.isdecimal() or int(text) < 1:
            raise ValueError(f"PARTIALMIN_NUM_THREADS must be a positive integer, got {text!r}")
        return int(text)
    # OpenMP allows a list, one count for each level. Other values are not ours to complain of.
    text = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if text.isdecimal() and int(text) > 0:
        return int(text)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _apply_isa_variable() -> None:
    name = os.environ.get("PARTIALMIN_ISA")
    if not name or _load_error is not None:
        return
    check_choice(name, "PARTIALMIN_ISA", ("baseline", "avx2", "avx512"))
    if not _extension.select_isa(name):
        warnings.warn(
            f"PARTIALMIN_ISA is {name!r}, which this machine lacks; using {_extension.isa()!r}",
            RuntimeWarning,
            stacklevel=2,
        )


set_num_threads(min(_default_threads(), _MOST_THREADS))
_apply_isa_variable()
