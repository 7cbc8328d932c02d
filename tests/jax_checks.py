"""What the tests of the JAX module share."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import partialmin as pm


@pytest.fixture(autouse=True, scope="module")
def quick_compilation():
    """Compiling is what takes the time here."""
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


@pytest.fixture(params=["native", "numpy"], ids=["kernels", "plain"])
def path(request):
    """In float64, on the kernels and on the plain JAX that other platforms run."""
    with pm.use_backend(request.param), jax.enable_x64(True):
        yield request.param


def differences(function, point, direction, step):
    """The first and second derivatives along a line, from five values."""
    far, near, here, next_, last = (
        function(*(x + at * step * v for x, v in zip(point, direction, strict=True)))
        for at in range(-2, 3)
    )
    first = (far - last + 8 * (next_ - near)) / (12 * step)
    return first, (16 * (near + next_) - far - last - 30 * here) / (12 * step**2)


def check_derivatives(function, expected, *point, step=1e-3):
    """The value, both modes and the second derivative, against differences of `expected`."""
    rng, value = np.random.default_rng(0), expected(*point)
    direction = tuple(rng.normal(size=np.shape(x)) for x in point)
    mix = rng.normal(size=np.shape(value))

    def slope(*at):
        total = jax.grad(lambda at: (mix * function(*at)).sum())(at)
        return sum((part * v).sum() for part, v in zip(total, direction, strict=True))

    def everything(*at):
        return *jax.jvp(function, at, direction), *jax.jvp(slope, at, direction)

    got = jax.jit(everything)(*point)

    first, second = differences(expected, point, direction, step)
    assert_allclose(got[0], value, rtol=1e-11, atol=1e-12)
    assert_allclose(got[1], first, rtol=1e-6, atol=1e-8)
    assert_allclose(got[2], np.sum(mix * first), rtol=1e-6, atol=1e-8)
    assert_allclose(got[3], np.sum(mix * second), rtol=1e-5, atol=1e-6)


def value_and_gradient(function, x, *others):
    """The gradient is that of a fixed mixture of the finite results."""

    def mixed(x, *others):
        value = function(x, *others)
        mix = np.cos(np.arange(value.size)).reshape(value.shape)
        return (mix * jax.numpy.where(jax.numpy.isinf(value), 0, value)).sum(), value

    gradient, value = jax.jit(jax.grad(mixed, has_aux=True))(x, *others)
    return np.asarray(value), np.asarray(gradient)
