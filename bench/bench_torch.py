import numpy as np
import pytest
import torch

import partialmin as pm
import partialmin.integrations.torch as pmt
from bench_lists import graded, sample


@pytest.mark.parametrize("variant", ["", "graded", "tensor of ids"])
def test_torch_loss(race, variant):
    values, relevance, lists = sample(10**5, 2, 18)
    ids, count = torch.tensor(lists.codes.astype(np.int64)), lists.n_groups
    scores = torch.tensor(values, requires_grad=True)
    labels = torch.tensor(graded(relevance) if variant == "graded" else relevance)

    def by_scatter():
        lowest = torch.full((count,), -torch.inf)
        peaks = lowest.scatter_reduce_(0, ids, scores.detach(), "amax")
        terms = (scores - peaks.index_select(0, ids)).exp_()
        masses = torch.zeros(count).scatter_add_(0, ids, terms)
        totals = torch.zeros(count).scatter_add_(0, ids, labels)
        return totals @ (peaks + masses.log()) - labels @ scores

    def both_ways(forward):
        loss = forward()
        return loss.detach().numpy(), torch.autograd.grad(loss, scores)[0].numpy()

    groups = ids if variant == "tensor of ids" else lists
    race(
        f"torch-loss {variant}",
        lambda: both_ways(lambda: pmt.listwise_loss(scores, labels, groups)),
        {"PyTorch": lambda: both_ways(by_scatter)},
        target=None if variant else 6,
        tolerance=1e-4,
    )


@pytest.mark.parametrize("variant", ["", "prepared groups", "sorted", "one head"])
def test_attention(race, variant):
    rng, nodes, heads = np.random.default_rng(0), 10**5, 1 if variant == "one head" else 8
    targets = rng.integers(nodes, size=10**6)
    ids = torch.tensor(np.sort(targets) if variant == "sorted" else targets)
    logits, upstream = map(torch.tensor, rng.normal(size=(2, len(ids), heads)).astype(np.float32))
    logits.requires_grad_()
    wide = ids[:, None].expand(-1, heads)

    def by_scatter():
        lowest = torch.full((nodes, heads), -torch.inf)
        peaks = lowest.scatter_reduce_(0, wide, logits.detach(), "amax")
        terms = (logits - peaks.index_select(0, ids)).exp_()
        masses = torch.zeros(nodes, heads).scatter_add_(0, wide, terms)
        return terms / masses.index_select(0, ids)

    def both_ways(forward):
        shares = forward()
        return shares.detach().numpy(), torch.autograd.grad(shares, logits, upstream)[0].numpy()

    groups = pm.Groups.from_codes(targets, nodes) if variant == "prepared groups" else ids
    race(
        f"attention {variant}",
        lambda: both_ways(lambda: pmt.segment_softmax(logits, groups, n_groups=nodes)),
        {"PyTorch": lambda: both_ways(by_scatter)},
        target=None if variant else 4,
        tolerance=1e-5,
    )
