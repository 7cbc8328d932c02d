"""Names for the types that recur in signatures."""

from typing import Any, Literal, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]

# Whatever NumPy or Narwhals can read, which no static type describes.
ArrayLike: TypeAlias = Any

Reduction: TypeAlias = Literal["sum", "mean", "none"]

# What every solver of either backend returns: x, value, dual, status, iterations and kkt.
Solution: TypeAlias = tuple[Array, float, Array, int, int, float]

# A solution, the intercepts, each group's weight, and a flag for each unidentified column.
GroupedSolution: TypeAlias = tuple[Solution, Array, Array, Array]
