"""LogSumExp and softmax over ragged segments."""

import numpy as np

from .._base._backend import Declined, compiled, with_entrance
from .._base._public import public
from .._base._types import Array, ArrayLike
from .._groups._groups import Groups, as_groups, check_covers
from .._groups._means import group_means
from .._inputs._arrays import as_floats, as_optional_vector, check_weights
from .._inputs._indexes import check_indexes
from .._inputs._outputs import check_out, deliver, direct
from ..reference._door import answer
from ..reference._groups._partitions import group_maxima, group_sums


@public
def segment_sum(x: ArrayLike, groups: ArrayLike, *, out: Array | None = None) -> Array:
    """Return the sum of each group."""
    return _read_and_run("segment_sum", x, groups, as_groups(groups), None, out)


@public
def segment_mean(x: ArrayLike, groups: ArrayLike, *, out: Array | None = None) -> Array:
    """Return the mean of each group."""
    return group_means(x, groups, out=out)


@public
def segment_max(x: ArrayLike, groups: ArrayLike, *, out: Array | None = None) -> Array:
    """Return the maximum of each group."""
    return _read_and_run("segment_max", x, groups, as_groups(groups), None, out)


@public
@with_entrance
def segment_logsumexp(x: ArrayLike, groups: ArrayLike, *, out: Array | None = None) -> Array:
    """Return log(sum(exp(x))) over each group, in the order of ``Groups.labels``.

    Finite input never overflows, and a result near 0 keeps its digits. An empty group, or one of
    only ``-inf``, gives ``-inf``. A NaN spoils its own group and no other.

    Parameters
    ----------
    x : (n,) or (n, d) array-like
        Columns are treated separately. The result is float32 if `x` is, and float64 otherwise.
    groups : Groups or (n,) labels
        Rows may come in any order, but are fastest in group order.
    out : array, optional
        Receives the result and is returned.

    Examples
    --------
    >>> pm.segment_logsumexp([1000.0, 1000.0, 0.0], [0, 0, 1]).round(4)
    array([1000.6931,    0.    ])
    """
    prepared = as_groups(groups)
    result = compiled().segment_logsumexp(x, prepared._handle, None, out)
    if type(result) is Declined:
        return _read_and_run("segment_logsumexp", x, groups, prepared, None, out)
    return result


@public
@with_entrance
def segment_softmax(x: ArrayLike, groups: ArrayLike, *, out: Array | None = None) -> Array:
    """Return exp(x) / sum(exp(x)) within each group.

    A group of only ``-inf`` gives zeros, and items at ``+inf`` share all the probability. The
    arguments are those of `segment_logsumexp`, and `out` may be `x` itself.

    Examples
    --------
    >>> pm.segment_softmax([5.0, 5.0, -np.inf, 2.0], [0, 0, 0, 1])
    array([0.5, 0.5, 0. , 1. ])
    """
    prepared = as_groups(groups)
    result = compiled().segment_softmax(x, prepared._handle, None, out)
    if type(result) is Declined:
        return _read_and_run("segment_softmax", x, groups, prepared, None, out)
    return result


@public
@with_entrance
def segment_log_softmax(x: ArrayLike, groups: ArrayLike, *, out: Array | None = None) -> Array:
    """Return the logarithm of `segment_softmax`, accurate even where that rounds to 0 or 1.

    Examples
    --------
    >>> pm.segment_log_softmax([0.0, -45.0], [0, 0])
    array([-2.86251858e-20, -4.50000000e+01])
    """
    prepared = as_groups(groups)
    result = compiled().segment_log_softmax(x, prepared._handle, None, out)
    if type(result) is Declined:
        return _read_and_run("segment_log_softmax", x, groups, prepared, None, out)
    return result


@public
@with_entrance
def optimal_u(
    scores: ArrayLike, groups: ArrayLike, *, exposure: ArrayLike = None, out: Array | None = None
) -> Array:
    """Return u = -log(sum(exposure * exp(scores))) for each list, in the order of its labels.

    This is the `u` at which `flattened_loss` is least, and equal to `listwise_loss`. An empty or
    fully masked list gets 0.

    Examples
    --------
    >>> pm.optimal_u([3.0, -np.inf], [0, 1])
    array([-3.,  0.])
    """
    prepared = as_groups(groups)
    result = compiled().optimal_u(scores, prepared._handle, exposure, out)
    if type(result) is Declined:
        return _read_and_run("optimal_u", scores, groups, prepared, exposure, out)
    return result


def _read_and_run(
    function: str,
    x: ArrayLike,
    labels: ArrayLike,
    groups: Groups,
    exposure: ArrayLike,
    out: Array | None,
) -> Array:
    name = "scores" if function == "optimal_u" else "x"
    check_indexes(**{name: x}, groups=labels, exposure=exposure)
    x = as_floats(x, name, (1,) if function == "optimal_u" else (1, 2))
    check_covers(groups, len(x), name)
    exposure = as_optional_vector(exposure, "exposure", len(x), "item")
    per_item = function.endswith("softmax")
    shape = x.shape if per_item else (groups.n_groups, *x.shape[1:])
    check_out(out, shape, x, {name: x, "exposure": exposure}, in_place=per_item)

    def run(column: Array, target: Array | None) -> Array:
        if function == "segment_sum":
            return group_sums(column, groups.codes, groups.n_groups)
        if function == "segment_max":
            with np.errstate(invalid="ignore"):
                return group_maxima(column, groups.codes, groups.n_groups, -np.inf)
        arguments = (column, groups._partition(), exposure, direct(target, column, exposure))
        result: Array = answer(
            lambda backend: getattr(backend, function)(*arguments),
            entries=len(column),
            check=lambda: check_weights(exposure, "exposure"),
        )
        return result

    if x.ndim == 1:
        return deliver(run(x, out), out, x.dtype)
    results = np.empty(shape, x.dtype, order="F") if out is None else out
    for column, target in zip(x.T, np.asarray(results).T, strict=True):
        deliver(run(column, target), target, x.dtype)
    return results
