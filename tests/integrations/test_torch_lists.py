"""Segment operations, losses and demeaning, on ragged and padded lists, against plain loops."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck
from torch.testing import assert_close

import partialmin as pm
import partialmin.integrations.torch as pmt
from torch_calls import (
    CALLS,
    IDS,
    LABELS,
    MASK,
    PLAIN,
    WEIGHTS,
    X,
    padded,
    path,  # noqa: F401
    point,
)

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

every_call = pytest.mark.parametrize("name", CALLS)
both_paths = pytest.mark.usefixtures("path")
SEGMENTS = [name for name in CALLS if name.startswith("segment")]


def slopes(value, x):
    finite = value[value.isfinite()]
    return torch.autograd.grad(finite.sin().sum(), x)[0]


@both_paths
@every_call
def test_ragged_lists_give_the_values_of_a_loop_and_two_right_derivatives(name):
    x = point(name)

    assert_close(CALLS[name](x, "ragged"), PLAIN[name](x))
    assert gradcheck(lambda x: CALLS[name](x, "ragged").clamp(min=-99), x)
    assert gradgradcheck(lambda x: CALLS[name](x, "ragged").clamp(min=-99), x, fast_mode=True)


@both_paths
@every_call
@pytest.mark.parametrize("junk", [np.nan, np.inf, -7.0])
def test_what_lies_under_the_mask_changes_nothing(name, junk):
    x = point(name)
    expected, wide = PLAIN[name](x), padded(x.detach(), junk).requires_grad_()

    got = CALLS[name](wide, "padded")

    is_per_item = expected.shape == x.shape
    fill = -np.inf if name == "segment_log_softmax" else 0
    assert_close(got, padded(expected, fill) if is_per_item else expected)
    gradient = slopes(got, wide)
    assert_close(gradient, padded(slopes(expected, x), 0))
    assert not gradient[~MASK].any()


@both_paths
@every_call
def test_padded_lists_have_right_second_derivatives(name):
    wide = padded(point(name).detach(), np.nan).requires_grad_()
    assert gradgradcheck(lambda x: CALLS[name](x, "padded").clamp(min=-99), wide, fast_mode=True)


@both_paths
@every_call
@pytest.mark.parametrize("form", ["ragged", "padded"])
def test_vmap_and_the_transforms_agree_with_loops(name, form):
    x = point(name).detach()
    x = padded(x, np.nan) if form == "padded" else x
    batch = torch.stack([x, -2 * x, x.square()], -1)

    def value(x):
        return CALLS[name](x, form).clamp(min=-99)

    def total(x):
        return value(x).sin().sum()

    jacobian = torch.autograd.functional.jacobian
    assert_close(torch.vmap(value, -1)(batch), torch.stack([value(x) for x in batch.unbind(-1)]))
    each = torch.stack([jacobian(total, x) for x in batch.unbind(-1)])
    assert_close(torch.vmap(torch.func.grad(total), -1)(batch), each)
    assert_close(torch.func.jacrev(value)(x), jacobian(value, x))
    vector = torch.ones_like(x).cumsum(0)
    product = torch.autograd.functional.vhp(total, x, vector)[1]
    assert_close(
        torch.func.jacrev(torch.func.grad(total))(x).mul(vector).flatten(x.ndim).sum(-1), product
    )


@both_paths
@pytest.mark.parametrize("loss", [pmt.listwise_loss, pmt.plackett_luce_loss])
def test_each_sample_of_a_vmap_may_have_its_own_labels_and_ids(loss):
    samples = [(X[:, 0], LABELS, IDS), (X[:, 1], LABELS.flip(0), IDS.roll(3))]
    slope = torch.func.grad(lambda *sample: loss(*sample, n_groups=5))

    got = torch.vmap(slope)(*map(torch.stack, zip(*samples, strict=True)))

    assert_close(got, torch.stack([slope(*sample) for sample in samples]))


@every_call
@pytest.mark.parametrize("form", ["ragged", "padded"])
def test_another_device_is_never_left(name, form):
    x = point(name).detach()
    x = (padded(x, 0) if form == "padded" else x).to("meta").requires_grad_()

    value = CALLS[name](x, form)

    assert value.is_meta
    assert torch.autograd.grad(value.sum(), x)[0].is_meta


@both_paths
@every_call
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast_rounds_only_the_input_and_the_result(name, dtype):
    x = point(name).detach().to(dtype).requires_grad_()

    with torch.autocast("cpu", dtype):
        value = CALLS[name](x, "ragged")

    eps = torch.finfo(dtype).eps
    assert value.dtype == (dtype if x.ndim == 2 else torch.float32)
    assert_close(value.double(), PLAIN[name](x.double()), rtol=eps, atol=1e-6)
    assert slopes(value, x).isfinite().all()


@both_paths
@pytest.mark.parametrize("name", SEGMENTS)
def test_further_axes_are_separate_and_no_rows_are_allowed(name):
    function, x = getattr(pmt, name), torch.stack([X, X.square(), -X], 2)

    parts = [function(part, IDS) for part in x.unbind(2)]

    assert_close(function(x, IDS), torch.stack(parts, 2))
    none = x[:0].requires_grad_()
    value = function(none, IDS[:0], n_groups=2)
    assert value.shape == (0 if "softmax" in name else 2, 2, 3)
    assert torch.autograd.grad(value.sum(), none)[0].shape == none.shape


@both_paths
@pytest.mark.parametrize("name", ["segment_max", "segment_logsumexp", "segment_softmax"])
def test_ties_share_the_gradient_and_minus_infinity_has_none(name):
    x = torch.tensor([2, 2, -np.inf, 2, -np.inf, -np.inf], requires_grad=True)

    value = getattr(pmt, name)(x, torch.tensor([0, 0, 0, 0, 2, 2]), n_groups=4)

    share = 0 if name == "segment_softmax" else 1 / 3
    gradient = torch.autograd.grad(value.sum(), x)[0]
    assert_close(gradient, share * torch.tensor([1.0, 1, 0, 1, 0, 0]))


@both_paths
@pytest.mark.parametrize("name", SEGMENTS)
def test_a_nan_spoils_its_own_group_only(name):
    x = torch.tensor([1, np.nan, 2, 3], requires_grad=True)

    value = getattr(pmt, name)(x, torch.tensor([0, 0, 1, 1]))

    assert value.isnan().tolist() == [True] * (len(value) // 2) + [False] * (len(value) // 2)
    assert torch.autograd.grad(value[-1], x)[0][2:].isfinite().all()


@both_paths
@pytest.mark.parametrize("ties", ["breslow", "efron"])
def test_plackett_luce_takes_scores_of_any_size_and_labels_that_barely_differ(ties):
    scores = torch.tensor([900, 0, -900, -np.inf, 0, -45, -np.inf, 0, 5], requires_grad=True)
    labels = torch.tensor([3, 2, 1, 0, 1, 0, 0, 1, 1 + 1e-12], dtype=torch.float64)
    ids = torch.tensor([0, 0, 0, 0, 1, 1, 2, 3, 3])

    losses = pmt.plackett_luce_loss(scores, labels, ids, ties=ties, reduction="none")

    expected = torch.tensor([0, np.exp(-45), 0, np.log1p(np.exp(-5))], dtype=torch.float32)
    assert_close(losses, expected, rtol=1e-4, atol=1e-15)
    (gradient,) = torch.autograd.grad(losses.sum(), scores, create_graph=True)
    assert torch.autograd.grad(gradient.square().sum(), scores)[0].isfinite().all()


@both_paths
def test_demeaning_keeps_the_digits_of_timestamps():
    small = torch.tensor([0.25, 0.5, 1.0, 7.0, 7.0, 7.0], dtype=torch.float64)

    got = pmt.demean(small + 1.7e15, torch.tensor([0, 0, 0, 1, 1, 1]))

    assert_close(
        got, torch.tensor([-4, -1, 5, 0, 0, 0], dtype=torch.float64) / 12, rtol=1e-15, atol=0
    )


def test_weights_can_be_learned():
    weights, per_list = (LABELS + 0.5).requires_grad_(), WEIGHTS.clone().requires_grad_()

    assert gradcheck(lambda w: pmt.demean(X, IDS, weights=w), weights)
    assert gradcheck(lambda w: pmt.optimal_u(X[:, 0], IDS, exposure=w), weights)
    options = {"groups": IDS, "n_groups": 5}
    assert gradcheck(
        lambda w: pmt.plackett_luce_loss(X[:, 0], LABELS, list_weights=w, **options), per_list
    )


TABLE = torch.stack([IDS, torch.arange(len(IDS)) % 2], 1)
DUMMIES = torch.cat([torch.nn.functional.one_hot(column) for column in TABLE.T], 1).double()
CODES, COLUMNS = TABLE.numpy(), DUMMIES.numpy()
BLOCKS = {
    "tensor": lambda w: (TABLE, w),
    "frame": lambda w: (pd.DataFrame(CODES).astype(str), w),
    "FixedEffects": lambda w: (pm.FixedEffects(CODES, weights=w), None),
    "Projector": lambda w: (pm.Projector(COLUMNS), w),
}


@pytest.mark.parametrize("weights", [None, LABELS.numpy() + 0.1], ids=["plain", "weighted"])
@pytest.mark.parametrize("kind", BLOCKS)
def test_several_factors_are_removed_as_their_dummies_would_be(kind, weights):
    root = (
        torch.ones(len(X), 1).double() if weights is None else torch.tensor(weights)[:, None] ** 0.5
    )
    maker = torch.eye(len(X)) - DUMMIES @ torch.linalg.pinv(root * DUMMIES, rtol=1e-12) * root.T

    def residuals(z):  # The block is gone before the backward pass.
        groups, given = BLOCKS[kind](weights)
        return pmt.demean(z, groups, weights=given)

    assert_close(residuals(X), maker @ X)
    assert_close(torch.func.jacrev(residuals)(X[:, 0]), maker)
    assert gradgradcheck(residuals, X.clone().requires_grad_(), fast_mode=True, atol=1e-3)


def test_rows_of_no_weight_pass_no_gradient_through_several_factors():
    z, weights = X[:, 0].clone().requires_grad_(), (torch.arange(len(X)) != 2).double()

    assert gradcheck(lambda z: weights * pmt.demean(z, TABLE, weights=weights), z, atol=1e-3)
    with pytest.raises(ValueError, match="no gradient through a row of weight 0"):
        pmt.demean(z, TABLE, weights=weights).sum().backward()


def test_text_labels_and_named_weights_are_matched():
    names = pd.Series(list("edcba"))[IDS.numpy()].to_numpy()
    weights = pd.Series(WEIGHTS.numpy(), list("edcba"))

    got = pmt.plackett_luce_loss(X[:, 0], LABELS, names, list_weights=weights)

    assert_close(
        got, pmt.plackett_luce_loss(X[:, 0], LABELS, IDS, list_weights=WEIGHTS, n_groups=5)
    )


S, LEARNED = X[:, 0], LABELS.clone().requires_grad_()
REFUSALS = {
    r"lie in range": lambda: pmt.segment_sum(X, IDS, n_groups=4),
    r"must lie in range": lambda: pmt.segment_max(X, IDS - 1, n_groups=5),
    r"in range\(": lambda: pmt.listwise_loss(S, LABELS, IDS + 2**32, n_groups=5),
    r"n_groups must": lambda: pmt.segment_sum(X, IDS, n_groups=-1),
    r"n_groups is 9, but there are 4": lambda: pmt.segment_sum(X, pm.Groups(IDS), n_groups=9),
    r"groups must be None": lambda: pmt.segment_sum(X, IDS, mask=MASK),
    r"must be padded": lambda: pmt.segment_sum(S, None),
    r"mask must have shape": lambda: pmt.segment_sum(X, None, mask=MASK),
    r"mask must hold booleans": lambda: pmt.segment_sum(X, None, mask=X),
    r"labels must have shape \(11, 2\)": lambda: pmt.listwise_loss(X, LABELS, None),
    r"scores must be 1-D": lambda: pmt.plackett_luce_loss(X, LABELS, IDS),
    r"u must have shape \(11,\)": lambda: pmt.flattened_loss(X, X.abs(), None, WEIGHTS),
    r"list_weights must have shape \(5,\)": lambda: pmt.listwise_loss(
        S, LABELS, IDS, n_groups=5, list_weights=WEIGHTS[:4]
    ),
    r"ties must be": lambda: pmt.plackett_luce_loss(S, LABELS, IDS, ties="exact"),
    r"labels must be finite": lambda: pmt.plackett_luce_loss(S, -LABELS, IDS),
    r"weights must be finite": lambda: pmt.demean(X, IDS, weights=-LABELS),
    r"no gradient in labels": lambda: pmt.plackett_luce_loss(S, LEARNED, IDS),
    r"no gradient in weights": lambda: pmt.demean(X, TABLE, weights=LEARNED),
    r"only one factor can be removed on meta": lambda: pmt.demean(X.to("meta"), TABLE),
}


@both_paths
@pytest.mark.parametrize("message", REFUSALS)
def test_bad_input_is_named(message):
    with pytest.raises((ValueError, TypeError), match=message):
        REFUSALS[message]()


def test_a_gradient_that_vmap_hides_is_not_a_silent_zero():
    weights = (LABELS + 1).expand(2, -1).requires_grad_()
    residuals = torch.vmap(lambda w: pmt.demean(S, IDS, weights=w))(weights)

    with pytest.raises(RuntimeError, match="no gradient in weights"):
        residuals.square().sum().backward()


def test_a_copy_to_the_cpu_is_announced():
    with pytest.raises(UserWarning, match="labels is copied from meta to the CPU"):
        pmt.listwise_loss(S, LABELS.to("meta"), IDS)
