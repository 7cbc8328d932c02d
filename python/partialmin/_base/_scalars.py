"""Checks of scalar arguments."""

import math
import operator
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np


def as_count(value: Any, name: str, *, least: int = 0, most: int = 2**63 - 1) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, got {value!r}")
    count = operator.index(value)
    if count < least:
        raise ValueError(f"{name} must be at least {least}, got {count}")
    if count > most:
        raise ValueError(f"{name} must be at most {most}, got {count}")
    return count


def as_number(value: Any, name: str, *, least: float = -math.inf, finite: bool = True) -> float:
    if type(value) is float and least <= value and math.isfinite(value):
        return value
    array = np.asarray(value)
    if array.ndim != 0 or not (array.dtype.kind in "iuf" or type(value) is int):
        raise TypeError(f"{name} must be one real number, got {value!r}")
    if type(value) is int and abs(value) > sys.float_info.max:
        raise ValueError(f"{name} is an integer beyond the range of floats")
    number = float(value)
    if math.isnan(number) or (finite and math.isinf(number)):
        raise ValueError(f"{name} must be {'finite' if finite else 'a number'}, got {number}")
    if number < least:
        raise ValueError(f"{name} must be at least {least:g}, got {number}")
    return number


def check_flag(value: object, name: str) -> None:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, got {value!r}")


def check_choice(value: object, name: str, choices: Sequence[str]) -> None:
    if not (isinstance(value, str) and value in choices):
        listed = ", ".join(map(repr, choices[:-1]))
        raise ValueError(f"{name} must be {listed} or {choices[-1]!r}, got {value!r}")
