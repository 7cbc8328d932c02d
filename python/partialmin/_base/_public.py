"""Marks the classes that users see."""

from typing import TypeVar

_Class = TypeVar("_Class", bound=type)


def public(cls: _Class) -> _Class:
    """Pickles record a class's module, and the private modules must stay free to move."""
    cls.__module__ = "partialmin"
    return cls
