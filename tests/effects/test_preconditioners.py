import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import partialmin as pm
from panels import panel, trips
from partialmin._effects._levels import partitions_of
from partialmin.reference._door import engine
from support import on_reference

ROWS = 30_000


def spatial(variant, rng):
    grid = trips(ROWS, (55, 55))
    return {
        "grid": lambda: grid,
        "strip": lambda: trips(ROWS, (600, 5)),
        "wide": lambda: trips(ROWS, (50, 50), reach=3),
        "cube": lambda: trips(ROWS, (14, 14, 14)),
        "islands": lambda: trips(ROWS, (110, 110)),
        "month": lambda: np.c_[grid, rng.integers(12, size=ROWS)],
        "day": lambda: np.c_[grid, rng.integers(365, size=ROWS)],
        "traveller": lambda: np.c_[grid, rng.integers(4000, size=ROWS)],
        "county": lambda: np.c_[grid, grid[:, 1] // 50],
    }[variant]()


def planted_residuals(weights, rng):
    """Orthogonal to every indicator: each pair of equal rows gets opposite weighted values."""
    values = rng.normal(size=(len(weights), 2))
    return np.r_[values, -values] / np.r_[weights, weights][:, None]


def check_spatial(variant, is_weighted):
    rng = np.random.default_rng(0)
    table = spatial(variant, rng)
    weights = rng.lognormal(size=ROWS) if is_weighted else np.ones(ROWS)
    expected, table = planted_residuals(weights, rng), np.r_[table, table]
    spanned = sum(rng.normal(size=(of.max() + 1, 2))[of] for of in table.T)
    effects = pm.FixedEffects(table, maxiter=150)._with_weights(np.r_[weights, weights])

    assert_allclose(pm.demean(expected + spanned, effects), expected, atol=1e-7)
    assert effects._solvers.strength <= 1


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    "variant", ["grid", "strip", "wide", "cube", "islands", "month", "day", "traveller", "county"]
)
def test_spatial_data_needs_few_steps_and_no_exact_elimination(isa, variant, is_weighted):
    check_spatial(variant, is_weighted)


@pytest.mark.parametrize("variant", ["grid", "traveller"])
@pytest.mark.slow
def test_the_reference_solves_spatial_data_likewise(variant):
    on_reference(check_spatial, variant, True)


def sampled(table, weights=None):
    factors = partitions_of([pm.Groups(labels) for labels in table.T])
    cells = engine().cells_create(engine().cells_lay_out(factors, weights), weights)
    return cells, engine().cells_sample(cells.handle)[0]


def test_the_sampled_triangle_is_small_and_close_to_the_matrix(backend):
    cells, triangle = sampled(trips(9000, (30, 30)))

    matrix = engine().cells_multiply(cells.handle, np.eye(900))
    values = np.sort(np.linalg.eigvals(engine().cholesky_solve(triangle.handle, matrix)).real)

    assert abs(values[0]) < 1e-9
    assert values[-1] / values[1] < 20  # With the diagonal alone it is over 200.
    assert triangle.entries < 25 * 900


@pytest.mark.parametrize("has_a_bottleneck", [False, True])
def test_sampling_stops_at_a_well_connected_graph_and_at_no_other(isa, has_a_bottleneck):
    rng, workers = np.random.default_rng(0), np.arange(200_000) // 2
    firms = rng.integers(2000, size=200_000) + 2000 * (workers % 2) * has_a_bottleneck
    firms[0] = firms.max()

    _, triangle = sampled(np.c_[workers, firms])

    assert triangle.is_complete if has_a_bottleneck else triangle.entries == 0


@pytest.mark.parametrize("link", [1, 1e-6, 1e-12, 1e-16, 1e-40, 1e-300])
def test_a_light_link_between_two_maps_disturbs_neither(isa, link):
    half, rng = trips(ROWS // 2, (40, 40)), np.random.default_rng(0)
    table, z = np.r_[half, half + 1600, [[0, 1600]]], rng.normal(size=ROWS + 1)

    got = pm.demean(z, table, weights=np.r_[np.ones(ROWS), link])

    # The only link between two sets says nothing of the rest, whatever it weighs.
    apart = pm.demean(z[:-1].reshape(2, -1).T, pm.FixedEffects(half, tol=1e-13))
    assert_allclose(got[:-1], apart.T.ravel(), atol=1e-7)


def test_a_sampled_solve_repeats_bit_for_bit_and_survives_pickling(isa, threads):
    table, z = trips(200_000, (100, 100)), np.random.default_rng(0).normal(size=200_000)
    threads(1)
    serial = pm.demean(z, table)
    threads(3)
    effects = pm.FixedEffects(table)

    first = pm.demean(z, effects)

    assert effects._solvers.strength == 1
    for again in (effects, pickle.loads(pickle.dumps(effects)), pm.FixedEffects(table)):
        assert_array_equal(pm.demean(z, again), first)
    assert_allclose(first, serial, atol=1e-8)


def test_a_kept_block_buys_the_exact_triangle_where_one_call_would_sample(isa):
    kept, z = pm.FixedEffects(panel("banded", 200_000)), np.random.default_rng(0).random(200_000)
    once = kept._with_weights(None)

    assert_allclose(pm.demean(z, once), pm.demean(z, kept), atol=1e-8)
    assert (once._solvers.strength, kept._solvers.strength) == (1, 2)


def test_too_few_steps_for_sampling_bring_the_exact_elimination(isa):
    table, z = trips(ROWS, (600, 5)), np.random.default_rng(0).normal(size=ROWS)
    hurried = pm.FixedEffects(table, maxiter=12)

    assert_allclose(pm.demean(z, hurried), pm.demean(z, table), atol=1e-8)
    assert hurried._solvers.strength == 2
