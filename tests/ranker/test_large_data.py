"""Data large enough for samples and BFGS steps, and the two passes that serve them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import partialmin as pm
from partialmin._ranker._lists import Lists
from support import ragged_lists

N_LISTS, SIZE, WIDTH = 14_000, 5, 9


@pytest.fixture(scope="module")
def choices():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N_LISTS * SIZE, WIDTH))
    utility = (X @ np.cos(np.arange(WIDTH)) / 2 + rng.gumbel(size=len(X))).reshape(-1, SIZE)
    y = (utility == utility.max(axis=1, keepdims=True)).ravel()
    return X, y, np.repeat(np.arange(N_LISTS), SIZE)


@pytest.fixture
def passes(monkeypatch):
    """The kind of each pass over all the rows."""
    made, sums, slope = [], Lists.sums, Lists.slope

    def counted_sums(self, coef, scales, every):
        made.extend(["Hessian"] * (every == 1))
        return sums(self, coef, scales, every)

    monkeypatch.setattr(Lists, "sums", counted_sums)
    monkeypatch.setattr(Lists, "slope", lambda *given: made.append("gradient") or slope(*given))
    return made


def newton_only(monkeypatch, *data, **options):
    with monkeypatch.context() as patch:
        patch.setattr("partialmin._ranker._objective._sample_sizes", lambda data: [])
        return pm.fit_ranker(*data, **options)


def changed(kind, X):
    rng, lists = np.random.default_rng(1), np.arange(len(X)) // SIZE
    lags = np.abs(np.subtract.outer(np.arange(WIDTH), np.arange(WIDTH)))
    exposure = rng.random(len(X))
    return {
        "plain": lambda: (X, {}),
        "correlated": lambda: (
            X @ np.linalg.cholesky(0.99**lags).T * np.logspace(-6, 6, WIDTH),
            {},
        ),
        "timestamps": lambda: (X + 1.7e9, {}),
        "rare": lambda: (np.c_[X, (lists > 13_950) & (exposure < 0.5)], {}),
        "constant": lambda: (np.c_[X, lists % 7], {}),
        "dummies": lambda: (np.c_[X, np.eye(3)[rng.integers(3, size=len(X))]], {}),
        "bounds": lambda: (X, {"lower": 0, "upper": 0.4}),
        "penalty": lambda: (X, {"l2": 2000}),
        "weights": lambda: (X, {"exposure": exposure, "list_weights": rng.random(N_LISTS)}),
    }[kind]()


KINDS = [
    "plain",
    "correlated",
    "timestamps",
    "rare",
    "constant",
    "dummies",
    "bounds",
    "penalty",
    "weights",
]


@pytest.mark.parametrize("kind", KINDS)
def test_samples_and_bfgs_end_where_newton_does(isa, monkeypatch, choices, kind):
    X, y, lists = choices
    X, options = changed(kind, X)

    fit = pm.fit_ranker(X, y, lists, **options)

    wanted = newton_only(monkeypatch, X, y, lists, **options)
    assert (fit.status, fit.unidentified) == (pm.Status.OPTIMAL, wanted.unidentified)
    assert_allclose(fit.coef[:WIDTH], wanted.coef[:WIDTH], rtol=1e-8)
    assert_allclose(fit.predict_proba(X, lists), wanted.predict_proba(X, lists), rtol=1e-8)
    assert_allclose(fit.loss, wanted.loss, rtol=1e-13)
    # The last Hessian is taken a step of at most 1e-8 from the optimum.
    assert_allclose(fit.stderr, wanted.stderr, rtol=1e-8)
    assert_allclose(fit.robust_stderr, wanted.robust_stderr, rtol=1e-8)
    assert len(fit.history) == fit.iterations + 1
    assert np.all(np.diff(fit.history) <= 1e-8 * fit.loss)


@pytest.mark.parametrize("kind", ["plain", "correlated", "bounds", "penalty", "weights"])
def test_regular_data_needs_one_hessian(isa, passes, choices, kind):
    X, options = changed(kind, choices[0])

    pm.fit_ranker(X, *choices[1:], **options)

    assert passes.count("Hessian") == 1


@pytest.mark.parametrize("width", [1, 8])
def test_narrow_data_needs_one_hessian(isa, passes, width):
    rng = np.random.default_rng(width)
    X = rng.normal(size=(500_000 // width, width))
    utility = (X[:, 0] + rng.gumbel(size=len(X))).reshape(-1, SIZE)
    y = (utility == utility.max(axis=1, keepdims=True)).ravel()

    fit = pm.fit_ranker(X, y, np.arange(len(X)) // SIZE)

    assert passes.count("Hessian") == 1
    assert np.all(np.abs(fit.coef - np.eye(width)[0]) < 4 * fit.stderr)


LIKELIHOODS = [("plackett-luce", "efron"), ("softmax", "efron"), ("softmax", "exact")]


@pytest.mark.parametrize(("loss", "ties"), LIKELIHOODS)
@pytest.mark.parametrize("kind", ["timestamps", "rare", "constant", "bounds", "weights"])
def test_large_rankings_and_ties_end_where_newton_does(
    monkeypatch, passes, choices, kind, loss, ties
):
    X, y, lists = choices
    second = np.random.default_rng(2).random(len(y)) < 0.2 + 0.1 * np.tanh(X[:, 0])
    y = y | second if loss == "softmax" else 2 * y + second
    X, options = changed(kind, X)
    options |= {"loss": loss, "ties": ties}

    fit = pm.fit_ranker(X, y, lists, **options)

    assert passes.count("Hessian") == 1 or kind not in ("bounds", "weights")
    wanted = newton_only(monkeypatch, X, y, lists, **options)
    assert (fit.status, fit.unidentified) == (pm.Status.OPTIMAL, wanted.unidentified)
    assert_allclose(fit.coef, wanted.coef, rtol=1e-8)
    assert_allclose(fit.loss, wanted.loss, rtol=1e-13)
    assert_allclose(fit.stderr, wanted.stderr, rtol=1e-8)
    assert_allclose(fit.robust_stderr, wanted.robust_stderr, rtol=1e-8)
    assert np.all(np.diff(fit.history) <= 1e-8 * fit.loss)


@pytest.mark.parametrize(("loss", "ties"), LIKELIHOODS)
def test_a_sample_of_rankings_holds_whole_lists_with_their_own_weights(backend, loss, ties):
    rng = np.random.default_rng(0)
    sizes = rng.choice([0, 1, 2, 7, 30], size=600)
    _, y, codes, exposure, weights = ragged_lists(rng, sizes, shuffled=False)
    X, coef = rng.normal(size=(len(y), 3)).astype("f4"), rng.normal(size=3)
    groups = pm.Groups.from_codes(codes, len(sizes))
    is_sampled = (np.cumsum(sizes) - sizes) // 1024 % 2 == 0

    def weighted(weights):
        return Lists(X, y > 0, groups, exposure, weights, "sampling", loss, ties)

    sample = weighted(weights).sums(coef, None, 2)

    rest_ignored = weighted(weights * is_sampled)
    whole = rest_ignored.sums(coef, None, 1)
    assert_allclose(sample.hessian, whole.hessian, rtol=1e-10)
    for found in (sample, rest_ignored.slope(coef)):
        assert_allclose([found.loglik, found.weight], [whole.loglik, whole.weight], rtol=1e-12)
        assert_allclose(found.gradient, whole.gradient, rtol=1e-10)


@pytest.mark.parametrize(("loss", "ties"), LIKELIHOODS)
def test_large_separable_rankings_have_no_optimum(choices, loss, ties):
    X, y, lists = choices
    is_ferry = ~y & (np.arange(len(y)) % 101 == 0)

    with pytest.warns(pm.ConvergenceWarning, match=r"columns \[2\] diverge"):
        fit = pm.fit_ranker(np.c_[X[:, :2], is_ferry], y, lists, loss=loss, ties=ties)

    rest = pm.fit_ranker(X[~is_ferry, :2], y[~is_ferry], lists[~is_ferry])
    assert_allclose([fit.coef[:-1], fit.stderr[:-1]], [rest.coef, rest.stderr], rtol=1e-8)


def test_a_wrong_gradient_costs_only_time(isa, monkeypatch, choices):
    wanted, slope = pm.fit_ranker(*choices), Lists.slope
    monkeypatch.setattr(Lists, "slope", lambda self, coef: slope(self, coef + 0.01))

    assert_allclose(pm.fit_ranker(*choices).coef, wanted.coef, rtol=1e-10)


def test_a_low_iteration_limit_goes_to_newtons_method(isa, passes, choices):
    assert pm.fit_ranker(*choices, maxiter=3).converged
    assert "gradient" not in passes


def test_large_separable_data_has_no_optimum(isa, choices):
    X, y, lists = choices
    is_ferry = ~y & (np.arange(len(y)) % 101 == 0)

    with pytest.warns(pm.ConvergenceWarning, match=rf"columns \[{WIDTH}\] diverge"):
        fit = pm.fit_ranker(np.c_[X, is_ferry], y, lists)

    rest = pm.fit_ranker(X[~is_ferry], y[~is_ferry], lists[~is_ferry])
    assert_allclose([fit.coef[:-1], fit.stderr[:-1]], [rest.coef, rest.stderr], rtol=1e-8)


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("rows", [100, None])
def test_a_bad_feature_is_found_in_a_list_of_one(backend, choices, rows, value):
    X, y, lists = (part[:rows].copy() for part in choices)
    X[-1, 1], lists[-1] = value, N_LISTS

    with pytest.raises(ValueError, match=rf"X\[{len(X) - 1}, 1\]"):
        pm.fit_ranker(X, y, lists)


@pytest.mark.parametrize("layout", ["C", "F", "strided"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("width", [1, 3, 8, 13, 16, 17, 44, 50])
def test_both_passes_agree_with_the_listwise_loss(backend, width, dtype, layout):
    rng = np.random.default_rng(width)
    sizes = np.r_[rng.choice([0, 1, 2, 7, 30], size=90), 700, 3]
    _, y, codes, exposure, weights = ragged_lists(rng, sizes, shuffled=False)
    X = rng.normal(size=(len(y), 2 * width)).astype(dtype)[:, ::2]
    X = X if layout == "strided" else X.copy(order=layout)
    groups, coef = pm.Groups.from_codes(codes, len(sizes)), rng.normal(size=width) / width
    lists = Lists(X, y, groups, exposure, weights)

    slope, sums = lists.slope(coef), lists.sums(coef, None, 1)

    loss = pm.ListwiseLoss(y, groups, exposure=exposure, list_weights=weights)
    value, residuals = loss(X @ coef)
    for found in (slope, sums):
        assert_allclose(-found.loglik, value - sums.exposure_term, rtol=1e-12)
        assert_allclose(found.gradient, residuals @ X, atol=1e-10)
    assert_allclose(sums.hessian, [loss.hvp(X @ coef, x) @ X for x in X.T], atol=1e-9)


@pytest.mark.parametrize("gap", [-800, -30.1, -29.9, 13.8, 13.9, 29.9, 30.1, 600])
def test_a_pair_keeps_its_curvature_with_and_without_a_shift_or_a_reflection(backend, gap):
    lists = Lists([0.0, 1.0], [1, 0], [0, 0], None, None)

    sums, slope = lists.sums(np.array([gap], float), None, 1), lists.slope(np.array([gap], float))

    log_p, log_q = -np.logaddexp(0, gap), -np.logaddexp(0, -gap)
    for found in (slope, sums):
        assert_allclose(found.loglik, log_p, rtol=1e-15, atol=1e-15)
        assert_allclose(found.gradient, np.exp(log_q), rtol=1e-13)
    assert_allclose(sums.hessian, np.exp(log_p + log_q), rtol=1e-12)


def test_runs_of_unsorted_text_ids_are_read_where_they_lie(backend, choices):
    X, y, lists = (part[:1000] for part in choices)
    ids, weights = np.char.add("q", lists.astype(str)), 1.0 + np.arange(200) % 5
    by_name = pd.Series(weights, ids[::SIZE])

    fit = pm.fit_ranker(X, y, ids, list_weights=by_name)

    assert np.shares_memory(Lists(X, y, ids, None, None).x, X)
    assert_array_equal(fit.coef, pm.fit_ranker(X, y, lists, list_weights=weights).coef)
