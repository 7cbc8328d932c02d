"""Constraints and penalties inside @njit."""

import numba
import numpy as np
import pytest
from numba.core.errors import TypingError
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import LinearConstraint

import partialmin as pm
import partialmin.integrations.numba
from streams import sample_rows

pytestmark = pytest.mark.slow  # They compile.

Z, P, LABELS = sample_rows(30)
ROWS = np.array([[1, -1, 0], [0, 1, 1]])
CAPS = LinearConstraint(ROWS, [0.25, -9], [0.25, 0.125])


@numba.njit
def solve(A, b, constraints):
    return pm.nnls(A, b, lower=None, constraints=constraints).x


def test_every_solver_takes_every_option():
    def function(A, b, groups, rows, strengths, penalty):
        limits = (rows, np.array([0.25, -9]), 0.5)
        single = pm.nnls(A, b, constraints=limits, l1=2, l2=strengths, penalty=penalty)
        gram = pm.nnls_gram(A.T @ A, b @ A, constraints=limits, l1=strengths, penalty=penalty)
        fit = pm.grouped_nnls(
            A, b, groups, total=1, constraints=limits, l1=strengths, l2=2, penalty=penalty
        )
        return single.x, single.rnorm, gram.x, gram.objective, fit.coef, fit.intercepts, fit.rss

    arguments = Z, P, pm.Groups(LABELS), ROWS, np.array([1.0, 0, 3]), np.diff(np.eye(3), axis=0)
    for got, wanted in zip(numba.njit(function)(*arguments), function(*arguments), strict=True):
        assert_allclose(got, wanted, atol=1e-12)


def test_a_linear_constraint_may_be_an_argument_a_global_or_made_in_place():
    @numba.njit
    def others(A, b, given):
        made = LinearConstraint(given.A, given.lb, ub=given.ub)
        return solve(A, b, CAPS), solve(A, b, made), given

    *answers, returned = others(Z, P, CAPS)

    for x in (solve(Z, P, CAPS), *answers):
        assert_allclose(x, pm.nnls(Z, P, lower=None, constraints=CAPS).x, atol=1e-13)
    assert_array_equal(returned.A, ROWS)


def test_failures_name_their_cause():
    conflict = LinearConstraint([[1, 0, 0], [0, 1, 0], [2, 0, 0]], [1, 0, -1], [2, 1, 0])

    with pytest.raises(pm.ConvergenceWarning, match=r"constraints conflict: 0, 2$"):
        solve(Z, P, conflict)
    with pytest.raises(ValueError, match="one column per variable"):
        solve(Z, P, LinearConstraint(np.eye(2)))
    with pytest.raises(ValueError, match=r"constraints\.lb"):
        solve(Z, P, LinearConstraint(ROWS, np.nan))
    with pytest.raises(TypingError, match="stack their rows"):
        solve(Z, P, (CAPS, CAPS))
