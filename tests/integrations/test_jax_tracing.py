"""JAX's transformations, traced and concrete arguments, precisions and platforms."""

import gc
import sys
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import partialmin as pm
import partialmin.integrations.jax as pmj
from jax_checks import path, quick_compilation  # noqa: F401
from support import run_python

RNG = np.random.default_rng(0)
SCORES = RNG.normal(size=(3, 6)).astype(np.float32)
LABELS = RNG.integers(3, size=(3, 6))
IDS = RNG.integers(3, size=(3, 6))
X, Y, CODES = SCORES[0], np.array([1, 0, 2, 0, 1, 1]), np.array([0, 0, 1, 1, 2, 2])
A = RNG.normal(size=(6, 2)).astype(np.float32)
SEGMENTS = [name for name in pmj.__all__ if name.startswith("segment")] + ["demean", "optimal_u"]


def of_lists(scores, labels, ids):
    """Every function on lists, each as a number."""
    squares = [
        (jnp.tanh(getattr(pmj, name)(scores, ids, n_groups=3)) ** 2).sum() for name in SEGMENTS
    ]
    losses = [
        pmj.listwise_loss(scores, labels, ids, n_groups=3),
        pmj.plackett_luce_loss(scores, labels, ids, n_groups=3),
        pmj.flattened_loss(scores, labels, ids, jnp.zeros(3)),
    ]
    return jnp.stack(squares + losses)


def in_numpy(scores, labels, ids):
    scores, groups = scores.astype(float), pm.Groups.from_codes(ids, 3)
    squares = [(np.tanh(getattr(pm, name)(scores, groups)) ** 2).sum() for name in SEGMENTS]
    losses = [
        pm.listwise_loss(scores, labels, groups)[0],
        pm.plackett_luce_loss(scores, labels, groups)[0],
        pm.flattened_loss(scores, labels, ids, np.zeros(3))[0],
    ]
    return np.array(squares + losses)


def numeric_jacobian(scores, *rest):
    steps = 1e-6 * np.eye(len(scores))
    return (
        np.transpose([in_numpy(scores + h, *rest) - in_numpy(scores - h, *rest) for h in steps])
        / 2e-6
    )


@pytest.mark.slow
@pytest.mark.parametrize("loop", ["vmap", "scan"])
def test_scores_labels_and_ids_may_all_be_mapped(loop):
    def total(scores):
        if loop == "vmap":
            values = jax.vmap(of_lists)(scores, LABELS, IDS)
        else:
            values = jax.lax.scan(lambda _, row: (0, of_lists(*row)), 0, (scores, LABELS, IDS))[1]
        return values.sum(), values

    gradients, values = jax.jit(jax.grad(total, has_aux=True))(SCORES)

    rows = list(zip(SCORES, LABELS, IDS, strict=True))
    assert_allclose(values, [in_numpy(*row) for row in rows], rtol=1e-5, atol=1e-6)
    assert_allclose(gradients, [numeric_jacobian(*row).sum(0) for row in rows], atol=1e-4)


def test_the_hessian_is_that_of_the_kernels():
    hessian = jax.jit(jax.hessian(lambda s: pmj.listwise_loss(s, Y, CODES)))(X)

    assert_allclose(hessian, [pm.listwise_hvp(X, Y, CODES, v) for v in np.eye(6)], atol=1e-6)


@pytest.mark.slow
@pytest.mark.usefixtures("path")
def test_a_traced_fault_makes_values_and_gradients_nan():
    ids = [np.r_[CODES[:5], bad] for bad in (3, -1, 2**32)] + [CODES, CODES]
    labels = [Y, Y, Y, np.r_[Y[:5], -1], Y]

    def with_gradients(*row):
        return of_lists(X, *row), jax.jacrev(of_lists)(X, *row)

    run = jax.jit(with_gradients)
    values, gradients = map(np.array, zip(*map(run, labels, ids), strict=True))

    is_spoilt = np.ones(values.shape, bool)
    is_spoilt[3, :-3] = is_spoilt[4] = False
    assert_array_equal(np.isnan(values), is_spoilt)
    assert np.isnan(gradients[is_spoilt]).any(-1).all()
    assert np.isfinite(gradients[4]).all()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: pmj.segment_sum(x, CODES, n_groups=2), ValueError, r"range\(2\)"),
        (lambda x: pmj.segment_sum(x, x.astype(int)), TypeError, "pass n_groups"),
        (lambda x: pmj.segment_sum(x, x, n_groups=2), TypeError, "must hold integers"),
        (lambda x: pmj.segment_sum(x, pm.Groups(CODES), n_groups=4), ValueError, "3 groups"),
        (lambda x: pmj.segment_sum(x, CODES[1:]), ValueError, "covers 5 rows"),
        (lambda x: pmj.segment_sum(x), ValueError, r"\(lists, items\)"),
        (lambda x: pmj.segment_sum(x, CODES, mask=Y > 0), ValueError, "for padded input"),
        (lambda x: pmj.segment_sum(x[None], mask=x[None]), TypeError, "mask must be true"),
        (lambda x: pmj.segment_sum(1j * x, CODES), TypeError, "real numbers"),
        (lambda x: pmj.listwise_loss(x, -Y, CODES), ValueError, r"labels\[0\] = -1"),
        (lambda x: pmj.listwise_loss(x, Y, CODES, exposure=0 * Y), ValueError, "positive where"),
        (lambda x: pmj.listwise_loss(x, Y, CODES, list_weights=[1]), ValueError, "per list"),
        (lambda x: pmj.plackett_luce_loss(x, Y, CODES, ties="exact"), ValueError, "ties"),
        (lambda x: pmj.flattened_loss(x, Y, CODES + 2**32, x), ValueError, "list_id must lie"),
        (lambda x: pmj.flattened_loss(x, Y, CODES, x, sizes=0 * Y), ValueError, "sizes must"),
        (lambda x: pmj.demean(x, CODES, weights=-Y), ValueError, "weights must"),
        (lambda x: pmj.demean(x, jnp.c_[x, x]), TypeError, "cannot be traced"),
        (lambda x: pmj.nnls(A * np.nan, x), ValueError, "A must be finite"),
        (lambda x: pmj.nnls(A, x, lower=1, upper=0), ValueError, "lower must not exceed"),
        (lambda x: pmj.nnls(A, x[1:]), ValueError, "B must have"),
    ],
)
def test_a_concrete_fault_raises_even_under_jit(call, error, message):
    with pytest.raises(error, match=message):
        jax.jit(call)(X)


def test_concrete_ids_and_labels_are_not_cut_to_32_bits():
    times = 1.7e9 + np.array([1, 2, 3, 3, 5, 4.0])

    assert_allclose(pmj.segment_sum(X, CODES << 32), X.reshape(3, 2).sum(1), rtol=1e-6)
    expected = pm.plackett_luce_loss(X, times, CODES)[0]
    assert_allclose(pmj.plackett_luce_loss(X, times, CODES), expected, rtol=1e-6)


def test_pandas_arguments_are_paired_as_in_the_rest_of_the_package():
    frame = pd.DataFrame({"query": list("bbaacc"), "click": Y})
    weights = pd.Series({"c": 1.0, "a": 2.0, "b": 5.0})

    got = pmj.listwise_loss(X, frame.click, frame["query"], list_weights=weights)

    expected = pm.listwise_loss(X, Y, [1, 1, 0, 0, 2, 2], list_weights=[2, 5, 1])[0]
    assert_allclose(got, expected, rtol=1e-6)
    with pytest.raises(ValueError, match="different pandas indexes"):
        pmj.listwise_loss(X, frame.click[::-1], frame["query"])


def test_a_program_outlives_its_groups_and_does_not_keep_them():
    groups = [pm.Groups(CODES)]
    watch, sums = weakref.ref(groups[0]), jax.jit(lambda x: pmj.segment_sum(x, groups.pop()))
    before = np.array(sums(X))

    gc.collect()

    assert watch() is None
    assert_array_equal(sums(X), before)


def everything(scores):
    return of_lists(scores, Y, CODES).sum() + pmj.nnls(A, scores, total=1)[0]


@pytest.mark.slow
def test_bfloat16_is_computed_in_float32():
    scores = jnp.asarray(X, jnp.bfloat16)

    value, gradient = jax.jit(jax.value_and_grad(everything))(scores)

    wide = np.asarray(scores, float)
    assert (value.dtype, gradient.dtype) == (jnp.float32, jnp.bfloat16)
    assert_allclose(value, in_numpy(wide, Y, CODES).sum() + pm.nnls(A, wide, total=1).x[0], 1e-5)
    assert jnp.isfinite(gradient).all()


@pytest.mark.slow
def test_only_a_program_for_the_cpu_has_callbacks():
    traced = jax.jit(jax.value_and_grad(everything)).trace(X)

    for platform in ("cpu", "cuda", "tpu"):
        text = traced.lower(lowering_platforms=(platform,)).as_text()
        assert ("callback" in text) == (platform == "cpu")


def test_without_the_experimental_hook_plain_jax_answers_with_a_warning(monkeypatch):
    monkeypatch.setitem(sys.modules, "jax.experimental.buffer_callback", None)
    table = np.c_[CODES, Y][:5]  # Of a length that nothing has been compiled for.

    with pytest.warns(pm.FallbackWarning, match="buffer_callback"):
        shares, residuals = pmj.segment_softmax(X[:5], CODES[:5]), pmj.demean(X[:5], table)

    assert_allclose(shares, pm.segment_softmax(X[:5], CODES[:5]), rtol=1e-6)
    assert_allclose(residuals, pm.demean(X[:5], table), atol=1e-6)


@pytest.mark.slow
def test_the_import_needs_no_experimental_hook():
    printed = run_python("""
        import sys, warnings
        import partialmin
        print("jax" in sys.modules)
        import jax
        sys.modules["jax.experimental.buffer_callback"] = None
        warnings.simplefilter("error")
        from partialmin.integrations.jax import nnls
    """).stdout

    assert printed.split() == ["False"]
