"""Tables of coefficients."""

import html
from collections.abc import Sequence

import numpy as np

from .._base._public import public
from .._base._types import Array, Names


@public
class Summary(str):
    """What a fit's `summary` returns: text that shows as a table, without `print`."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self)}</pre>"


class Summarised:
    """A fit that prints as its summary, and shows so in a notebook."""

    __slots__ = ()

    def summary(self) -> str:
        raise NotImplementedError

    def __str__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return Summary(self.summary())._repr_html_()


def tabulate(
    heading: Sequence[str],
    names: Names,
    columns: dict[str, Array],
    notes: Sequence[str] = (),
    title: str = "column",
) -> Summary:
    """A row for each feature. NaN is left blank."""
    count = len(next(iter(columns.values())))
    labels = [title, *(map(str, names) if names else (f"x{at}" for at in range(count)))]
    width = max(map(len, labels))
    cells = [
        [header, *("" if np.isnan(value) else f"{value:.8g}" for value in values)]
        for header, values in columns.items()
    ]
    rows = zip(labels, *cells, ["", *(notes or [""] * count)], strict=True)
    lines = [
        "  ".join([label.ljust(width), *(cell.rjust(14) for cell in row), note]).rstrip()
        for label, *row, note in rows
    ]
    return Summary("\n".join([*heading, "", *lines]))


def coefficient_notes(unidentified: Array, held: Array) -> list[str]:
    """`held` is positive at a lower bound, and negative at an upper one."""
    bounds = {1: "held at its lower bound", 0: "", -1: "held at its upper bound"}
    pairs = zip(unidentified, np.sign(held), strict=True)
    return ["not identified" if flag else bounds[side] for flag, side in pairs]


def conditional_note(sides: Array, stderr: Array) -> list[str]:
    """A line for the heading, if any standard error takes a coefficient at a bound as fixed."""
    if not sides.any() or np.isnan(stderr).all():
        return []
    return [
        "The errors are conditional on each coefficient at a bound staying there, "
        "and can be far too small"
    ]
