"""The function, the point and the bounds that the user gave."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from .._base._types import Array, ArrayLike, Names
from .._inputs._arrays import as_floats, as_numbers, check_finite, refuse
from .._inputs._names import read_per_column, series_names
from .._inputs._options import read_options

Function: TypeAlias = Callable[..., tuple[Any, ArrayLike]]


def read_point(x: ArrayLike, name: str) -> Array:
    point = np.array(as_floats(x, name, (0, 1)), float, ndmin=1)
    check_finite(point, name)
    return point


def in_order_of(point: ArrayLike, value: ArrayLike, name: str) -> ArrayLike:
    """`value`, matched by name with the point as it was given, if both have names."""
    names = series_names(point)
    return (
        read_per_column(value, name, len(names), names) if names and series_names(value) else value
    )


def read_bounds(
    size: int, lower: ArrayLike, upper: ArrayLike, names: Names = None
) -> tuple[Array, Array]:
    options = read_options(size, names, lower=lower, upper=upper)
    return options["lower"], options["upper"]


def check_feasible(x: Array, lower: Array, upper: Array) -> None:
    refuse((x < lower) | (x > upper), x, "x", "lie between lower and upper")


def open_slopes(x: Array, gradient: Array, lower: Array, upper: Array) -> Array:
    """The gradient, less the entries that push against a bound."""
    return np.where(np.where(gradient > 0, x > lower, x < upper), gradient, 0.0)


def evaluate(fun: Function, x: Array, args: tuple[Any, ...]) -> tuple[float, Array]:
    """Copies both ways, since `fun` may change its argument or reuse its answer."""
    answer = fun(x.copy(), *args)
    if not (isinstance(answer, tuple | list) and len(answer) == 2):
        raise TypeError(f"fun must return a pair (value, gradient), got {type(answer).__name__}")
    value = as_numbers(answer[0], "the value of fun")
    gradient = np.array(as_numbers(answer[1], "the gradient of fun"), float, ndmin=1)
    if value.size != 1:
        raise ValueError(f"the value of fun must be one number, got shape {value.shape}")
    if gradient.shape != x.shape:
        raise ValueError(
            f"the gradient of fun must have the shape of x, {x.shape}, got {gradient.shape}"
        )
    return float(value.item()), gradient


def evaluate_finite(
    fun: Function, x: Array, args: tuple[Any, ...], name: str
) -> tuple[float, Array]:
    value, gradient = evaluate(fun, x, args)
    if not np.isfinite(value):
        raise ValueError(f"the value of fun must be finite at {name}, got {value}")
    refuse(~np.isfinite(gradient), gradient, "gradient", f"be finite at {name}")
    return value, gradient
