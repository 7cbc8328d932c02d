import numpy as np
import pytest
import scipy.special
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal

import partialmin as pm
from support import FLOATS, WIDTHS, central_differences, generators, on_reference, ragged_lists


def small_problem(rng):
    sizes = rng.integers([1, 0, 0, 0, 0], 9)
    scores, labels, codes, exposure, weights = ragged_lists(rng, sizes, shuffled=rng.random() < 0.5)
    options = {"exposure": exposure, "list_weights": weights}
    return scores, (labels, pm.Groups.from_codes(codes, 5)), options


@given(generators)
def test_each_lists_loss_follows_the_formula(backend, rng):
    scores, (labels, groups), options = small_problem(rng)
    expected = np.zeros(5)
    for g, weight in enumerate(options["list_weights"]):
        s, y, e = (values[groups.codes == g] for values in (scores, labels, options["exposure"]))
        if y.any():
            expected[g] = weight * (y.sum() * scipy.special.logsumexp(s, b=e) - y @ s)

    losses, grad = pm.listwise_loss(scores, labels, groups, reduction="none", **options)
    total, total_grad = pm.listwise_loss(scores, labels, groups, **options)
    mean, mean_grad = pm.listwise_loss(scores, labels, groups, reduction="mean", **options)

    assert_allclose(losses, expected, atol=1e-13)
    assert_allclose([total, 5 * mean], expected.sum(), atol=1e-12)
    assert_array_equal(total_grad, grad)
    assert_allclose(5 * mean_grad, grad, atol=1e-14)


@given(generators)
def test_derivatives_match_finite_differences(backend, rng):
    scores, data, options = small_problem(rng)
    options["reduction"] = str(rng.choice(["sum", "mean"]))
    vector = rng.normal(size=len(scores))
    grad = central_differences(lambda s: pm.listwise_loss(s, *data, **options)[0], scores)
    hessian = central_differences(lambda s: pm.listwise_loss(s, *data, **options)[1], scores)

    assert_allclose(pm.listwise_loss(scores, *data, **options)[1], grad, atol=1e-7)
    assert_allclose(
        pm.listwise_hessian_diagonal(scores, *data, **options), np.diag(hessian), atol=1e-7
    )
    assert_allclose(pm.listwise_hvp(scores, *data, vector, **options), hessian @ vector, atol=1e-7)


@given(generators)
def test_a_shift_of_each_list_changes_nothing(backend, rng):
    scores, (labels, groups), options = small_problem(rng)
    scores = np.round(scores * 64) / 64
    shifted = scores + rng.integers(-(10**9), 10**9, size=5)[groups.codes]
    results = (pm.listwise_loss(s, labels, groups, **options) for s in (scores, shifted))
    for got, expected in zip(*results, strict=True):
        assert_array_equal(got, expected)


@pytest.mark.parametrize("longest", [*WIDTHS, 70, 300, 600, 5000])
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("shuffled", [False, True])
def test_kernels_match_the_reference(isa, longest, dtype, shuffled):
    rng = np.random.default_rng(longest)
    sizes = np.append(rng.integers(longest + 1, size=8 + 2000 // longest), longest)
    scores, labels, codes, exposure, weights = ragged_lists(rng, sizes, dtype, shuffled)
    problem = scores, labels, pm.Groups.from_codes(codes, len(sizes))
    vector = rng.normal(size=len(scores)).astype(dtype)

    def everything(**options):
        return [
            *pm.listwise_loss(*problem, reduction="none", **options),
            pm.listwise_loss(*problem, reduction="mean", **options)[0],
            pm.listwise_hessian_diagonal(*problem, **options),
            pm.listwise_hvp(*problem, vector, **options),
            pm.optimal_u(scores, problem[2], exposure=options.get("exposure")),
        ]

    for options in ({}, {"exposure": exposure, "list_weights": weights}):
        for got, expected in zip(
            everything(**options), on_reference(everything, **options), strict=True
        ):
            atol = 40 * np.finfo(dtype).eps * max(np.abs(expected).max(), 1)
            assert_allclose(got, expected, rtol=0, atol=atol, strict=True)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("size", [2, 40, 4000])
def test_a_clear_winner_has_a_tiny_loss_and_not_zero(backend, dtype, size):
    scores, labels = np.full(size, -np.inf, dtype), np.eye(1, size)[0]
    scores[:2], tiny, groups = [0, -45], np.exp(-45.0), np.zeros(size, int)
    loss, grad = pm.listwise_loss(scores, labels, groups)
    diagonal = pm.listwise_hessian_diagonal(scores, labels, groups)
    product = pm.listwise_hvp(scores, labels, groups, labels)
    got = [loss, *grad[:2], *diagonal[:2], *product[:2]]
    assert_allclose(got, tiny * np.array([1, -1, 1, 1, 1, 1, -1]), rtol=4 * np.finfo(dtype).eps)


@pytest.mark.parametrize("scores", [[1, 2], [-np.inf, -np.inf], [np.inf, 0], [np.nan, 0]])
def test_a_list_without_a_positive_adds_exactly_zero(backend, scores):
    loss, grad = pm.listwise_loss(scores, [0, 0], [0, 0])
    assert (loss, grad.tolist()) == (0, [0, 0])
    assert not pm.listwise_hessian_diagonal(scores, [0, 0], [0, 0]).any()


@pytest.mark.parametrize(("score", "exposure"), [(-np.inf, 1), (1e30, 0), (np.nan, 0)])
def test_a_masked_item_is_ignored(backend, score, exposure):
    loss, grad = pm.listwise_loss([0, score, 0], [1, 0, 0], [0, 0, 0], exposure=[1, exposure, 1])
    assert loss == pytest.approx(np.log(2))
    assert grad.tolist() == [-0.5, 0, 0.5]


def test_a_masked_positive_makes_the_loss_infinite_but_not_the_gradient(backend):
    losses, grad = pm.listwise_loss([-np.inf, 0, -np.inf], [1, 0, 1], [0, 0, 1], reduction="none")
    assert (losses.tolist(), grad.tolist()) == ([np.inf, np.inf], [-1, 1, 0])


def test_a_nan_spoils_its_own_list_only(backend):
    losses, grad = pm.listwise_loss([np.nan, 0, 0, 0], [0, 1, 1, 0], [0, 0, 1, 1], reduction="none")
    assert_allclose(losses, [np.nan, np.log(2)])
    assert_array_equal(grad, [np.nan, np.nan, -0.5, 0.5])


@pytest.mark.parametrize(("dtype", "exposure"), [("f4", 1e-12), ("f4", 1e-36), ("f8", 1e-300)])
def test_a_tiny_exposure_can_offset_a_high_score(backend, dtype, exposure):
    scores = np.array([-np.log(exposure), 0], dtype)
    loss, grad = pm.listwise_loss(scores, [0, 1], [0, 0], exposure=[exposure, 1])
    assert_allclose([loss, *grad], [np.log(2), 0.5, -0.5], rtol=1000 * np.finfo(dtype).eps)


def test_list_weights_follow_the_sorted_labels(backend):
    losses, _ = pm.listwise_loss(
        np.zeros(5), [1, 0, 0, 1, 0], list("bbbaa"), list_weights=[10, 1], reduction="none"
    )
    assert_allclose(losses, [10 * np.log(2), np.log(3)])


def test_no_items_have_no_loss(backend):
    loss, grad = pm.listwise_loss([], [], [], reduction="mean")
    assert (loss, grad.shape) == (0, (0,))


@pytest.mark.parametrize("function", [pm.listwise_loss, pm.listwise_hessian_diagonal])
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"labels": np.array([1.0, -1, 0])}, r"labels\[1\] = -1"),
        ({"labels": np.array([1, 0, -1])}, r"labels\[2\] = -1"),
        ({"labels": np.array([np.nan, 0, 0])}, r"labels\[0\] = nan"),
        ({"labels": np.ones(2)}, "labels must have one entry per item"),
        (
            {"exposure": np.array([0.0, 1, 1])},
            r"positive where the label is, but exposure\[0\] = 0",
        ),
        ({"exposure": np.array([1, -0.5, 1])}, r"exposure\[1\] = -0.5"),
        ({"exposure": np.array([1, np.inf, 1])}, r"exposure\[1\] = inf"),
        ({"list_weights": np.ones(3)}, "list_weights must have one entry per list"),
        ({"list_weights": np.array([1.0, -2])}, r"list_weights\[1\] = -2"),
        ({"scores": np.ones((3, 1))}, "scores must be 1-D"),
        ({"groups": np.zeros(4, int)}, "groups covers 4 rows, but scores has 3"),
        ({"reduction": "max"}, "reduction must be 'sum', 'mean' or 'none', got 'max'"),
    ],
)
def test_bad_input_is_named_and_leaves_out_untouched(backend, function, changes, message):
    arguments = {
        "scores": np.ones(3),
        "labels": np.array([1.0, 0, 0]),
        "groups": np.array([0, 0, 1]),
    }
    out = np.full(3, 7.0)
    with pytest.raises(ValueError, match=message):
        function(**arguments | changes, out=out)
    assert out.tolist() == [7, 7, 7]
