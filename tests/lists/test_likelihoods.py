"""The Plackett-Luce loss, and the prepared likelihoods behind the ranker and the boosters."""

import functools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import partialmin as pm
from likelihood_oracle import RULES, derivatives
from partialmin._lists._likelihoods import Likelihood

pytestmark = pytest.mark.usefixtures("backend")
each_rule = pytest.mark.parametrize(("loss", "ties"), RULES)
each_tie = pytest.mark.parametrize("ties", ["breslow", "efron"])


def one_list(labels, loss, ties):
    return Likelihood(labels, pm.Groups.from_sizes([len(labels)]), loss=loss, ties=ties)


@functools.cache
def solved_lists(loss, ties, spread):
    """Shuffled lists, some empty, with the weighted losses, gradient and Hessian."""
    rng = np.random.default_rng(1)
    codes = rng.permutation(np.repeat(np.arange(24), np.arange(24) % 8))
    scores = (spread * rng.normal(size=len(codes))).astype(np.float32).astype(float)
    labels = rng.integers(2 if loss == "softmax" else 2 + codes // 3, size=len(codes))
    weights = rng.integers(4, size=24) / 2
    losses, gradient, hessian = np.zeros(24), np.zeros(len(codes)), np.zeros((len(codes),) * 2)
    for code in np.unique(codes):
        at = np.flatnonzero(codes == code)
        parts = (weights[code] * part for part in derivatives(scores[at], labels[at], ties))
        losses[code], gradient[at], hessian[np.ix_(at, at)] = parts
    return scores, labels, pm.Groups.from_codes(codes, 24), weights, losses, gradient, hessian


@each_rule
@pytest.mark.parametrize("spread", [1, 30, 1e4])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_values_and_derivatives_are_those_of_the_definition(loss, ties, spread, dtype):
    scores, labels, groups, weights, losses, gradient, hessian = solved_lists(loss, ties, spread)
    likelihood = Likelihood(labels, groups, loss=loss, ties=ties, list_weights=weights)
    scores, tol = scores.astype(dtype), 200 * np.finfo(dtype).eps
    vectors = np.random.default_rng(0).normal(size=(len(scores), 15))

    value, slope = likelihood(scores)

    assert slope.dtype == dtype
    assert_allclose(value, losses.sum(), rtol=tol)
    assert_allclose(slope, gradient, atol=tol)
    assert_allclose(likelihood.hessian_diagonal(scores), np.diag(hessian), rtol=tol, atol=1e-35)
    assert_allclose(likelihood.hvp(scores, vectors), hessian @ vectors, atol=tol)
    assert_allclose(likelihood.hvp(scores, vectors[:, 0]), hessian @ vectors[:, 0], atol=tol)


@each_tie
def test_reductions_and_out_follow_the_listwise_loss(ties):
    scores, labels, groups, weights, losses, gradient, _ = solved_lists("plackett-luce", ties, 1)
    loss = functools.partial(pm.plackett_luce_loss, ties=ties, list_weights=weights)

    assert_allclose(loss(scores, labels, groups, reduction="none")[0], losses, atol=1e-13)
    out = scores.copy()
    mean, slope = loss(out, labels, groups, reduction="mean", out=out)
    assert slope is out
    assert_allclose(mean, losses.mean(), rtol=1e-13)
    assert_allclose(slope, gradient / 24, atol=1e-14)
    assert loss([], [], np.zeros(0, int), list_weights=None, reduction="mean")[0] == 0


@pytest.mark.parametrize(("loss", "ties"), [*RULES, ("softmax", "breslow")])
def test_derivatives_with_exposures_match_finite_differences(loss, ties):
    rng = np.random.default_rng(2)
    groups = pm.Groups(rng.integers(5, size=400))
    labels = rng.integers(2 if loss == "softmax" else 30, size=400)
    exposure = rng.uniform(size=400) * ((labels > 0) | (rng.random(400) < 0.8))
    options = {"loss": loss, "ties": ties, "list_weights": rng.uniform(size=5)}
    likelihood = Likelihood(labels, groups, exposure=exposure, **options)
    scores, v = rng.normal(size=(2, 400))

    value, gradient = likelihood(scores)
    up, down = likelihood(scores + 1e-5 * v), likelihood(scores - 1e-5 * v)

    with np.errstate(divide="ignore"):
        assert_allclose(value, Likelihood(labels, groups, **options)(scores + np.log(exposure))[0])
    assert_allclose((up[0] - down[0]) / 2e-5, gradient @ v, rtol=1e-6)
    assert_allclose((up[1] - down[1]) / 2e-5, likelihood.hvp(scores, v[:, None])[:, 0], atol=1e-7)


@each_rule
@pytest.mark.parametrize("gap", [18, 60, 200])
def test_clear_winners_keep_their_digits(loss, ties, gap):
    labels = np.array([0, 0, 1, 2 if loss != "softmax" else ties == "exact", 0])
    scores = gap * (labels - 1) + np.array([0.5, 0, 0.25, 0, 1])
    value, gradient, hessian = derivatives(scores, labels, ties, digits=400)
    likelihood, v = one_list(labels, loss, ties), np.array([1.0, 2, 7, 20, 3])

    assert_allclose(likelihood(scores)[0], value, rtol=1e-12)
    assert_allclose(likelihood(scores)[1], gradient, rtol=1e-12)
    assert_allclose(likelihood.hessian_diagonal(scores), np.diag(hessian), rtol=1e-12)
    assert_allclose(likelihood.hvp(scores, v), hessian @ v, rtol=1e-11)


@each_rule
def test_masked_items_are_ignored_and_a_nan_spoils_its_own_list(loss, ties):
    inf, nan = np.inf, np.nan
    scores = np.array([1, -inf, 2, 0, nan, 1, 2, nan, 3, -inf, 0, inf, 5])
    labels = np.array([1, 0, 0, 1, 0, 1, 0, 0, 0, 1, 0, 1, 0])
    lists = pm.Groups.from_sizes([4, 3, 2, 2, 2])
    value, gradient, hessian = derivatives([1, 2, 0], np.array([1, 0, 1]), ties)

    def run(weights):
        return Likelihood(labels, lists, loss=loss, ties=ties, list_weights=weights)

    expected = [*np.insert(gradient, 1, 0), nan, nan, nan, 0, 0, -1, 1, 0, 0]
    assert_allclose(run(None)(scores)[1], expected, atol=1e-15)
    products = [*np.insert(hessian @ [0, 2, 3], 1, 0), nan, nan, nan, *[0] * 6]
    assert_allclose(run(None).hvp(scores, np.arange(13.0)), products, atol=1e-15)
    assert_allclose(run([1, 0, 1, 0, 1])(scores)[0], value)
    assert run([1, 0, 1, 1, 1])(scores)[0] == inf
    assert np.isnan(run(None)(scores)[0])


@pytest.mark.parametrize("size", [31, 33, 100, 5000])
@pytest.mark.parametrize("kind", ["grades", "uniform", "wild", "nanoseconds"])
def test_long_lists_agree_with_a_running_logsumexp(size, kind):
    rng = np.random.default_rng(size)
    labels = {
        "grades": rng.integers(5, size=size).astype(np.float32),
        "uniform": np.where(rng.random(size) < 0.2, -0.0, rng.random(size)),
        "wild": np.exp(rng.uniform(-700, 700, size)),
        "nanoseconds": 2**60 + rng.integers(size, size=size),
    }[kind]
    scores, order = rng.normal(size=size), np.argsort(labels)
    totals = np.logaddexp.accumulate(scores[order])
    expected = (totals[np.searchsorted(labels[order], labels, "right") - 1] - scores)[labels > 0]

    assert_allclose(pm.plackett_luce_loss(scores, labels, [0] * size)[0], expected.sum(), 1e-12)


@pytest.mark.parametrize(("size", "count"), [(1000, 100), (1000, 990), (1000, 1000), (1200, 600)])
def test_the_exact_likelihood_of_equal_scores_is_hypergeometric(size, count):
    labels, scores = np.arange(size) < count, np.full(size, 1e4)
    likelihood, v = one_list(labels, "softmax", "exact"), np.cos(np.arange(size))
    variance = count / size * (1 - count / size)

    value, gradient = likelihood(scores)

    assert_allclose(value, math.log(math.comb(size, count)), rtol=1e-12)
    assert_allclose(gradient, count / size - labels, atol=1e-11)
    expected = variance * size / (size - 1) * (v - v.mean())
    assert_allclose(likelihood.hvp(scores, v), expected, atol=1e-10)


@pytest.mark.parametrize("spread", [1, 20, 500])
def test_a_hundred_positives_in_a_thousand_agree_with_exact_integers(spread):
    rng = np.random.default_rng(spread)
    powers, labels = np.sort(rng.integers(spread + 1, size=1000)), rng.permutation(1000) < 100
    sums = [1] + [0] * 100
    for power in powers.tolist():
        without_last = sums
        sums = [1] + [a + (b << power) for a, b in zip(sums[1:], sums, strict=False)]
    likelihood, scores = one_list(labels, "softmax", "exact"), powers * math.log(2)

    value, gradient = likelihood(scores)

    assert_allclose(value, math.log(sums[100]) - scores[labels].sum(), rtol=1e-12)
    assert_allclose(gradient[-1] + labels[-1], 1 - without_last[100] / sums[100], rtol=1e-11)
    v = rng.normal(size=1000)
    change = likelihood(scores + 1e-4 * v)[1] - likelihood(scores - 1e-4 * v)[1]
    assert_allclose(likelihood.hvp(scores, v), change / 2e-4, atol=1e-7)


def test_labels_of_zero_and_one_give_the_listwise_loss():
    rng = np.random.default_rng(3)
    problem = rng.normal(size=3000), rng.integers(2, size=3000), rng.integers(400, size=3000)

    ours = pm.plackett_luce_loss(*problem, reduction="none")

    for part, expected in zip(ours, pm.listwise_loss(*problem, reduction="none"), strict=True):
        assert_allclose(part, expected, atol=1e-13)


def test_arrays_from_ctypes_are_read_and_written():
    given = [0.0, 0.0], [1.0, 0.0], [2.0], [0.0, 0.0]
    scores, labels, weights, out = (np.asarray(np.ctypeslib.as_ctypes(np.array(v))) for v in given)

    assert pm.plackett_luce_loss(scores, labels, [0, 0], list_weights=weights, out=out)[1] is out
    assert_array_equal(out, [-1, 1])


def test_what_a_rule_cannot_take_is_refused_and_out_is_untouched():
    out = np.ones(2)
    with pytest.raises(ValueError, match="takes ties='breslow' or 'efron', got 'exact'"):
        pm.plackett_luce_loss([0.0, 1], [1, 0], [0, 0], ties="exact", out=out)
    with pytest.raises(ValueError, match=r"labels\[1\]"):
        pm.plackett_luce_loss([0.0, 1], [1, -1], [0, 0], out=out)
    assert_array_equal(out, 1)
    for ties in ("efron", "exact"):
        with pytest.raises(ValueError, match=f"labels must be 0 or 1 for ties='{ties}'"):
            one_list([0, 2], "softmax", ties)
