"""Every function, ragged and padded, as one compiled or exported graph."""

import io

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import partialmin as pm
import partialmin.integrations.torch as pmt
from torch_calls import CALLS, IDS, LABELS, WEIGHTS, X, padded, path  # noqa: F401

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::DeprecationWarning")]

TABLE = torch.stack([IDS, torch.arange(len(IDS)) % 2], 1)


class Lists(torch.nn.Module):
    def __init__(self, form):
        super().__init__()
        self.form = form

    def forward(self, x):
        return [
            call(x if name.startswith(("segment", "demean")) else x[..., 0], self.form)
            for name, call in CALLS.items()
        ]


class Solvers(torch.nn.Module):
    def __init__(self, block):
        super().__init__()
        self.block = block

    def forward(self, x):
        fitted = pmt.nnls(x, x.T.cos(), upper=[0.9, 2.0], total=1, l2=0.1)
        return [fitted, pmt.demean(x, self.block, weights=LABELS + 1)]


def assert_same(traced, eager, x, *others):
    def run(function):
        leaf = x.clone().requires_grad_()
        values = function(leaf, *others)
        return values, torch.autograd.grad(sum(v.clamp(min=-99).sin().sum() for v in values), leaf)

    assert_close(run(traced), run(eager))


def compiled(function, backend="aot_eager"):
    torch.compiler.reset()
    return torch.compile(function, fullgraph=True, backend=backend)


@pytest.mark.usefixtures("path")
@pytest.mark.parametrize("form", ["ragged", "padded"])
def test_the_functions_of_lists_compile(form):
    assert_same(compiled(Lists(form)), Lists(form), X if form == "ragged" else padded(X, np.nan))


@pytest.mark.parametrize(("form", "strict"), [("ragged", True), ("padded", False)])
def test_the_functions_of_lists_export(form, strict):
    x = X if form == "ragged" else padded(X, np.nan)
    assert_same(torch.export.export(Lists(form), (x,), strict=strict).module(), Lists(form), x)


@pytest.mark.usefixtures("path")
def test_the_solvers_compile_and_survive_a_file():
    module, file = Solvers(TABLE), io.BytesIO()
    torch.export.save(torch.export.export(module, (X,)), file)

    assert_same(compiled(module), module, X)
    assert_same(torch.export.load(file).module(), module, X)


def test_a_compiled_function_follows_its_block():
    def residuals(x, block):
        return [pmt.demean(x, block)]

    function = compiled(residuals)
    for columns in (TABLE, TABLE % 3):
        assert_same(function, residuals, X, pm.FixedEffects(columns.numpy()))
    module = Solvers(pm.Projector(TABLE.numpy()))
    assert_same(torch.export.export(module, (X,)).module(), module, X)


class Attention(torch.nn.Module):
    def forward(self, x, ids, nodes):
        shares = pmt.segment_softmax(2 * x, ids, n_groups=nodes.shape[0])
        mixed = pmt.segment_sum(shares * x, ids, n_groups=nodes.shape[0])
        return [mixed, pmt.segment_mean(x, ids), pmt.nnls(X, x @ X.T), pmt.segment_max(x, None)]


def test_edges_and_nodes_may_vary_in_number():
    module, edges, nodes = Attention(), torch.export.Dim("edges"), torch.export.Dim("nodes")
    shapes = [{0: edges}, {0: edges}, {0: nodes}]

    program = torch.export.export(module, (-X, IDS, WEIGHTS), dynamic_shapes=shapes)

    assert_same(program.module(), module, X[:7], IDS[:7] + 2, torch.ones(9).double())


def test_inductor_compiles_attention_and_nnls(monkeypatch, tmp_path):
    # Inductor's cache can serve code made for another processor's vectors, with wrong answers.
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    assert_same(compiled(Attention(), "inductor"), Attention(), X, IDS, WEIGHTS)


@pytest.mark.usefixtures("path")
def test_a_compiled_graph_still_refuses_an_id_out_of_range():
    function = compiled(lambda x, ids: pmt.segment_softmax(x, ids, n_groups=5))

    with pytest.raises((ValueError, RuntimeError), match="must lie in range"):
        function(X, IDS - 1)


def test_the_operators_pass_opcheck():
    x, operators = X.clone().requires_grad_(), torch.ops.partialmin
    scores, B = X[:, 0].clone().requires_grad_(), X.T.cos().requires_grad_()
    zero, one = torch.zeros(()).double(), torch.ones(()).double()
    calls = {
        operators.segment_reduce: (x, IDS, None, "mean"),
        operators.segment_max: (x, IDS, 5),
        operators.segment_normalize: (x, IDS, 5, False),
        operators.segment_normalize_backward: (x, x.detach().cos(), IDS, 5, True),
        operators.plackett_luce_loss: (scores, LABELS, IDS, 5, "efron", WEIGHTS, "none"),
        operators.demean: (x, IDS, 5, LABELS),
        operators.demean_by_block: (x, TABLE, LABELS + 1, False),
        operators.nnls: (x, B, zero, zero, one, one, 1e-16),
        operators.portable_nnls: (x, B, zero, zero, one, None, 1e-16),
        operators.nnls_response: (x, X[:2], zero, X[:2].abs(), zero, 9 * one, True, 1e-16),
    }
    for operator, arguments in calls.items():
        assert set(torch.library.opcheck(operator.default, arguments).values()) == {"SUCCESS"}
