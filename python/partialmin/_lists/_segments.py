"""Sums, means, maxima, LogSumExp and softmax over ragged segments."""

from .._base._backend import Declined, compiled, with_entrance
from .._base._exchange import ColumnOp
from .._base._public import public
from .._base._types import Array, ArrayLike
from .._groups._groups import Groups, as_groups, check_covers
from .._inputs._arrays import as_floats, as_optional_vector, check_weights
from .._inputs._indexes import check_indexes
from .._inputs._outputs import check_out, deliver, direct
from ..reference._door import answer


@public
def segment_sum(x: ArrayLike, groups: ArrayLike, *, out: Array | None = None) -> Array:
    """Return the sum of each group, in the order of ``Groups.labels``.

    Values are added in float64, so a long float32 group keeps its digits. An empty group gives 0.
    The arguments are those of `segment_logsumexp`.

    Examples
    --------
    >>> pm.segment_sum([[1, 10], [2, 20], [4, 40]], ["b", "a", "b"])
    array([[ 2., 20.],
           [ 5., 50.]])
    """
    return _evaluate(ColumnOp.SUM, x, groups, out)


@public
def segment_mean(x: ArrayLike, groups: ArrayLike, *, out: Array | None = None) -> Array:
    """Return the mean of each group, in the order of ``Groups.labels``.

    This is `group_means` without weights. Finite input never overflows, and an empty group gives
    0. The arguments are those of `segment_logsumexp`.

    Examples
    --------
    >>> pm.segment_mean([1.0, 2.0, 4.0], pm.Groups.from_codes([2, 0, 2], 3))
    array([2. , 0. , 2.5])
    """
    prepared = as_groups(groups)
    result = compiled().group_means(x, prepared._handle, None, out)
    if type(result) is not Declined:
        return result
    x = _read(x, groups, prepared, out, per_row=False)
    arguments = (x, prepared._partition(), None, direct(out, x))
    means = answer(lambda backend: backend.group_means(*arguments), entries=x.size)
    return deliver(means, out, x.dtype)


@public
def segment_max(x: ArrayLike, groups: ArrayLike, *, out: Array | None = None) -> Array:
    """Return the largest value of each group, in the order of ``Groups.labels``.

    An empty group gives ``-inf``, and one that holds a NaN gives NaN. The arguments are those of
    `segment_logsumexp`.

    Examples
    --------
    >>> pm.segment_max([1.0, 2.0, 4.0], pm.Groups.from_codes([2, 0, 2], 3))
    array([  2., -inf,   4.])
    """
    return _evaluate(ColumnOp.MAX, x, groups, out)


@public
@with_entrance
def segment_logsumexp(x: ArrayLike, groups: ArrayLike, *, out: Array | None = None) -> Array:
    """Return log(sum(exp(x))) over each group, in the order of ``Groups.labels``.

    Finite input never overflows, and a result near 0 keeps its digits. An empty group, or one of
    only ``-inf``, gives ``-inf``. A NaN spoils its own group and column only.

    Parameters
    ----------
    x : (n,) or (n, h) array-like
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
    return _evaluate(ColumnOp.LOGSUMEXP, x, groups, out)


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
    return _evaluate(ColumnOp.SOFTMAX, x, groups, out)


@public
@with_entrance
def segment_log_softmax(x: ArrayLike, groups: ArrayLike, *, out: Array | None = None) -> Array:
    """Return the logarithm of `segment_softmax`, accurate even where that rounds to 0 or 1.

    Examples
    --------
    >>> pm.segment_log_softmax([0.0, -45.0], [0, 0])
    array([-2.86251858e-20, -4.50000000e+01])
    """
    return _evaluate(ColumnOp.LOG_SOFTMAX, x, groups, out)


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
    if type(result) is not Declined:
        return result
    check_indexes(scores=scores, groups=groups, exposure=exposure)
    scores = as_floats(scores, "scores", (1,))
    check_covers(prepared, len(scores), "scores")
    exposure = as_optional_vector(exposure, "exposure", len(scores), "item")
    inputs = {"scores": scores, "exposure": exposure}
    check_out(out, (prepared.n_groups,), scores, inputs, in_place=False)
    arguments = (scores, prepared._partition(), exposure, direct(out, scores, exposure))
    u = answer(
        lambda backend: backend.optimal_u(*arguments),
        entries=len(scores),
        check=lambda: check_weights(exposure, "exposure"),
    )
    return deliver(u, out, scores.dtype)


def _evaluate(op: ColumnOp, x: ArrayLike, labels: ArrayLike, out: Array | None) -> Array:
    groups = as_groups(labels)
    result = compiled().segment_columns(op, x, None, groups._handle, out)
    if type(result) is not Declined:
        return result
    x = _read(x, labels, groups, out, per_row=op.answers_per_row)
    arguments = (op, x, None, groups._partition(), direct(out, x))
    values = answer(lambda backend: backend.segment_columns(*arguments), entries=x.size)
    return deliver(values, out, x.dtype)


def _read(
    x: ArrayLike, labels: ArrayLike, groups: Groups, out: Array | None, *, per_row: bool
) -> Array:
    """`x` as floats, once it and `out` are known to fit the `groups` made from `labels`."""
    check_indexes(x=x, groups=labels)
    values = as_floats(x, "x", (1, 2))
    check_covers(groups, len(values), "x")
    shape = values.shape if per_row else (groups.n_groups, *values.shape[1:])
    check_out(out, shape, values, {"x": values}, in_place=per_row)
    return values
