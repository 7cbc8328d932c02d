"""Segment operations, ranking losses, `demean` and a differentiable `nnls` for JAX.

They work under ``jit``, ``grad``, ``jvp``, ``vmap`` and ``scan``, and have second derivatives. On
the CPU they run the compiled kernels, and elsewhere plain JAX. GPUs and TPUs are untested.

The arguments are those of the functions of the same names in `partialmin`, and two more:

- With ``groups=None`` the input is padded, (lists, items) or (lists, items, h), and `mask` marks
  the real items. What lies under the mask changes nothing, and has a gradient of exactly 0.
- With `n_groups`, the ids are codes below that number, and may be traced. Unused ones get a result.

A bad value raises if it is concrete. If it is traced, the result and its gradients are NaN.
Half-precision input gives float32 results.

Examples
--------
>>> import jax, jax.numpy as jnp
>>> from partialmin.integrations.jax import listwise_loss
>>> print(jax.grad(listwise_loss)(jnp.zeros(3), [1, 0, 0], ["a", "a", "b"]))
[-0.5  0.5  0. ]
"""

from ..._base._extras import needs_extra

with needs_extra("jax"):
    from ._demean import demean
    from ._losses import flattened_loss, listwise_loss, plackett_luce_loss
    from ._nnls import nnls
    from ._segments import (
        optimal_u,
        segment_log_softmax,
        segment_logsumexp,
        segment_max,
        segment_mean,
        segment_softmax,
        segment_sum,
    )

__all__ = [
    "demean",
    "flattened_loss",
    "listwise_loss",
    "nnls",
    "optimal_u",
    "plackett_luce_loss",
    "segment_log_softmax",
    "segment_logsumexp",
    "segment_max",
    "segment_mean",
    "segment_softmax",
    "segment_sum",
]
