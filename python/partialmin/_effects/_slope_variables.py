"""The argument `slopes`."""

from collections.abc import Hashable, Mapping
from numbers import Integral
from typing import NamedTuple, TypeAlias

import numpy as np

from .._base._types import Array, ArrayLike, Names
from .._groups._tables import Factors
from .._inputs._arrays import check_finite, read_only
from .._inputs._columns import column_epsilons, read_features
from .._inputs._indexes import check_indexes, keep_index


class Variables(NamedTuple):
    """Those in which each level of one factor has a slope."""

    values: Array  # (n, q).
    names: Names
    epsilons: Array  # Of each column's type as it was given.


# An entry for each factor, or none at all if no factor has slopes.
Slopes: TypeAlias = tuple[Variables | None, ...]


def read_slopes(
    slopes: Mapping[Hashable, ArrayLike] | None, factors: Factors, weights: ArrayLike
) -> tuple[Slopes, Factors]:
    """The factors come back with the variables' pandas index, if they had none."""
    if slopes is None:
        return (), factors
    if not isinstance(slopes, Mapping):
        raise TypeError(
            "slopes must be a dict from a factor's name or position to its variables, such as "
            f"{{'firm': years}}, got {type(slopes).__name__}"
        )
    titled = {f"slopes[{key!r}]": given for key, given in slopes.items()}
    check_indexes(factors=factors.row_index, **titled, weights=weights)
    found: list[Variables | None] = [None] * len(factors.groups)
    for key, (title, given) in zip(slopes, titled.items(), strict=True):
        if found[at := _position_of(key, factors)] is not None:
            raise ValueError(
                f"slopes has two entries for {factors.describe(at, 'factors')}; "
                "give all its variables as the columns of one"
            )
        found[at] = _read_variables(given, title, factors.groups[0].n_rows)
    row_index = factors.row_index or keep_index(*slopes.values())
    return tuple(found) if slopes else (), factors._replace(row_index=row_index)


def _position_of(key: Hashable, factors: Factors) -> int:
    """A name comes before a position, where the names are integers."""
    names, count = factors.names or (), len(factors.groups)
    if key in names:
        return names.index(key)
    if isinstance(key, Integral) and not isinstance(key, bool) and 0 <= int(key) < count:
        return int(key)
    known = f"one of {list(names)} or " if names else "the factors have no names, so "
    raise ValueError(
        f"slopes has the key {key!r}, which is no factor; {known}a position in range({count}) "
        "is needed"
    )


def _read_variables(given: ArrayLike, title: str, n_rows: int) -> Variables:
    values, names = read_features(given, title)
    if len(values) != n_rows or values.shape[1] == 0:
        raise ValueError(
            f"{title} must have shape ({n_rows},) or ({n_rows}, q), a row for each of the "
            f"factors' and a column for each variable, got {values.shape}"
        )
    check_finite(values, title, names)
    epsilons = column_epsilons(given, values.shape[1])
    return Variables(read_only(np.array(values, float, order="F")), names, epsilons)


def take_slopes(slopes: Slopes, rows: Array) -> Slopes:
    return tuple(of and of._replace(values=np.asfortranarray(of.values[rows])) for of in slopes)
