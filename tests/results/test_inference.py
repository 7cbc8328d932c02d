"""P-values, intervals, Wald tests, tidy tables and summaries."""

import math
import pickle
from dataclasses import dataclass
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal

import partialmin as pm
from partialmin._results._inference import Inference

rng = np.random.default_rng(0)
NAMES = ["a", "log(a)", "b c", "a - b", "C(k)[T.x=1, y]"]
Z, GROUPS = rng.normal(size=(200, 5)), np.arange(200) % 20
P = Z @ [0.1, 0.2, 0.3, -0.1, 5] + rng.normal(size=200)
FRAME = pd.DataFrame(Z, columns=NAMES)


def fit(z=FRAME, **options):
    return pm.grouped_nnls(z, P, GROUPS, **{"lower": None, "cov": "robust"} | options)


@pytest.fixture(scope="module")
def peer():
    return sm.OLS(P, np.c_[Z, np.eye(20)[GROUPS]]).fit(cov_type="HC1", use_t=True)


def test_pvalues_and_intervals_are_statsmodels(peer):
    assert peer.pvalues[4] < 1e-100
    assert_allclose(fit().pvalues, peer.pvalues[:5], rtol=1e-9)
    assert_allclose(fit().confint(0.9), peer.conf_int(0.1)[:5], rtol=1e-9)


@pytest.mark.parametrize(
    ("hypothesis", "R", "r"),
    [
        ("a - b", [[0, 0, 0, 1, 0]], [0]),
        ("C(k)[T.x=1, y]", [[0, 0, 0, 0, 1]], [0]),
        (["a", "b c"], [[1, 0, 0, 0, 0], [0, 0, 1, 0, 0]], [0, 0]),
        (FRAME.columns[:2], np.eye(5)[:2], [0, 0]),
        ("log( a ) + 2*`b c` = 1", [[0, 1, 2, 0, 0]], [1]),
        ("`a` - b c == -.5e-1", [[1, 0, -1, 0, 0]], [-0.05]),
        ("(a + a - b) / 2 = 1 - C(k)[T.x=1,y] * 0.2", [[0.5, 0, 0, 0.5, 0.2]], [1]),
        ("a = log(a) = b c, a = b c", [[1, -1, 0, 0, 0], [0, 1, -1, 0, 0]], [0, 0]),
        (["a = 0.1", "3 * a = 0.3"], [[1, 0, 0, 0, 0]], [0.1]),
        ({"b c": 0.25, "a": 0}, [[0, 0, 1, 0, 0], [1, 0, 0, 0, 0]], [0.25, 0]),
        ([1, -1, 0, 0, 0], [[1, -1, 0, 0, 0]], [0]),
        ((np.eye(5)[:2], [0.1, 0.3]), np.eye(5)[:2], [0.1, 0.3]),
        (pd.DataFrame({"b c": [1], "a": [-2]}), [[-2, 0, 1, 0, 0]], [0]),
    ],
)
def test_every_form_of_hypothesis_is_statsmodels_f_test(peer, hypothesis, R, r):
    got, expected = fit().wald(hypothesis), peer.f_test((np.pad(R, [(0, 0), (0, 20)]), r))

    assert_allclose([got.statistic, got.pvalue], [expected.fvalue, expected.pvalue], rtol=1e-9)
    assert (got.df, got.df_resid) == (len(R), 175)


@pytest.mark.parametrize(
    ("hypothesis", "message"),
    [
        ("lgo(a) = 1", r"no coefficient 'lgo\(a\)'; did you mean 'log\(a\)'"),
        ({"b d": 0}, "did you mean 'b c'"),
        ("a * log(a) = 1", "not linear"),
        ("a > 0", "expected .* at '> 0'"),
        ("a =", "at its end"),
        ("(a = 1", "closing bracket"),
        ("a / 0 = 1", "not finite"),
        ("print(1) = a", "no coefficient"),
        (["a = 0", "a = 1"], "contradicts itself"),
        ("a = a", "restricts no coefficient"),
        ([], "restricts no coefficient"),
        ([0, 1], "one column per coefficient, 5, got 2"),
        ((np.eye(5), [1, 2]), "one value per row"),
        ([True, False, True, False, False], "is a mask"),
        ([np.nan] * 5, "finite"),
    ],
)
def test_a_bad_hypothesis_is_explained(hypothesis, message):
    with pytest.raises(ValueError, match=message):
        fit().wald(hypothesis)


def test_a_name_that_is_a_number_needs_backticks_in_an_equation():
    years = fit(pd.DataFrame(Z, columns=range(2000, 2005)))

    assert years.wald("`2001` = 0") == years.wald("2001") == years.wald({2001: 0})
    with pytest.raises(ValueError, match="a number or a name"):
        years.wald("`2000` = 2001")


def test_a_test_does_not_depend_on_units():
    units, R = np.array([1e30, 1e-30, 1, 1, 1]), np.array([[1, -1, 0, 0, 0], [0, 1, -1, 0, 0]])

    assert fit(Z * units).wald(R * units).statistic == pytest.approx(fit(Z).wald(R).statistic)
    # The error of x1 dwarfs the others, and still these are two restrictions.
    assert fit(Z * units).wald("x0 = x1 = x2").df == 2
    assert np.isfinite(fit(Z * units).wald("x0 = x1 = x2").statistic)


def test_more_restrictions_than_the_clusters_support_give_nan():
    few = fit(cov="cluster", clusters=GROUPS % 4)

    with pytest.warns(pm.AccuracyWarning, match="rank 3 along the 4 restriction"):
        assert math.isnan(few.wald(NAMES[:4]).pvalue)
    assert repr(few.wald(NAMES[:3])).startswith("<WaldTest: F(3, 3) = ")


def test_a_coefficient_at_a_bound_has_no_inference():
    bounded = fit(lower=[-9, -9, -9, 1, -9])

    assert_array_equal(np.isnan(bounded.pvalues), [False, False, False, True, False])
    assert np.isnan(bounded.confint()[3]).all()
    assert bounded.wald("a").pvalue == pytest.approx(bounded.pvalues[0])
    with pytest.raises(ValueError, match="'a - b', which has no standard error"):
        bounded.wald(NAMES)


@pytest.mark.parametrize(
    "use", [lambda f: f.pvalues, lambda f: f.confint(), lambda f: f.wald("a"), lambda f: f.tidy()]
)
def test_a_fit_without_errors_says_what_to_pass(use):
    with pytest.raises(ValueError, match="cov='classical'"):
        use(fit(cov=None))


def test_a_level_in_percent_is_refused():
    with pytest.raises(ValueError, match="between 0 and 1"):
        fit().confint(95)


def test_a_normal_fit_uses_chi_squared_and_keeps_its_far_tail():
    @dataclass
    class Normal(Inference):
        coef: np.ndarray
        stderr: np.ndarray
        covariance: np.ndarray
        _t_dof, _coefficient_names, _frame_kind = math.inf, None, None

    normal = Normal(np.array([30.0, 4]), np.array([1.0, 2]), np.diag([1.0, 4]))

    assert_allclose(normal.pvalues, [math.erfc(30 / 2**0.5), math.erfc(2 / 2**0.5)], rtol=1e-11)
    both = normal.wald(["x0", "x1"])
    assert_allclose([both.statistic, both.pvalue], [904, math.exp(-904 / 2)], rtol=1e-11)
    assert "chi2(2) = 904" in repr(both)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_tidy_gives_the_kind_of_frame_that_came_in(make):
    frame = make(dict(zip(NAMES, Z.T, strict=True)))

    tidy, plain = pickle.loads(pickle.dumps(fit(frame))).tidy(0.9), fit(Z).tidy(0.9)

    assert type(tidy) is type(frame)
    assert np.asarray(tidy["term"]).tolist() == NAMES
    assert_allclose(plain["conf_high"], fit().confint(0.9)[:, 1])
    for column in ("estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high"):
        assert_allclose(np.asarray(tidy[column]), plain[column])


def test_a_summary_fits_a_terminal_and_is_a_table_in_a_notebook():
    names = ["a<b", "x & y", "<i>", "$ per $", "a very long name " * 4 + "indeed"]
    summarised = fit(
        pd.DataFrame(Z * 1e7, columns=names),
        lower=[-9, -9, -9, 1e-7, -9],
        cov="cluster",
        clusters={"<firm>": GROUPS},
    )

    page = ElementTree.fromstring(f"<div>{summarised._repr_html_()}</div>")

    assert max(map(len, summarised.summary().splitlines())) <= 100
    assert ["".join(row[0].itertext()) for row in page.find("table/tbody")] == names
    assert float(page.find("table/tbody")[0][4].text) == pytest.approx(summarised.pvalues[0], 0.05)
    assert "clustered by <firm> in 20 groups" in page.find("pre").text
