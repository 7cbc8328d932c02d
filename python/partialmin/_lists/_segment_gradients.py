"""The backward passes of softmax and log-softmax, for the integrations."""

import numpy as np

from .._base._types import Array
from .._groups._groups import Groups
from .._inputs._outputs import deliver
from ._segments import segment_sum


def softmax_backward(
    probabilities: Array, upstream: Array, groups: Groups, out: Array | None = None
) -> Array:
    """p (g - segment_sum(p g))."""
    sums = segment_sum(probabilities * upstream, groups)
    return deliver(probabilities * (upstream - sums[groups.codes]), out, probabilities.dtype)


def log_softmax_backward(
    log_probabilities: Array, upstream: Array, groups: Groups, out: Array | None = None
) -> Array:
    """g - exp(log p) segment_sum(g)."""
    shares = np.exp(log_probabilities) * segment_sum(upstream, groups)[groups.codes]
    return deliver(upstream - shares, out, log_probabilities.dtype)
