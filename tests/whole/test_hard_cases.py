"""Small inputs that break textbook code, with answers from exact or 400-digit arithmetic.

Numbers that are not finite are stored as strings, and must be matched exactly.
"""

import json
import math
from pathlib import Path

import numpy as np
import pytest

import partialmin as pm


def cases(name):
    loaded = json.loads((Path(__file__).parents[1] / "cases" / f"{name}.json").read_text())
    return pytest.mark.parametrize("case", loaded, ids=lambda case: case["name"])


def numbers(values, dtype="float64"):
    return np.array(values, dtype=object).astype(dtype)


def assert_within(got, expected, atol, rtol):
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(got[~finite], expected[~finite])
    allowed = np.broadcast_to(atol + rtol * np.abs(expected), expected.shape)
    assert np.all(np.abs(got[finite] - expected[finite]) <= allowed[finite])


def outcome(case, call):
    """What the call returns, or None once it has raised the error that the case expects."""
    if "expected_error" not in case:
        return call()
    assert case["expected_error"] == "ValueError"
    with pytest.raises(ValueError, match=r"must|missing|covers"):
        call()
    return None


@cases("nnls")
def test_nnls(backend, case):
    A, b = numbers(case["A"]).reshape(case["shape"]), numbers(case["b"])
    lower, upper = numbers(case.get("lower", 0)), numbers(case.get("upper", "inf"))
    result = outcome(case, lambda: pm.nnls(A, b, lower=lower, upper=upper))
    if result is None:
        return
    x, scale, tolerance = result.x, math.hypot(*b), case["tolerance"]
    assert result.converged
    assert np.all(np.isfinite(x) & (lower <= x) & (x <= upper))
    for rnorm in (result.rnorm, math.hypot(*(A @ x - b))):
        assert abs(rnorm - case["expected_rnorm"]) <= tolerance["rnorm"] * scale
    for column, got, expected in zip(A.T, x, case.get("expected_x", []), strict=False):
        assert math.hypot(*column) * abs(got - expected) <= tolerance["x"] * scale


@cases("groups")
@pytest.mark.parametrize("order", "CF")
def test_demean(backend, case, order):
    Z = np.asarray(numbers(case["Z"], case["dtype"]).reshape(case["shape"]), order=order)
    weights = numbers(case["weights"]) if "weights" in case else None
    groups = case["groups"][0] if len(case["groups"]) == 1 else np.transpose(case["groups"])
    got = outcome(case, lambda: pm.demean(Z, groups, weights=weights))
    if got is not None:
        expected = numbers(case["expected"]).reshape(case["shape"])
        assert_within(got, expected, numbers(case["tolerance"]["atol"]), case["tolerance"]["rtol"])


@cases("segments")
@pytest.mark.parametrize("shuffled", [False, True])
def test_segments(backend, case, shuffled):
    values = numbers(case["values"], case["dtype"])
    order = np.random.default_rng(0).permutation(len(values)) if shuffled else slice(None)

    def evaluate():
        groups = pm.Groups.from_offsets(case["offsets"])
        if shuffled and groups.n_rows == len(values):
            groups = pm.Groups.from_codes(groups.codes[order], groups.n_groups)
        x = values[order]
        return pm.segment_logsumexp(x, groups), pm.segment_softmax(x, groups)

    if results := outcome(case, evaluate):
        rtol = case["tolerance"]["rtol"]
        logsumexp, softmax = numbers(case["expected_logsumexp"]), numbers(case["expected_softmax"])
        assert_within(results[0], logsumexp, case["tolerance"]["atol_logsumexp"], rtol)
        assert_within(results[1], softmax[order], case["tolerance"]["atol_softmax"], rtol)
