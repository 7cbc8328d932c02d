"""Segment operations, losses and demeaning in JAX: values and derivatives."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import partialmin as pm
import partialmin.integrations.jax as pmj
from jax_checks import check_derivatives, path, quick_compilation, value_and_gradient  # noqa: F401

INF, NAN = np.inf, np.nan
RNG = np.random.default_rng(0)
IDS = np.array([2, 0, 2, 1, 0, 2, 2, 1, 2, 0, 2])
LABELS = np.array([1, 0, 2, 0, 1, 1, 0, 0, 1, 1, 2.0])
X, POSITIVE = RNG.normal(size=(11, 2)), RNG.uniform(0.5, 2, 11)
PER_LIST = ["segment_sum", "segment_mean", "segment_max", "segment_logsumexp"]
PER_ITEM = ["segment_softmax", "segment_log_softmax", "demean"]
MASK = np.array([[1, 0, 1, 1], [0, 0, 0, 0], [0, 1, 1, 0]], bool)
ROWS = pm.Groups.from_sizes(MASK.sum(1))

on_both_paths = pytest.mark.usefixtures("path")


def padded(values, junk):
    result = np.full(MASK.shape + values.shape[1:], junk, float)
    result[MASK] = values
    return result


@on_both_paths
@pytest.mark.parametrize("name", PER_LIST + PER_ITEM)
def test_segment_operations_have_the_values_and_derivatives_of_the_kernels(name):
    ours, theirs = getattr(pmj, name), getattr(pm, name)

    check_derivatives(lambda x: ours(x, IDS), lambda x: theirs(x, IDS), X)


@on_both_paths
@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_the_listwise_loss_is_differentiable_in_the_scores(reduction):
    options = {"exposure": POSITIVE, "list_weights": [1, 2, 3], "reduction": reduction}

    check_derivatives(
        lambda s: pmj.listwise_loss(s, LABELS, IDS, **options),
        lambda s: pm.listwise_loss(s, LABELS, IDS, **options)[0],
        X[:, 0],
    )


@on_both_paths
@pytest.mark.parametrize(("ties", "reduction"), [("breslow", "mean"), ("efron", "none")])
def test_the_plackett_luce_loss_is_differentiable_in_the_scores(ties, reduction):
    options = {"ties": ties, "list_weights": [1, 2, 3], "reduction": reduction}

    check_derivatives(
        lambda s: pmj.plackett_luce_loss(s, LABELS, IDS, **options),
        lambda s: pm.plackett_luce_loss(s, LABELS, IDS, **options)[0],
        X[:, 0],
    )


@on_both_paths
def test_the_flattened_loss_is_differentiable_in_the_scores_and_u():
    options = {"exposure": POSITIVE, "linear_above": 0.5, "reduction": "mean"}

    check_derivatives(
        lambda s, u: pmj.flattened_loss(s, LABELS, IDS, u, **options),
        lambda s, u: pm.flattened_loss(s, LABELS, IDS, u, **options)[0],
        X[:, 0],
        X[:4, 1],
    )


def test_labels_exposures_and_weights_have_derivatives_too():
    def together(module, value_of, s, y, e, w):
        u, options = module.optimal_u(s, IDS, exposure=e), {"exposure": e, "list_weights": w}
        flat = module.flattened_loss(s, y, IDS, u / 2, sizes=w + 1, totals=2 * w, **options)
        losses = value_of(flat) + value_of(module.listwise_loss(s, y, IDS, **options))
        return losses + module.demean(s, IDS, weights=e)

    with jax.enable_x64(True):
        check_derivatives(
            lambda *at: together(pmj, lambda loss: loss, *at),
            lambda *at: together(pm, lambda pair: pair[0], *at),
            *(X[:, 0], LABELS + 0.5, POSITIVE, POSITIVE[:3]),
        )


def test_an_exposure_of_zero_has_its_slope():
    def loss(exposure):
        return pmj.listwise_loss(jnp.log(jnp.array([2.0, 6.0])), [1, 0], [0, 0], exposure=exposure)

    assert_allclose(jax.jit(jax.grad(loss))(jnp.array([1.0, 0.0])), [1, 6 / 2], rtol=1e-6)


def test_a_derivative_that_does_not_exist_is_refused():
    table = np.c_[IDS, np.arange(11) % 2]

    with pytest.raises(TypeError, match="no derivative in labels"):
        jax.grad(lambda y: pmj.plackett_luce_loss(X[:, 0], y, IDS))(LABELS)
    with pytest.raises(TypeError, match="weights for one factor only"):
        jax.grad(lambda w: pmj.demean(X, table, weights=w).sum())(POSITIVE)


@on_both_paths
@pytest.mark.parametrize("name", PER_LIST + PER_ITEM)
def test_what_is_under_the_mask_changes_nothing(name):
    function, ragged = getattr(pmj, name), getattr(pm, name)(X[:5], ROWS)
    masked = -INF if name == "segment_log_softmax" else 0
    junk = np.stack([padded(X[:5], junk) for junk in (0, NAN, INF)])

    def twice(x, mask):
        value, pull_back = jax.vjp(lambda x: function(x, mask=mask), x)
        return value, *pull_back(jnp.cos(jnp.arange(value.size)).reshape(value.shape))

    values, gradients = jax.jit(jax.vmap(twice, (0, None)))(junk, MASK)

    for value, gradient in zip(np.asarray(values), np.asarray(gradients), strict=True):
        assert_allclose(value, ragged if name in PER_LIST else padded(ragged, masked), rtol=1e-13)
        assert_array_equal(gradient, gradients[0])
        assert np.isfinite(gradient).all()
        assert not gradient[~MASK].any()


@on_both_paths
@pytest.mark.parametrize("name", ["listwise_loss", "plackett_luce_loss", "flattened_loss"])
def test_padded_losses_are_the_ragged_ones(name):
    u = [np.array([0.1, NAN, -0.3])] if name == "flattened_loss" else []
    labels, options = np.array([1, 0, 2, 1, 1.0]), {"list_weights": [2, 1, 3], "reduction": "mean"}

    def loss(scores, mask):
        return getattr(pmj, name)(scores, padded(labels, -7), None, *u, mask=mask, **options)

    value, gradient = value_and_gradient(loss, padded(X[:5, 0], NAN), MASK)

    expected, slopes, *_ = getattr(pm, name)(X[:5, 0], labels, ROWS, *u, **options)
    assert_allclose(value, expected, rtol=1e-13)
    assert_allclose(gradient, padded(slopes, 0), rtol=1e-13)


EXTREMES = np.array([-INF, -INF, INF, 1, INF, 1e4, 1e4 - 45, -INF, 3, 3, 1])
EXTREME_IDS = np.array([0, 0, 1, 1, 1, 2, 2, 2, 4, 4, 4])


@on_both_paths
@pytest.mark.parametrize("name", [*PER_LIST[2:], *PER_ITEM[:2], "optimal_u"])
def test_empty_and_infinite_segments_have_finite_gradients(name):
    def function(x, ids):
        return getattr(pmj, name)(x, ids, n_groups=5)

    value, gradient = value_and_gradient(function, EXTREMES, EXTREME_IDS)

    expected = getattr(pm, name)(EXTREMES, pm.Groups.from_codes(EXTREME_IDS, 5))
    assert_allclose(value, expected, rtol=1e-13)
    assert np.isfinite(gradient).all()


@on_both_paths
@pytest.mark.parametrize("name", ["listwise_loss", "plackett_luce_loss"])
def test_losses_keep_their_digits_on_extreme_scores(name):
    labels = [0, 0, 1, 0, 0, 1, 0, 0, 2, 0, 1]

    def losses(scores):
        return getattr(pmj, name)(scores, labels, EXTREME_IDS, n_groups=5, reduction="none")

    value, (gradient,) = jax.jit(lambda s: (losses(s), jax.vjp(losses, s)[1](jnp.ones(5))))(
        EXTREMES
    )

    groups = pm.Groups.from_codes(EXTREME_IDS, 5)
    expected, slopes = getattr(pm, name)(EXTREMES, labels, groups, reduction="none")
    assert_allclose(value, expected, rtol=1e-12)
    assert_allclose(gradient, slopes, atol=1e-15)


@on_both_paths
def test_tied_maxima_share_the_gradient():
    gradient = jax.grad(lambda x: pmj.segment_max(x, [0, 0, 0, 1]).sum())(np.array([3, 1, 3, 2.0]))

    assert_array_equal(gradient, [0.5, 0, 0.5, 1])


@on_both_paths
def test_demeaning_keeps_the_digits_of_timestamps():
    stamps, weights = 1.7e15 + np.arange(11.0), POSITIVE * (IDS != 1) * (np.arange(11) > 0)
    columns = np.c_[stamps, 0.1 * IDS]

    got = pmj.demean(columns, IDS, weights=weights)

    assert_allclose(got, pm.demean(columns, IDS, weights=weights), rtol=1e-13)


@pytest.mark.parametrize("kind", ["table", "FixedEffects", "Projector"])
def test_several_factors_are_removed_differentiably(kind):
    table = pd.DataFrame({"firm": list("abcabcabcaa"), "year": IDS})
    groups, weights = {
        "table": (table, POSITIVE),
        "FixedEffects": (pm.FixedEffects(table, weights=POSITIVE), None),
        "Projector": (pm.Projector(np.c_[np.ones(11), IDS]), None),
    }[kind]

    with jax.enable_x64(True):
        check_derivatives(
            lambda z: pmj.demean(z, groups, weights=weights) ** 2,
            lambda z: pm.demean(z, groups, weights=weights) ** 2,
            X,
            step=0.1,
        )


def test_a_row_of_no_weight_gives_the_true_gradient_or_nan():
    effects, weights = pm.FixedEffects([IDS, np.arange(11) % 2]), np.r_[0, POSITIVE[1:]]
    mix = np.c_[weights * X[:, 0], X[:, 1]]

    def loss(z, weights):
        return (mix * pmj.demean(z, effects, weights=weights)).sum()

    gradient = jax.jit(jax.grad(loss))(X, weights)

    assert_allclose(
        gradient[:, 0], mix[:, 0] @ pm.demean(np.eye(11), effects, weights=weights), atol=1e-5
    )
    assert np.isnan(gradient[:, 1]).all()
