"""Least squares with hundreds or thousands of columns."""

import numpy as np
import pytest
import scipy.optimize

import partialmin as pm


def sample(rows, columns, kind="normal"):
    rng = np.random.default_rng(0)
    A, noise = rng.normal(size=(rows, columns)), rng.normal(size=rows)
    t = np.linspace(0, 1, rows)[:, None]
    if kind == "normal":
        return A, noise
    if kind == "chained":
        for j in range(1, columns):
            A[:, j] = 0.99 * A[:, j - 1] + 0.14 * A[:, j]
        return A, A @ np.maximum(rng.normal(size=columns), 0) + noise
    if kind == "blur":
        A = np.exp(-0.5 * ((t * columns - np.arange(columns)) / 3) ** 2)
        return A, A @ np.maximum(rng.normal(size=columns) - 1, 0) + 0.01 * noise
    A = np.exp(-(t + 1 / rows) / np.geomspace(0.03, 6, columns))
    return A, A @ rng.dirichlet(np.full(columns, 2 / columns)) + 0.003 * noise


def with_scipy(A, b):
    return scipy.optimize.nnls(A, b, maxiter=10**5)[0]


@pytest.mark.parametrize(
    ("variant", "rows", "columns", "kind"),
    [
        ("", 2048, 1024, "normal"),
        ("128 columns", 256, 128, "normal"),
        ("256 columns", 512, 256, "normal"),
        ("512 columns", 1024, 512, "normal"),
        ("correlation 0.99", 1024, 512, "chained"),
        ("blur", 1024, 512, "blur"),
        ("decays", 1024, 512, "decays"),
        ("300 x 1,200", 300, 1200, "normal"),
        ("10 x 5,000", 10, 5000, "normal"),
    ],
)
def test_wide(race, variant, rows, columns, kind):
    A, b = sample(rows, columns, kind)
    # x need not be unique, so the fits are compared, on a few rows that cost little.
    race(
        f"nnls-wide {variant}",
        lambda: A[:10] @ pm.nnls(A, b).x,
        {"SciPy": lambda: A[:10] @ with_scipy(A, b)},
        target=None if variant else 10,
        tolerance=1e-7,
    )


@pytest.mark.parametrize("variant", ["Fortran", "float32", "weights"])
def test_neighbours(race, variant):
    A, b = sample(1024, 512)
    A = {"Fortran": np.asfortranarray(A), "float32": A.astype("f4")}.get(variant, A)
    weights = np.linspace(0.5, 2, len(b)) if variant == "weights" else None

    def peer():
        if weights is None:
            return with_scipy(A, b)
        return with_scipy(np.sqrt(weights)[:, None] * A, np.sqrt(weights) * b)

    name = f"nnls-wide 512 columns, {variant}"
    race(name, lambda: pm.nnls(A, b, weights=weights).x, {"SciPy": peer})


def test_gram(race):
    A, b = sample(2048, 1024)
    H, c = A.T @ A, b @ A
    peers = {"our coordinate descent": lambda: pm.optimize.coordinate_descent(H, c).x}
    race("nnls_gram 1,024 variables", lambda: pm.nnls_gram(H, c).x, peers, target=1, tolerance=1e-6)


def test_prepared(race):
    A, b = sample(1024, 512)
    targets = b + np.cumsum(0.05 * np.random.default_rng(1).normal(size=(4, len(b))), axis=0)
    targets, solver = [*targets, *targets[2:0:-1]], pm.NNLS(A)
    race(
        "nnls-prepared 512 columns",
        lambda: [solver.solve(b).x for b in targets],
        {"our nnls": lambda: [pm.nnls(A, b).x for b in targets]},
        per_call=len(targets),
    )


@pytest.mark.parametrize("kind", ["normal", "decays"])
def test_few_rows(race, kind):
    (A, b), l2 = sample(10, 5000, kind), 1e-2

    def dual(y):
        x = np.maximum(y @ A, 0) / l2
        return (y @ y + l2 * x @ x) / 2 - b @ y, y + A @ x - b

    def hessian(y):
        free = A[:, y @ A > 0]
        return np.eye(len(b)) + free @ free.T / l2

    def peer():
        settings = {"jac": True, "hess": hessian, "method": "trust-exact", "tol": 1e-9}
        return np.maximum(scipy.optimize.minimize(dual, 0 * b, **settings).x @ A, 0) / l2

    name = f"10 x 5,000 with l2, {kind}"
    race(name, lambda: pm.nnls(A, b, l2=l2).x, {"SciPy on the dual": peer}, tolerance=1e-6)
