import copy
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from torch.testing import assert_close

import partialmin as pm
import partialmin.integrations.torch as pmt
from partialmin.integrations.torch import _functions
from support import ragged_lists

# PyTorch's compiler warns about its own internals.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

ARRAYS = ragged_lists(np.random.default_rng(3), [3, 1, 5, 2], shuffled=True)
SCORES, LABELS, IDS, EXPOSURE, WEIGHTS = map(torch.tensor, ARRAYS)
LISTS, U = pm.Groups(ARRAYS[2]), torch.linspace(-2, 1, 4, dtype=torch.float64)
OPTIONS = {"exposure": EXPOSURE, "list_weights": WEIGHTS}
REDUCTIONS = ["sum", "mean", "none"]


@pytest.fixture(params=["kernels", "portable"])
def path(request, monkeypatch):
    """Runs the test as on the CPU, and as on any other device."""
    if request.param == "portable":
        monkeypatch.setattr(_functions, "kernels_serve", lambda *tensors: False)


def losses(groups, reduction="sum"):
    """Each function, of the scores and u."""
    options, raw = OPTIONS | {"reduction": reduction}, groups is IDS
    return {
        "logsumexp": lambda s, u: pmt.segment_logsumexp(s, 7 * IDS - 3 if raw else groups) * u,
        "softmax": lambda s, u: pmt.segment_softmax(s, 7 * IDS if raw else groups),
        "log_softmax": lambda s, u: pmt.segment_log_softmax(s, 7 * IDS if raw else groups),
        "listwise": lambda s, u: pmt.listwise_loss(
            s, LABELS, 7 * IDS if raw else groups, **options
        ),
        "flattened": lambda s, u: pmt.flattened_loss(
            s, LABELS, groups, u, linear_above=0.5, **options
        ),
    }


NAMES = list(losses(IDS))
both_groups = pytest.mark.parametrize("groups", [LISTS, IDS], ids=["Groups", "ids"])


def point():
    return SCORES.clone().requires_grad_(), U.clone().requires_grad_()


@both_groups
@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("name", NAMES)
def test_values_and_two_orders_of_derivative(path, name, reduction, groups):
    s, y, ids, e, v = ARRAYS
    options = {"exposure": e, "list_weights": v, "reduction": reduction}
    expected = {
        "logsumexp": pm.segment_logsumexp(s, ids) * U.numpy(),
        "softmax": pm.segment_softmax(s, ids),
        "log_softmax": pm.segment_log_softmax(s, ids),
        "listwise": pm.listwise_loss(s, y, ids, **options)[0],
        "flattened": pm.flattened_loss(s, y, ids, U.numpy(), linear_above=0.5, **options)[0],
    }
    function = losses(groups, reduction)[name]

    assert_allclose(function(SCORES, U), expected[name], rtol=1e-13, atol=1e-15)
    assert torch.autograd.gradcheck(function, point())
    assert torch.autograd.gradgradcheck(function, point())


@both_groups
@pytest.mark.parametrize("name", NAMES)
def test_function_transforms(name, groups):
    def total(scores):
        return losses(groups)[name](scores, U).sum()

    hessian = torch.autograd.functional.hessian(total, SCORES)

    assert_close(torch.func.grad(total)(SCORES), torch.autograd.functional.jacobian(total, SCORES))
    assert_close(torch.func.jacrev(torch.func.grad(total))(SCORES), hessian)


@both_groups
@pytest.mark.parametrize("name", [name for name in NAMES if name != "softmax"])  # It sums to 1.
@pytest.mark.parametrize("compiler", ["aot_eager", "inductor"])
@pytest.mark.slow
def test_compiles_to_one_graph(name, groups, compiler, monkeypatch, tmp_path_factory):
    # Inductor's cache can serve code made for another processor's vectors, with wrong answers.
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "inductor"))
    torch.compiler.reset()
    function, inputs = losses(groups)[name], point()

    def total(scores, u):
        return function(2 * scores, u).sum() + u.sum()

    compiled = torch.compile(total, fullgraph=True, backend=compiler)(*inputs)

    assert_close(compiled, total(*inputs))
    assert_close(torch.autograd.grad(compiled, inputs), torch.autograd.grad(total(*inputs), inputs))


@pytest.mark.slow
def test_a_compiled_function_follows_its_groups_and_may_hold_a_transform():
    torch.compiler.reset()

    def slope(scores, lists):
        return torch.func.grad(lambda s: pmt.listwise_loss(s, LABELS, lists))(scores)

    def loss(lists):
        return pmt.listwise_loss(SCORES, LABELS, lists)

    compiled = torch.compile(loss, fullgraph=True, backend="aot_eager")
    for lists in (LISTS, pm.Groups(np.sort(ARRAYS[2])), pm.Groups(np.arange(11) % 2)):
        assert_close(compiled(lists), loss(lists))
    compiled = torch.compile(slope, fullgraph=True, backend="aot_eager")
    assert_close(compiled(SCORES, IDS), slope(SCORES, IDS))


@pytest.mark.parametrize("count", [4, None])
@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.slow
def test_the_operators_pass_opcheck(reduction, count):
    (scores, u), operators = point(), torch.ops.partialmin
    calls = {
        operators.factorize: (IDS,),
        operators.segment_logsumexp: (scores, IDS, count),
        operators.segment_softmax: (scores, IDS, count, reduction == "sum"),
        operators.listwise_loss: (scores, LABELS, IDS, count, EXPOSURE, WEIGHTS, reduction),
        operators.flattened_loss: (
            scores,
            u,
            LABELS,
            IDS,
            None,
            None,
            EXPOSURE,
            None,
            0.5,
            reduction,
        ),
    }
    for operator, arguments in calls.items():
        assert set(torch.library.opcheck(operator.default, arguments).values()) == {"SUCCESS"}


def test_exposures_and_weights_can_be_learned():
    def loss(exposure, weights):
        return pmt.listwise_loss(SCORES, LABELS, LISTS, exposure=exposure, list_weights=weights)

    inputs = (EXPOSURE + 0.1).requires_grad_(), WEIGHTS.clone().requires_grad_()

    assert torch.autograd.gradcheck(loss, inputs)


CASES = json.loads((Path(__file__).parents[1] / "cases/segments.json").read_text())


@pytest.mark.parametrize(
    "case", [case for case in CASES if "expected_softmax" in case], ids=lambda case: case["name"]
)
def test_hard_segments(path, case):
    x = torch.tensor(np.array(case["values"], float).astype(case["dtype"]))
    lists = pm.Groups.from_offsets(case["offsets"])

    result = pmt.segment_logsumexp(x, lists)

    rtol, atol = case["tolerance"]["rtol"], case["tolerance"]["atol_logsumexp"]
    assert_allclose(result, np.array(case["expected_logsumexp"], float), rtol=rtol, atol=atol)
    softmax = pmt.segment_softmax(x, lists), pmt.segment_log_softmax(x, lists).exp()
    expected, tiny = np.array(case["expected_softmax"], float), torch.finfo(x.dtype).tiny
    assert_allclose(softmax, [expected, expected], rtol=rtol, atol=tiny)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("u", [3e38, 1e308, np.inf])
def test_an_overflow_gives_an_infinite_loss_and_not_nan(path, dtype, u):
    scores, u = torch.tensor([0, 1], dtype=dtype), torch.tensor([u], dtype=torch.float64)
    assert pmt.flattened_loss(scores, [1, 3], torch.tensor([0, 0]), u).item() == np.inf


def test_masked_items_and_clear_winners(path):
    scores = torch.tensor([0, -45, -np.inf, -np.inf, -np.inf, 1e4], dtype=torch.float64)
    scores, labels = scores.requires_grad_(), [1, 0, 0, 0, 0, 0]
    ids = torch.tensor([0, 0, 0, 1, 1, 2])

    loss = pmt.listwise_loss(scores, labels, ids)
    flat = pmt.flattened_loss(scores, labels, ids, torch.zeros(3))

    assert_allclose(loss.item(), np.exp(-45))
    for value in (loss, flat, pmt.segment_logsumexp(scores, ids)[1]):
        slopes = torch.autograd.grad(value, scores)[0]
        assert slopes.isfinite().all()
        assert not slopes[2:].any()


@pytest.mark.parametrize("name", NAMES)
def test_another_device_and_half_precision(name):
    function = losses(LISTS)[name]

    assert function(SCORES.to("meta"), U.to("meta")).is_meta
    assert_close(function(SCORES.bfloat16(), U).double(), function(SCORES, U), rtol=0.05, atol=0.05)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"labels": -LABELS}, "labels must be finite and non-negative"),
        ({"labels": LABELS[1:]}, "labels must have shape"),
        ({"groups": IDS[1:]}, "groups must have shape"),
        ({"groups": SCORES}, "tensor of integers"),
        ({"scores": IDS}, "tensor of floats"),
        ({"exposure": 0 * EXPOSURE}, "positive where the label is"),
        ({"list_weights": WEIGHTS[1:]}, "list_weights must have"),
    ],
)
def test_bad_input_is_named(path, changes, message):
    with pytest.raises((ValueError, TypeError), match=message):
        pmt.listwise_loss(**{"scores": SCORES, "labels": LABELS, "groups": IDS} | changes)


def test_the_module_starts_at_the_optimum_for_zero_scores_and_adds_up_over_batches():
    module = copy.deepcopy(pmt.FlattenedRankingLoss(LABELS, IDS, **OPTIONS))
    zeros = torch.zeros(len(IDS))

    batches = torch.arange(len(IDS)).split(4)
    loss = sum(module(zeros[rows], LABELS[rows], IDS[rows], EXPOSURE[rows]) for rows in batches)
    loss.backward()

    assert_close(loss, pmt.listwise_loss(zeros, LABELS, IDS, **OPTIONS))
    assert_close(module.u.grad, torch.zeros(4))
    with pytest.raises(ValueError, match="made with exposures"):
        module(zeros, LABELS, IDS)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_data_counts_at_its_exact_value(path, dtype):
    def values(labels, exposure, weights):
        scores, options = SCORES.float(), {"exposure": exposure, "list_weights": weights}
        return (
            pmt.listwise_loss(scores, labels, IDS, **options),
            pmt.flattened_loss(scores, labels, IDS, U, sizes=weights + 1, **options),
            pmt.FlattenedRankingLoss(labels, IDS, **options)(scores, labels, IDS, exposure),
        )

    labels, exposure, weights = (value.to(dtype) for value in (LABELS, EXPOSURE, WEIGHTS.round()))

    expected = values(labels.float(), exposure.float(), weights.float())
    assert_close(values(labels, exposure, weights), expected, rtol=0, atol=0)


@pytest.mark.parametrize(
    "call",
    [
        lambda a, b: pmt.listwise_loss(SCORES, a, IDS, exposure=b),
        lambda a, b: pmt.flattened_loss(SCORES, a, IDS, U, exposure=b),
        lambda a, b: pmt.FlattenedRankingLoss(a, IDS, exposure=b),
        lambda a, b: pmt.FlattenedRankingLoss(a, b),
        lambda a, b: pmt.FlattenedRankingLoss(LABELS, IDS)(SCORES, a, IDS, b),
    ],
)
def test_indexes_that_disagree_are_refused_until_one_is_dropped(call):
    column = pd.Series(1, range(len(IDS)))

    with pytest.raises(ValueError, match=r"different pandas indexes.*to_numpy"):
        call(column, column[::-1])
    call(column, column[::-1].to_numpy())
