"""How `regress` reads formulas and frames, and what it refuses."""

import copy
import datetime
import decimal
import pickle
import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal

import partialmin as pm
from formula_data import panel
from support import run_python

DATA = panel()


@pytest.mark.parametrize(
    "terms",
    [
        "kind * C(grade)",
        "x:kind",
        "x + x:kind",
        "kind / x",
        "0 + kind + C(grade)",
        "0 + kind:C(grade):x + kind:x",
        "x:z + x:kind",
        "(x + z + kind) ** 2 - x:z",
        "C(grade, Sum) * x",
        "C(kind, Treatment('house')) + C(grade, Helmert)",
        "bs(x, df=5) + center(z):kind",
        "np.log(area) + I(x > 0)",
    ],
)
def test_terms_span_what_they_do_in_statsmodels(terms):
    fit, theirs = pm.regress(f"y ~ {terms}", DATA), smf.ols(f"y ~ {terms}", DATA).fit()
    assert (len(fit.coef), fit.unidentified) == (len(theirs.params), ())
    assert_allclose(fit.fitted, theirs.fittedvalues, atol=1e-10)
    assert_allclose(fit.predict(DATA.tail(3)), fit.fitted[-3:], atol=1e-10)


def test_products_of_levels_are_named_for_their_columns():
    fit = pm.regress("y ~ kind * C(grade)", DATA)
    theirs = smf.ols("y ~ kind * C(grade)", DATA).fit()
    assert_allclose(fit.coef, theirs.params[list(fit.names)])


def test_a_reference_level_is_left_out_of_a_product():
    fit = pm.regress("y ~ C(year, ref=2003):I(sector == 1) | firm + year", DATA)
    years = [year for year in range(2001, 2009) if year != 2003]
    by_hand = {f"d{year}": (DATA["year"] == year) & (DATA["sector"] == 1) for year in years}
    expected = pm.regress(f"y ~ {' + '.join(by_hand)} | firm + year", DATA.assign(**by_hand))
    assert_allclose(fit.coef, expected.coef)
    assert fit.names[2] == "C(year, ref=2003)[T.2004]:I(sector == 1)"


@pytest.mark.parametrize(
    ("term", "values"),
    [
        ("I(grade^2 + 1)", DATA["grade"] ** 2 + 1),
        ("I(area^(1 + w))", DATA["area"] ** (1 + DATA["w"])),
        ("log(area/w)", np.log(DATA["area"] / DATA["w"])),
        ("I((x > 0) + (z > 0))", 1.0 * (DATA["x"] > 0) + (DATA["z"] > 0)),
        ("I((x > 0) | (z > 0))", (DATA["x"] > 0) | (DATA["z"] > 0)),
        ("I(kind == 'a|b ~ ^ + flat'[10:])", DATA["kind"] == "flat"),
        ("I(year^7)", DATA["year"].astype(float) ** 7),
        ("log(small)", np.log(DATA["grade"] * 30.0)),
        ("small:grade", DATA["grade"] ** 2 * 30.0),
        ("exp(exp)", np.exp(DATA["z"])),
        ("exp10(x)", 10 ** DATA["x"]),
    ],
)
def test_arithmetic_means_what_it_does_in_r(term, values):
    data = DATA.astype({"grade": "i1"}).assign(
        small=(30 * DATA["grade"]).astype("i1"), exp=DATA["z"]
    )
    fit = pm.regress(f"y ~ {term}", data)
    assert fit.names == ("Intercept", term)
    assert_allclose(fit.coef, pm.regress("y ~ v", data.assign(v=values)).coef)


@pytest.mark.parametrize(
    "name",
    ["lot area", "Lot.Area", "a|b ~ c", "class", "2x", "größe", "it's (so", "a^b[0]", "log", "\\"],
)
def test_any_name_works_in_backticks(name):
    renamed = {"area": name, "firm": f"{name} id", "y": f"{name}!", "w": f"{name} + 1"}
    formula = "{y} ~ log({area}) + x:{area} | {firm}[{area}] + {firm}^won"
    quoted = {old: f"`{new}`" for old, new in renamed.items()}
    data, plain = DATA.rename(columns=renamed), {old: old for old in renamed}
    fit = pm.regress(
        formula.format(**quoted),
        data,
        weights=renamed["w"],
        cov="cluster",
        clusters=renamed["firm"],
    )
    expected = pm.regress(
        formula.format(**plain), DATA, weights="w", cov="cluster", clusters="firm"
    )
    assert_array_equal(fit.stderr, expected.stderr)
    assert fit.names[1] == f"x:{name}"


def test_names_and_values_in_the_data_are_never_run(tmp_path):
    code = f"__import__('pathlib').Path({str(tmp_path / 'ran')!r}).touch()"
    labels = {"flat": code, "house": "{0.__class__}", "barn": "<script>"}
    data = DATA.rename(columns={"area": code}).assign(kind=DATA["kind"].map(labels))
    fit = pm.regress(f"y ~ `{code}` + log(`{code}`) + kind | firm", data, weights=code)
    assert_allclose(fit.predict(data), fit.fitted)
    assert fit.wald([f"`{code}`"]).df == 1
    assert not (tmp_path / "ran").exists()
    assert "kind[T.{0.__class__}]" in fit.names
    assert "<script>" not in pm.regress("y ~ 0 + kind", data)._repr_html_()


def with_holes():
    data = DATA.assign(day=[datetime.date(year, 1, 1) for year in DATA["year"]], flag=DATA["z"] > 0)
    columns = {name: data[name].tolist() for name in data}
    for at, name in enumerate(["x", "kind", "grade", "firm", "day", "flag", "w"]):
        columns[name][3 * at] = None
    return columns


def as_dictionaries(table):
    encoded = {name: table[name].dictionary_encode() for name in ("kind", "firm")}
    return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | encoded)


FRAMES = {
    "pandas": (pd.DataFrame, pd.DataFrame),
    "objects": (lambda of: pd.DataFrame(of, dtype=object), pd.DataFrame),
    "nullable": (lambda of: pd.DataFrame(of).convert_dtypes(), pd.DataFrame),
    "arrow in pandas": (
        lambda of: pa.table(of).to_pandas(types_mapper=pd.ArrowDtype),
        pd.DataFrame,
    ),
    "categories": (
        lambda of: pd.DataFrame(of).astype({"kind": "category", "firm": "category"}),
        pd.DataFrame,
    ),
    "indexed": (lambda of: pd.DataFrame(of).set_index(["firm", "year"]), pd.DataFrame),
    "repeated index": (lambda of: pd.DataFrame(of, np.zeros(len(DATA))), pd.DataFrame),
    "decimals": (
        lambda of: pd.DataFrame(of | {"y": list(map(decimal.Decimal, of["y"]))}),
        pd.DataFrame,
    ),
    "polars": (pl.DataFrame, pl.DataFrame),
    "polars with NaN": (
        lambda of: pl.DataFrame(of).with_columns(pl.col("x").fill_null(np.nan)),
        pl.DataFrame,
    ),
    "polars categories": (
        lambda of: pl.DataFrame(of).cast({"kind": pl.Categorical, "firm": pl.Categorical}),
        pl.DataFrame,
    ),
    "arrow": (pa.table, pa.Table),
    "arrow dictionaries": (lambda of: as_dictionaries(pa.table(of)), pa.Table),
    "dict of series": (lambda of: {name: pl.Series(values) for name, values in of.items()}, dict),
}


@pytest.mark.parametrize("kind", FRAMES)
def test_every_kind_of_frame_gives_the_same_fit(kind):
    (build, result_type), columns = FRAMES[kind], with_holes()
    formula = "y ~ scale(x) + C(kind, ref='flat') + C(grade) + flag + I(kind == 'barn'):z"
    formula += " | firm + sector^day"
    options = {"weights": "w", "cov": "newey-west", "unit": "firm", "time": "day", "lags": 2}
    fit, expected = (pm.regress(formula, data, **options) for data in (build(columns), columns))

    assert_array_equal(fit.dropped_rows, 3 * np.arange(7))
    order = [fit.names.index(name) for name in expected.names]
    assert_allclose([fit.coef[order], fit.stderr[order]], [expected.coef, expected.stderr])
    assert isinstance(fit.tidy(), result_type)
    predicted = expected.predict(build(columns))
    assert_allclose(predicted, fit.predict(columns))
    assert_allclose(np.delete(predicted, fit.dropped_rows), fit.fitted)


@pytest.mark.parametrize("kind", ["categorical", "enum", "dictionary", "listed"])
def test_a_monotone_term_follows_the_order_of_its_labels(kind):
    order = ["poor", "fair", "good", "best"]
    labels = pd.Categorical.from_codes(DATA["grade"] - 1, order, ordered=True)
    frame = DATA[["y", "x"]].assign(q=labels)
    data = {
        "enum": pl.from_pandas(frame.astype({"q": str})).cast({"q": pl.Enum(order)}),
        "dictionary": pa.Table.from_pandas(frame),
        "listed": frame.astype({"q": str}),
    }.get(kind, frame)
    fit = pm.regress(f"y ~ increasing(q{f', levels={order}' * (kind == 'listed')})", data)
    assert_allclose(fit.coef, pm.regress("y ~ increasing(grade)", DATA).coef)
    assert fit.names[-1].endswith("[T.best]")


@pytest.mark.parametrize("term", ["I(x - x.mean())", "I(x / np.std(x))", "I(x > x.quantile(0.9))"])
def test_a_summary_of_a_column_is_that_of_the_fitted_rows(term):
    fit = pm.regress(f"y ~ {term}", DATA)
    assert_allclose(pickle.loads(pickle.dumps(fit)).predict(DATA.head(5)), fit.fitted[:5])


def test_the_name_of_a_term_tests_all_its_columns():
    fit = pm.regress("y ~ x + C(grade)", DATA)
    expected = smf.ols("y ~ x + C(grade)", DATA).fit().compare_f_test(smf.ols("y ~ x", DATA).fit())
    assert fit.wald("C(grade)").statistic == pytest.approx(expected[0])


def test_columns_may_be_named_by_numbers():
    fit = pm.regress("`0` ~ log(`1`)", pd.DataFrame(DATA[["y", "area", "w"]].to_numpy()), weights=2)
    assert_allclose(fit.coef, pm.regress("y ~ log(area)", DATA, weights="w").coef)


def test_a_copy_keeps_the_residuals():
    fit = pm.regress("y ~ x", DATA)
    assert_array_equal(copy.deepcopy(fit).residuals, fit.residuals)


def test_a_column_of_nulls_alone_predicts_nan():
    assert np.isnan(pm.regress("y ~ x", DATA).predict({"x": [None, None]})).all()


def test_a_missing_value_is_not_hidden_by_a_comparison():
    data = DATA.assign(x=DATA["x"].mask(DATA.index == 5))
    assert_array_equal(pm.regress("y ~ I(x > 0)", data).dropped_rows, [5])


def test_huge_identifiers_stay_apart_beside_a_null():
    ids = [2**60 + code for code in DATA["sector"]]
    data = pl.DataFrame({"y": DATA["y"].to_numpy(), "id": [None, *ids[1:]]})
    assert len(pm.regress("y ~ 1 | id", data).effects["id"]) == 3
    assert len(pm.regress("y ~ C(id)", data).coef) == 3


def test_clusters_may_be_pairs_of_labels():
    data = DATA.assign(pair=DATA["sector"] * 10_000 + DATA["year"])
    fits = [
        pm.regress("y ~ x", data, cov="cluster", clusters=of) for of in ("sector^year", ["pair"])
    ]
    assert_allclose(fits[0].covariance, fits[1].covariance)


def test_the_data_is_left_as_it_was():
    data = DATA.copy()
    pm.regress("y ~ x + log(area) | firm", data, weights="w", offset="z")
    pm.regress("y ~ x", {name: data[name].to_numpy() for name in "xy"})
    pd.testing.assert_frame_equal(data, DATA)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ prize", {}, "'prize', which is no column of data; did you mean 'price'?"),
        ("y ~ log(Area)", {}, "did you mean 'area'?"),
        ("y ~ log(id)", {}, "'id', which is no column"),
        ("y ~ x | frim", {}, "did you mean 'firm'?"),
        ("y ~ lg(x)", {}, "calls lg, which it does not know; did you mean 'log'?"),
        ("y ~ lag(x)", {}, "make it a column first"),
        ("y ~ x", {"weights": "W"}, "weights names 'W'"),
        ("y ~ x", {"weights": "x"}, "weights must be non-negative"),
        ("y ~ x", {"weights": DATA["w"]}, "weights must be the name of a column"),
        ("y ~ x", {"offset": "kind"}, "kind must hold numbers"),
        ("y ~ x", {"clusters": "firm"}, "only with cov='cluster'"),
        ("y ~ x", {"cov": "cluster", "clusters": ["firm", "yaer"]}, "did you mean 'year'?"),
        ("y ~ x", {"cov": "cluster", "clusters": "one"}, "at least 2"),
        ("y ~ x", {"cov": "newey-west", "unit": "sector", "time": "year"}, "unit 0 and time 2001"),
        ("y ~ x", {"cov": None}, "cov must be"),
        ("y ~ x", {"family": "probit"}, "family must be"),
        ("y ~ x", {"collinear_tol": -1}, "collinear_tol must be"),
        ("y ~ x", {"bounds": {"xx": (0, 1)}}, "did you mean 'x'?"),
        ("y ~ x", {"bounds": {"x": 0}}, "bounds['x'] must be a pair"),
        ("y ~ x", {"bounds": {"x": (1, 0)}}, "some number between them"),
        ("y ~ x", {"bounds": (0, 1)}, "bounds must be a dict"),
        ("y ~ x", {"family": "poisson"}, "y must be non-negative"),
        ("count ~ x", {"family": "logit"}, "count must lie between 0 and 1"),
        ("log(count) ~ x", {}, "log(count) must be finite, but is -inf in row"),
        ("y ~ x | firm[log(won)]", {}, "log(won) must be finite"),
        ("y ~ log(x)", {}, "log(x) is not a number in row"),
        ("y ~ log(kind)", {}, "log(kind) cannot be evaluated"),
        ("y ~ I(x.mean())", {}, "a value for each row"),
        ("y ~ I(x.sort_values())", {}, "order of the rows"),
        ("kind ~ x", {}, "kind must hold numbers"),
        ("y ~ day", {}, "write C(day)"),
        ("y ~ C(kind, ref='tent')", {}, "tent"),
        ("y ~ increasing(kind)", {}, "levels that have an order"),
        ("y ~ increasing(kind, levels=['flat', 'barn'])", {}, "does not list the level 'house'"),
        ("y ~ x:increasing(grade)", {}, "cannot be in a product"),
        ("y ~ increasing(grade)", {"bounds": {"increasing(grade)": (None, -1)}}, "no room"),
        ("y ~ log(lot.area)", {}, "did you mean 'lot.area'?"),
        ("y ~ x + empty", {}, "no rows are left, since all were dropped: 240 with a missing"),
        ("y ~ x | firm^year", {}, "no rows are left"),
        ("y ~ 1 | price + z ~ tax", {}, "too few instruments: 2 instrumented column(s) (price, z)"),
        ("y ~ 1 | firm | price ~ sector", {}, "1 that the effects or other columns explain"),
        ("y ~ x | price ~ 1", {}, "too few instruments"),
        ("y ~ price | price ~ tax", {}, "price is instrumented"),
        ("count ~ 1 | price ~ tax", {"family": "poisson"}, "instruments need family='gaussian'"),
    ],
)
def test_a_fault_is_named(formula, options, message):
    data = DATA.assign(
        one=1, empty=np.nan, day=pd.to_datetime(DATA["year"].astype(str), format="%Y")
    )
    data["lot.area"] = data["area"]
    with pytest.raises((ValueError, TypeError), match=re.escape(message)):
        pm.regress(formula, data, **options)


@pytest.mark.parametrize(
    "formula",
    [
        *("", "y", "y ~", "~ x", "y ~ x ~ z", "y ~ x |", "y ~ x || firm", "y ~ x | firm | year"),
        *("y ~ x +", "y ~ x z", "y ~ (x", "y ~ x)", "y ~ `x", "y ~ log(x,,)", "y ~ x + 2", "y ~ ."),
        *("y + z ~ x", "y / z ~ x", "y ~ x + x^2", "y ~ 2 * x", "y ~ x | firm +", "y ~ x | firm^"),
        *("y ~ x | firm * year", "y ~ x | firm[]", "y ~ x | firm[[year]]", "y ~ x | 1 ~ tax"),
        *("y ~ x | price ~ tax | firm", "y ~ x | firm - year", "y ~ x & z", "y ~ ``", "y ~ {}"),
    ],
)
def test_a_malformed_formula_is_refused(formula):
    with pytest.raises(ValueError, match=r"is malformed: \S"):
        pm.regress(formula, DATA)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (DATA.head(0), "data has no rows"),
        (DATA.to_numpy(), "data frame or a dict"),
        (pl.from_pandas(DATA).lazy(), "collect it first"),
        (DATA[["y", "x", "x"]], "2 columns named 'x'"),
        ({"y": [1, 2, 3], "x": [1, 2]}, "data['x'] has 2 rows, but data['y'] has 3"),
        ({"y": DATA["y"], "x": DATA["x"][::-1]}, "index"),
        ({"y": [1, 2], "x": np.eye(2)}, "must be one column"),
        ({"y": [1, 2, 3], "x": [1j, 2, 3]}, "x"),
    ],
)
def test_faulty_data_is_named(data, message):
    with pytest.raises((ValueError, TypeError), match=re.escape(message)):
        pm.regress("y ~ x", data)


def test_new_rows_must_be_of_the_kind_that_was_fitted():
    fit = pm.regress("count ~ x | year", DATA, family="poisson", offset="w")
    for new, message in [
        (DATA.drop(columns="w"), "offset names 'w'"),
        (DATA.astype({"year": str}), "labels must be of one kind"),
        (DATA.astype({"x": str}), "x must hold numbers"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            fit.predict(new)
    with pytest.raises(ValueError, match="only interval='confidence'"):
        fit.predict(DATA, interval="prediction")


def test_only_a_call_needs_the_extra():
    run_python("""
        import sys
        sys.modules["formulaic"] = None
        from partialmin import *
        assert "pandas" not in sys.modules
        try:
            regress("y ~ x", {"y": [1, 2, 4], "x": [1, 2, 3]})
            raise SystemExit("no error")
        except ModuleNotFoundError as error:
            assert "partialmin[formula]" in str(error)
    """)
