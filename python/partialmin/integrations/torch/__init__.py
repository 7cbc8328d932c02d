"""Differentiable ranking losses for PyTorch.

CPU tensors reach the compiled kernels without a copy. Other devices use plain torch operations,
and so do calls that differentiate in labels, exposures or weights. CUDA is untested. Derivatives
of every order are right, and everything works under ``torch.compile``, ``torch.export`` and
``torch.func.grad``. Half-precision scores, labels, exposures and weights are widened.
With ``fullgraph=True``, pass tensors and not arrays or series.
Forward-mode differentiation and ``vmap`` over the scores raise on the CPU. To compile a
``torch.func`` transform, pass a tensor of ids: PyTorch 2.13 fails on the array inside a `Groups`.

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
    from ._functions import (
        flattened_loss,
        listwise_loss,
        segment_log_softmax,
        segment_logsumexp,
        segment_softmax,
    )
    from ._module import FlattenedRankingLoss

__all__ = [
    "FlattenedRankingLoss",
    "flattened_loss",
    "listwise_loss",
    "segment_log_softmax",
    "segment_logsumexp",
    "segment_softmax",
]
