"""The types that recur in signatures."""

from collections.abc import Hashable
from typing import Any, Literal, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]

# Whatever NumPy or Narwhals can read, which no static type describes.
ArrayLike: TypeAlias = Any

# Those of some columns or factors, if they have any.
Names: TypeAlias = tuple[Hashable, ...] | None

Reduction: TypeAlias = Literal["sum", "mean", "none"]

EPSILON = float(np.finfo(float).eps)
