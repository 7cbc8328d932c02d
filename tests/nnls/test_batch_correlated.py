"""Columns that are alike. The batch must be as accurate as `nnls`, whichever solver answers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import partialmin as pm
from mixtures import decays, mixtures, second_differences, spectra
from support import kkt_violation

EPSILON = np.finfo(float).eps


def options_for(k):
    signed = np.arange(k) % 3 == 0
    return {
        "plain": {},
        "total": {"total": 1},
        "capped total": {"total": 1, "upper": 2 / k},
        "box": {"lower": 0.1 / k, "upper": 0.3},
        "l2": {"l2": 1e-4},
        "l2 by column": {"l2": np.geomspace(1e-6, 1, k), "total": 1},
        "l1": {"l1": 0.01},
        "l1 below zero": {"l1": 0.01, "lower": -1.0 * signed, "upper": 1.0 * ~signed},
        "l1 of either sign": {"l1": 0.01, "lower": -1, "l2": 1e-3},
        "penalty": {"penalty": second_differences(k)},
        "rows that bind for some": {"constraints": (np.arange(k) < k // 2, 0.2, 0.6)},
        "free": {"lower": -np.inf, "l2": 1e-3},
        "even start": {"x0": np.full(k, 1 / k)},
        "far start": {"x0": np.full(k, 1e9)},
    }


@pytest.mark.parametrize("case", options_for(3))
@pytest.mark.parametrize("kind", ["spectra", "decays"])
def test_each_answer_is_that_of_nnls(backend, kind, case):
    rng = np.random.default_rng(0)
    A = spectra(rng, 43, 11) if kind == "spectra" else decays(19, 27)
    B, options = mixtures(rng, A, 6, 0.1), options_for(A.shape[1])[case]

    result = pm.nnls_batch(A, B, **options)

    assert result.converged.all()
    assert (result.kkt < 1e-13).all()
    for at, b in enumerate(B):
        alone = pm.nnls(A, b, **options)
        assert_allclose(result.x[at], alone.x, atol=1e-9)
        assert_allclose(result.rnorm[at], alone.rnorm, rtol=1e-9)
        assert_allclose(result.dual[at], alone.dual, atol=1e-11)
        assert_allclose(result.multipliers[at], alone.multipliers, atol=1e-11)


@pytest.mark.parametrize("total", [None, 1])
@pytest.mark.parametrize("gap", 10.0 ** -np.arange(1, 10))
@pytest.mark.parametrize("share", [0.25, 1e-5, 0])
def test_the_error_follows_the_condition_number_and_not_its_square(isa, gap, share, total):
    """The gaps straddle each limit on growth, and the shares each limit on a slope."""
    rng = np.random.default_rng(1)
    A = spectra(rng, 50, 5)
    A[:, 4] = A[:, 0] + gap * rng.normal(size=50)
    x = np.c_[rng.dirichlet(np.ones(4), 20) * (1 - share), np.full(20, share)]

    result = pm.nnls_batch(A, x @ A.T, total=total)

    # A Gram matrix may serve where it keeps eleven digits.
    assert_allclose(result.x, x, rtol=0, atol=max(30 * EPSILON * np.linalg.cond(A), 1e-11))
    assert (result.rnorm < 2e-13).all()  # Up to 1.02e-13 with AVX-512's order of sums.


@pytest.mark.parametrize("noise", [1e-2, 1e-5, 1e-9, 0])
def test_quiet_decays_reach_the_least_residual(isa, noise):
    A = decays(32, 60)
    B = mixtures(np.random.default_rng(2), A, 30, 0.04, noise)

    x, rnorms = pm.nnls_batch(A, B)

    assert_allclose(rnorms, [pm.nnls(A, b).rnorm for b in B], rtol=1e-9, atol=1e-13)
    assert max(kkt_violation(A, b, answer) for b, answer in zip(B, x, strict=True)) < 1e-14


@pytest.mark.parametrize("scale", [1e-200, 1e-80, 1e-60, 1e60, 1e80, 1e200])
def test_units_do_not_matter(isa, scale):
    rng = np.random.default_rng(3)
    A = spectra(rng, 30, 6)
    B = mixtures(rng, A, 5)
    x = pm.nnls_batch(A, B).x

    assert_allclose(pm.nnls_batch(A, scale * B).x / scale, x, atol=1e-11)
    assert_allclose(pm.nnls_batch(scale * A, B).x * scale, x, atol=1e-11)


def test_a_shade_column_and_black_pixels(backend):
    rng = np.random.default_rng(4)
    A = np.c_[spectra(rng, 30, 3), np.zeros(30)]

    x = pm.nnls_batch(A, [0.4 * A[:, 1], np.zeros(30)], total=1).x

    assert_allclose(x, [[0, 0.4, 0, 0.6], [0, 0, 0, 1]], atol=1e-13)


def test_stacks_and_weights_of_their_own(backend):
    rng = np.random.default_rng(5)
    A = spectra(rng, 37, 9) * rng.uniform(0.9, 1.1, (10, 37, 1))
    B, weights = mixtures(rng, A, 10), rng.integers(3, size=(10, 37))

    for stack in (A, np.broadcast_to(A[0], A.shape)):
        expected = [pm.nnls(a, b, weights=w).x for a, b, w in zip(stack, B, weights, strict=True)]
        assert_allclose(pm.nnls_batch(stack, B, weights=weights).x, expected, atol=1e-10)


@pytest.mark.parametrize(("bands", "count"), [(20, 30), (12, 4000)])
def test_no_answer_depends_on_those_before_it(isa, bands, count):
    """The wide library has more rows in its Gram matrix than are kept."""
    rng = np.random.default_rng(6)
    A = spectra(rng, bands, count)
    B = A[:, rng.integers(count, size=(60, 3))].sum(axis=2).T + 0.2 * rng.normal(size=(60, bands))

    x = pm.nnls_batch(A, B).x

    assert_array_equal(pm.nnls_batch(A, B[::-1]).x[::-1], x)
    assert kkt_violation(A, B[-1], x[-1]) < 1e-14


def test_more_free_variables_than_the_support_solver_holds(isa):
    A = decays(8, 300)
    b = A.mean(axis=1)

    x = pm.nnls_batch(A, [b], l2=100).x[0]

    assert x.all()
    assert kkt_violation(A, b, x, l2=100) < 1e-14


@pytest.mark.parametrize("size", [3, 4, 7, 13])
def test_what_an_earlier_call_left_in_the_scratch_memory_changes_no_bit(isa, size):
    rng = np.random.default_rng(0)
    A = spectra(rng, 30, size)
    B = mixtures(rng, A, (100,))

    def solve_after(rubbish):
        pm.group_means(np.full((40, 51), rubbish), np.arange(40))
        return pm.nnls_batch(A, B, total=1).x

    first, *others = map(solve_after, [0.0, 1.0, -1e300])
    for other in others:
        assert_array_equal(other, first)
