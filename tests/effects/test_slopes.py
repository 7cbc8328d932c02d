"""Varying slopes, against least squares on the columns written out."""

import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import partialmin as pm
from partialmin._effects._intercepts import intercepts_for

pytestmark = pytest.mark.usefixtures("backend")


def written_out(factors, slopes):
    columns = []
    for at, labels in enumerate(factors):
        dummies = 1.0 * (labels[:, None] == np.unique(labels))
        variables = np.reshape(slopes.get(at, []), (len(labels), -1)).T
        columns += [dummies, *(dummies * variable[:, None] for variable in variables)]
    return np.hstack(columns)


def residuals_of(z, matrix, weights=None):
    roots = np.ones((len(z), 1)) if weights is None else np.sqrt(weights)[:, None]
    return z - matrix @ np.linalg.lstsq(matrix * roots, z * roots, rcond=1e-11)[0]


def panel(firms=30, years=8, share=0.8, seed=0):
    rng = np.random.default_rng(seed)
    rows = rng.permutation(firms * years)[: int(share * firms * years)]
    return rng, rows // years, rows % years


def design(kind):
    rng, firm, year = panel(60 if kind == "many sets" else 30)
    x, other = rng.normal(size=(len(firm), 2)), rng.integers(5, size=len(firm))
    return rng, *{
        "alone": ([firm], {0: year}),
        "trends": ([firm, year], {0: year}),
        "small factor": ([firm, year], {1: x}),
        "quadratic": ([year, firm, other], {1: np.c_[year, year**2]}),
        "every factor": ([firm, year, other], {0: x[:, 0], 1: x[:, 0], 2: x}),
        "nested": ([firm, firm // 5, year], {0: year, 1: np.c_[year, x[:, 0]]}),
        "many sets": ([firm, firm // 5 * 8 + year], {0: year}),
        "repeated": ([firm, year], {0: np.c_[year, 3 * year + 1, firm, x[:, 0]]}),
    }[kind]


KINDS = [
    "alone",
    "trends",
    "small factor",
    "quadratic",
    "every factor",
    "nested",
    "many sets",
    "repeated",
]


@pytest.mark.parametrize("weighing", ["none", "positive", "with zeros"])
@pytest.mark.parametrize("kind", KINDS)
def test_residuals_rank_and_effects_are_those_of_the_columns(kind, weighing):
    rng, factors, slopes = design(kind)
    n, matrix = len(factors[0]), written_out(factors, slopes)
    weights = None if weighing == "none" else rng.lognormal(size=n)
    live = rng.random(n) < (0.7 if weighing == "with zeros" else 1)
    weights = None if weights is None else weights * live
    effects, z = pm.FixedEffects(factors, slopes=slopes, weights=weights), rng.normal(size=(n, 7))

    residuals = pm.demean(z, effects)
    assert_allclose(residuals[live], residuals_of(z, matrix, weights)[live], atol=1e-8)
    assert (effects.rank, effects.rank_is_exact) == (np.linalg.matrix_rank(matrix[live]), True)

    fitted = effects._as_intercepts(effects._eliminate(z, True, 1e-10).effects)
    total = np.zeros_like(z)
    for at, factor in enumerate(effects.factors):
        total += fitted.values[at][factor.codes]
        if at in slopes:
            variables = np.reshape(slopes[at], (n, -1))
            total += np.einsum("rq,rqm->rm", variables, fitted.slopes[at][factor.codes])
    assert_allclose(total, z - residuals, atol=1e-7)
    assert_allclose(intercepts_for(fitted, effects._take(live), "raise"), total[live], atol=1e-7)


def test_unit_trends_and_time_effects_have_two_ties():
    _, firm, year = panel(share=1)
    assert pm.FixedEffects([firm, year], slopes={0: 1990 + year}).rank == 2 * 30 + 8 - 2


def test_a_level_with_one_row_or_a_constant_variable_has_no_slope():
    variable = [5, 0.3, 0.1 + 0.2, 0.3, 1, 2]
    effects = pm.FixedEffects([list("abbbcc")], slopes={0: variable})
    assert effects.rank == 4
    assert_allclose(pm.demean([1.0, 1, 2, 6, 3, 9], effects), [0, -2, -1, 3, 0, 0], atol=1e-14)


def test_float32_variables_are_judged_at_their_own_precision():
    t = np.random.default_rng(0).random(20).astype(np.float32)
    assert pm.FixedEffects([np.zeros(20)], slopes={0: np.c_[t, t / 3]}).rank == 2


@pytest.mark.parametrize("sets", [1, 100])
def test_the_ties_of_many_industries_are_counted(sets):
    """Each has a constant and a trend that can move between its firms and its years."""
    rows = np.arange(100 * 4 * 7)
    firm, year = rows // 7, rows % 7
    factors = [firm, firm // 4 * 7 + year, year if sets == 1 else firm // 4]
    effects = pm.FixedEffects(factors, slopes={0: year})
    assert (effects.rank, effects.rank_is_exact) == (100 * (2 * 4 + 7 - 2), True)


def test_the_rank_of_a_large_connected_set_is_probed():
    rng = np.random.default_rng(0)
    worker, firm, t = np.arange(6000) // 10, rng.integers(320, size=6000), rng.normal(size=6000)
    effects = pm.FixedEffects([worker, firm], slopes={0: t, 1: t})
    assert (effects.rank, effects.rank_is_exact) == (2 * (600 + 320 - 1), True)


@pytest.mark.parametrize(
    ("start", "step", "degree"), [(1990, 1, 3), (1.7e9, 1, 1), (1.7e18, 2**30, 1), (0, 1e-200, 1)]
)
def test_the_origin_and_unit_of_the_variables_cost_no_digits(start, step, degree):
    rng, firm, year = panel(years=10)
    z, powers = rng.normal(size=(len(firm), 2)), np.arange(1, degree + 1)
    matrix = written_out([firm, year], {0: ((year[:, None] - 4.5) / 4) ** powers})
    variables = (start + step * year[:, None]) ** powers
    effects = pm.FixedEffects([firm, year], slopes={0: variables}, tol=1e-13)

    assert_allclose(pm.demean(z, effects), residuals_of(z, matrix), atol=1e-12)
    assert effects.rank == np.linalg.matrix_rank(matrix)
    fit = pm.grouped_nnls(z[:, 0], z[:, 1], effects, lower=None)
    expected = z[:, 1] - residuals_of(z[:, 1:], np.c_[matrix, z[:, 0]])[:, 0]
    assert_allclose(fit.predict(z[:, 0], effects), expected, atol=1e-11)


def test_a_large_level_of_the_column_costs_no_digits():
    t, z = [0, 1, 3, 7], 1.7e9 + np.array([0.25, 1, 0.5, 2])
    centred = [Fraction(of) - Fraction(11, 4) for of in t]
    exact = [Fraction(of) - sum(map(Fraction, z)) / 4 for of in z]
    slope = np.dot(centred, exact) / np.dot(centred, centred)
    expected = [float(y - slope * x) for x, y in zip(centred, exact, strict=True)]
    assert_allclose(pm.demean(z, pm.FixedEffects([[0] * 4], slopes={0: t})), expected, atol=1e-14)


def test_a_long_chain_converges():
    rng, rows = np.random.default_rng(0), np.arange(1500)
    factors, t = [rows // 10, (rows + 5) // 10], rng.normal(size=1500)
    z, slopes = rng.normal(size=(1500, 1)), {0: t, 1: t}
    effects = pm.FixedEffects(factors, slopes=slopes, maxiter=100)
    assert_allclose(pm.demean(z, effects), residuals_of(z, written_out(factors, slopes)), atol=1e-8)


@pytest.mark.parametrize("cov", ["classical", "robust", "cluster"])
def test_errors_are_those_of_the_regression_on_the_columns(cov):
    rng, firm, year = panel()
    n, matrix = len(firm), written_out([firm, year], {0: year})
    Z, p = rng.normal(size=(n, 2)), rng.normal(size=n)
    effects = pm.FixedEffects([firm, year], slopes={0: 2000 + year})
    clusters = firm if cov == "cluster" else None
    fit = pm.grouped_nnls(Z, p, effects, lower=None, cov=cov, clusters=clusters)

    X, e = residuals_of(Z, matrix), residuals_of(p[:, None], np.c_[Z, matrix])
    bread, k = np.linalg.inv(X.T @ X), 2 + np.linalg.matrix_rank(matrix)
    scores = X * e
    if cov == "cluster":  # The firms' intercepts drop out of k, but for one. Their slopes stay.
        scores, k = written_out([firm], {}).T @ scores, k - 29
    factor = {"classical": 1, "robust": n, "cluster": 30 / 29 * (n - 1)}[cov] / (n - k)
    middle = np.sum(e**2) * X.T @ X if cov == "classical" else scores.T @ scores
    assert_allclose(fit.covariance, factor * bread @ middle @ bread, rtol=1e-8)


@pytest.mark.parametrize("factors", [1, 2])
def test_a_column_that_the_slopes_explain_is_unidentified(factors):
    rng, firm, year = panel()
    trend, x = rng.normal(size=30)[firm] * (2000 + year), rng.normal(size=len(firm))
    effects = pm.FixedEffects([firm, year][:factors], slopes={0: 2000 + year})
    assert pm.grouped_nnls(np.c_[x, trend], x, effects).unidentified == (1,)


def test_a_nan_spoils_only_its_own_column_and_level():
    rng, firm, year = panel()
    z = rng.normal(size=(len(firm), 2))
    z[0, 0] = np.nan
    is_nan = np.isnan(pm.demean(z, pm.FixedEffects([firm], slopes={0: year})))
    assert_array_equal(is_nan, np.c_[firm == firm[0], np.zeros(len(firm), bool)])


def test_no_rows_give_no_residuals():
    effects = pm.FixedEffects([np.zeros(0), np.zeros(0)], slopes={0: np.zeros(0)})
    assert (pm.demean(np.zeros((0, 2)), effects).shape, effects.rank) == ((0, 2), 0)


def test_reweighting_and_storage_keep_the_slopes():
    rng, factors, slopes = design("quadratic")
    z, weights = rng.normal(size=(len(factors[0]), 2)), rng.lognormal(0, 3, len(factors[0]))
    effects = pm.FixedEffects(factors, slopes=slopes).reweighted(weights)
    expected = residuals_of(z, written_out(factors, slopes), weights)
    assert_allclose(pm.demean(z, pickle.loads(pickle.dumps(effects))), expected, atol=1e-7)


class TestPredictions:
    """Firm a rises by 1 a year and b by 3. Firm c was seen once."""

    @staticmethod
    def rows(firms, years):
        return pm.FixedEffects({"firm": list(firms)}, slopes={"firm": years})

    @pytest.fixture
    def fit(self):
        x, effects = [1, 0, 0, 0, 0, 0, 0], [10, 11, 12, 20, 23, 26, 5]
        rows = self.rows("aaabbbc", [2000, 2001, 2002] * 2 + [2001])
        fit = pm.grouped_nnls(x, 2 * np.array(x) + effects, rows)
        return pickle.loads(pickle.dumps(fit))

    def test_slopes_are_in_the_units_of_the_variable(self, fit):
        assert_allclose(fit.slopes[0], [[1], [3], [0]])
        assert_allclose(fit.intercepts[0], [10 - 2000, 20 - 6000, 5])

    def test_lines_are_extended(self, fit):
        assert_allclose(fit.predict([0, 1, 0], self.rows("bac", [2010, 1999, 2001])), [50, 11, 5])

    def test_an_unseen_level_gets_the_mean_of_the_lines(self, fit):
        assert_allclose(fit.predict([0], self.rows("z", [2010]), unseen="mean"), [(20 + 50) / 2])

    def test_a_slope_that_the_fit_lacks_is_not_made_up(self, fit):
        rows = self.rows("ac", [2003, 2003])
        with pytest.raises(ValueError, match="row 1 of groups needs a slope"):
            fit.predict([0, 0], rows)
        with pytest.warns(pm.AccuracyWarning, match="needs a slope"):
            assert_allclose(fit.predict([0, 0], rows, unseen="mean"), [13, np.nan])

    def test_slopes_must_be_given_exactly_if_the_fit_had_them(self, fit):
        with pytest.raises(ValueError, match=r"0 slope variable.*had 1.*slopes="):
            fit.predict([0], pd.DataFrame({"firm": ["a"]}))
        plain = pm.grouped_nnls([1, 0], [1, 0], pd.DataFrame({"firm": ["a", "a"]}))
        with pytest.raises(ValueError, match=r"1 slope variable.*had 0"):
            plain.predict([0], self.rows("a", [2000]))

    def test_a_trend_that_leaves_its_time_effect_is_not_determined(self):
        rng, firm, year = panel()
        x, p = rng.normal(size=(2, len(firm)))
        fit = pm.grouped_nnls(x, p, pm.FixedEffects([firm, year], slopes={0: year}))
        fit.predict([0], pm.FixedEffects([[0], [3]], slopes={0: [3]}))
        with pytest.raises(ValueError, match="no combination of the fitted rows"):
            fit.predict([0], pm.FixedEffects([[0], [3]], slopes={0: [4]}))

    def test_variables_are_matched_by_name(self):
        frame = pd.DataFrame(np.random.default_rng(0).normal(size=(9, 3)), columns=list("xuv"))
        p, labels = frame.x + 2 * frame.u - frame.v, [np.zeros(9)]
        fit = pm.grouped_nnls(frame.x, p, pm.FixedEffects(labels, slopes={0: frame[["u", "v"]]}))
        swapped = pm.FixedEffects(labels, slopes={0: frame[["v", "u"]]})
        assert_allclose(fit.predict(frame.x, swapped), p)


@pytest.mark.parametrize(
    ("slopes", "error", "message"),
    [
        ([1, 2, 3], TypeError, "slopes must be a dict"),
        ({"frim": [1, 2, 3]}, ValueError, r"'frim', which is no factor; one of \['firm'\]"),
        ({1: [1, 2, 3]}, ValueError, "which is no factor"),
        ({"firm": [1, 2, 3], 0: [1, 2, 3]}, ValueError, "two entries for factor 'firm'"),
        ({"firm": [1, 2]}, ValueError, r"slopes\['firm'\] must have shape \(3,\)"),
        ({"firm": [1, np.nan, 3]}, ValueError, r"slopes\['firm'\] must be finite"),
        ({"firm": pd.Series([1, 2, 3], [2, 1, 0])}, ValueError, "different pandas indexes"),
    ],
)
def test_bad_slopes_are_named(slopes, error, message):
    with pytest.raises(error, match=message):
        pm.FixedEffects(pd.DataFrame({"firm": list("aab")}), slopes=slopes)
