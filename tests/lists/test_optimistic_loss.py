"""The loss on both sides of each check of its fast method, against the reference."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import partialmin as pm
from support import FLOATS, on_reference

# On both sides of each size at which the kernel changes its method.
LENGTHS = [1, 2, 8, 10, 11, 17, 20, 21, 33, 40, 41, 48, 49, 57, 128, 129, 257]
LENGTHS += [512, 513, 1024, 1025, 2048, 2049]


def clicked_lists(dtype, longest=18, lists=300, positives=1):
    """Every list has a row, and about one in five has no positive."""
    rng = np.random.default_rng(longest)
    sizes = np.append(rng.integers(1, longest + 1, lists - 1), longest)
    labels = np.zeros(sizes.sum(), dtype)
    for _ in range(positives):
        labels[np.cumsum(sizes) - 1 - rng.integers(sizes)] = rng.choice([0, 1, 1, 2, 3], lists)
    return rng.normal(size=len(labels)).astype(dtype), labels, pm.Groups.from_sizes(sizes)


def assert_matches(scores, labels, groups, roundings=30, **options):
    """Each list's loss to its own size, and the gradient to its list's largest entry."""
    tolerance = roundings * np.finfo(scores.dtype).eps
    wanted, slopes = on_reference(
        pm.listwise_loss, scores, labels, groups, reduction="none", **options
    )
    losses, _ = pm.listwise_loss(scores, labels, groups, reduction="none", **options)
    in_place = scores.copy()
    total, grad = pm.listwise_loss(in_place, labels, groups, out=in_place, **options)

    # An exposure can make the loss cancel, and a second positive the gradient.
    masses = np.bincount(groups.codes, labels, groups.n_groups) * options.get("list_weights", 1)
    largest = np.zeros(groups.n_groups)
    np.fmax.at(largest, groups.codes, np.abs(slopes))
    rivals = np.bincount(groups.codes, labels > 0, groups.n_groups) > 1
    for got, expected, size in [
        (losses, wanted, np.abs(wanted) + masses * ("exposure" in options)),
        (total, wanted.sum(dtype=float), np.abs(wanted).sum(dtype=float)),
        (grad, slopes, (largest + masses * rivals)[groups.codes]),
    ]:
        finite = np.isfinite(expected)
        assert_array_equal(got[~finite], expected[~finite])
        assert np.all(np.abs(got[finite] - expected[finite]) <= tolerance * size[finite])


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("positives", [1, 3])
@pytest.mark.parametrize("longest", LENGTHS)
def test_lists_of_every_length(isa, dtype, positives, longest):
    scores, labels, groups = clicked_lists(dtype, longest, min(300, 9000 // longest), positives)
    exposure = np.where((labels == 0) & (scores > 1), 0, 0.55 + np.cos(scores * 9) / 2)
    assert_matches(scores, labels, groups)
    assert_matches(scores, labels, groups, exposure=exposure, list_weights=groups.sizes % 3 / 2)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("positives", [1, 3])
@pytest.mark.parametrize("longest", [10, 60])
@pytest.mark.parametrize("score", [-np.inf, -1e30, -80, 28, 36, 42, 60, 100, 1e30, np.inf, np.nan])
def test_an_odd_score_anywhere(isa, dtype, positives, longest, score):
    scores, labels, groups = clicked_lists(dtype, longest, 140, positives)
    alone = (groups.sizes == 1)[groups.codes]
    unclicked = (np.bincount(groups.codes, labels) == 0)[groups.codes]
    for kind in (labels == 0, (labels > 0) & ~alone, (labels > 0) & alone, unclicked):
        for row in (*np.flatnonzero(kind)[:1], *np.flatnonzero(kind)[-1:]):
            odd = np.round(scores * 64) / 64
            odd[row] = score
            if not 88 < score < 1000 or dtype == np.float64:  # Else results are subnormal.
                assert_matches(odd, labels, groups)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("positives", [1, 3])
@pytest.mark.parametrize("longest", [3, 18, 41, 300])
@pytest.mark.parametrize("level", [-1000, -33, -27, 27, 33, 1000])
def test_a_level_of_any_size_changes_nothing(isa, dtype, positives, longest, level):
    scores, labels, groups = clicked_lists(dtype, longest, 140, positives)
    spread = pm.Groups.from_codes(groups.codes + groups.codes // 50, groups.n_groups + 3)
    assert_matches(np.round(scores * 64) / 64 + level, labels, spread)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("score", [-31.75, 31.75])
@pytest.mark.parametrize("exposure", [(1, 1), (2e-15, 1e14), (1e14, 2e-15), (1e14, 1e14)])
def test_a_wide_gap_under_extreme_exposures_keeps_its_digits(isa, dtype, score, exposure):
    scores = np.array([score, -score], dtype)
    own, rival = np.array(exposure, dtype).astype(float) * np.exp([0, -2 * score])
    loss, grad = pm.listwise_loss(scores, [1, 0], [0, 0], exposure=np.array(exposure, dtype))

    tolerance = {"rtol": 8 * np.finfo(dtype).eps, "atol": np.finfo(dtype).tiny}
    assert_allclose(loss, np.log(own) + np.log1p(rival / own), **tolerance)
    assert_allclose(grad, np.array([-rival, rival]) / (own + rival), **tolerance)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("size", [1024, 2048])
def test_a_long_list_of_equal_terms_keeps_its_digits(isa, dtype, size):
    labels = np.zeros(size, dtype)
    labels[-1] = 1
    _, grad = pm.listwise_loss(np.full(size, 0.1, dtype), labels, np.zeros(size, int))
    assert_allclose(grad, 1 / size - labels, rtol=8 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("ratio", [31, 33, 1e3, 1e6])
def test_a_clear_winner_among_soft_labels_keeps_its_digits(isa, dtype, ratio):
    scores, labels = np.array([0, np.log(ratio)], dtype), np.array([1, ratio], dtype)
    assert_matches(scores, labels, pm.Groups([0, 0]))


@pytest.mark.parametrize("size", [1e-15, 1e-8, 1e8, 1e15])
@pytest.mark.parametrize("exposure", [2e-15, 1, 1e14])
def test_a_gradient_in_range_survives_a_scale_that_is_not(isa, size, exposure):
    scores, labels = np.array([0, 1], np.float32), np.array([size, 0])
    options = {"exposure": np.full(2, exposure), "list_weights": np.array([size])}
    assert_matches(scores, labels, pm.Groups([0, 0]), **options)


def test_many_blocks_that_fail_among_some_that_pass(isa):
    scores, labels, groups = clicked_lists(np.float64, lists=9000)
    scores[2000:40_000] *= 30
    assert_matches(np.round(scores * 64) / 64, labels, groups)


def test_empty_lists_between_the_others(isa):
    scores, labels, groups = clicked_lists(np.float32)
    spread = pm.Groups.from_codes(20 * groups.codes, 20 * groups.n_groups - 19)
    assert_matches(scores, labels, spread)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("exposure", e) for e in (1e-310, 9e-146, 2e-145, 9e-16, 2e-15, 9e14, 2e15, 1e300)],
        *[(name, big) for name in ("labels", "list_weights") for big in (9e14, 2e15, 1e30, 1e200)],
    ],
)
def test_an_extreme_value_stays_in_the_kernels(isa, dtype, shuffled, name, value):
    scores, labels, groups = clicked_lists(dtype, lists=500, positives=2)
    if shuffled:
        groups = pm.Groups(np.random.default_rng(0).permutation(groups.codes))
    data = {"labels": labels.astype(float), "exposure": np.linspace(0.1, 1, len(scores))}
    data["list_weights"] = np.linspace(0, 2, groups.n_groups)
    data[name][[0, 7, 300, -1]] = value
    if name == "exposure":
        scores[[7, 300]] -= np.log(value)

    def everything():
        return [
            *pm.listwise_loss(scores, groups=groups, reduction="none", **data),
            pm.listwise_loss(scores, groups=groups, reduction="mean", **data)[0],
            pm.listwise_hessian_diagonal(scores, groups=groups, **data),
            pm.listwise_hvp(scores, groups=groups, vector=np.sin(scores), **data),
            pm.optimal_u(scores, groups, exposure=data["exposure"]),
        ]

    tolerance = 1000 * np.finfo(dtype).eps  # Rounding s + log(e) alone costs up to 512 eps.
    for got, expected in zip(everything(), on_reference(everything), strict=True):
        assert_allclose(got, expected, rtol=tolerance, atol=tolerance, strict=True)


def test_a_tiny_weight_makes_up_for_a_huge_label(isa):
    loss, grad = pm.listwise_loss(
        np.zeros(2, np.float32), [1e308, 1e308], [0, 0], list_weights=[1e-308]
    )
    assert_allclose([loss, *grad], [2 * np.log(2), 0, 0], atol=1e-7)
