"""The kernels' own exp and log are within 1.5 ULP everywhere."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from partialmin import _partialmin
from support import FLOATS

pytestmark = pytest.mark.skipif(
    np.finfo(np.longdouble).nmant < 60, reason="the exact values need extended precision"
)


def any_floats(rng, dtype, count):
    """Uniform over the bit patterns, so that every exponent is tried."""
    values = np.frombuffer(rng.bytes(count * np.dtype(dtype).itemsize), dtype)
    return values[np.isfinite(values)]


def worst_ulps(got, exact):
    return np.max(np.abs(got - exact) / np.spacing(np.abs(exact).astype(got.dtype)))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("function", ["exp", "exp_not_positive"])
def test_exp(isa, dtype, function):
    rng, limits = np.random.default_rng(0), np.finfo(dtype)
    highest = np.log(limits.max) - 1e-3 if function == "exp" else 0
    in_range = rng.uniform(np.log(limits.smallest_subnormal) - 2, highest, 300_000).astype(dtype)
    x = np.concatenate([in_range, any_floats(rng, dtype, 100_000)])
    x = x[x <= highest]

    assert worst_ulps(getattr(_partialmin, function)(x), np.exp(x.astype(np.longdouble))) <= 1.5


@pytest.mark.parametrize("dtype", FLOATS)
def test_log(isa, dtype):
    rng = np.random.default_rng(0)
    near_one = 1 + rng.uniform(-0.5, 1, 200_000) * 10 ** rng.uniform(-6, 0, 200_000)
    x = np.concatenate([near_one.astype(dtype), np.abs(any_floats(rng, dtype, 200_000))])

    assert worst_ulps(_partialmin.log(x), np.log(x.astype(np.longdouble))) <= 1.5


@pytest.mark.parametrize("dtype", FLOATS)
def test_special_values_are_those_of_the_c_library(isa, dtype):
    def apply(function, *values):
        return function(np.array(values, dtype))

    inf, nan = np.inf, np.nan
    assert_array_equal(apply(_partialmin.exp, 0, -inf, inf, nan, 1e4), [1, 0, inf, nan, inf])
    assert_array_equal(apply(_partialmin.exp_not_positive, 0, -inf, nan, -1e30), [1, 0, nan, 0])
    assert_array_equal(apply(_partialmin.log, 1, 0, inf, nan, -1), [0, -inf, inf, nan, nan])
