"""The JAX module against JAX's own segment operations: value and gradient, under `jit`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import partialmin.integrations.jax as pmj
from bench_lists import sample


def timed(loss, *arguments):
    run, arguments = jax.jit(jax.value_and_grad(loss)), jax.device_put(arguments)
    return lambda: jax.block_until_ready(run(*arguments))


def shifted(x, ids, **segments):
    return x - jax.lax.stop_gradient(jax.ops.segment_max(x, ids, **segments))[ids]


@pytest.mark.parametrize("variant", ["", "float64", "traced ids"])
def test_loss(race, variant):
    dtype = np.float64 if variant == "float64" else np.float32
    scores, labels, groups = sample(10**5, 2, 18, dtype)
    segments = {"num_segments": groups.n_groups, "indices_are_sorted": True}

    def ours(s, y, ids):
        lists = ids if variant == "traced ids" else groups
        return pmj.listwise_loss(s, y, lists, n_groups=groups.n_groups)

    def theirs(s, y, ids):
        gaps = shifted(s, ids, **segments)
        masses, totals = (jax.ops.segment_sum(v, ids, **segments) for v in (jnp.exp(gaps), y))
        return totals @ jnp.log(masses) - y @ gaps

    arguments = scores, labels, groups.codes
    race(
        f"jax-loss {variant}",
        timed(ours, *arguments),
        {"JAX": timed(theirs, *arguments)},
        target=None if variant else 4,
        tolerance=1000 * np.finfo(dtype).eps,
    )


def test_attention(race):
    rng, nodes = np.random.default_rng(0), 10**5
    scores, values = rng.standard_normal((2, 10**6, 8), np.float32)
    arguments = scores, values**2, rng.integers(nodes, size=10**6, dtype=np.int32)

    def ours(x, v, ids):
        return (v * pmj.segment_softmax(x, ids, n_groups=nodes)).sum()

    def theirs(x, v, ids):
        terms = jnp.exp(shifted(x, ids, num_segments=nodes))
        return (v * terms / jax.ops.segment_sum(terms, ids, nodes)[ids]).sum()

    peers = {"JAX": timed(theirs, *arguments)}
    race("jax-attention", timed(ours, *arguments), peers, tolerance=1e-3)
