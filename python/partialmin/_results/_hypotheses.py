"""Each way to state a linear hypothesis, as the rows [R r] of ``R @ coef == r``."""

from collections.abc import Mapping, Sequence, Set
from typing import Any

import numpy as np

from .._base._scalars import as_number
from .._base._types import Array
from .._inputs._arrays import as_array, as_floats, check_finite
from .._inputs._frames import column_names
from ._equations import position_of, read_equations


def read_hypothesis(hypothesis: Any, labels: Sequence[str]) -> Array:
    if isinstance(hypothesis, Mapping):
        rows = np.zeros((len(hypothesis), len(labels) + 1))
        for row, (name, value) in zip(rows, hypothesis.items(), strict=True):
            row[position_of(str(name), labels)] = 1
            row[-1] = as_number(value, f"the value of {name!r}")
        return rows
    if (texts := _texts_in(hypothesis)) is not None:
        equations = [row for text in texts for row in read_equations(text, labels)]
        return np.reshape(equations, (len(equations), len(labels) + 1))
    is_pair = isinstance(hypothesis, tuple) and len(hypothesis) == 2 and np.ndim(hypothesis[0]) > 0
    given, values = hypothesis if is_pair else (hypothesis, 0.0)
    matrix, values = _read_matrix(given, labels), as_floats(np.ravel(values), "r", (1,))
    check_finite(values, "r")
    if len(values) not in (1, len(matrix)):
        raise ValueError(f"r must have one value per row of R, {len(matrix)}, got {len(values)}")
    return np.column_stack([matrix, np.broadcast_to(values, len(matrix))]).astype(float)


def _texts_in(hypothesis: Any) -> list[str] | None:
    if isinstance(hypothesis, str):
        return [hypothesis]
    is_flat = isinstance(hypothesis, Sequence | Set) or len(getattr(hypothesis, "shape", ())) == 1
    if is_flat and all(isinstance(entry, str) for entry in hypothesis):
        return list(map(str, hypothesis))
    return None


def _read_matrix(given: Any, labels: Sequence[str]) -> Array:
    """The columns of a frame, and the index of a series, are matched by name."""
    if (array := as_array(given, "the hypothesis")).ndim == 1 and array.dtype == bool:
        raise ValueError("the hypothesis is a mask; pass the names, or np.eye(d)[mask]")
    matrix = np.atleast_2d(as_floats(given, "the hypothesis matrix R", (1, 2)))
    check_finite(matrix, "the hypothesis matrix R")
    names = column_names(given) or (tuple(given.keys()) if hasattr(given, "keys") else None)
    if names is not None and names != tuple(range(len(names))):
        named = np.zeros((len(matrix), len(labels)))
        for name, column in zip(names, matrix.T, strict=True):
            named[:, position_of(str(name), labels)] += column
        return named
    if matrix.shape[1] != len(labels):
        raise ValueError(
            f"the hypothesis matrix R must have one column per coefficient, {len(labels)}, "
            f"got {matrix.shape[1]}; to test coefficients by name, pass the names as text"
        )
    return matrix
