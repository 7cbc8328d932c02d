"""A report of what is running."""

from typing import NamedTuple

from .._version import __version__
from ._backend import extension, is_native
from ._public import public
from ._threads import thread_count


@public
class Info(NamedTuple):
    """What `info` returns. On the NumPy backend, `isa` is None."""

    backend: str
    isa: str | None
    threads: int
    version: str


@public
def info() -> Info:
    """Report the backend, instruction set, thread count and version in use.

    Examples
    --------
    >>> with pm.use_backend("numpy"):
    ...     pm.info().backend
    'numpy'
    """
    if is_native():
        return Info("native", extension.isa(), thread_count(), __version__)
    return Info("numpy", None, thread_count(), __version__)
