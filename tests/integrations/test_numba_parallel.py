"""Numba drops an exception inside a parallel loop, so there a failure is NaN and a warning."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import partialmin as pm
import partialmin.integrations.numba
from support import run_python

pytestmark = pytest.mark.slow

# Loops run in another process, since one that has used OpenMP cannot fork safely.
PROGRAM = """
    import warnings
    import numba, numpy as np, partialmin as pm, partialmin.integrations.numba
    from numpy.testing import assert_array_equal

    @numba.njit
    def through_a_helper(A, b):
        return pm.nnls(A, b).rnorm

    @numba.njit(parallel=True)
    def solve_all(A, B, groups, stream):
        x, rnorms, out = np.zeros(B.shape), np.zeros(len(B)), np.full(B.shape, 7.0)
        for i in numba.prange(len(B)):
            x[i] = pm.nnls(A, B[i]).x
            rnorms[i] = through_a_helper(A, B[i])
            pm.demean(A[0], groups, weights=B[i], out=out[i])
            if i == 0:
                stream.add(B[i], 0.0, 0)
        return x, rnorms, out

    A, B, stream = np.eye(2), np.ones((8, 2)), pm.StreamingGroupedNNLS(2)
    B[::2] = np.inf  # Some for the calling thread, and some for the other.
    good = np.tile([np.nan, 1], 4)[:, None]
    for action in ("always", "error"):
        with warnings.catch_warnings(record=True) as seen:
            warnings.simplefilter(action, RuntimeWarning)
            x, rnorms, out = solve_all(A, B, pm.Groups([0, 0]), stream)
        assert_array_equal(x, good * [1, 1])
        assert_array_equal(rnorms, 0 * good[:, 0])
        assert_array_equal(out, good * [0.5, -0.5])
        messages = [str(w.message) for w in seen if w.category is RuntimeWarning]
        assert len(messages) == 13, messages
        assert any("z and p must lie within" in message for message in messages)

    try:
        through_a_helper(A, B[0])
    except ValueError:
        print("raised after the loop")
"""


@pytest.mark.parametrize("layer", ["default", "workqueue"])
def test_a_failure_in_a_parallel_loop_spoils_its_own_results_and_names_its_cause(layer):
    process = run_python(PROGRAM, NUMBA_THREADING_LAYER=layer, NUMBA_NUM_THREADS="2")

    assert process.stdout == "raised after the loop\n"


def test_a_prange_that_is_not_parallel_raises_and_leaves_out_as_it_was():
    @numba.njit(nogil=True)
    def solve_all(solver, B, out):
        for i in numba.prange(len(B)):
            solver.solve(B[i], out=out[i])

    out = np.full((1, 2), 7.0)
    with pytest.raises(ValueError, match="finite"):
        solve_all(pm.NNLS(np.eye(2)), np.full((1, 2), np.nan), out)
    assert_array_equal(out, 7)
