"""Prepares the package's names and docstrings for the manual's API reference."""

import re
from collections.abc import Iterator
from typing import Any

import griffe

SECTION = re.compile(r"^(Parameters|Attributes|Returns)\n-+\n((?:.+\n?)+)", re.MULTILINE)
ENTRY = re.compile(r"^(\S.*?)(?: : (.*))?$((?:\n {4}.*)*)", re.MULTILINE)


class Reference(griffe.Extension):
    def on_package(self, *, pkg: griffe.Module, **_: Any) -> None:
        # The public names are those of `__init__.pyi`, which has no `__all__`.
        pkg.exports = [name for name, member in pkg.members.items() if not member.runtime]

        objects = list(everything_in(pkg))
        classes = [obj for obj in objects if obj.is_class]
        for obj in objects:
            if obj.docstring:
                obj.docstring.value = SECTION.sub(as_definitions, obj.docstring.value)
        for cls in classes:
            name_bare_attributes(cls)
        for cls in classes:  # Only now, since subclasses inherit them.
            for name in bare_attributes(cls.members):
                del cls.members[name]
            if "dataclass" in cls.labels and "rate" not in cls.all_members:
                # All but the step-size schedules are results, which users never construct.
                cls.members.pop("__init__", None)


def everything_in(parent: griffe.Object) -> Iterator[griffe.Object]:
    for member in parent.members.values():
        if not member.is_alias:
            yield member
            yield from everything_in(member)


def as_definitions(section: re.Match[str]) -> str:
    """A NumPy section as it was written, in Markdown.

    Griffe's own parser splits `lower, upper` in two, and shows the default of the first for both.
    """
    entries = []
    for names, kind, meaning in ENTRY.findall(section[2]):
        heading = f"`{names}` *{kind}*" if kind else f"`{names}`"
        entries.append(f"{heading}\n:   {meaning.strip()}\n")
    return f"**{section[1]}:**\n\n" + "\n".join(entries)


def bare_attributes(members: dict[str, Any]) -> list[str]:
    return [
        name
        for name, member in members.items()
        if member.is_attribute and not member.docstring and not name.startswith("_")
    ]


def name_bare_attributes(cls: griffe.Class) -> None:
    """Attributes that have no docstring share one sentence, in place of a heading each."""
    if not cls.docstring:
        return
    text, examples, rest = cls.docstring.value.partition("\n\nExamples\n")
    described = ", ".join(re.findall(r"^`(.*?)`", text, re.MULTILINE)).split(", ")
    if names := [f"`{name}`" for name in bare_attributes(cls.all_members) if name not in described]:
        text += f"\n\n**Further attributes:** {', '.join(names)}."
    cls.docstring.value = text + examples + rest
