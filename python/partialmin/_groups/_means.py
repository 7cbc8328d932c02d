"""The means of the groups of one factor, and the reader of all three operations on them."""

from typing import Literal

from .._base._backend import Declined, compiled
from .._base._public import public
from .._base._types import Array, ArrayLike
from .._inputs import _plain_frames
from .._inputs._arrays import as_floats, as_optional_vector, check_weights
from .._inputs._indexes import check_indexes
from .._inputs._outputs import check_out, deliver, direct
from ..reference._door import answer
from ._groups import Groups, as_groups, check_covers

# From so many entries on, a second array costs more than finding out that none is needed.
_LARGE = 100_000


@public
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
    result = compiled().group_means(Z, prepared._handle, weights, out)
    if type(result) is Declined:
        return read_and_project("group_means", Z, groups, prepared, weights, out)
    return result


def read_and_project(
    function: Literal["group_means", "project", "demean"],
    Z: ArrayLike,
    labels: ArrayLike,
    groups: Groups,
    weights: ArrayLike,
    out: Array | None,
) -> Array:
    """`labels` is the argument that `groups` was made from."""
    check_indexes(Z=Z, groups=labels, weights=weights)
    z = as_floats(Z, "Z", (1, 2))
    check_covers(groups, len(z), "Z")
    weights = as_optional_vector(weights, "weights", len(z), "row")
    per_row = function != "group_means"
    shape = z.shape if per_row else (groups.n_groups, *z.shape[1:])
    check_out(out, shape, z, {"Z": z, "weights": weights}, in_place=per_row)

    target = direct(out, z, weights)
    if out is None and per_row and z.size > _LARGE and _plain_frames.is_gathered(z, Z):
        target = z
    arguments = (z, groups._partition(), weights, target)
    result = answer(
        lambda backend: getattr(backend, function)(*arguments),
        entries=z.size,
        check=lambda: check_weights(weights, "weights"),
    )
    return deliver(result, out, z.dtype)
