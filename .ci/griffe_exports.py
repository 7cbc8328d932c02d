"""Tells the API reference that the names in `__init__.pyi` are public. It has no `__all__`."""

from typing import Any

import griffe


class StubExports(griffe.Extension):
    def on_package(self, *, pkg: griffe.Module, **_: Any) -> None:
        pkg.exports = [name for name, member in pkg.members.items() if not member.runtime]
