"""The same source gives the same numbers inside @njit as outside it."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import partialmin as pm
import partialmin.integrations.numba
from calls import sample_calls
from streams import assert_matches_fresh_fit, filled, sample_rows
from support import run_python


def assert_same_when_compiled(function, *arguments):
    for got, wanted in zip(numba.njit(function)(*arguments), function(*arguments), strict=True):
        assert_allclose(got, wanted, rtol=1e-6)


@pytest.mark.slow
def test_projection():
    def function(Z, groups, w):
        single = Z.astype(np.float32)
        pm.demean(single, groups, out=single)
        return pm.group_means(Z, groups, weights=w), pm.project(Z[:, 1], groups), single

    Z, labels, w = sample_calls()["demean"].values()
    assert_same_when_compiled(function, Z, pm.Groups(labels), w)


@pytest.mark.slow
def test_ranking():
    def function(s, y, e, v, ids, lists):
        u = pm.optimal_u(s, lists, exposure=e)
        loss, grad = pm.listwise_loss(s, y, lists, exposure=e, list_weights=v)
        flat, by_item, by_list = pm.flattened_loss(s, y, ids, u + 1, linear_above=0.5, sparse=True)
        return (
            (loss, grad, flat, by_item, by_list, pm.segment_logsumexp(s, lists))  # noqa: RUF005
            + (pm.segment_softmax(s, lists), pm.segment_log_softmax(s, lists))
            + (pm.listwise_hessian_diagonal(s, y, lists), pm.listwise_hvp(s, y, lists, e))
        )

    arguments = sample_calls()["listwise_loss"]
    assert_same_when_compiled(function, *arguments.values(), pm.Groups(arguments["groups"]))


@pytest.mark.slow
def test_solvers():
    def function(A, b, groups, solver):
        x, rnorm = pm.nnls(A, b, lower=None, upper=0.1, total=0, l2=1)
        gram, fit = pm.nnls_gram(A.T @ A, b @ A), pm.grouped_nnls(A, b, groups, lower=-np.ones(3))
        return x, rnorm, gram.objective, fit.intercepts, fit.rss, solver.solve(b).rnorm

    Z, p, labels = sample_rows(30)
    assert_same_when_compiled(function, Z, p, pm.Groups(labels), pm.NNLS(Z))


@numba.njit(nogil=True)
def replay(stream, Z, p, groups, out):
    for row in range(len(p)):
        stream.update(Z[row], p[row], groups[row], out=out)
    return stream


@pytest.mark.slow
def test_compiled_ticks_change_the_python_stream():
    @numba.njit
    def add_and_remove(stream, Z, p, groups):
        stream.add(Z, p, groups)
        stream.remove(Z[0], p[0], groups[0])
        stream.remove(Z[1:], p[1:], groups[1:])

    Z, p, groups = sample_rows(50)
    stream, out = pm.StreamingGroupedNNLS(3), np.zeros(3)

    assert replay(stream, Z, p, groups, out) is stream
    add_and_remove(stream, 2 * Z, p, groups)

    assert_allclose(out, assert_matches_fresh_fit(stream, Z, p, groups).coef, atol=1e-12)


def test_errors_name_their_cause():
    Z, p, groups = sample_rows(5)
    out = np.full(3, 7.0)
    with pm.use_backend("numpy"):
        on_reference = pm.StreamingGroupedNNLS(3)
    spoiled = filled(Z, p, groups * 0)
    spoiled.add(Z[0] * 1e9, 0, 0)
    spoiled.remove(Z[0] * 1e9, 0, 0)

    with pytest.raises(ValueError, match="z and p must lie within"):
        replay(pm.StreamingGroupedNNLS(3), Z, p * np.nan, groups, out)
    with pytest.raises(ValueError, match="one entry per feature"):
        replay(pm.StreamingGroupedNNLS(2), Z, p, groups, out)
    with pytest.raises(TypeError, match="labels must be integers"):
        replay(filled(Z, p, groups.astype(str)), Z, p, groups, out)
    with pytest.raises(TypeError, match="NumPy backend"):
        replay(on_reference, Z, p, groups, out)
    with pytest.raises(numba.TypingError, match="must be an integer"):
        replay(spoiled, Z, p, p, out)
    assert_array_equal(out, 7)
    with pytest.raises(pm.AccuracyWarning):
        replay(spoiled, Z, p, groups, out)


@pytest.mark.slow
def test_compiled_callers_can_be_cached(tmp_path):
    (tmp_path / "user.py").write_text(
        "import numba, numpy as np, partialmin as pm, partialmin.integrations.numba\n"
        "@numba.njit(cache=True)\n"
        "def solve(solver, b): return solver.solve(b).rnorm\n"
        "print(solve(pm.NNLS(np.eye(2)), np.array([3.0, -4])), len(solve.stats.cache_hits))\n"
    )
    printed = [run_python("import user", PYTHONPATH=str(tmp_path)).stdout for _ in range(2)]

    assert printed == ["4.0 0\n", "4.0 1\n"]
