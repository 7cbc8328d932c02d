import numpy as np
import pytest
import torch

import partialmin as pm


def numpy_list_mle(scores, labels):
    """For a row per list, and distinct labels."""
    order = np.argsort(labels, axis=1)
    ranked = np.take_along_axis(scores, order, 1)
    # Faster than logaddexp.accumulate, and safe on these scores.
    terms = np.exp(ranked - ranked.max(axis=1, keepdims=True), dtype=float)
    totals, grad = terms.cumsum(axis=1), np.empty_like(scores)
    np.put_along_axis(grad, order, terms * (1 / totals)[:, ::-1].cumsum(axis=1)[:, ::-1] - 1, 1)
    return np.log(totals / terms).sum(), grad.ravel()


def torch_list_mle(scores, labels):
    scores = torch.from_numpy(scores).requires_grad_()
    ranked = scores.gather(1, torch.from_numpy(labels).argsort(dim=1))
    loss = (ranked.logcumsumexp(dim=1) - ranked).sum()
    loss.backward()
    return loss.item(), scores.grad.numpy().ravel()


@pytest.mark.parametrize("size", [10, 100, 10**6])
def test_plackett_luce(race, size):
    """Lists of one length, so that the peers need no padding."""
    rng, shape = np.random.default_rng(0), (10**6 // size, size)
    scores = rng.normal(size=shape)
    labels = rng.permuted(np.broadcast_to(np.arange(1.0, size + 1), shape), axis=1).copy()
    groups = pm.Groups.from_sizes(np.full(*shape))
    race(
        f"plackett-luce lists of {size}",
        lambda: pm.plackett_luce_loss(scores.ravel(), labels.ravel(), groups),
        {
            "NumPy": lambda: numpy_list_mle(scores, labels),
            "PyTorch": lambda: torch_list_mle(scores, labels),
        },
        target=None,
        threaded=True,
    )
