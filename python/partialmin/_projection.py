"""Group means, and the projection Q = G (G'WG)^+ G'W onto them."""

from typing import Any

from . import _frames
from ._arrays import as_floats, as_optional_vector, check_weights
from ._backend import compiled
from ._groups import Groups, as_groups, handle_for
from ._outputs import check_out, deliver, direct
from ._types import Array, ArrayLike
from .reference import _projection as reference


def group_means(
    Z: ArrayLike, groups: ArrayLike, *, weights: ArrayLike = None, out: Array | None = None
) -> Array:
    """Return the mean of each group, one row per entry of ``Groups.labels``.

    The arguments are those of `demean`, but `out` may not overlap `Z`. A group that is empty, or
    whose weights are all zero, has mean 0.

    Examples
    --------
    >>> pm.group_means([1.0, 3.0, 10.0], ["b", "b", "a"])
    array([10.,  2.])
    """
    prepared = as_groups(groups)
    result: Array | None = compiled().group_means(Z, prepared._handle, weights, out)
    if result is None:
        result = _convert_and_run("group_means", Z, groups, prepared, weights, out)
    return result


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
    prepared = as_groups(groups)
    result = compiled().project(Z, prepared._handle, weights, out)
    if result is None:
        result = _convert_and_run("project", Z, groups, prepared, weights, out)
        return _frames.like(Z, result) if out is None else out
    return result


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
    groups : Groups or (n,) labels
    weights : (n,) array-like, optional
        Finite and non-negative. A row of weight 0 does not move its group's mean, but is centred
        like the others. A group whose weights are all 0 has mean 0, and so is left as it is.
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
    """
    prepared = as_groups(groups)
    result = compiled().demean(Z, prepared._handle, weights, out)
    if result is None:
        result = _convert_and_run("demean", Z, groups, prepared, weights, out)
        return _frames.like(Z, result) if out is None else out
    return result


def _convert_and_run(
    function: str,
    Z: ArrayLike,
    labels: ArrayLike,
    groups: Groups,
    weights: ArrayLike,
    out: Array | None,
) -> Array:
    _frames.check_indexes(Z=Z, groups=labels, weights=weights)
    z = as_floats(Z, "Z", (1, 2))
    handle = handle_for(groups, len(z), "Z")
    weights = as_optional_vector(weights, "weights", len(z), "row")
    per_row = function != "group_means"
    shape = z.shape if per_row else (groups.n_groups, *z.shape[1:])
    check_out(out, shape, z, {"Z": z, "weights": weights}, in_place=per_row)

    result = getattr(compiled(), function)(z, handle, weights, direct(out, z, weights))
    if result is None:
        check_weights(weights, "weights")
        result = getattr(reference, function)(z, groups.codes, groups.n_groups, weights)
    return deliver(result, out, z.dtype)
