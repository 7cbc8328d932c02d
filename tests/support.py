"""Data and independent checks that several test files share."""

import os
import subprocess
import sys
import textwrap

import numpy as np
from hypothesis import strategies as st

import partialmin as pm

EPSILON = np.finfo(float).eps
FLOATS = [np.float64, np.float32]

# One below, at and above each vector width, in floats and in doubles.
WIDTHS = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33]

generators = st.integers(0, 2**32).map(np.random.default_rng)


def on_reference(function, *arguments, **options):
    with pm.use_backend("numpy"):
        return function(*arguments, **options)


def one_hot(labels):
    return (np.asarray(labels)[:, None] == np.unique(labels)).astype(float)


def dummies(table):
    return np.hstack([one_hot(labels) for labels in table.T])


def dense_residuals(G, Z, weights):
    roots = np.sqrt(weights)[:, None]
    return Z - G @ np.linalg.lstsq(G * roots, Z * roots, rcond=1e-11)[0]


def small_design(rng, least=1):
    """A table of factors, some nested, repeated or disconnected, and weights with some zeros."""
    n = rng.integers(least, least + 80)
    factors = [rng.integers(rng.integers(1, 20), size=n) for _ in range(rng.integers(1, 5))]
    if rng.random() < 0.3:
        factors.append(factors[0] // rng.integers(1, 4))
    table = np.transpose(factors) + 100 * rng.integers(rng.integers(1, 3), size=(n, 1))
    return table, rng.uniform(0.1, 3, n) * (rng.random(n) > rng.choice([0, 0.2]))


def run_python(code, **environment):
    """Run code in a new interpreter, which must succeed, and return the finished process."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("PARTIALMIN_") and name != "OMP_NUM_THREADS"
    }
    process = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env=inherited | environment,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert process.returncode == 0, process.stderr
    return process


def ragged_lists(rng, sizes, dtype=np.float64, shuffled=False):
    """Scores, graded labels, codes, exposures and list weights. Some lists have no positive."""
    codes = np.repeat(np.arange(len(sizes)), sizes)
    if shuffled:
        rng.shuffle(codes)
    scores = (2 * rng.normal(size=len(codes))).astype(dtype)
    labels = rng.choice([0, 0, 0, 1, 2.5], size=len(codes)).astype(dtype)
    exposure = rng.uniform(0.05, 1, size=len(codes)).astype(dtype)
    exposure[(labels == 0) & (rng.random(len(codes)) < 0.1)] = 0
    return scores, labels, codes, exposure, rng.uniform(0, 2, size=len(sizes)).astype(dtype)


def central_differences(function, x, step=1e-6):
    steps = step * np.eye(len(x))
    return np.array([(function(x + h) - function(x - h)) / (2 * step) for h in steps])


def kkt_violation(A, b, x, *, lower=0.0, upper=np.inf, total=None, weights=None, l2=0.0):
    """The steepest feasible slope at x, relative to its terms, in extended precision."""
    A, b, x = (np.asarray(array, np.longdouble) for array in (A, b, x))
    assert np.all((lower <= x) & (x <= upper))
    if weights is not None:
        roots = np.sqrt(np.asarray(weights, np.longdouble))
        A, b = roots[:, None] * A, roots * b
    gradient = A.T @ (A @ x - b) + l2 * x
    norms = np.sqrt((A * A).sum(axis=0) + l2)
    magnitude = np.sqrt(b @ b) + norms @ np.abs(x)
    can_rise, can_fall = x < upper, x > lower
    if total is None:
        slopes = np.maximum(np.where(can_rise, -gradient, 0), np.where(can_fall, gradient, 0))
    else:
        assert abs(x.sum() - total) <= 4 * len(x) * EPSILON * (np.abs(x).sum() + abs(total))
        # Each feasible direction is a sum of trades between two variables.
        slopes = np.where(can_rise[:, None] & can_fall, gradient - gradient[:, None], 0)
        norms = norms + norms[:, None]
    scales = norms * magnitude
    return float(np.max(slopes / np.where(scales > 0, scales, 1), initial=0))


def hard_problem(rng, most_columns=12, lopsided=False):
    """A, b and options for `nnls`: often degenerate, rank-deficient or badly scaled.

    A lopsided one always has bounds, a total, and columns in very different units.
    """
    k = rng.integers(1, most_columns + 1)
    m = rng.choice([rng.integers(1, k + 2), rng.integers(k, 4 * k + 8)])
    kind = rng.integers(6)
    A = rng.normal(size=(m, k))
    if kind == 1:
        A = rng.integers(-1, 3, size=(m, k)).astype(float)
    elif kind == 2:
        rank = rng.integers(1, k + 1)
        A = rng.normal(size=(m, rank)) @ rng.normal(size=(rank, k))
    elif kind == 3:
        A = A[:, rng.integers(k, size=k)] + rng.choice([0, 1e-12, 1e-8, 1e-4]) * A
    elif kind == 4:
        A = np.exp(-np.outer(np.linspace(0, 3, m), rng.uniform(0, 4, size=k)))
    planted = np.where(rng.random(k) < 0.5, 0, rng.integers(1, 4, size=k))
    b = A @ planted + rng.choice([0, 1e-9, 1, 10]) * rng.normal(size=m)

    units = 10.0 ** rng.integers(-8, 9, size=k) if rng.random() < 0.3 or lopsided else np.ones(k)
    options = {}
    if rng.random() < 0.5 or lopsided:
        lower = rng.choice([-np.inf, -1, 0, 0, 1], size=k)
        upper = np.maximum(lower, rng.choice([0, 1, 2, np.inf, np.inf], size=k))
        options = {"lower": lower / units, "upper": upper / units}
    if rng.random() < 0.3 or lopsided:
        inside = np.clip(planted / units, options.get("lower", 0), options.get("upper", np.inf))
        options["total"] = float(inside.sum())
    if rng.random() < 0.2:
        options["weights"] = rng.choice([0, 1e-6, 1, 1, 3], size=m)
    if rng.random() < 0.2:
        options["l2"] = float(rng.choice([1e-12, 1e-3, 5]))
    return A * units, b, options
