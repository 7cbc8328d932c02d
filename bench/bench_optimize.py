"""Coordinate descent."""

import warnings

import numpy as np
import pytest

import partialmin as pm
from racing import format_time, time_in_turns


@pytest.mark.parametrize("k", [32, 256, 1024])
@pytest.mark.parametrize("correlation", [0, 0.9])
def test_coordinate_descent(note, k, correlation):
    rng = np.random.default_rng(0)
    A = rng.normal(size=(4 * k, k)) * (1 - correlation) ** 0.5
    A += rng.normal(size=(4 * k, 1)) * correlation**0.5
    H, c = A.T @ A, (A @ rng.normal(1 / k**0.5, size=k) + rng.normal(size=4 * k)) @ A

    def descend(rule, check):
        return lambda: pm.optimize.coordinate_descent(H, c, rule=rule, check_convex=check).x

    calls = [descend("cyclic", True), descend("cyclic", False), descend("greedy", False)]
    calls.insert(0, lambda: pm.nnls_gram(H, c).x)
    with warnings.catch_warnings(action="ignore"):
        errors = [np.abs(call() - calls[0]()).max() for call in calls]
        times = time_in_turns(dict(enumerate(calls))).values()
    note(
        f"{k} variables, correlation {correlation}: nnls_gram, cyclic, unchecked, greedy unchecked",
        ", ".join(
            format_time(time) + " (not converged)" * bool(error > 1e-6)
            for time, error in zip(times, errors, strict=True)
        ),
    )
