"""Which rows a Poisson or logit fit drops, and what it then says."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import partialmin as pm
from glm_problems import (
    dummies,
    fit_as_a_formula_does,
    often_separated,
    panel,
    separated_by_programme,
)
from partialmin._regression._glm import _fitting

both_families = pytest.mark.parametrize("family", ["poisson", "logit"])


def check_against_the_programme(seed, family):
    Z, y, table, options = often_separated(seed, family)
    G = dummies(table)
    wanted = separated_by_programme(Z, y, G, family, **options)
    groups = pm.Projector(G) if seed % 3 == 0 else table
    if len(wanted) == np.count_nonzero(options["weights"]):
        with pytest.raises(ValueError, match="no row is left"):
            pm.grouped_glm(Z, y, groups, family=family, **options)
        return
    fit = pm.grouped_glm(Z, y, groups, family=family, **options)
    assert_array_equal(fit.dropped_rows, wanted, f"seed {seed}")

    kept = np.setdiff1d(np.flatnonzero(options["weights"]), wanted)
    means = fit.predict(Z[kept], (G if seed % 3 == 0 else table)[kept])
    slopes = options["weights"][kept] * (means - y[kept])
    assert_allclose(slopes @ G[kept], 0, atol=1e-8)
    assert_allclose(slopes @ Z[kept] + options["l2"] * fit.coef, fit.dual, atol=1e-8)


@both_families
def test_the_dropped_rows_are_those_that_a_linear_programme_separates(backend, family):
    for seed in range(12):
        check_against_the_programme(seed, family)


@pytest.mark.slow
@both_families
def test_so_they_are_on_hundreds_of_problems(family):
    for seed in range(12, 200):
        check_against_the_programme(seed, family)


def test_dropping_one_level_can_leave_another_constant(backend):
    table = np.array([[0, 0], [0, 1], [1, 0], [1, 2], [1, 2], [2, 1], [2, 2], [2, 2]])
    y = [1, 1, 0, 1, 0, 0, 0, 1]

    fit = pm.grouped_glm([0, 0, 0, 1, 2, 0, 1, 2], y, table, family="logit")

    assert fit.dropped_rows.tolist() == [0, 1, 2, 5]
    assert "Dropped 4 row(s) in a level whose outcomes are all 0 or all 1" in fit.summary()
    with pytest.raises(ValueError, match="no intercept for"):
        fit.predict([0], table[:1])


def test_a_formula_drops_singletons_and_constant_levels_in_turn(backend):
    Z, y, table = panel("poisson")
    # The first row is alone. Then the next two are a level of zeros, and then the last is alone.
    table = np.r_[table, [[7, 4], [0, 4], [8, 4], [8, 0]]]
    Z, y, effects = np.r_[Z, Z[:4]], np.r_[y, 1, 0, 0, 1], pm.FixedEffects(table)

    found = fit_as_a_formula_does("poisson", Z, y, effects)

    assert {reason: rows.tolist() for reason, rows in found.dropped.items()} == {
        "alone in a level (singletons)": [300, 303],
        "in a level whose outcomes are all 0": [301, 302],
    }
    assert pm.grouped_glm(Z, y, effects, family="poisson").dropped_rows.tolist() == [301, 302]


@pytest.fixture(params=["poisson", "logit"])
def embargo(request):
    """A column that differs from a sum of effects and of another column only on some zeros."""
    Z, y, table = panel(request.param)
    is_separated = (y == 0) & (np.arange(300) % 7 == 0)
    hidden = is_separated * np.geomspace(0.01, 100, 300) + np.sin(table).sum(axis=1) - Z[:, 2]
    frame = pd.DataFrame(np.c_[Z, hidden], columns=["a", "b", "c", "embargo"])
    return frame, y, table, request.param, is_separated


def test_columns_that_separate_lose_their_errors_and_the_others_keep_theirs(backend, embargo):
    frame, y, table, family, is_separated = embargo
    clustered = {"family": family, "cov": "cluster"}

    fit = pm.grouped_glm(frame, y, table, clusters=table[:, 0], **clustered)

    Z, y, table = (np.asarray(of)[~is_separated] for of in (frame, y, table))
    rest = pm.grouped_glm(Z[:, :3], y, table, clusters=table[:, 0], **clustered)
    assert_array_equal(fit.dropped_rows, np.flatnonzero(is_separated))
    assert (fit.n_rows, fit.unidentified) == (len(y), ("c", "embargo"))
    assert_allclose([*fit.coef[:2], fit.loglik], [*rest.coef[:2], rest.loglik], rtol=1e-9)
    assert_allclose(fit.stderr, [*rest.stderr[:2], np.nan, np.nan], rtol=1e-6)
    assert f"Dropped {is_separated.sum()} row(s) separated by" in fit.summary()
    assert "not identified, so it has no standard error" in fit.summary()


def test_a_row_like_the_separated_ones_gets_no_prediction(backend, embargo):
    frame, y, table, family, is_separated = embargo
    fit = pickle.loads(pickle.dumps(pm.grouped_glm(frame, y, table, family=family)))

    with pytest.raises(ValueError, match=f"row {is_separated.argmax()} of Z differs from the kept"):
        fit.predict(frame, table)
    with pytest.warns(pm.AccuracyWarning, match="those are NaN"):
        assert_array_equal(np.isnan(fit.predict(frame, table, unseen="mean")), is_separated)


@pytest.mark.parametrize(
    ("options", "is_stopped"),
    [
        ({"lower": [-np.inf] * 3 + [-2]}, True),
        ({"l2": [0, 0, 1, 0]}, True),
        ({"constraints": ([0, 0, 1, 1], -3, np.inf)}, True),
        ({"upper": 5}, False),
        ({"l2": [1, 1, 0, 0]}, False),
        ({"constraints": ([0, 0, 1, -1], 0, 0)}, False),
    ],
)
def test_only_a_limit_or_penalty_in_its_way_stops_a_direction(embargo, options, is_stopped):
    frame, y, table, family, is_separated = embargo

    fit = pm.grouped_glm(frame.to_numpy(), y, table, family=family, **options)

    assert fit.converged
    assert len(fit.dropped_rows) == (0 if is_stopped else is_separated.sum())


@both_families
def test_a_row_whose_mean_is_merely_tiny_is_kept(backend, family):
    Z, y, table = panel(family)
    outliers = np.flatnonzero(y == 0)[:3]
    Z[outliers, 0] = [-100, -3000, -1e7]

    fit = pm.grouped_glm(Z, y, table, family=family)

    rest = pm.grouped_glm(*(np.delete(of, outliers, 0) for of in (Z, y, table)), family=family)
    assert (len(fit.dropped_rows), fit.converged) == (0, True)
    assert_allclose(fit.coef, rest.coef, rtol=1e-8)


def test_a_column_that_nearly_separates_has_a_finite_coefficient(backend):
    # The scores ask for exp(coef) = 1e-6 (1 - mean of the last row), to first order in 1e-6.
    fit = pm.grouped_glm([1, 0, 0, -1e-6, 0], [0, 1, 1, 0, 2], [0] * 5, family="poisson")

    assert len(fit.dropped_rows) == 0
    assert_allclose(np.exp(fit.coef), 1e-6, rtol=1e-4)


@pytest.mark.parametrize("size", [1e-30, 1e30])
def test_the_sizes_of_weights_and_offsets_hide_no_separation(backend, embargo, size):
    frame, y, table, family, is_separated = embargo
    sizes = np.where(is_separated, size, 1)

    for options in ({"weights": sizes}, {"offset": np.log(sizes)}):
        fit = pm.grouped_glm(frame, y, table, family=family, **options)
        assert_array_equal(fit.dropped_rows, np.flatnonzero(is_separated))


def test_a_slope_separates_the_rows_of_its_level(backend):
    Z, y, table = panel("logit", sizes=(7,))
    years, is_own = np.arange(300.0), table[:, 0] == 3
    y[is_own] = years[is_own] > 150

    fit = pm.grouped_glm(Z, y, pm.FixedEffects(table, slopes={0: years}), family="logit")

    assert_array_equal(fit.dropped_rows, np.flatnonzero(is_own))


def test_complete_separation_is_an_error_and_a_penalty_mends_it(backend):
    Z, _, table = panel("logit")
    y = Z @ [1, -1, 1] > 0

    with pytest.raises(ValueError, match=r"no row is left.*300 separated.*l2 or bounds"):
        pm.grouped_glm(Z, y, table, family="logit")
    assert pm.grouped_glm(Z, y, table, family="logit", l2=0.1).n_rows == 300


@both_families
def test_an_ordinary_fit_needs_no_search_for_separation(backend, monkeypatch, family):
    monkeypatch.delattr(_fitting, "flag_separated")

    assert pm.grouped_glm(*panel(family, 2000, (300, 5)), family=family).converged
