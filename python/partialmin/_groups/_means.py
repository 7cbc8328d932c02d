"""The means of the groups of one factor, and the slow path of all three operations on them."""

from .._base._backend import compiled
from .._base._types import Array, ArrayLike
from .._inputs import _frames
from .._inputs._arrays import as_floats, as_optional_vector, check_weights
from .._inputs._outputs import check_out, deliver, direct
from ..reference._groups import _projection as reference
from ._groups import Groups, as_groups, handle_for


def group_means(
    Z: ArrayLike, groups: ArrayLike, *, weights: ArrayLike = None, out: Array | None = None
) -> Array:
    """Return the mean of each group, one row per entry of ``Groups.labels``.

    The arguments are those of `demean`, for one factor, and `out` may not overlap `Z`. A group
    that is empty, or whose weights are all zero, has mean 0.

    Examples
    --------
    >>> pm.group_means([1.0, 3.0, 10.0], ["b", "b", "a"])
    array([10.,  2.])
    """
    prepared = as_groups(groups)
    result: Array | None = compiled().group_means(Z, prepared._handle, weights, out)
    if result is None:
        result = convert_and_run("group_means", Z, groups, prepared, weights, out)
    return result


def convert_and_run(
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
