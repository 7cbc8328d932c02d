"""Marks the functions and classes that users see."""

from collections.abc import Callable
from itertools import takewhile
from types import FunctionType
from typing import TypeVar

_Named = TypeVar("_Named", bound=Callable[..., object])


def public(value: _Named) -> _Named:
    """Gives `value` the module that exports it. Pickles record that, and private modules move."""
    parts = value.__module__.split(".")
    module = ".".join(takewhile(lambda part: part[0] != "_", parts))
    if isinstance(value, type):
        _publish_methods(value, module)
    value.__module__ = module
    return value


def _publish_methods(owner: type, module: str) -> None:
    """A method of a private base goes by the name of the first public class that inherits it."""
    for base in owner.__mro__:
        for name, method in vars(base).items():
            is_hidden = isinstance(method, FunctionType) and f"{module}._" in method.__module__
            if is_hidden and name[0] != "_" and getattr(owner, name) is method:
                method.__module__, method.__qualname__ = module, f"{owner.__name__}.{name}"
