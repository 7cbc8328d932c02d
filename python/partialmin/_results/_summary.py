"""Tables of coefficients."""

import html
import textwrap
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple, Self

import numpy as np

from .._base._public import public
from .._base._types import Array, Names

_WIDEST = 100  # Of a line of text, in characters.
_LEAST_ROOM_FOR_LABELS = 30


@public
class Summary(str):
    """What a fit's `summary` returns: text that shows as a table, without `print`."""

    _html: str | None = None

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self._html or f"<pre>{html.escape(self)}</pre>"


class Summarised:
    """A fit that prints as its summary, and shows so in a notebook."""

    __slots__ = ()

    def summary(self) -> str:
        raise NotImplementedError

    def __str__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        text = self.summary()
        return (text if isinstance(text, Summary) else Summary(text))._repr_html_()


class Column(NamedTuple):
    header: str
    cells: Sequence[str]

    @classmethod
    def of(cls, header: str, values: Array, form: str) -> Self:
        """NaN is left blank."""
        return cls(header, ["" if np.isnan(value) else format(value, form) for value in values])

    @property
    def width(self) -> int:
        return max(map(len, [self.header, *self.cells]))


def coefficient_labels(names: Names, count: int) -> list[str]:
    return list(map(str, names)) if names else [f"x{at}" for at in range(count)]


def tabulate(
    heading: Sequence[str],
    names: Names,
    columns: dict[str, Array],
    notes: Sequence[str] = (),
    title: str = "column",
) -> Summary:
    """A row for each feature, with 8 digits of each value."""
    labels = Column(title, coefficient_labels(names, len(next(iter(columns.values())))))
    shown = [Column.of(header.rjust(14), values, ".8g") for header, values in columns.items()]
    return lay_out(heading, labels, shown, notes)


def lay_out(
    heading: Sequence[str],
    labels: Column,
    columns: Sequence[Column],
    notes: Sequence[str] = (),
    footing: Sequence[str] = (),
) -> Summary:
    """A table between lines of text. A row's note takes the place of its last cells, if blank."""
    rows = [_Row(labels.header, [column.header for column in columns], "")]
    for at, label in enumerate(labels.cells):
        cells = [column.cells[at] for column in columns]
        while len(cells) > 1 and not cells[-1]:
            cells.pop()
        rows.append(_Row(label, cells, notes[at] if notes else ""))
    lines = [*_wrapped(heading), "", *_table_as_text(rows, [column.width for column in columns])]
    summary = Summary("\n".join([*lines, *[""] * bool(footing), *_wrapped(footing)]))
    summary._html = _lines_as_html(heading) + _table_as_html(rows) + _lines_as_html(footing)
    return summary


class _Row(NamedTuple):
    label: str
    cells: list[str]
    note: str


def _wrapped(lines: Sequence[str]) -> Iterator[str]:
    for line in lines:
        if isinstance(line, Summary) or len(line) <= _WIDEST:
            yield line
        else:
            yield from textwrap.wrap(line, _WIDEST, subsequent_indent="  ", break_on_hyphens=False)


def _table_as_text(rows: Sequence[_Row], widths: Sequence[int]) -> Iterator[str]:
    """A label that would push the table beyond the screen gets a line of its own."""
    room = max(_WIDEST - sum(widths) - 2 * len(widths), _LEAST_ROOM_FOR_LABELS)
    width = max((len(row.label) for row in rows if len(row.label) <= room), default=0)
    for label, cells, note in rows:
        if len(label) > width:
            yield label
            label = ""
        yield "  ".join([label.ljust(width), *map(str.rjust, cells, widths), note]).rstrip()


def _lines_as_html(lines: Sequence[str]) -> str:
    """A line that is itself a summary keeps its table."""
    parts: list[Any] = []
    for is_table, run in groupby(_wrapped(lines), lambda line: isinstance(line, Summary)):
        members = list(run)
        parts += members if is_table else [Summary("\n".join(members))]
    return "".join(part._repr_html_() for part in parts)


def _table_as_html(rows: Sequence[_Row]) -> str:
    def cell(tag: str, text: str, side: str, span: int = 1) -> str:
        spans = f' colspan="{span}"' * (span > 1)
        # Notebooks would otherwise typeset whatever lies between two dollar signs.
        escaped = html.escape(text.strip()).replace("$", "<span>$</span>")
        return f'<{tag}{spans} style="text-align: {side}">{escaped}</{tag}>'

    def line(row: _Row, tag: str) -> str:
        cells = [cell("th", row.label, "left"), *(cell(tag, text, "right") for text in row.cells)]
        if (rest := count - len(row.cells)) > 0:
            cells.append(cell(tag, row.note, "left", rest))
        return f"<tr>{''.join(cells)}</tr>"

    count = max(len(row.cells) + bool(row.note) for row in rows)
    body = "".join(line(row, "td") for row in rows[1:])
    return f"<table><thead>{line(rows[0], 'th')}</thead><tbody>{body}</tbody></table>"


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
