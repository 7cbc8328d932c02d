"""Partial minimisation of any function."""

import functools
from collections.abc import Callable
from typing import Any

from .._base._public import public
from .._base._types import ArrayLike
from ._problem import Function


@public
def eliminate(fun: Function, argmin: Callable[..., Any]) -> Function:
    """Return g(x) = min over y of f(x, y), as a function that gives its value and gradient.

    The gradient of g is that of f in x alone, since at the best y the slope in y adds nothing. That
    holds if `argmin` is exact, and if the set that y ranges over does not depend on x;
    `check_gradient` tells when it does not.

    Parameters
    ----------
    fun : callable
        ``fun(x, y, *args)`` returns f and its gradient in x.
    argmin : callable
        ``argmin(x, *args)`` returns the best y, which may be any object.

    Examples
    --------
    >>> from scipy.optimize import minimize
    >>> z, p = np.array([1.0, 2.0, 3.0]), np.array([12.0, 14.0, 16.0])
    >>> def fun(slope, intercept):
    ...     residual = slope * z + intercept - p
    ...     return residual @ residual / 2, np.array([residual @ z])
    >>> g = pm.optimize.eliminate(fun, lambda slope: np.mean(p - slope * z))
    >>> minimize(g, [0.0], jac=True).x.round(6)
    array([2.])
    """
    for name, value in (("fun", fun), ("argmin", argmin)):
        if not callable(value):
            raise TypeError(f"{name} must be callable, got {value!r}")
    return _Eliminated(_at_best, fun, argmin)


class _Eliminated(functools.partial[tuple[Any, ArrayLike]]):
    def __reduce__(self) -> tuple[Any, ...]:
        """By public names alone. Released pickles name `_at_best`, so that stays here."""
        return eliminate, self.args


def _at_best(
    fun: Function, argmin: Callable[..., Any], x: ArrayLike, *args: Any
) -> tuple[Any, ArrayLike]:
    return fun(x, argmin(x, *args), *args)
