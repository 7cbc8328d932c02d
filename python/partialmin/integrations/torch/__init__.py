"""Differentiable segment operations, ranking losses, demeaning and NNLS for PyTorch.

Lists are ragged, with `groups`, or padded, with `mask`. CPU tensors reach the compiled kernels
without a copy, and other devices use plain torch operations. CUDA is untested. Derivatives of every
order are right, and everything works under ``torch.compile``, ``torch.export``, ``vmap``,
``torch.func.grad`` and autocast. Forward-mode differentiation raises on the CPU.

Examples
--------
>>> import torch
>>> from partialmin.integrations.torch import listwise_loss
>>> scores = torch.zeros(3, requires_grad=True)
>>> listwise_loss(scores, torch.tensor([1, 0, 0]), torch.tensor([7, 7, 9])).backward()
>>> scores.grad
tensor([-0.5000,  0.5000,  0.0000])
"""

from ..._base._extras import needs_extra

with needs_extra("torch"):
    from ._demean import demean
    from ._functions import (
        flattened_loss,
        listwise_loss,
        optimal_u,
        plackett_luce_loss,
        segment_log_softmax,
        segment_logsumexp,
        segment_max,
        segment_mean,
        segment_softmax,
        segment_sum,
    )
    from ._module import FlattenedRankingLoss
    from ._nnls import nnls

__all__ = [
    "FlattenedRankingLoss",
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
