"""The projection Q = G (G'WG)^+ G'W, and what it leaves."""

from typing import Any, Literal

from .._base._backend import Declined, compiled
from .._base._public import public
from .._base._types import Array, ArrayLike
from .._groups._groups import Groups, as_groups
from .._groups._means import read_and_project
from .._groups._tables import is_block
from .._inputs import _frames


@public
def project(
    Z: ArrayLike, groups: ArrayLike, *, weights: ArrayLike = None, out: Array | None = None
) -> Any:
    """Replace each value by the mean of its group: Q Z, without forming Q.

    The arguments and the kind of result are those of `demean`.

    Examples
    --------
    >>> pm.project([1.0, 3.0, 10.0], [0, 0, 1], weights=[3, 1, 1])
    array([ 1.5,  1.5, 10. ])
    """
    if type(groups) is Groups:
        result = compiled().project(Z, groups._handle, weights, out)
        if type(result) is not Declined:
            return result
    return _run("project", Z, groups, weights, out)


@public
def demean(
    Z: ArrayLike, groups: ArrayLike, *, weights: ArrayLike = None, out: Array | None = None
) -> Any:
    """Subtract from each value the mean of its group: Z - Q Z.

    This is the residual of the least-squares fit of each column on the groups' indicators. A
    column that is constant within groups becomes exactly zero, and a large level, such as that of
    timestamps, costs no digits. A NaN spoils its own group and column only.

    Parameters
    ----------
    Z : (n,) or (n, d) array-like, series or data frame
    groups : Groups, (n,) labels, FixedEffects, (n, k) table of labels or Projector
        Each column of a table is one additive factor, as in `FixedEffects`.
    weights : (n,) array-like, optional
        Finite and non-negative. A row of weight 0 does not move its group's mean, but is centred
        like the others. A group whose weights are all 0 has mean 0, and so is left as it is.
        A `FixedEffects` or a `Projector` that has weights uses its own.
    out : array, optional
        Receives the result and is returned. May be `Z` itself.

    Returns
    -------
    array, series or data frame
        The kind that `Z` is, index included; float32 if `Z` is, and float64 otherwise.

    Examples
    --------
    >>> pm.demean([1.0, 3.0, 10.0], [0, 0, 1])
    array([-1.,  1.,  0.])
    >>> worker_and_year = np.array([[0, 2020], [0, 2021], [1, 2020], [1, 2021]])
    >>> pm.demean([1.0, 2.0, 3.0, 8.0], worker_and_year)
    array([ 1., -1., -1.,  1.])
    """
    if type(groups) is Groups:
        result = compiled().demean(Z, groups._handle, weights, out)
        if type(result) is not Declined:
            return result
    return _run("demean", Z, groups, weights, out)


def _run(
    function: Literal["project", "demean"],
    Z: ArrayLike,
    groups: ArrayLike,
    weights: ArrayLike,
    out: Array | None,
) -> Any:
    if is_block(groups):
        from ._calls import apply_block  # One factor needs none of that.

        result = apply_block(function, Z, groups, weights, out)
    else:
        prepared = as_groups(groups)
        result = getattr(compiled(), function)(Z, prepared._handle, weights, out)
        if type(result) is not Declined:
            return result
        result = read_and_project(function, Z, groups, prepared, weights, out)
    return _frames.like(Z, result) if out is None else out
