import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal

import partialmin as pm
from panels import KINDS, panel
from support import dense_residuals, dummies, generators, on_reference, one_hot, small_design


def leftover_means(residuals, table, weights=None):
    return max(np.abs(pm.group_means(residuals, of, weights=weights)).max() for of in table.T)


@given(rng=generators)
def test_small_designs_agree_with_dense_least_squares(backend, rng):
    table, weights = small_design(rng)
    Z = rng.normal(size=(len(table), rng.integers(1, 12)))
    effects, used = pm.FixedEffects(table, weights=weights), weights > 0

    expected = dense_residuals(dummies(table), Z, weights)

    assert_allclose(pm.demean(Z, effects)[used], expected[used], atol=1e-8)
    assert_allclose(pm.project(Z, table, weights=weights)[used], (Z - expected)[used], atol=1e-8)
    assert effects.rank == np.linalg.matrix_rank(dummies(table)[used])
    assert effects.rank_is_exact


@given(rng=generators)
def test_fits_agree_with_dense_least_squares(backend, rng):
    table, weights = small_design(rng, least=80)
    Z, p, G = rng.normal(size=(len(table), 3)), rng.normal(size=len(table)), dummies(table)
    left = dense_residuals(G, np.c_[Z, p], weights)

    fit = pm.grouped_nnls(Z, p, table, weights=weights, upper=0.1, l2=0.5)

    expected = pm.nnls(left[:, :3], left[:, 3], weights=weights, upper=0.1, l2=0.5)
    residuals = p - Z @ fit.coef - G @ np.concatenate(fit.intercepts)
    assert_allclose(fit.coef, expected.x, atol=1e-8)
    assert_allclose([fit.rss, weights @ residuals**2], expected.rnorm**2, atol=1e-8)
    assert_allclose(residuals, pm.demean(p - Z @ fit.coef, table, weights=weights), atol=1e-6)
    for factor, values in zip(table.T[1:], fit.intercepts[1:], strict=True):
        assert abs(weights @ one_hot(factor) @ values) < 1e-8


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_a_planted_residual_is_recovered(backend, kind, shuffled):
    table, rng = panel(kind, 30_000, shuffled=shuffled), np.random.default_rng(0)
    effects = pm.FixedEffects(table, maxiter=40)
    residual = pm.demean(rng.normal(size=len(table)), pm.FixedEffects(table, tol=1e-14))
    spanned = sum(rng.normal(size=of.max() + 1)[of] for of in table.T)

    got = pm.demean(np.c_[residual + spanned, residual + 1e6 * spanned, spanned], effects)

    assert leftover_means(residual, table) < 1e-13
    assert_allclose(got[:, :2].T, [residual, residual], atol=2e-8)
    assert_allclose(got[:, 2], 0, atol=1e-12)


@pytest.mark.parametrize("kind", KINDS)
def test_backends_and_threads_agree(isa, threads, kind):
    table, rng = panel(kind, 400_000, shuffled=True), np.random.default_rng(0)
    Z, weights = rng.normal(size=(len(table), 3)), rng.exponential(size=len(table))
    threads(1)
    serial = pm.demean(Z, table, weights=weights)
    threads(3)

    assert_allclose(pm.demean(Z, table, weights=weights), serial, atol=1e-7)
    assert leftover_means(serial, table, weights) < 1e-8


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.slow
def test_long_sums_of_equal_terms_do_not_hide_a_null_vector(isa, seed):
    table = panel("sticky", 500_000, seed=seed)
    effects = pm.FixedEffects(np.c_[table, table[:, 1] // 3], tol=1e-14, maxiter=30)

    residuals = pm.demean(np.random.default_rng(0).normal(size=len(table)), effects)

    assert leftover_means(residuals, table) < 1e-12
    assert effects.rank_is_exact
    assert effects.rank == pm.FixedEffects(table[:, :2]).rank + 9


def test_a_prepared_object_serves_both_backends():
    table = panel("banded", 20_000)
    Z, effects = np.random.default_rng(0).normal(size=20_000), pm.FixedEffects(table)

    assert_allclose(pm.demean(Z, effects), on_reference(pm.demean, Z, effects), atol=1e-8)


def test_a_long_chain_is_solved_in_a_few_iterations(backend):
    rows = np.arange(200_000)
    effects = pm.FixedEffects([rows // 2, (rows + 1) // 2], maxiter=30)

    # As many levels as rows: the effects explain everything.
    assert_allclose(pm.demean(np.random.default_rng(0).normal(size=200_000), effects), 0, atol=1e-9)


def test_a_well_connected_core_with_a_long_tail(backend):
    rng, tail = np.random.default_rng(0), np.arange(20_000)
    core = np.c_[np.arange(60_000) // 3, rng.integers(5000, size=60_000)]
    table = np.r_[core, np.c_[20_000 + tail // 4, 4999 + (tail + 2) // 4]]

    residuals = pm.demean(rng.normal(size=len(table)), pm.FixedEffects(table, maxiter=100))

    assert leftover_means(residuals, table) < 1e-8


def test_one_huge_group_does_not_fill_the_matrix(backend):
    table = np.r_[panel("banded", 500_000)[:, :2], np.c_[[-1] * 50_000, np.arange(50_000)]]
    table[:, 0] = np.where(table[:, 0] < 0, -1, table[:, 0] * 2 + np.arange(len(table)) % 2)

    residuals = pm.demean(np.random.default_rng(0).normal(size=len(table)), table)

    assert leftover_means(residuals, table) < 1e-8


@pytest.mark.parametrize("weight", [1e-300, 1, 1e300])
def test_units_decide_nothing(backend, weight):
    table, rng = panel("sticky", 2000), np.random.default_rng(0)
    z, weights = rng.normal(size=(2000, 1)), rng.uniform(1, 2, 2000)
    units = np.array([1e-300, 1e-100, 1e-9, 1e13, 1e160, 1e300])

    got = pm.demean(z * units, table, weights=weights * weight)

    assert_allclose(got / units, np.tile(pm.demean(z, table, weights=weights), 6), atol=1e-9)


@pytest.mark.parametrize("columns", [[0, 1, 2], [1, 2]], ids=["small groups", "large groups"])
def test_timestamps_keep_their_digits(backend, columns):
    table = panel("easy", 5000)[:, columns]
    seconds = np.random.default_rng(0).integers(1024, size=5000) / 1024

    assert_allclose(pm.demean(1.7e9 + seconds, table), pm.demean(seconds, table), atol=1e-12)


@pytest.mark.parametrize("seed", range(5))
def test_weights_over_ten_orders_of_magnitude(backend, seed):
    rng = np.random.default_rng(seed)
    table = np.c_[rng.integers(60, size=400), rng.integers(30, size=400), np.arange(400) % 5]
    Z, weights = rng.normal(size=(400, 2)), 10 ** rng.uniform(-5, 5, 400)

    independent = np.delete(dummies(table), [-6, -1], axis=1)
    expected = pm.demean(Z, pm.Projector(independent, weights=weights))

    assert_allclose(pm.demean(Z, table, weights=weights), expected, atol=1e-7)


@pytest.mark.parametrize("unit", [1e-200, 1e-9, 1, 1e200])
@pytest.mark.parametrize("kind", KINDS)
def test_spanned_and_dependent_columns_are_unidentified(backend, kind, unit):
    table, rng = panel(kind, 20_000), np.random.default_rng(0)
    spanned = sum(rng.normal(size=of.max() + 1)[of] for of in table.T)
    a, b, c, noise = rng.normal(size=(4, 20_000))
    Z = pd.DataFrame({"a": a, "spanned": spanned * unit, "year": 1e9 + 0.1 * table[:, 2]})
    Z = Z.assign(b=b, twin=(b + spanned) * unit, faint=1e-6 * c + spanned)

    fit = pm.grouped_nnls(Z, 2 * a + c + 1e-3 * noise, table, lower=-np.inf, cov="classical")

    assert fit.unidentified == ("spanned", "year", "b", "twin")
    assert_array_equal(fit.coef[1:3], 0)
    assert_allclose(fit.coef[[0, 5]], [2, 1e6], rtol=1e-3)
    assert_array_equal(np.isnan(fit.stderr), [0, 1, 1, 1, 1, 0])


@pytest.mark.slow
def test_age_period_and_cohort_are_tied_by_more_than_a_constant(backend):
    rng = np.random.default_rng(0)
    cohort, period = rng.integers(300, size=20_000), rng.integers(200, size=20_000)
    table = np.c_[cohort, period, period - cohort]
    effects = pm.FixedEffects(table)

    assert effects.rank == np.linalg.matrix_rank(dummies(table).T @ dummies(table))
    assert effects.rank <= sum(map(len, effects.labels)) - 3
    assert leftover_means(pm.demean(rng.normal(size=20_000), effects), table) < 1e-9


def test_the_rank_says_when_it_is_only_a_bound():
    # In each of 1,000 separate blocks, the third factor is the sum of the others.
    block, a, b = np.mgrid[:1000, :3, :3].reshape(3, -1)
    effects = pm.FixedEffects([10 * block + a, 10 * block + b, 10 * block + a + b])

    assert not effects.rank_is_exact
    assert 8000 <= effects.rank <= 9000


def test_the_later_factor_is_centred_in_each_connected_set(backend):
    table = pd.DataFrame({"firm": list("xyxyzz"), "worker": list("aabbcd")})

    fit = pm.grouped_nnls(np.zeros((6, 0)), [1, 3, 5, 7, 10, 20], table)

    assert_allclose(fit.intercepts[0], [3, 5, 15])
    assert_allclose(fit.intercepts[1], [-2, 2, -5, 5])
    assert [labels.tolist() for labels in fit.labels] == [list("xyz"), list("abcd")]
    assert "3 + 4 groups" in fit.summary()


def test_predict_matches_factors_by_name_and_reports_strangers(backend):
    import polars as pl

    table = pd.DataFrame({"firm": list("xyxy"), "year": [1, 1, 2, 2]})
    fit = pm.grouped_nnls([0, 0, 0, 1], [1, 3, 5, 9], table)
    new = pl.DataFrame({"year": [2, 3], "firm": ["x", "y"]})

    assert_allclose(fit.predict([0, 0, 0, 1], pm.FixedEffects(table)), [1, 3, 5, 9])
    assert_allclose(fit.predict([1, 0], new, unseen="mean"), [7, 5])
    with pytest.raises(ValueError, match=r"factor 'year' of groups has 1 label.* such as 3"):
        fit.predict([1, 0], new)
    with pytest.raises(ValueError, match="2 factors as in the fit, got 1"):
        fit.predict([1], ["x"])
    with pytest.raises(ValueError, match="covers 4 rows, but Z has 1"):
        fit.predict([1], table)


@pytest.mark.parametrize("options", [{"maxiter": 2}, {"tol": 1e-30}])
def test_a_solve_that_does_not_converge_warns(backend, options):
    effects = pm.FixedEffects(panel("easy", 100_000), **options)
    Z = np.random.default_rng(0).normal(size=(100_000, 2))

    with pytest.warns(pm.ConvergenceWarning, match="did not converge") as caught:
        pm.demean(Z, effects)
    with pytest.warns(pm.ConvergenceWarning, match="did not converge") as more:
        fit = pm.grouped_nnls(Z[:, 0], Z[:, 1], effects)

    assert [warning.filename for warning in [*caught, *more]] == [__file__] * 2
    assert fit.status is pm.Status.ITERATION_LIMIT


def test_a_nan_spoils_its_own_column_and_connected_set(backend):
    table = np.array([[0, 0], [0, 1], [1, 1], [2, 2], [2, 2]])
    Z = np.array([[np.nan, 1], [1, 2], [2, 3], [3, 4], [5, np.inf]])

    assert_allclose(
        pm.demean(Z, table).T, [[np.nan] * 3 + [-1, 1], [0] * 3 + [np.nan] * 2], atol=1e-14
    )
    with pytest.raises(ValueError, match=r"Z\[0, 0\] = nan"):
        pm.grouped_nnls(Z, np.ones(5), table)


@pytest.mark.parametrize("kind", ["banded", "easy"])
def test_calls_copies_and_python_threads_give_the_same_bits(backend, kind):
    Z = np.random.default_rng(0).normal(size=(50_000, 2))
    effects = pm.FixedEffects(panel(kind, 50_000), weights=1 + Z[:, 0] ** 2)
    fresh, first = copy.deepcopy(effects), pm.demean(Z, effects)

    for again in (effects, fresh, pickle.loads(pickle.dumps(effects))):
        assert_array_equal(pm.demean(Z, again), first)
    if backend != "numpy":
        with ThreadPoolExecutor(4) as pool:
            for result in pool.map(pm.demean, [Z] * 4, [copy.deepcopy(fresh)] * 4):
                assert_array_equal(result, first)


def test_kinds_of_input_and_output(backend):
    table, Z = panel("sticky", 500), np.random.default_rng(0).normal(size=(500, 3))
    expected, frame = pm.demean(Z, table), pd.DataFrame(Z, index=np.arange(500) * 2)
    labels = pd.DataFrame(table, frame.index).astype({1: str, 2: "category"})

    pd.testing.assert_frame_equal(pm.demean(frame, labels), frame * 0 + expected, atol=1e-9)
    assert_allclose(pm.demean(Z[:, 0], pm.FixedEffects(list(table.T))), expected[:, 0], atol=1e-9)
    assert_allclose(pm.demean(Z, table[:, :1]), pm.demean(Z, table[:, 0]))
    single = pm.demean(Z.astype(np.float32), table)
    assert single.dtype == np.float32
    assert_allclose(single, expected, atol=1e-6)
    assert pm.demean(Z, table, out=Z) is Z
    assert_array_equal(Z, expected)


@pytest.mark.parametrize(("rows", "columns"), [(0, 2), (0, 0), (4, 0), (1, 2)])
def test_next_to_no_input(backend, rows, columns):
    table, Z = np.zeros((rows, 2), int), np.ones((rows, columns))

    fit = pm.grouped_nnls(Z, np.ones(rows), table, cov="robust")

    assert_array_equal(pm.demean(Z, table), 0 * Z)
    assert_array_equal(fit.coef, np.zeros(columns))
    assert fit.rss == 0


def test_weights_that_are_all_zero_leave_the_rows_alone(backend):
    assert_array_equal(pm.demean([1, 2], np.eye(2), weights=[0, 0]), [1, 2])


def test_weights_may_come_with_the_call_but_not_contradict_the_object(backend):
    table, (z, weights) = panel("sticky", 500), np.random.default_rng(0).random((2, 500))
    given = weights.copy()
    weighted = pm.FixedEffects(table, weights=given)
    given[:] = 1

    assert_array_equal(
        pm.demean(z, pm.FixedEffects(table), weights=weights), pm.demean(z, weighted)
    )
    assert_array_equal(pm.demean(z, weighted, weights=weights), pm.demean(z, weighted))
    with pytest.raises(ValueError, match="differs from the weights"):
        pm.demean(z, weighted, weights=given)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pm.demean([1, 2], [np.zeros(2), np.zeros(2)]), "list of arrays"),
        (lambda: pm.grouped_nnls([1, 2], [1, 2], [[0, 1], [0, 1]]), "list of arrays"),
        (lambda: pm.demean([1, 2, 3], np.eye(2)), "covers 2 rows, but Z has 3"),
        (lambda: pm.FixedEffects([[0, 1], [0, 1, 2]]), "factor 1 of factors has 3 rows"),
        (lambda: pm.FixedEffects({"a": [0, 1], "b": ["x", None]}), "'b' of factors has a missing"),
        (lambda: pm.demean([1, 2], np.array([[0, 1], [0, np.nan]])), "factor 1 .* in row 1"),
        (lambda: pm.FixedEffects(np.zeros((3, 0))), "at least one factor"),
        (lambda: pm.FixedEffects(np.eye(2), weights=[1, -1]), r"weights\[1\] = -1"),
        (lambda: pm.FixedEffects(np.eye(2), weights=[1]), "one entry per row"),
        (lambda: pm.FixedEffects(np.eye(2), tol=0), "between 0 and 1"),
        (lambda: pm.FixedEffects([pd.Series([0, 1]), pd.Series([0, 1], [1, 0])]), "indexes"),
    ],
)
def test_bad_input(backend, call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_new_weights_share_what_depends_on_the_labels_unless_other_rows_drop_out(backend):
    effects = pm.FixedEffects([[0, 0, 1, 1, 2], [0, 1, 0, 1, 1]])
    weights = np.array([1.0, 2, 3, 4, 5])

    weighted, cut = effects._with_weights(weights), effects._with_weights(weights * (weights != 5))

    assert weighted._structure is effects._structure
    assert weighted._structure.lay_out() is effects._solvers.current()._system._layout
    assert cut._with_weights(2 * cut.weights)._structure is cut._structure
    assert (effects.rank, weighted.rank, cut.rank) == (4, 4, 3)


@pytest.mark.parametrize("shuffled", [False, True])
def test_reweighted_cells_give_the_bits_of_fresh_ones(isa, threads, shuffled):
    table, rng = panel("sticky", 200_000, shuffled=shuffled)[:, :2], np.random.default_rng(0)
    z, is_live = rng.normal(size=200_000), rng.random(200_000) < 0.9
    first, second = rng.exponential(size=(2, 200_000)) * is_live
    threads(3)

    got = pm.demean(z, pm.FixedEffects(table, weights=first)._with_weights(second))

    assert_array_equal(got, pm.demean(z, table, weights=second))
    assert leftover_means(got, table, second) < 1e-8


@pytest.mark.parametrize("shuffled", [False, True])
def test_threads_share_groups_of_very_unequal_sizes(isa, threads, shuffled):
    rng, n = np.random.default_rng(0), 300_000
    large = np.sort(np.where(rng.random(n) < 0.8, 700, rng.integers(1000, size=n)))
    table = np.c_[rng.permutation(large) if shuffled else large, rng.integers(30, size=(n, 3))]
    factors = [pm.Groups.from_codes(table[:, 0], 5000), *table.T[1:]]
    threads(5)

    residuals = pm.demean(rng.normal(size=(n, 3)), pm.FixedEffects(factors))

    assert leftover_means(residuals, table) < 1e-9


def test_absorbed_columns_leave_a_wide_fit_as_it_was(backend):
    rng, n = np.random.default_rng(0), 3000
    table, Z, p = rng.integers([300, 20], size=(n, 2)), rng.normal(size=(n, 70)), rng.normal(size=n)
    first, second = (rng.normal(size=(300, 3))[labels] for labels in table.T)
    wider = np.c_[Z, first, first + second, np.zeros(n)]

    fit, plain = (pm.grouped_nnls(of, p, table, cov="robust") for of in (wider, Z))

    assert fit.unidentified == tuple(range(70, 77))
    assert_allclose(fit.coef, np.r_[plain.coef, np.zeros(7)], atol=1e-10)
    assert_allclose(fit.stderr, np.r_[plain.stderr, np.full(7, np.nan)], rtol=1e-8)
    assert_allclose(np.concatenate(fit.intercepts), np.concatenate(plain.intercepts), atol=1e-8)
