"""The backward passes of softmax and log-softmax, for the integrations.

Each takes the forward pass's result, (n,) or (n, h), and the gradient `upstream` with respect to
that. It returns the gradient with respect to the scores. `out` may be the first argument.
"""

from .._base._backend import Declined, compiled
from .._base._exchange import ColumnOp
from .._base._types import Array
from .._groups._groups import Groups, check_covers
from .._inputs._arrays import as_floats
from .._inputs._outputs import check_out, deliver, direct
from ..reference._door import answer


def softmax_backward(
    probabilities: Array, upstream: Array, groups: Groups, out: Array | None = None
) -> Array:
    """p (g - segment_sum(p g)), where g is `upstream`."""
    op = ColumnOp.SOFTMAX_BACKWARD
    return _backward(op, probabilities, "probabilities", upstream, groups, out)


def log_softmax_backward(
    log_probabilities: Array, upstream: Array, groups: Groups, out: Array | None = None
) -> Array:
    """g - p segment_sum(g), where g is `upstream`."""
    op = ColumnOp.LOG_SOFTMAX_BACKWARD
    return _backward(op, log_probabilities, "log_probabilities", upstream, groups, out)


def _backward(
    op: ColumnOp, x: Array, name: str, upstream: Array, groups: Groups, out: Array | None
) -> Array:
    result = compiled().segment_columns(op, x, upstream, groups._handle, out)
    if type(result) is not Declined:
        return result
    x, upstream = as_floats(x, name, (1, 2)), as_floats(upstream, "upstream", (1, 2))
    check_covers(groups, len(x), name)
    if upstream.shape != x.shape:
        raise ValueError(f"upstream must have the shape of {name}, {x.shape}, got {upstream.shape}")
    check_out(out, x.shape, x, {name: x, "upstream": upstream}, in_place=True)
    upstream = deliver(upstream, None, x.dtype)
    arguments = (op, x, upstream, groups._partition(), direct(out, x, upstream))
    gradient = answer(lambda backend: backend.segment_columns(*arguments), entries=x.size)
    return deliver(gradient, out, x.dtype)
