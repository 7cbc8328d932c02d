"""Problems of Hock and Schittkowski (1981), and of Maros and Meszaros (1999) with their optima."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import LinearConstraint

import partialmin as pm

INF = np.inf
HS35 = ([[4, 2, 2], [2, 4, 0], [2, 0, 2]], [8, 6, 4], LinearConstraint([1, 1, 2], ub=3))
HS5X_ROWS = [[1, 3, 0, 0, 0], [0, 0, 1, 1, -2], [0, 1, 0, 0, -1]]


def hs5x(first, limit, **bounds):
    A = [[first, -1, 0, 0, 0], [0, 1, 1, 0, 0], [0, 0, 0, 1, 0], [0, 0, 0, 0, 1]]
    return A, [0, 2, 1, 1], LinearConstraint(HS5X_ROWS, [limit, 0, 0], [limit, 0, 0]), bounds


def genhs28():
    rows = sum((at + 1) * np.eye(8, 10, at) for at in range(3))
    A = np.eye(9, 10) + np.eye(9, 10, 1)
    return A, np.zeros(9), LinearConstraint(rows, 1, 1), {"lower": None}


def cvxqp(rows, size=100):
    def picked(step):
        return np.eye(size)[(step * np.arange(1, size + 1) - 1) % size]

    A = np.sqrt(np.arange(1, size + 1) / 2)[:, None] * (picked(1) + picked(2) + picked(3))
    equalities = LinearConstraint((picked(1) + 2 * picked(4) + 3 * picked(5))[:rows], 6, 6)
    return A, np.zeros(size), equalities, {"lower": 0.1, "upper": 10}


def hs268():
    A = [
        [-74, 80, 18, -11, -4], [14, -69, 21, 28, 0], [66, -72, -5, 7, 1],
        [-12, 66, -30, -23, 3], [3, 8, -7, -4, 1], [4, -12, 4, 4, 0],
    ]  # fmt: skip
    rows = [
        [-1, -1, -1, -1, -1], [10, 10, -3, 5, 4], [-8, 1, -2, -5, 3],
        [8, -1, 2, 5, -3], [-4, -2, 3, -5, 1],
    ]  # fmt: skip
    b, limits = [51, -61, -56, 69, 10, -12], [-5, 20, -40, 11, -30]
    return A, b, LinearConstraint(rows, limits), {"lower": None}


SUMS_OF_SQUARES = {
    "HS51": (lambda: hs5x(1, 4, lower=None), 0),
    "HS52": (lambda: hs5x(4, 0, lower=None), 5.3266476),
    "HS53": (lambda: hs5x(1, 0, lower=-10, upper=10), 4.0930233),
    "HS268": (hs268, 0),
    "GENHS28": (genhs28, 0.92717369),
    "CVXQP1_S": (lambda: cvxqp(50), 1.1590718e4),
    "CVXQP2_S": (lambda: cvxqp(25), 8.1209405e3),
    "CVXQP3_S": (lambda: cvxqp(75), 1.1943432e4),
}


def hs118():
    changes = LinearConstraint(np.eye(12, 15, 3) - np.eye(12, 15), -7, [6, 7, 6] * 4)
    demands = LinearConstraint(np.kron(np.eye(5), np.ones(3)), [60, 50, 70, 85, 100])
    bounds = {"lower": [8, 43, 3] + [0] * 12, "upper": [21, 57, 16] + [90, 120, 60] * 4}
    return np.diag([2e-4, 2e-4, 3e-4] * 5), [-2.3, -1.7, -2.2] * 5, [changes, demands], bounds


def hs76():
    H = [[2, 0, -1, 0], [0, 1, 0, 0], [-1, 0, 2, 1], [0, 0, 1, 1]]
    rows = [[1, 2, 1, 1], [3, 1, 2, -1], [0, 1, 4, 0]]
    return H, [1, 3, -1, 1], LinearConstraint(rows, [-INF, -INF, 1.5], [5, 4, INF]), {}


def ksip():
    t, costs = np.linspace(0, 1, 1001), 1 / np.arange(1, 21)
    above = LinearConstraint(np.vander(t, 20, increasing=True), np.sin(t))
    return np.diag(costs), -costs, above, {"lower": None}


def hs21():
    bounds = {"lower": [2, -50], "upper": 50}
    return np.diag([0.02, 2]), [0, 0], LinearConstraint([10, -1], 10), bounds


# Each optimum is less the constant of its objective.
QUADRATICS = {
    "HS21": (hs21, -99.96 + 100),
    "HS35": (lambda: (*HS35, {}), 1 / 9 - 9),
    "HS35MOD": (lambda: (*HS35, {"lower": [0, 0.5, 0], "upper": [INF, 0.5, INF]}), 0.25 - 9),
    "HS76": (hs76, -4.6818182),
    "HS118": (hs118, 664.82045),
    "KSIP": (ksip, 0.57579794),
}


@pytest.mark.parametrize("name", SUMS_OF_SQUARES)
def test_a_sum_of_squares_reaches_its_published_optimum(backend, name):
    problem, optimum = SUMS_OF_SQUARES[name]
    A, b, constraints, bounds = problem()
    A, b = np.array(A, float), np.array(b, float)
    result = pm.nnls(A, b, constraints=constraints, **bounds)
    by_gram = pm.nnls_gram(A.T @ A, b @ A, constraints=constraints, **bounds)
    assert result.rnorm**2 == pytest.approx(optimum, rel=1e-7, abs=1e-20)
    assert 2 * by_gram.objective + b @ b == pytest.approx(optimum, rel=1e-7, abs=1e-10)
    assert max(result.kkt, by_gram.kkt) < 1e-12


@pytest.mark.parametrize("name", QUADRATICS)
def test_a_quadratic_reaches_its_published_optimum(backend, name):
    problem, optimum = QUADRATICS[name]
    H, c, constraints, bounds = problem()
    result = pm.nnls_gram(H, c, constraints=constraints, **bounds)
    assert result.objective == pytest.approx(optimum, rel=1e-7)
    assert result.kkt < 1e-12


def test_the_linear_program_on_which_beale_made_the_simplex_method_cycle(backend):
    rows = LinearConstraint(
        [[0.25, -60, -0.04, 9], [0.5, -90, -0.02, 3], [0, 0, 1, 0]], ub=[0, 0, 1]
    )
    result = pm.nnls_gram(np.zeros((4, 4)), [0.75, -150, 0.02, -6], constraints=rows)
    assert_allclose(result.x, [0.04, 0, 1, 0], atol=1e-15)
    assert result.objective == pytest.approx(-0.05)
