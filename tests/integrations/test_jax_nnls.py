"""Bounded least squares as a layer in JAX."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import partialmin as pm
import partialmin.integrations.jax as pmj
from jax_checks import check_derivatives, path, quick_compilation  # noqa: F401

RNG = np.random.default_rng(0)
A, B = RNG.normal(size=(7, 4)), RNG.normal(size=(2, 3, 7))


@pytest.mark.usefixtures("path")
def test_it_has_two_derivatives_in_a_shared_matrix_and_the_targets():
    check_derivatives(pmj.nnls, lambda a, b: pm.nnls_batch(a, b).x, A, B, step=1e-4)


def test_it_has_two_derivatives_in_a_stack_and_in_every_option():
    def solve(function, a, b, lower, upper, total, l2):
        return function(a, b, lower=lower, upper=upper, total=total, l2=l2)

    stack, upper = RNG.normal(size=(3, 7, 4)), np.array([0.4, np.inf, 0.3, 0.5])
    with jax.enable_x64(True):
        check_derivatives(
            lambda *at: solve(pmj.nnls, *at),
            lambda *at: solve(pm.nnls_batch, *at).x,
            *(stack, B, -0.1, upper, np.array([0.5, 1, 0.2]), np.arange(1.0, 5)),
            step=1e-4,
        )


@pytest.mark.parametrize("has_total", [False, True])
@pytest.mark.parametrize("rows", [3, 12])
def test_plain_jax_finds_the_optimum_of_hard_problems(rows, has_total):
    rng, shape = np.random.default_rng(rows), (300, 6)
    units = 10.0 ** rng.integers(-3, 4, shape)
    a = rng.normal(size=(300, rows, 1)) + 1e-3 * rng.normal(size=(300, rows, 6))
    a[::3, :, 1], a[::5, :, 2] = a[::3, :, 0], 0
    a, b = a * units[:, None], rng.normal(size=(300, rows))
    options = {
        "lower": rng.choice([0, 0, -1, -np.inf], shape),
        "upper": rng.choice([0, 2, np.inf, np.inf], shape) + np.eye(6)[0],
        "l2": rng.choice([0, 0, 0.1], (300, 1)),
        "total": rng.random(300) if has_total else None,
    }

    def objective(x):
        return ((np.einsum("pmk,pk->pm", a, x) - b) ** 2).sum(1) + (options["l2"] * x**2).sum(1)

    with pm.use_backend("numpy"), jax.enable_x64(True):
        x = np.asarray(pmj.nnls(a, b, **options))

    assert ((options["lower"] <= x) & (x <= options["upper"])).all()
    assert not has_total or np.allclose(x.sum(1), options["total"], atol=1e-7)
    assert_allclose(objective(x), objective(pm.nnls_batch(a, b, **options).x), atol=1e-7)


@pytest.mark.parametrize(("dtype", "gap"), [(np.float32, 1e-4), (np.float64, 1e-10)])
def test_nearly_parallel_columns_in_any_units_get_their_true_gradient(dtype, gap):
    units = np.array([2.0**-40, 1, 2.0**40])
    unit_free = (A[:, :1] + gap * A[:, 1:]).astype(dtype)
    a, b = (unit_free * units).astype(dtype), unit_free.sum(1)

    with jax.enable_x64(dtype == np.float64):
        jacobian = jax.jit(jax.jacrev(lambda b: pmj.nnls(a, b)))(b)

    expected = np.linalg.pinv(unit_free.astype(float), rtol=0)
    allowed = 10 * np.finfo(dtype).eps / gap * np.abs(expected).max()
    assert_allclose(units[:, None] * np.asarray(jacobian), expected, atol=allowed)


def test_a_variable_on_its_bound_counts_as_held():
    jacobian = jax.jit(jax.jacfwd(lambda b: pmj.nnls(np.eye(3), b)))(jnp.array([1.0, 0.0, -1.0]))

    assert_array_equal(jacobian, np.diag([1, 0, 0]))


def test_dependent_free_columns_get_the_least_norm_derivative():
    column, units = A[:, 0], np.array([1, 1000])

    jacobian = jax.jit(jax.jacrev(lambda b: pmj.nnls(np.outer(column, units), b, lower=None)))(
        B[0, 0]
    )

    assert_allclose(jacobian, np.outer(0.5 / units, column) / (column @ column), rtol=1e-4)


@pytest.mark.usefixtures("path")
def test_a_bad_problem_is_nan_and_leaves_the_others_alone():
    targets, totals = B[0].copy(), np.array([1.0, 1.0, -1.0])
    targets[1, 0] = np.nan

    def first(b, total):
        return pmj.nnls(A, b, total=total)[0]

    x, gradient = jax.jit(jax.vmap(jax.value_and_grad(first)))(targets, totals)

    assert_allclose(x, [pm.nnls(A, targets[0], total=1).x[0], np.nan, np.nan], atol=1e-14)
    assert_array_equal(np.isnan(gradient).all(1), [False, True, True])


def test_a_concrete_bad_problem_warns():
    with pytest.warns(pm.ConvergenceWarning, match="1 problems"):
        pmj.nnls(np.eye(2), [[1, 2], [np.nan, 0]])
