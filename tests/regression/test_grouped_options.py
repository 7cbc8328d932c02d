"""Totals, linear constraints and penalties in grouped fits, and the standard errors under them."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import LinearConstraint

import partialmin as pm
from support import dense_residuals, dummies, one_hot

RNG = np.random.default_rng(0)
N = 600
SHOP, WEEK = RNG.integers(12, size=N), RNG.integers(5, size=N)
# float32 holds these exactly.
Z = (RNG.normal(size=(N, 5)) + RNG.normal(size=(N, 1))).astype(np.float32).astype(float)
NOISE = RNG.normal(size=N) * (1 + np.abs(Z[:, 0]))
P = Z @ [2, -1, 0.5, 0.02, 1] + SHOP + NOISE
W = RNG.uniform(0.5, 2, N)
CAP = LinearConstraint([[1, 0, 0, 0, 1], [0, 1, 1, 0, 0]], -9, [2, 9])
CONFLICT = LinearConstraint(
    [[1, 1, 0, 0, 0], [0, 0, 1, 0, 0], [2, 2, 0, 0, 0]], [3, 0, 0], [9, 9, 1]
)
COVS = ["classical", "robust", "cluster"]

OPTIONS = {
    "total": {"total": 1},
    "rows": {"lower": None, "constraints": CAP},
    "l1": {"lower": None, "l1": 300},
    "l2": {"l2": [0, 10, 500, 0, 1]},
    "penalty": {"lower": None, "penalty": 20 * np.diff(np.eye(5), 2, axis=0)},
}
OPTIONS["all"] = {name: value for of in OPTIONS.values() for name, value in of.items()}

# Each way into the fit: its features, its groups, and the dummies of those.
TABLE = np.c_[SHOP, WEEK]
ROUTES = {
    "labels": lambda z: (z, SHOP, one_hot(SHOP)),
    "text": lambda z: (z, SHOP.astype(str), one_hot(SHOP)),
    "groups": lambda z: (z, pm.Groups(SHOP), one_hot(SHOP)),
    "float32": lambda z: (z.astype(np.float32), SHOP, one_hot(SHOP)),
    "mixed": lambda z: (pd.DataFrame(z).astype({0: np.float32}), SHOP, one_hot(SHOP)),
    "factors": lambda z: (z, TABLE, dummies(TABLE)),
    "projector": lambda z: (z, pm.Projector(one_hot(SHOP)), one_hot(SHOP)),
}


def errors(cov):
    return {"cov": cov, "clusters": np.arange(N) % 25 if cov == "cluster" else None}


def covariance_within(z, p, G, moves, start, cov):
    """statsmodels' covariance for the coefficients `start + moves @ t`, and its residual dof."""
    model = sm.WLS(p - z @ start, np.c_[z @ moves, scipy.linalg.orth(G)], W)
    kind = {"classical": "nonrobust", "robust": "HC1", "cluster": "cluster"}[cov]
    clusters = {"groups": errors(cov)["clusters"]} if cov == "cluster" else None
    fit, count = model.fit(cov_type=kind, cov_kwds=clusters), moves.shape[1]
    assert_allclose(fit.params[:count], 0, atol=1e-9)  # So `start` is the restricted fit.
    return moves @ fit.cov_params()[:count, :count] @ moves.T, fit.df_resid


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name", OPTIONS)
def test_a_fit_is_nnls_on_what_the_groups_leave(backend, route, name):
    z, groups, G = ROUTES[route](Z)
    rest = dense_residuals(G, np.c_[Z, P], W)
    wanted = pm.nnls(rest[:, :-1], rest[:, -1], weights=W, **OPTIONS[name])

    fit = pm.grouped_nnls(z, P, groups, weights=W, **OPTIONS[name])

    assert fit.converged
    assert_allclose(fit.coef, wanted.x, atol=1e-8)
    assert_allclose(fit.multipliers, wanted.multipliers, atol=1e-6)
    assert_allclose(fit.rss, wanted.rnorm**2, rtol=1e-9)
    assert_allclose((W * (P - fit.predict(z, groups))) @ G, 0, atol=1e-5)
    assert not fit.multipliers.flags.writeable


@pytest.mark.parametrize("route", ["labels", "factors"])
@pytest.mark.parametrize("cov", COVS)
def test_errors_are_those_of_restricted_least_squares(backend, route, cov):
    z, groups, G = ROUTES[route](Z)
    repeated = LinearConstraint(1e6 * CAP.A[0], ub=2e6)

    fit = pm.grouped_nnls(
        z, P, groups, weights=W, lower=None, total=1, constraints=[CAP, repeated], **errors(cov)
    )

    moves = scipy.linalg.null_space([CAP.A[0], np.ones(5)])
    covariance, dof = covariance_within(Z, P, G, moves, fit.coef, cov)
    assert_allclose(fit.covariance, covariance, rtol=1e-7)
    assert fit.residual_dof == dof
    assert "conditional on row(s) 0, 2 of constraints" in fit.summary()


def test_errors_under_rows_do_not_depend_on_units(backend):
    units = np.array([1e-9, 1, 1e9, 1e4, 1e-3])
    rows = np.array([[1, 1, 1, 1, 1], [1, 0, 0, 0, 0], [0, 1, -1, 0, 0]])
    plain, scaled = (
        pm.grouped_nnls(
            Z * by, P, SHOP, lower=None, constraints=(rows * by, [3, 2, 0], [3, 2, 0]), cov="robust"
        )
        for by in (np.ones(5), units)
    )

    assert_allclose(scaled.stderr * units, plain.stderr, rtol=1e-9)
    assert_array_equal(np.isnan(plain.stderr), [True, False, False, False, False])


@pytest.mark.parametrize("cov", COVS)
def test_a_coefficient_that_the_rows_pin_has_no_error(backend, cov):
    rows = np.array([[0.1, 0.3, 0.7, 0, 0], [0.3, 0.9, 0, 0, 0]])

    fit = pm.grouped_nnls(
        Z, P, SHOP, weights=W, lower=None, constraints=(rows, 1, 1), **errors(cov)
    )

    moves = scipy.linalg.null_space(rows)
    covariance, _ = covariance_within(Z, P, one_hot(SHOP), moves, fit.coef, cov)
    assert np.isnan(fit.stderr[2])
    assert_allclose(np.delete(fit.stderr, 2) ** 2, np.delete(np.diag(covariance), 2), rtol=1e-8)
    assert "fixed by the constraints" in fit.summary().splitlines()[-3]
    assert "conditional" not in fit.summary()


@pytest.mark.parametrize(("gap", "rank"), [(1e-9, 2), (1e-15, 1)])
def test_rows_that_differ_only_by_rounding_count_once(gap, rank):
    coef = pm.grouped_nnls(Z, P, SHOP, lower=None).coef
    rows = np.array([[1, 1, 0, 0, 0], [1, 1 + gap, 0, 0, 0]])

    fit = pm.grouped_nnls(
        Z, P, SHOP, lower=None, constraints=(rows, rows @ coef, rows @ coef), cov="classical"
    )

    assert fit.residual_dof == N - 12 - (5 - rank)


def test_the_last_free_coefficient_of_a_total_is_fixed(backend):
    fit = pm.grouped_nnls(Z, P, SHOP, total=0.01, cov="robust")

    assert np.isnan(fit.stderr).all()
    assert fit.residual_dof == N - 12
    assert fit.summary().count("fixed by the constraints") == 1


def test_a_coefficient_that_l1_holds_has_no_error(backend):
    fit = pm.grouped_nnls(Z, P, SHOP, lower=None, l1=[0, 0, 0, 1e4, 0], cov="robust")

    without = pm.grouped_nnls(np.delete(Z, 3, axis=1), P, SHOP, lower=None, cov="robust")
    assert_allclose(fit.stderr, np.insert(without.stderr, 3, np.nan), rtol=1e-9)
    assert fit.residual_dof == without.residual_dof
    assert "held at 0 by l1" in fit.summary().splitlines()[-2]
    assert "conditional on the columns that l1 selected" in fit.summary()


@pytest.mark.parametrize("cov", ["classical", "robust"])
def test_the_penalties_enter_the_bread(backend, cov):
    options = {"lower": None, "total": 1, **OPTIONS["l2"], **OPTIONS["penalty"]}

    fit = pm.grouped_nnls(Z, P, SHOP, cov=cov, **options)

    # With the rows held, the fit is affine in p, so each row's pull can be measured by moving it.
    nudges = scipy.linalg.orth(pm.demean(Z, SHOP))
    moved = [pm.grouped_nnls(Z, P + nudge, SHOP, **options).coef for nudge in nudges.T]
    pulls = nudges @ (np.array(moved) - fit.coef)
    squares = (P - fit.predict(Z, SHOP)) ** 2
    variances = (squares * N if cov == "robust" else np.full(N, squares.sum())) / (N - 12 - 4)
    assert_allclose(fit.covariance, pulls.T * variances @ pulls, rtol=1e-7)


@pytest.mark.parametrize("route", ["labels", "float32", "mixed", "projector"])
@pytest.mark.parametrize("cov", [None, "robust"])
def test_dummies_that_sum_to_zero_are_identified(backend, route, cov):
    columns, row = np.c_[Z[:, 0], one_hot(WEEK)], np.r_[0, np.ones(5)]
    z, groups, G = ROUTES[route](columns)

    def fit(lb):
        rows = (row, lb, 0)
        return pm.grouped_nnls(z, P, groups, weights=W, lower=None, constraints=rows, cov=cov)

    settled, moves = fit(0), scipy.linalg.null_space([row])
    covariance, dof = covariance_within(columns, P, G, moves, settled.coef, "robust")
    assert settled.unidentified == ()
    assert abs(row @ settled.coef) < 1e-12
    assert fit(-1).unidentified == (1, 2, 3, 4, 5)
    if cov:
        assert_allclose(settled.covariance, covariance, rtol=1e-7)
        assert settled.residual_dof == dof


def test_a_row_settles_only_the_dependence_that_it_meets(backend):
    z = np.c_[one_hot(WEEK), Z[:, 0], Z[:, 0], Z[:, 1], Z[:, 1]]
    rows = [[1, 1, 1, 1, 1, 0, 0, 0, 0], [0, 0, 0, 0, 0, 1, 1, 0, 0]]

    fit = pm.grouped_nnls(z, P, SHOP, lower=None, constraints=(rows, 1, 1))

    assert fit.unidentified == (5, 6, 7, 8)


@pytest.mark.parametrize("route", ROUTES)
def test_an_absorbed_column_takes_up_what_ties_it_to_the_others(backend, route):
    z, groups, _ = ROUTES[route](np.c_[Z[:, :2], SHOP / 8])
    alone = pm.grouped_nnls(Z[:, :2], P, groups, lower=None, cov="robust")
    first, second = alone.coef

    def fit(**options):
        return pm.grouped_nnls(z, P, groups, lower=None, cov="robust", **options)

    by_total, by_penalty = fit(total=10), fit(penalty=[[1, 0, -1]])
    assert_allclose(by_total.coef, [first, second, 10 - first - second], rtol=1e-8)
    assert_allclose(by_total.stderr, [*alone.stderr, alone.covariance.sum() ** 0.5], rtol=1e-8)
    assert by_total.unidentified == ()
    assert_allclose(by_penalty.coef, [first, second, first], rtol=1e-8)
    assert_allclose(by_penalty.stderr, [*alone.stderr, np.nan], rtol=1e-8)
    assert_allclose(fit(constraints=([1, 0, 1], 9, 9)).coef, [first, second, 9 - first], rtol=1e-8)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("cov", [None, *COVS])
def test_an_infeasible_fit_is_nan_and_names_the_rows(backend, route, cov):
    z, groups, _ = ROUTES[route](Z)

    with pytest.warns(pm.ConvergenceWarning, match="rows 0, 2 of constraints") as caught:
        fit = pm.grouped_nnls(z, P, groups, constraints=CONFLICT, **errors(cov))

    assert len(caught) == 1
    assert fit.status is pm.Status.INFEASIBLE
    numbers = [fit.coef, *fit.intercepts, fit.rss, fit.predict(z, groups)]
    assert np.isnan(np.hstack(numbers + ([fit.stderr, *fit.covariance] if cov else []))).all()
    assert "rows 0, 2 of constraints" in fit.summary()


@pytest.mark.parametrize("groups", [SHOP, SHOP.astype(str)])
def test_the_summary_names_only_the_coefficients_at_a_bound(backend, groups):
    fit = pm.grouped_nnls(Z, P, groups, upper=[0.6, 1, 1, 1, 1], total=1)

    notes = [line.partition("held at its ")[2] for line in fit.summary().splitlines()[-5:]]
    assert notes == [{0: "lower bound", 0.6: "upper bound"}.get(coef, "") for coef in fit.coef]
    assert len(set(notes)) == 3


@pytest.mark.parametrize("cov", [None, "robust"])
def test_a_pickle_keeps_the_multipliers_and_the_summary(cov):
    fit = pm.grouped_nnls(Z, P, SHOP, cov=cov, constraints=CAP, lower=-0.5, l1=[0, 0, 0, 1e4, 0])

    loaded = pickle.loads(pickle.dumps(fit))

    assert fit.multipliers[0] < 0
    assert_array_equal(loaded.multipliers, fit.multipliers)
    assert loaded.summary() == fit.summary()


def test_rows_are_matched_with_the_columns_by_name():
    frame = pd.DataFrame(Z, columns=list("abcde"))
    rows = pd.DataFrame(CAP.A, columns=frame.columns)[list("edcba")]

    fit = pm.grouped_nnls(frame, P, SHOP, constraints=(rows, CAP.lb, CAP.ub))

    assert_allclose(fit.coef, pm.grouped_nnls(Z, P, SHOP, constraints=CAP).coef, atol=1e-12)
