"""Optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turns a failed import into an error that names the extra to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        message = f"this needs {error.name}; install it with: pip install 'partialmin[{extra}]'"
        raise ModuleNotFoundError(message, name=error.name) from error
