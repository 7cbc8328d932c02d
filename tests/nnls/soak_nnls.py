"""A million degenerate, rank-deficient, badly scaled, bounded and warm-started problems."""

import numpy as np
import pytest

import partialmin as pm
from partialmin import _partialmin
from support import hard_problem, kkt_violation


@pytest.mark.parametrize("seed", range(100))
def test_ten_thousand_problems_meet_an_independent_kkt_check(seed):
    isas, faults = _partialmin.available_isas(), []
    _partialmin.select_isa(isas[seed % len(isas)])
    for number in range(10_000):
        rng = np.random.default_rng([seed, number])
        A, b, options = hard_problem(rng, 40 if number % 20 == 0 else 12, number % 10 == 5)
        start = (
            rng.normal(size=A.shape[1]) * 10.0 ** rng.integers(-3, 6) if number % 3 == 0 else None
        )
        result = pm.nnls(A, b, x0=start, **options)
        if not (result.converged and kkt_violation(A, b, result.x, **options) < 1e-12):
            faults.append(number)
    _partialmin.select_isa(isas[-1])

    assert faults == []
