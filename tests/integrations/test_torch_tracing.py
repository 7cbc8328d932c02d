"""Compiled with graph breaks, or exported, each function gives what it gives when run eagerly."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch.testing import assert_close

import partialmin as pm
import partialmin.integrations.torch as pmt

# PyTorch's compiler warns about its own internals.
pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:The .grad attribute"),
]

WEIGHTS = torch.tensor([1.0, 2.0, 0.5])


def batch(n):
    scores = torch.linspace(-2, 3, n, requires_grad=True)
    return scores, (torch.arange(n) % 2).bfloat16(), torch.arange(n) % 3, torch.linspace(0.5, 1, n)


class Everything(torch.nn.Module):
    def __init__(self):
        super().__init__()
        _, labels, ids, exposure = batch(12)
        self.flat = pmt.FlattenedRankingLoss(labels, ids, exposure=exposure, list_weights=WEIGHTS)

    def forward(self, s, y, groups, e):
        options = {"exposure": e, "list_weights": WEIGHTS}
        return (
            pmt.segment_logsumexp(s, groups),
            pmt.segment_logsumexp(torch.stack([s, -s], 1), groups),
            pmt.segment_softmax(s, groups),
            pmt.segment_log_softmax(s, groups),
            pmt.listwise_loss(s, y, groups, reduction="none", **options),
            pmt.listwise_loss(s, y, groups, reduction="mean", **options),
            pmt.flattened_loss(s, y, groups, -WEIGHTS, reduction="none", **options),
            self.flat(s, y, groups, e),
        )


def assert_same(traced, eager, *arguments):
    def run(function):
        values = function(*arguments)
        return values, torch.autograd.grad(sum(v.square().sum() for v in values), arguments[0])

    assert_close(run(traced), run(eager))


@pytest.mark.parametrize("prepare", [pm.Groups, torch.as_tensor], ids=["Groups", "ids"])
def test_compiles_without_fullgraph_cold_and_warm(prepare):
    torch.compiler.reset()
    module = Everything()
    compiled = torch.compile(module, backend="aot_eager")

    for n in (12, 12, 7):
        scores, labels, ids, exposure = batch(n)
        assert_same(compiled, module, scores, labels, prepare(ids.numpy()), exposure)


@pytest.mark.parametrize("convert", [np.asarray, pd.Series])
def test_a_whole_training_step_compiles_with_labels_of_any_kind(convert):
    def step(scores, labels, ids):
        losses = pmt.listwise_loss(scores, labels, ids, reduction="none")
        return torch.autograd.grad(losses.square().sum(), scores)

    torch.compiler.reset()
    scores, labels, ids, _ = batch(6)
    arguments = scores, convert(labels.tolist()), ids

    assert_close(torch.compile(step, backend="aot_eager")(*arguments), step(*arguments))


@pytest.mark.parametrize("strict", [False, True])
def test_exports_with_a_dynamic_length(strict):
    module, shapes = Everything(), [{0: torch.export.Dim("n")}] * 4

    program = torch.export.export(module, batch(12), dynamic_shapes=shapes, strict=strict)

    for n in (5, 20):
        assert_same(program.module(), module, *batch(n))
