"""Separable data, against linear programmes and against fits without the ruled-out items."""

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
from numpy.testing import assert_allclose, assert_array_equal

import partialmin as pm


def fit_separable(*data, fit=pm.fit_ranker, **options):
    with pytest.warns(pm.ConvergenceWarning, match="separable"):
        result = fit(*data, **options)
    assert result.status == pm.Status.UNBOUNDED
    return result


def diverging(fit):
    return [line.split()[0] for line in fit.summary().splitlines() if line.endswith("diverges")]


def ferries(n_lists=200, n_ferries=9):
    """Lists of three, in which a ferry is never chosen."""
    rng = np.random.default_rng(0)
    X, ferry = rng.normal(size=(3 * n_lists, 2)), np.zeros(3 * n_lists, bool)
    ferry[-3 * n_ferries :: 3] = True
    utility = (X @ [1, -1] - 99 * ferry + rng.gumbel(size=len(X))).reshape(-1, 3)
    y = (utility == utility.max(axis=1, keepdims=True)).ravel()
    return X, ferry, y, np.arange(len(X)) // 3


def assert_same_estimates(fit, other, columns, rtol=1e-8):
    for field in ("coef", "stderr", "robust_stderr"):
        assert_allclose(getattr(fit, field)[columns], getattr(other, field)[columns], rtol=rtol)
    assert_allclose([fit.loss, fit.loglik], [other.loss, other.loglik], rtol=rtol)


@pytest.mark.parametrize("method", ["newton", "flattened"])
@pytest.mark.parametrize("unit", [1, 1e-200, 1e12])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"maxiter": 1},
        {"tol": 0.1},
        {"upper": [0.5, np.inf, 0]},
        {"list_weights": 1 + np.arange(200) % 3, "weight_type": "frequency"},
    ],
)
@pytest.mark.slow
def test_the_other_coefficients_are_those_of_the_limit(backend, method, unit, options):
    X, ferry, y, lists = ferries()
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "ferry": unit * ferry})
    model = {name: value for name, value in options.items() if name not in ("maxiter", "tol")}
    options = {"maxiter": 15, "method": method, "rng": 0} | options

    fit = fit_separable(frame, y, lists, **options)

    limit = pm.fit_ranker(frame[~ferry], y[~ferry], lists[~ferry], **model)
    assert_same_estimates(fit, limit, [0, 1])
    assert diverging(fit) == ["ferry"]
    assert fit.unidentified == ()
    assert np.isnan([fit.stderr[2], fit.robust_stderr[2]]).all()
    assert fit.predict_proba(frame, lists)[ferry].max() < 1e-17


@pytest.mark.parametrize(("dtype", "rtol"), [("f8", 1e-8), ("f4", 1e-4)])
@pytest.mark.parametrize("offset", [0, 100])
def test_a_mixture_of_columns_diverges_together(backend, dtype, rtol, offset):
    X, ferry, y, lists = ferries()
    rows = np.random.default_rng(1).permutation(len(y))
    mixed = (np.c_[X, 0.3 * X[:, 1] + ferry] + offset).astype(dtype)

    fit = fit_separable(mixed[rows], y[rows], lists[rows].astype(str))

    assert_same_estimates(fit, pm.fit_ranker(X[~ferry], y[~ferry], lists[~ferry]), [0], rtol)
    assert diverging(fit) == ["x1", "x2"]


def test_collinear_columns_are_told_from_diverging_ones(backend):
    X, ferry, y, lists = ferries()

    fit = fit_separable(np.c_[X, 2 * X[:, 1], lists, ferry], y, lists)

    assert_same_estimates(fit, pm.fit_ranker(X[~ferry], y[~ferry], lists[~ferry]), [0])
    assert (fit.unidentified, diverging(fit)) == ((1, 2, 3), ["x4"])


def test_of_a_full_set_of_dummies_only_the_one_never_chosen_diverges(backend):
    X, ferry, y, lists = ferries()
    X = np.c_[X[:, 0], np.eye(4)[np.where(ferry, 3, np.arange(len(y)) % 3)]]

    fit = fit_separable(X, y, lists)

    limit = pm.fit_ranker(X[~ferry], y[~ferry], lists[~ferry])
    assert diverging(fit) == ["x4"]
    assert_allclose(
        fit.predict_proba(X, lists)[~ferry], limit.predict_proba(X[~ferry], lists[~ferry])
    )


@pytest.mark.parametrize("form", ["own column", "mixture"])
def test_one_item_outside_the_sample_of_large_data(form):
    X, ferry, y, lists = ferries(15_000, 1)

    fit = fit_separable(np.c_[X, ferry + (form == "mixture") * X[:, 1]], y, lists)

    assert_same_estimates(fit, pm.fit_ranker(X[~ferry], y[~ferry], lists[~ferry]), [0], 1e-7)


@pytest.mark.parametrize("size", [2, 200, 50_000])
@pytest.mark.parametrize("exposure", [1, 0.003, 1e-40, 1e40])
def test_long_lists_and_uneven_exposures(backend, size, exposure):
    x = np.r_[1.0, np.zeros(size - 1)]

    fit = fit_separable(x, x, np.zeros(size, int), exposure=np.where(x, exposure, 1))

    assert (fit.coef[0] > 0, fit.loglik, diverging(fit)) == (True, 0, ["x0"])


@pytest.mark.parametrize("option", ["exposure", "list_weights"])
def test_an_item_that_does_not_count_prevents_nothing(backend, option):
    x, y, lists = [1, 0, 0, 1], [1, 0, 1, 0], [0, 0, 1, 1]
    counts = np.array({"exposure": [1, 1, 1, 0], "list_weights": [1, 0]}[option])

    fit_separable(x, y, lists, **{option: counts})

    assert_allclose(pm.fit_ranker(x, y, lists, **{option: counts + 1e-6}).coef[0], 10, atol=4)


@pytest.mark.parametrize("way_out", [{"l2": 0.1}, {"lower": -20}])
def test_the_warning_names_the_columns_and_its_advice_works(way_out):
    X, ferry, y, lists = ferries()
    frame = pd.DataFrame({"a": X[:, 0], "ferry": ferry})

    with pytest.warns(pm.ConvergenceWarning, match=r"\['ferry'\] diverge; add bounds or l2"):
        pm.fit_ranker(frame, y, lists)

    assert pm.fit_ranker(frame, y, lists, **way_out).converged


@pytest.mark.slow
def test_partitions_reach_the_same_limit():
    import dask.array as da

    from partialmin.integrations import dask as lazy_pm

    X, ferry, y, lists = ferries()
    data = np.c_[X, ferry + 0.3 * X[:, 1] + 8].astype("f4"), y, lists

    fit = fit_separable(*(da.from_array(of, 300) for of in data), fit=lazy_pm.fit_ranker)

    assert_same_estimates(fit, fit_separable(*data), [0], 1e-6)
    assert diverging(fit) == ["x1", "x2"]


def random_problem(rng):
    n, d = rng.integers(4, 50), rng.integers(1, 7)
    lists = np.sort(rng.integers(rng.integers(1, 14), size=n))
    X = rng.integers(-1, 2, size=(n, d)) * (rng.random((n, d)) < rng.choice([0.2, 1], d))
    X = X + (rng.random(d) < 0.5) * rng.normal(size=(n, d))
    utility = X @ rng.normal(size=d) * rng.choice([0, 1, 4]) + rng.gumbel(size=n)
    y = np.array([utility[row] == utility[lists == lists[row]].max() for row in range(n)])
    return X, y | (rng.random(n) < rng.choice([0, 0, 0.15])), lists


def ruled_out(X, y, lists, lower, upper):
    """Maximises the number of items that trail each positive of their list by 1."""
    n, d = X.shape
    items, positives = np.nonzero((lists[:, None] == lists) & y)
    cone = np.c_[np.where(lower > -np.inf, 0, lower), np.where(upper < np.inf, 0, upper)]
    rows = np.c_[X[items] - X[positives], np.eye(n)[items]]
    cost, box = np.r_[np.zeros(d), -np.ones(n)], [*cone, *[(0, 1)] * n]
    return scipy.optimize.linprog(cost, rows, np.zeros(len(rows)), bounds=box).x[d:] > 0.5


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::partialmin.ConvergenceWarning")
def test_every_status_agrees_with_a_linear_programme():
    for rng in map(np.random.default_rng, range(500)):
        X, y, lists = random_problem(rng)
        d = X.shape[1]
        lower, upper = np.full(d, -np.inf), np.full(d, np.inf)
        if rng.random() < 0.5:
            lower, upper = rng.choice([-np.inf, 0, -100, 0.5], d), rng.choice([np.inf, 1, 30], d)
        out, units = ruled_out(X, y, lists, lower, upper), 10.0 ** rng.integers(-6, 7, d)
        exposure = 10 ** rng.uniform(-rng.choice([0, 0, 4, 12]), 0, len(y))

        fit = pm.fit_ranker(
            X * units, y, lists, exposure=exposure, lower=lower / units, upper=upper / units
        )

        assert fit.status == (pm.Status.UNBOUNDED if out.any() else pm.Status.OPTIMAL)
        assert_array_equal(fit.predict_proba(X * units, lists)[out] < 1e-16, True)
        loss, grad = pm.listwise_loss(X @ (fit.coef * units), y, lists, exposure=exposure)
        slopes = grad @ X
        is_open = np.where(slopes > 0, fit.coef > lower / units, fit.coef < upper / units)
        assert_allclose([loss - fit.loss, *slopes[is_open]], 0, atol=1e-6)


def test_a_loss_that_is_level_to_rounding_ends_at_an_optimum(backend):
    # Only two items that the first column has buried tell anything about the second.
    X = [[1, 0], [0, 0], [1, 0], [0, 0], [0, 0], [1, 0], [0, 0], [-900, 1], [0, 0], [-200, -1]]

    fit = pm.fit_ranker(X, [1, 0] * 5, np.arange(10) // 2)

    assert fit.converged
    assert_allclose([fit.coef[0], fit.stderr[0]], [np.log(2), 1.5**0.5])
