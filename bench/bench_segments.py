"""Segment operations on several heads, against NumPy, PyTorch and JAX."""

import jax
import numpy as np
import pytest
import torch

import partialmin as pm
from partialmin._lists._segment_gradients import softmax_backward

EDGES, NODES = 1_000_000, 100_000


def sample(heads, order):
    """Values and the node of each edge. Every node has an edge, which reduceat needs."""
    rng = np.random.default_rng(0)
    nodes = np.sort(np.r_[np.arange(NODES), rng.integers(NODES, size=EDGES - NODES)])
    x = rng.standard_normal((EDGES, heads) if heads > 1 else EDGES, np.float32)
    return x, nodes if order == "sorted" else rng.permutation(nodes)


def as_index(nodes, like):
    return nodes.view(-1, *[1] * (like.ndim - 1)).expand_as(like)


def numpy_peer(name, x, nodes, order):
    ufunc, start = (np.maximum, -np.inf) if name == "max" else (np.add, 0)
    sizes = np.bincount(nodes)
    starts, divisors = np.cumsum(sizes) - sizes, sizes.astype(x.dtype)

    def reduce():
        if order == "sorted":
            result = ufunc.reduceat(x, starts)
        else:
            result = np.full((NODES, *x.shape[1:]), start, x.dtype)
            ufunc.at(result, nodes, x)
        return (result.T / divisors).T if name == "mean" else result

    return reduce


def torch_peers(name, x, nodes):
    x, nodes = torch.from_numpy(x), torch.from_numpy(nodes)
    shape, index = (NODES, *x.shape[1:]), as_index(nodes, x)
    divisors = torch.bincount(nodes).float().view(-1, *[1] * (x.ndim - 1))

    def finished(result):
        return (result.div_(divisors) if name == "mean" else result).numpy()

    def scatter():
        start, how = (-np.inf, "amax") if name == "max" else (0.0, "sum")
        return finished(torch.full(shape, start).scatter_reduce_(0, index, x, how))

    def index_add():
        return finished(torch.zeros(shape).index_add_(0, nodes, x))

    return {"scatter_reduce": scatter} | ({} if name == "max" else {"index_add": index_add})


def jax_peer(name, x, nodes, order):
    reduce = jax.ops.segment_max if name == "max" else jax.ops.segment_sum

    @jax.jit
    def evaluate(x, nodes, sizes):
        result = reduce(x, nodes, NODES, indices_are_sorted=order == "sorted")
        return (result.T / sizes).T if name == "mean" else result

    arguments = jax.device_put((x, nodes.astype(np.int32), np.bincount(nodes).astype(x.dtype)))
    return lambda: evaluate(*arguments).block_until_ready()


@pytest.mark.parametrize("order", ["sorted", "shuffled"])
@pytest.mark.parametrize("heads", [1, 8])
@pytest.mark.parametrize("name", ["sum", "mean", "max"])
def test_reductions(race, name, heads, order):
    x, nodes = sample(heads, order)
    groups, function = pm.Groups.from_codes(nodes, NODES), getattr(pm, f"segment_{name}")
    peers = {"NumPy": numpy_peer(name, x, nodes, order), "JAX": jax_peer(name, x, nodes, order)}
    race(
        f"segment_{name}, 1e6 x {heads} {order}",
        lambda: function(x, groups),
        peers | torch_peers(name, x, nodes),
        tolerance=1e-5,
    )


def test_softmax_and_its_backward_pass(race):
    """The kernels' share of graph attention, from raw indices."""
    x, nodes = sample(8, "shuffled")
    upstream = x[::-1].copy()

    def ours():
        groups = pm.Groups.from_codes(nodes, NODES)
        probabilities = pm.segment_softmax(x, groups)
        return probabilities, softmax_backward(probabilities, upstream, groups)

    def scatter_ops():
        scores, ids = torch.from_numpy(x).requires_grad_(), torch.from_numpy(nodes)
        peaks = torch.full((NODES, 8), -np.inf)
        peaks.scatter_reduce_(0, as_index(ids, scores), scores.detach(), "amax")
        terms = (scores - peaks.index_select(0, ids)).exp()
        sums = torch.zeros(NODES, 8).scatter_add_(0, as_index(ids, scores), terms)
        probabilities = terms / sums.index_select(0, ids)
        probabilities.backward(torch.from_numpy(upstream))
        return probabilities.detach().numpy(), scores.grad.numpy()

    name = "segment_softmax and backward, 1e6 x 8 shuffled"
    race(name, ours, {"PyTorch scatter ops": scatter_ops}, tolerance=1e-5, threaded=True)
