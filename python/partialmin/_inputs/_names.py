"""Matching by name: columns, and pandas arguments with an entry per column, list or group."""

import sys
from collections.abc import Hashable, Sequence
from typing import Any

from .._base._extras import if_imported
from .._base._types import Array, ArrayLike, Names
from .._base._warnings import warn
from ._arrays import as_vector


def match_names(
    wanted: Sequence[Hashable], given: Sequence[Hashable], name: str, what: str = "columns"
) -> list[int]:
    """Where each wanted name is among the given ones, which must be the same but for order."""
    positions = {label: position for position, label in enumerate(given)}
    missing = [label for label in wanted if label not in positions]
    known = set(wanted)
    unknown = [label for label in given if label not in known]
    if missing or unknown:
        faults = [
            f"{kind} {labels}"
            for kind, labels in (("lacks", missing), ("has unknown", unknown))
            if labels
        ]
        raise ValueError(f"{name} must match the {what} {list(wanted)}, but {' and '.join(faults)}")
    return [positions[label] for label in wanted]


def suggest(name: Hashable, known: Sequence[Hashable]) -> str:
    """The end of a message about a name that is not among the known ones."""
    import difflib

    by_text = {str(label).casefold(): label for label in known}
    text = str(name).casefold()
    # A name with a space or a dot that was not in backticks has been cut short.
    near = [label for label in by_text if label.startswith((f"{text}.", f"{text} "))]
    if near := near or difflib.get_close_matches(text, by_text, 1, 0.5):
        return f"did you mean {by_text[near[0]]!r}?"
    return "its names are " + ", ".join(map(repr, known[:10])) + ", ..." * (len(known) > 10)


def is_default(index: Any) -> bool:
    """Whether it is pandas' default index, which names nothing."""
    pandas = sys.modules["pandas"]
    return isinstance(index, pandas.RangeIndex) and index.equals(pandas.RangeIndex(len(index)))


def names_in(index: Any) -> Names:
    return None if is_default(index) else tuple(index)


def series_names(value: object) -> Names:
    """The names of a pandas series' entries. Anything else has none."""
    pandas = if_imported("pandas")
    return names_in(value.index) if pandas and isinstance(value, pandas.Series) else None


def order_by_name(wanted: Names, given: Names, name: str, what: str) -> list[int] | slice:
    """As `match_names`. Where it cannot be done, the order stays as it is, with a warning."""
    if wanted is None or given is None or wanted == given or len(wanted) != len(given):
        return slice(None)
    if len(set(given)) == len(given) and set(given) == set(wanted):
        return match_names(wanted, given, name)
    warn_of_position(name, what)
    return slice(None)


def warn_of_position(name: str, what: str) -> None:
    warn(
        f"the names in {name} do not match {what}, so it is read by position; "
        f"rename them, or pass {name}.to_numpy()",
        UserWarning,
    )


def read_per_column(value: ArrayLike, name: str, size: int, names: Names) -> Array:
    """One float for each of the columns, in their order."""
    values = as_vector(value, name, size, "column").astype(float)
    return values[order_by_name(names, series_names(value), name, "the columns")]
