import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.optimize
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal

import partialmin as pm
from support import FLOATS, WIDTHS, generators, kkt_violation, on_reference, one_hot


def sample(seed, rows=120, columns=4, groups=7):
    rng = np.random.default_rng(seed)
    Z, labels = rng.normal(size=(rows, columns)), rng.integers(groups, size=rows)
    return Z, Z @ rng.normal(size=columns) + labels + rng.normal(size=rows), labels


@given(generators)
def test_the_fit_is_that_of_lsq_linear_on_one_hot_columns(backend, rng):
    Z, p, labels = sample(rng)
    weights, G = rng.uniform(0.1, 2, size=len(p)), one_hot(labels)
    design, roots = np.hstack([Z, G]), np.sqrt(weights)
    bounds = [[0] * 4 + [-np.inf] * G.shape[1], [0.8] * 4 + [np.inf] * G.shape[1]]
    expected = scipy.optimize.lsq_linear(roots[:, None] * design, roots * p, bounds, "bvls", 1e-14)

    fit = pm.grouped_nnls(Z, p, labels, weights=weights, upper=0.8)

    assert_allclose(np.append(fit.coef, fit.intercepts), expected.x, atol=1e-12)
    assert fit.rss == pytest.approx(2 * expected.cost, rel=1e-12)
    assert_allclose(fit.predict(Z, labels), design @ expected.x, atol=1e-11)
    assert fit.unidentified == ()


@pytest.mark.parametrize("columns", [0, *WIDTHS])
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("order", "CF")
def test_kernels_match_the_reference(isa, columns, dtype, order):
    for rows, groups in [(90, 3), (3001, 700)]:
        Z, p, labels = sample(columns, rows, columns, groups)
        problem = np.asarray(Z, dtype, order=order), p.astype(dtype), labels
        for options in ({}, {"weights": np.abs(p), "l2": 3, "lower": -0.5}):
            got = pm.grouped_nnls(*problem, **options)
            expected = on_reference(pm.grouped_nnls, *problem, **options)
            assert_allclose(got.coef, expected.coef, atol=1e-11)
            assert_allclose(got.intercepts, expected.intercepts, atol=1e-10)
            assert_allclose(got.dual, expected.dual, atol=1e-10 * rows)
            assert got.rss == pytest.approx(expected.rss, rel=1e-10)


def test_levels_like_timestamps_cost_no_digits(backend):
    Z, p, labels = sample(0)
    Z, p = np.round(Z * 256) / 256, np.round(p * 256) / 256
    levels = 1.7e9 + 1e6 * labels
    fit = pm.grouped_nnls(Z + levels[:, None], p - levels, labels)
    assert_allclose(fit.coef, pm.grouped_nnls(Z, p, labels).coef, atol=1e-13)
    assert fit.unidentified == ()


def test_an_outlier_as_the_first_row_of_its_group_costs_no_digits(backend):
    Z, p, _ = sample(1, rows=50_000)
    Z[0], labels = [1e4, 2e4, 3e4, 4e4], np.zeros(len(p), int)
    fit = pm.grouped_nnls(Z, p, labels, lower=None)
    assert_allclose(fit.coef, np.linalg.lstsq(Z - Z.mean(axis=0), p - p.mean())[0], rtol=1e-9)


def test_a_nearly_perfect_fit_reports_its_tiny_rss(backend):
    Z, noise, labels = sample(2)
    exact = pm.grouped_nnls(Z, 1e-9 * noise, labels, lower=None).rss
    assert pm.grouped_nnls(Z, Z.sum(axis=1) + 1e-9 * noise, labels).rss == pytest.approx(
        exact, 1e-5, 0
    )


@pytest.mark.parametrize("gap", [1e-3, 1e-6, 1e-9])
def test_nearly_collinear_columns_are_still_identified(backend, gap):
    Z, _, labels = sample(3)
    Z[:, 3] = Z[:, 0] + gap * Z[:, 3]
    fit = pm.grouped_nnls(Z, Z @ [1, 2, 3, 4] + labels, labels)
    assert_allclose(fit.coef, [1, 2, 3, 4], atol=1e-13 / gap)
    assert fit.unidentified == ()


@pytest.mark.parametrize("units", [1e-150, 1e-6, 1, 1e9, 1e150])
@pytest.mark.parametrize("l2", [0, 1])
def test_a_column_that_the_groups_explain_is_unidentified_in_any_units(backend, units, l2):
    Z, p, labels = sample(4)
    # Constant within groups, but for the rounding of how it was computed.
    level = (np.sqrt(labels + 2.0) * np.abs(p)) / np.abs(p) * units
    fit = pm.grouped_nnls(np.insert(Z, 1, level, axis=1), p, labels, l2=l2)
    assert fit.unidentified == (1,)
    assert_allclose(
        fit.coef, np.insert(pm.grouped_nnls(Z, p, labels, l2=l2).coef, 1, 0), atol=1e-13
    )
    assert "not identified" in fit.summary()


def test_every_member_of_a_dependence_is_unidentified(backend):
    Z, p, labels = sample(5)
    Z = np.column_stack([Z, 1e6 * (Z[:, 0] - 2 * Z[:, 2] + labels)])
    fit = pm.grouped_nnls(Z, p, labels)
    assert fit.unidentified == (0, 2, 4)
    assert kkt_violation(pm.demean(Z, labels), pm.demean(p, labels), fit.coef) < 1e-13


def test_singletons_and_empty_input_determine_nothing(backend):
    fit = pm.grouped_nnls([[1.0], [2.0]], [5, 7], ["a", "b"])
    assert (fit.coef.tolist(), fit.intercepts.tolist(), fit.unidentified) == ([0], [5, 7], (0,))
    fit = pm.grouped_nnls(np.empty((0, 2)), [], [])
    assert (fit.coef.tolist(), fit.rss, fit.unidentified) == ([0, 0], 0, (0, 1))


def test_a_group_without_weight_is_as_if_absent(backend):
    Z, p, labels = sample(6)
    kept = labels != 2
    fit = pm.grouped_nnls(Z, p, labels, weights=kept)
    expected = pm.grouped_nnls(Z[kept], p[kept], labels[kept])
    assert_allclose(fit.coef, expected.coef, atol=1e-14)
    assert_allclose(fit.intercepts, np.insert(expected.intercepts, 2, 0), atol=1e-14)
    with pytest.raises(ValueError, match="no intercept for, such as 2"):
        fit.predict(Z, labels)


@pytest.mark.parametrize("scale", [1e-300, 1e-30, 1e30, 1e250])
def test_the_scale_of_the_weights_moves_only_the_rss(backend, scale):
    Z, p, labels = sample(7)
    fit, expected = (pm.grouped_nnls(Z, p, labels, weights=s * np.abs(p)) for s in (scale, 1))
    assert_allclose(fit.coef, expected.coef, atol=1e-13)
    assert fit.rss / scale == pytest.approx(expected.rss)


def test_an_unseen_group_may_take_the_weighted_mean_intercept(backend):
    fit = pm.grouped_nnls([0, 1, 0, 1], [0, 1, 8, 9], list("aabb"), weights=[3, 3, 1, 1])
    assert_allclose(fit.predict([1, 1], ["z", "b"], unseen="mean"), [1 + 2, 1 + 8])
    with pytest.raises(ValueError, match="such as 'z'; pass unseen='mean'"):
        fit.predict([1, 1], ["z", "b"])
    with pytest.raises(ValueError, match="unseen must be 'raise' or 'mean'"):
        fit.predict([1], ["a"], unseen="zero")


@pytest.mark.parametrize("library", [pd, pl])
def test_named_columns_are_matched_by_name(backend, library):
    Z, p, labels = sample(8, columns=3)
    frame = library.DataFrame({"a": Z[:, 0], "b": Z[:, 1], "c": Z[:, 2], "d": labels})
    fit = pm.grouped_nnls(frame, p, labels, lower=None)
    assert fit.unidentified == ("d",)
    assert fit.feature_names == ("a", "b", "c", "d")
    expected = fit.predict(frame.to_numpy(), labels)
    assert_allclose(fit.predict(frame[["b", "c", "d", "a"]], labels), expected)
    with pytest.raises(ValueError, match=r"lacks \['d'\]"):
        fit.predict(frame[["a", "b", "c"]], labels)
    with pytest.raises(ValueError, match=r"has unknown \['e'\]"):
        fit.predict(library.DataFrame(dict.fromkeys("abcde", p)), labels)
    with pytest.raises(ValueError, match=r"shape \(n, 4\)"):
        fit.predict(Z, labels)


def test_the_summary_names_the_columns_and_their_bounds(backend):
    Z, _, labels = sample(9, columns=3)
    frame = pd.DataFrame(Z, columns=["falls", "free", "rises"])
    lines = pm.grouped_nnls(frame, Z @ [-1, 0.5, 3], labels, upper=1).summary().splitlines()
    assert lines[0] == "Grouped NNLS: 120 rows, 7 groups"
    assert lines[-3].split() == ["falls", "0", "held", "at", "its", "lower", "bound"]
    assert len(lines[-2].split()) == 2
    assert lines[-1].split() == ["rises", "1", "held", "at", "its", "upper", "bound"]


def test_the_fit_is_immutable(backend):
    Z, p, labels = sample(10)
    fit = pm.grouped_nnls(Z, p, labels)
    assert_array_equal(fit.labels, np.arange(7))
    for array in (fit.coef, fit.intercepts, fit.labels, fit.dual):
        assert not array.flags.writeable
    with pytest.raises(AttributeError):
        fit.coef = 0


@pytest.mark.parametrize("row", [0, 50, 119])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_values_that_are_not_finite_are_named(backend, row, value):
    Z, p, labels = sample(11)
    spoiled = np.where(np.arange(120) == row, value, p)
    with pytest.raises(ValueError, match=rf"p\[{row}\] = {value}"):
        pm.grouped_nnls(Z, spoiled, labels)
    with pytest.raises(ValueError, match=rf"weights\[{row}\] = {value}"):
        pm.grouped_nnls(Z, p, labels, weights=np.abs(spoiled))
    with pytest.raises(ValueError, match=rf"Z\[{row}, 1\] = {value} \(column 'b'\)"):
        pm.grouped_nnls(pd.DataFrame({"a": p, "b": spoiled}), p, labels, weights=labels > 99)


def test_lengths_must_agree(backend):
    Z, p, labels = sample(12)
    with pytest.raises(ValueError, match="groups covers 119 rows, but Z has 120"):
        pm.grouped_nnls(Z, p, labels[1:])
    with pytest.raises(ValueError, match="p must have one entry per row of Z"):
        pm.grouped_nnls(Z, p[1:], labels)
