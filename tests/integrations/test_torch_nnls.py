"""NNLS as a layer: its optimum on both paths, and its derivatives."""

from fractions import Fraction

import numpy as np
import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck
from torch.autograd.functional import jacobian
from torch.testing import assert_close

import partialmin as pm
import partialmin.integrations.torch as pmt
from torch_calls import path  # noqa: F401

pytestmark = [
    pytest.mark.filterwarnings("ignore::DeprecationWarning"),
    pytest.mark.usefixtures("path"),
]

OPTIONS = {
    "plain": {},
    "box": {"lower": [-0.2, 0.0, -np.inf, 0.1], "upper": [0.3, np.inf, 0.2, 0.1]},
    "simplex": {"total": 1.0},
    "all": {"lower": -0.1, "upper": 0.5, "total": 0.7, "l2": [0.0, 0.5, 2.0, 0.1]},
    "free": {"lower": None, "l2": 0.3},
}


def normal(*shape, seed=0):
    return torch.tensor(np.random.default_rng([seed, *shape]).normal(size=shape))


def double(values):
    return torch.tensor(values, dtype=torch.float64)


@pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS)
@pytest.mark.parametrize(("stack", "batch"), [((), ()), ((), (2, 2)), ((2, 1), (2, 3))])
def test_the_optimum_and_two_orders_of_derivative(stack, batch, options):
    A, B = normal(*stack, 6, 4).requires_grad_(), normal(*batch, 6).requires_grad_()

    def solve(A, B):
        return pmt.nnls(A, B, **options)

    expected = pm.nnls_batch(A.detach().numpy(), B.detach().numpy(), **options).x
    assert_close(solve(A, B), torch.tensor(expected), rtol=1e-10, atol=1e-12)
    assert gradcheck(solve, (A, B), fast_mode=True)
    assert gradgradcheck(solve, (A, B), fast_mode=True)


def hard_matrix(kind, rng):
    t = np.linspace(0, 1, 24)[:, None]
    base = rng.normal(size=(24, 8))
    return {
        "decays": np.exp(-(t + 0.04) / np.geomspace(0.03, 6, 20)),
        "powers": t ** np.arange(10),
        "wide": base.T,
        "dependent": np.c_[base, base[:, :3], base[:, :2].sum(1), np.zeros(24)],
        "units": (2 + base) * np.geomspace(1e-9, 1e9, 8),
        "integers": rng.integers(-1, 2, size=(5, 9)) * 1.0,
    }[kind]


@pytest.mark.parametrize(
    "options", [{}, {"total": 1.0}, {"total": 1.0, "upper": 0.25}, {"lower": -1, "upper": 1}]
)
@pytest.mark.parametrize("kind", ["decays", "powers", "wide", "dependent", "units", "integers"])
@pytest.mark.may_fall_back
def test_hard_problems_reach_the_least_residual_and_have_finite_gradients(kind, options):
    rng = np.random.default_rng(1)
    a = hard_matrix(kind, rng)
    b = rng.dirichlet(np.full(a.shape[1], 0.2), 12) @ (a / np.abs(a).max(0).clip(1e-300)).T
    b[4:] += rng.normal(size=b[4:].shape) * np.geomspace(1e-6, 1, 8)[:, None]
    A, B = torch.tensor(a, requires_grad=True), torch.tensor(b, requires_grad=True)

    x = pmt.nnls(A, B, **options)

    best, found = pm.nnls_batch(a, b, **options).x, x.detach().numpy()
    excess = np.linalg.norm(found @ a.T - b, axis=1) - np.linalg.norm(best @ a.T - b, axis=1)
    assert (excess < 1e-10 * np.linalg.norm(np.abs(best) @ np.abs(a.T) + np.abs(b), axis=1)).all()
    assert options.get("lower", 0) <= found.min() <= found.max() <= options.get("upper", np.inf)
    assert "total" not in options or np.allclose(found.sum(1), 1, rtol=0, atol=1e-12)
    assert all(part.isfinite().all() for part in torch.autograd.grad(x.square().sum(), (A, B)))


def exact_jacobian(a, has_total):
    """Of x in b with every variable free, by elimination in rational numbers."""
    a = np.vectorize(Fraction)(a)
    m, k = a.shape
    rows = np.c_[a.T @ a, a.T]
    if has_total:
        rows = np.insert(np.insert(rows, k, 1, axis=1), k, [1] * k + [0] * (m + 1), axis=0)
    for at in range(len(rows)):
        pivot = rows[at] / rows[at, at]
        rows = rows - np.outer(rows[:, at], pivot)
        rows[at] = pivot
    return rows[:k, -m:].astype(float)


@pytest.mark.parametrize("total", [None, 1.0])
@pytest.mark.parametrize("units", [np.ones(3), np.array([1e-12, 1, 1e12]), np.full(3, 1e-150)])
@pytest.mark.may_fall_back
def test_nearly_dependent_columns_in_any_units_get_their_true_gradient(units, total):
    a = normal(7, 3).numpy()
    a[:, 1] = a[:, 0] + 1e-9 * a[:, 1]
    a = a * units

    got = jacobian(lambda b: pmt.nnls(a, b, lower=None, total=total), normal(7))

    expected = exact_jacobian(a, total is not None)
    # The condition number is 1e9, and the normal equations would lose every digit.
    assert (np.abs(got.numpy() - expected).max(1) < 1e-5 * np.abs(expected).max(1)).all()


def test_a_variable_on_its_bound_is_held_even_if_nothing_presses_it_there():
    for seed in range(8):
        A = normal(6, 3, seed=seed)

        got = jacobian(lambda b, A=A: pmt.nnls(A, b), A @ double([1, 0, 2]))

        assert not got[1].any()
        assert_close(got[::2], torch.linalg.pinv(A[:, ::2]))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_dependent_free_columns_share_the_derivative_after_scaling(dtype):
    column = normal(5)
    A = torch.stack([column, 1000 * column], 1).to(dtype)

    got = jacobian(lambda b: pmt.nnls(A, b, lower=None), normal(5, seed=1).to(dtype))

    alone = column / column.square().sum()
    assert_close(got, torch.stack([alone / 2, alone / 2000]).to(dtype))


def test_the_penalty_can_be_learned():
    def solve(l2):
        return pmt.nnls(normal(6, 4), normal(3, 6), l2=l2, total=1)

    l2 = double([0.1, 0.5, 2.0, 1.0]).requires_grad_()
    assert gradcheck(solve, l2)
    assert gradgradcheck(solve, l2, fast_mode=True)


@pytest.mark.parametrize("dims", [(0, None, None), (None, 1, None), (None, None, 0), (0, 1, 0)])
def test_vmap_and_the_transforms_agree_with_loops(dims):
    stacks = normal(2, 6, 4), normal(3, 2, 6), double([0.4, 0.9])

    def solve(A, B, upper):
        return pmt.nnls(A, B, upper=upper, total=1.0)

    def sample(at):
        return [
            s.select(axis, 0 if d is None else at)
            for s, axis, d in zip(stacks, (0, 1, 0), dims, strict=True)
        ]

    inputs = [one if d is None else s for s, one, d in zip(stacks, sample(0), dims, strict=True)]
    got = torch.vmap(torch.func.jacrev(solve), dims)(*inputs)

    for at in range(2):
        A, B, upper = sample(at)
        assert_close(got[at], jacobian(lambda A, B=B, upper=upper: solve(A, B, upper), A))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast_does_not_round_the_work(dtype):
    A, B = normal(6, 4).float().requires_grad_(), normal(3, 6).to(dtype)

    with torch.autocast("cpu", dtype):
        x = pmt.nnls(A, B)
        (gradient,) = torch.autograd.grad(x.sum(), A)

    expected = pmt.nnls(A.double(), B.double())
    assert_close((x, gradient), (expected.float(), torch.autograd.grad(expected.sum(), A)[0]))


def test_an_invalid_problem_spoils_no_other_and_no_shared_gradient():
    A, B = normal(6, 4).requires_grad_(), normal(3, 6)
    B[1, 2] = np.nan

    with pytest.warns(pm.ConvergenceWarning):
        x = pmt.nnls(A, B)

    assert x.isnan().all(1).tolist() == [False, True, False]
    slope = torch.autograd.grad(x[::2].sum(), A, retain_graph=True)
    assert_close(slope, torch.autograd.grad(pmt.nnls(A, B[::2]).sum(), A))
    assert torch.autograd.grad(x.sum(), A)[0].isnan().any()


def test_another_device_is_never_left_and_a_batch_may_be_empty():
    A = normal(6, 4).to("meta").requires_grad_()
    x = pmt.nnls(A, normal(3, 6), total=1)

    assert (x.shape, x.is_meta) == ((3, 4), True)
    assert torch.autograd.grad(x.sum(), A)[0].is_meta
    A = normal(6, 4).requires_grad_()
    assert not torch.autograd.grad(pmt.nnls(A, normal(0, 6)).sum(), A)[0].any()


LEARNED = torch.ones((), requires_grad=True)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"upper": LEARNED}, "no gradient in upper"),
        ({"total": LEARNED}, "no gradient in total"),
        ({"B": normal(5)}, r"got \(6, 4\) and \(5,\)"),
        ({"A": normal(2, 6, 4)}, "batches that broadcast"),
        ({"lower": [0, 0]}, r"lower must broadcast to shape \(3, 4\)"),
        ({"lower": 2, "upper": 1}, "lower"),
        ({"total": 5, "upper": 1}, "total"),
        ({"l2": -1}, "l2"),
        ({"A": normal(6, 4) / 0}, "A must be finite"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises(ValueError, match=message):
        pmt.nnls(**{"A": normal(6, 4), "B": normal(3, 6)} | changes)
