import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal

import partialmin as pm
from support import FLOATS, WIDTHS, central_differences, generators, on_reference, ragged_lists


def small_problem(rng):
    sizes = rng.integers(1, 9, size=5)
    scores, labels, ids, exposure, weights = ragged_lists(rng, sizes, shuffled=True)
    options = {"exposure": exposure, "list_weights": weights}
    return scores, labels, ids, rng.normal(size=5) - 2, options


@given(generators)
def test_each_items_loss_follows_the_formula(backend, rng):
    s, y, ids, u, options = small_problem(rng)
    v, n, total = options["list_weights"][ids], np.bincount(ids)[ids], np.bincount(ids, y)[ids]
    expected = v * (total * (options["exposure"] * np.exp(u[ids] + s) - (u[ids] + 1) / n) - y * s)
    for reduction, reduce in [("none", np.array), ("sum", np.sum), ("mean", np.mean)]:
        loss = pm.flattened_loss(s, y, ids, u, reduction=reduction, **options)[0]
        assert_allclose(loss, reduce(expected), rtol=1e-13, atol=1e-12)


@given(generators)
@pytest.mark.parametrize("linear_above", [None, 0, 1.5])
def test_the_minimum_over_u_is_the_listwise_loss(backend, linear_above, rng):
    scores, labels, ids, other_u, options = small_problem(rng)
    expected, expected_grad = pm.listwise_loss(scores, labels, ids, **options)
    u = pm.optimal_u(scores, ids, exposure=options["exposure"])
    options["linear_above"] = linear_above

    loss, grad, grad_u = pm.flattened_loss(scores, labels, ids, u, **options)

    assert loss == pytest.approx(expected, abs=1e-12)
    assert_allclose(grad, expected_grad, atol=1e-13)
    assert_allclose(grad_u, 0, atol=1e-13)
    assert pm.flattened_loss(scores, labels, ids, other_u, **options)[0] >= loss


@given(generators)
@pytest.mark.parametrize("linear_above", [None, 0.5])
def test_gradients_match_finite_differences(backend, linear_above, rng):
    scores, labels, ids, u, options = small_problem(rng)
    options |= {"linear_above": linear_above, "reduction": str(rng.choice(["sum", "mean"]))}

    def loss(x):
        return pm.flattened_loss(x[5:], labels, ids, x[:5], **options)[0]

    _, grad, grad_u = pm.flattened_loss(scores, labels, ids, u, **options)
    expected = central_differences(loss, np.append(u, scores))
    assert_allclose(np.append(grad_u, grad), expected, rtol=1e-6, atol=1e-5)


@given(generators)
@pytest.mark.parametrize("sparse", [False, True])
def test_mini_batches_add_up_to_the_whole(backend, sparse, rng):
    scores, labels, ids, u, options = small_problem(rng)
    whole = pm.flattened_loss(scores, labels, ids, u, **options)
    exposure = options.pop("exposure")
    options |= {"sizes": np.bincount(ids), "totals": np.bincount(ids, labels), "sparse": sparse}
    loss, grad, grad_u = 0, np.empty(len(ids)), np.zeros(5)
    for rows in np.array_split(rng.permutation(len(ids)), 6):
        part = pm.flattened_loss(
            scores[rows], labels[rows], ids[rows], u, exposure=exposure[rows], **options
        )
        loss, grad[rows] = loss + part[0], part[1]
        grad_u += np.bincount(ids[rows], part[2], 5) if sparse else part[2]
    for got, expected in zip((loss, grad, grad_u), whole, strict=True):
        assert_allclose(got, expected, rtol=1e-13, atol=1e-12)


def sizes_of_terms(
    s, y, ids, u, *, sizes=None, totals=None, exposure=1.0, list_weights=None, **options
):
    """For each entry of each result, the size of what is summed into it, and so of its rounding."""
    n = (np.bincount(ids) if sizes is None else sizes)[ids]
    Y = (np.bincount(ids, y) if totals is None else totals)[ids]
    v = np.ones(len(s)) if list_weights is None else list_weights[ids]
    v = v / len(s) if options.get("reduction") == "mean" else v
    # The exponential magnifies the rounding of its argument.
    rise = v * Y * exposure * np.exp(u[ids] + s) * (1 + np.abs(u[ids]) + np.abs(s))
    losses, by_u = rise + v * (Y * (np.abs(u[ids]) + 1) / n + y * np.abs(s)), rise + v * Y / n
    return (
        losses if options.get("reduction") == "none" else losses.sum(),
        rise + v * y,
        by_u if options.get("sparse") else np.bincount(ids, by_u, len(u)),
    )


@pytest.mark.parametrize("rows", [*WIDTHS, 255, 256, 257, 512, 3000])
@pytest.mark.parametrize("lists", [1, 17, 700])
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("shuffled", [False, True])
def test_kernels_match_the_reference(isa, rows, lists, dtype, shuffled):
    rng = np.random.default_rng(rows)
    sizes = np.bincount(rng.integers(lists, size=rows), minlength=lists)
    scores, labels, ids, exposure, weights = ragged_lists(rng, sizes, dtype, shuffled)
    u = (rng.normal(size=lists) - 3).astype(dtype)
    for id_type, options in [
        (np.int64, {}),
        (np.int32, {"exposure": exposure, "list_weights": weights, "linear_above": 1}),
        (np.int64, {"sizes": sizes + 2, "totals": weights, "reduction": "none"}),
        (np.int32, {"sizes": sizes + 2, "sparse": True, "reduction": "mean"}),
    ]:
        problem = scores, labels, ids.astype(id_type), u
        results = (
            pm.flattened_loss(*problem, **options),
            on_reference(pm.flattened_loss, *problem, **options),
        )
        for got, expected, terms in zip(*results, sizes_of_terms(*problem, **options), strict=True):
            assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
            assert np.all(np.abs(got - expected) <= 4 * np.finfo(dtype).eps * terms)


@pytest.mark.parametrize("dtype", FLOATS)
def test_the_tangent_keeps_huge_scores_finite(backend, dtype):
    loss, grad, _ = pm.flattened_loss(np.array([1e4], dtype), [1], [0], [0], linear_above=2)
    assert_allclose([loss, *grad], [np.exp(2) * (1e4 - 1) - 1 - 1e4, np.exp(2) - 1], rtol=1e-6)


def test_a_list_without_a_positive_adds_exactly_zero(backend):
    loss, grad, grad_u = pm.flattened_loss([1e4, -np.inf], [0, 0], [0, 0], [3])
    assert (loss, grad.tolist(), grad_u.tolist()) == (0, [0, 0], [0])


@pytest.mark.parametrize("linear_above", [None, 0])
def test_a_masked_item_pays_only_its_share_of_u(backend, linear_above):
    loss, grad, grad_u = pm.flattened_loss(
        [0, -np.inf], [1, 0], [0, 0], [0], linear_above=linear_above
    )
    assert (loss, grad.tolist(), grad_u.tolist()) == (0, [0, 0], [0])


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("u", [3e38, 1e308, np.inf])
def test_an_overflow_gives_an_infinite_loss_and_not_nan(backend, dtype, u):
    loss, grad, grad_u = pm.flattened_loss(np.array([0, 1], dtype), [1, 3], [0, 0], [u])
    assert_array_equal([loss, *grad, *grad_u], np.inf)


@pytest.mark.may_fall_back
def test_a_share_beyond_float32_does_not_spoil_the_loss(backend):
    scores = np.zeros(1, np.float32)
    loss = pm.flattened_loss(scores, [1], [0], [-1], sizes=[1e-40])[0]
    assert_allclose(loss, np.exp(-1), rtol=1e-6)


@pytest.mark.parametrize(
    ("dtype", "given", "exposure"),
    [("f4", "f4", 2.0**-140), ("f4", "f8", 1e-44), ("f4", "f8", 1e300), ("f8", "f8", 1e-320)],
)
def test_an_exposure_of_any_size_can_offset_a_score(backend, dtype, given, exposure):
    scores, chances, ids = np.zeros(600, dtype), np.ones(600, given), np.arange(600)
    scores[300], chances[300] = -np.log(exposure), exposure
    grad = pm.flattened_loss(scores, ids > 0, ids, 0 * scores, exposure=chances)[1]
    assert_allclose(grad, 0, atol=1000 * np.finfo(dtype).eps)


@pytest.mark.parametrize("shuffled", [False, True])
def test_so_many_lists_that_their_records_are_prefetched(isa, shuffled):
    rng = np.random.default_rng(0)
    scores, labels, ids, *_ = ragged_lists(rng, rng.integers(1, 3, 70_000), shuffled=shuffled)
    problem = scores, labels, ids, -rng.random(70_000)
    results = pm.flattened_loss(*problem), on_reference(pm.flattened_loss, *problem)
    for got, expected in zip(*results, strict=True):
        assert_allclose(got, expected, rtol=1e-12, atol=1e-12)


def test_a_nan_spoils_its_own_item_and_list_only(backend):
    _, grad, grad_u = pm.flattened_loss(
        [np.nan, 0, 0], [0, 1, 1], [0, 0, 1], [0, 0], linear_above=1
    )
    assert_array_equal(grad, [np.nan, 0, 0])
    assert_array_equal(grad_u, [np.nan, 0])


def test_a_sparse_call_never_visits_the_other_lists(backend):
    u, ones = np.broadcast_to(0.0, 10**12), np.broadcast_to(1.0, 10**12)
    for options in ({}, {"sizes": ones, "totals": ones, "list_weights": ones}):
        loss, _, grad_u = pm.flattened_loss([0], [1], [10**11], u, sparse=True, **options)
        assert (loss, grad_u.tolist()) == (0, [0])


def test_groups_may_stand_for_the_ids(backend):
    _, _, grad_u = pm.flattened_loss([0, 0, 0], [1, 0, 1], pm.Groups(["b", "b", "a"]), [0, 0])
    assert grad_u.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"list_id": np.array([0, 0, 2])}, ValueError, r"range\(2\), but list_id\[2\] = 2"),
        ({"list_id": np.array([0, -1, 1])}, ValueError, r"list_id\[1\] = -1"),
        ({"list_id": np.array([0, 2**32, 1])}, ValueError, r"list_id\[1\] = 4294967296"),
        ({"list_id": np.array([0.0, 0, 1])}, TypeError, "list_id must hold integers"),
        ({"list_id": np.array([0, 1])}, ValueError, "list_id must have one entry per item"),
        ({"labels": np.array([1.0, -1, 0])}, ValueError, r"labels\[1\] = -1"),
        ({"exposure": np.array([0.0, 1, 1])}, ValueError, "positive where the label is"),
        ({"sizes": np.array([2, 0])}, ValueError, r"sizes\[1\] = 0"),
        ({"sizes": np.ones(3)}, ValueError, "sizes must have one entry per entry of u"),
        ({"totals": np.array([np.nan, 0])}, ValueError, r"totals\[0\] = nan"),
        ({"list_weights": np.array([1, -1.0])}, ValueError, r"list_weights\[1\] = -1"),
        ({"linear_above": -1}, ValueError, "linear_above must be at least 0"),
        ({"linear_above": np.nan}, ValueError, "linear_above must be a number"),
        ({"reduction": None}, ValueError, "reduction must be"),
    ],
)
def test_bad_input_is_named_and_leaves_out_untouched(backend, changes, error, message):
    arguments = {"scores": np.ones(3), "labels": np.array([1.0, 0, 0]), "u": np.zeros(2)}
    out = np.full(3, 7.0), np.full(2, 7.0)
    with pytest.raises(error, match=message):
        pm.flattened_loss(**arguments | {"list_id": np.array([0, 0, 1])} | changes, out=out)
    assert np.all(np.concatenate(out) == 7)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("count", [1, 2, 3])
def test_out_receives_the_whole_gradient_on_any_number_of_threads(backend, threads, dtype, count):
    threads(count)
    rng = np.random.default_rng(0)
    scores, labels, u = *rng.random((2, 400_000), dtype), -rng.random(1001, dtype)
    ids, ones = rng.integers(1000, size=len(scores)), np.ones_like(u)
    expected = np.bincount(ids, np.expm1(u[ids].astype(float) + scores), len(u))
    out = scores, np.full_like(u, np.nan)
    pm.flattened_loss(scores, labels, ids, u, sizes=ones, totals=ones, out=out)
    assert_allclose(out[1], expected, rtol=0, atol=40 * np.finfo(dtype).eps * expected.max())
