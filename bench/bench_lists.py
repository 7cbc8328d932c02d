import jax
import numba
import numpy as np
import pytest
import torch

import partialmin as pm

jax.config.update("jax_enable_x64", True)


def sample(n_lists, shortest, longest, dtype=np.float32):
    """Scores, labels with one positive per list, and the lists."""
    rng = np.random.default_rng(0)
    sizes = rng.integers(shortest, longest + 1, size=n_lists)
    labels = np.zeros(sizes.sum(), dtype)
    labels[np.cumsum(sizes) - 1 - rng.integers(sizes)] = 1
    return rng.normal(size=len(labels)).astype(dtype), labels, pm.Groups.from_sizes(sizes)


def graded(labels):
    """Three items in five are positives, with labels of 1 to 3."""
    return np.random.default_rng(1).choice([0, 0, 1, 2, 3], len(labels)).astype(labels.dtype)


@numba.njit(fastmath=True)
def numba_listwise(scores, labels, exposure, offsets, grad):
    loss = 0.0
    for g in range(len(offsets) - 1):
        rows = slice(offsets[g], offsets[g + 1])
        s, y, terms = scores[rows], labels[rows], grad[rows]
        peak = s[0]
        for j in range(1, len(s)):
            peak = max(peak, s[j])
        mass = total = reward = s.dtype.type(0)
        for j in range(len(s)):
            terms[j] = np.exp(s[j] - peak)
            if exposure is not None:
                terms[j] *= exposure[offsets[g] + j]
            mass += terms[j]
            total += y[j]
            reward += y[j] * s[j]
        loss += total * (peak + np.log(mass)) - reward
        for j in range(len(s)):
            terms[j] = terms[j] * (total / mass) - y[j]
    return loss, grad


def numpy_listwise(scores, labels, exposure, starts, sizes):
    peaks = np.maximum.reduceat(scores, starts)
    terms = scores - np.repeat(peaks, sizes)
    np.exp(terms, out=terms)
    if exposure is not None:
        terms *= exposure
    masses, totals = np.add.reduceat(terms, starts), np.add.reduceat(labels, starts)
    terms *= np.repeat(totals / masses, sizes)
    terms -= labels
    return totals @ (peaks + np.log(masses)) - labels @ scores, terms


def jax_peer(scores, labels, exposure, groups):
    segments = {"num_segments": groups.n_groups, "indices_are_sorted": True}

    @jax.jit
    def evaluate(s, y, e, codes):
        peaks = jax.ops.segment_max(s, codes, **segments)
        terms = jax.numpy.exp(s - peaks[codes]) * (1 if e is None else e)
        masses, totals = (jax.ops.segment_sum(values, codes, **segments) for values in (terms, y))
        loss = totals @ (peaks + jax.numpy.log(masses)) - y @ s
        return loss, terms * (totals / masses)[codes] - y

    arguments = jax.device_put((scores, labels, exposure, groups.codes))
    return lambda: jax.block_until_ready(evaluate(*arguments))


def torch_peer(scores, labels, exposure, groups):
    s, y, codes = map(torch.from_numpy, (scores, labels, groups.codes.astype(np.int64)))
    zeros = torch.zeros(groups.n_groups, dtype=s.dtype)

    def evaluate():
        peaks = zeros.scatter_reduce(0, codes, s, "amax", include_self=False)
        terms = (s - peaks.index_select(0, codes)).exp_()
        if exposure is not None:
            terms *= torch.from_numpy(exposure)
        masses, totals = zeros.scatter_add(0, codes, terms), zeros.scatter_add(0, codes, y)
        grad = terms.mul_((totals / masses).index_select(0, codes)).sub_(y)
        return (totals @ (peaks + masses.log()) - y @ s).numpy(), grad.numpy()

    return evaluate


@pytest.mark.parametrize("variant", ["", "float64", "exposure", "graded"])
@pytest.mark.parametrize(
    ("name", "n_lists", "lengths", "target"),
    [
        ("listwise-short", 10**5, (2, 18), 5.5),
        ("listwise-long", 10**4, (20, 180), 4.5),
        ("listwise-tiny", 32, (2, 18), 3),
        ("listwise-prepared", 10**5, (2, 18), 6.5),
    ],
)
def test_listwise(race, name, n_lists, lengths, target, variant):
    dtype = np.float64 if variant == "float64" else np.float32
    scores, labels, groups = sample(n_lists, *lengths, dtype)
    if variant == "graded":
        labels = graded(labels)
    exposure = np.linspace(0.1, 1, len(scores), dtype=dtype) if variant == "exposure" else None
    offsets, grad = np.append(0, np.cumsum(groups.sizes)), np.empty_like(scores)
    starts, sizes = offsets[:-1], groups.sizes
    peers = {
        "NumPy": lambda: numpy_listwise(scores, labels, exposure, starts, sizes),
        "Numba": lambda: numba_listwise(scores, labels, exposure, offsets, grad),
        "JAX": jax_peer(scores, labels, exposure, groups),
        "PyTorch": torch_peer(scores, labels, exposure, groups),
    }
    prepared = pm.ListwiseLoss(labels, groups, exposure=exposure)
    race(
        f"{name} {variant}",
        (lambda: prepared(scores, out=grad))
        if name == "listwise-prepared"
        else lambda: pm.listwise_loss(scores, labels, groups, exposure=exposure, out=grad),
        peers,
        target=None if variant else target,
        tolerance=1000 * np.finfo(dtype).eps,
        threaded=n_lists > 32,
    )


@pytest.mark.parametrize("variant", ["", "int32", "far apart"])
def test_sorted_ids(race, variant):
    scores, labels, groups = sample(10**5, 2, 18)
    ids = groups.codes.astype(np.int32 if variant == "int32" else np.int64)
    ids, grad = ids * (10**9 if variant == "far apart" else 1), np.empty_like(scores)
    race(
        f"sorted-ids {variant}",
        lambda: pm.listwise_loss(scores, labels, ids, out=grad),
        {"prepared groups": lambda: pm.listwise_loss(scores, labels, groups, out=grad)},
        target=None if variant else 0.77,
        threaded=True,
    )


def test_tiny_exposure(race):
    scores, labels, groups = sample(10**5, 2, 18)
    usual, grad = np.linspace(0.1, 1, len(scores), dtype=np.float32), np.empty_like(scores)
    tiny, row = usual.copy(), np.flatnonzero(labels == 0)[400_000]
    # An exposure of 1e-9 has as little effect on the answer, and is in the kernels' own range.
    tiny[row], usual[row] = 1e-16, 1e-9
    race(
        "tiny-exposure",
        lambda: pm.listwise_loss(scores, labels, groups, exposure=tiny, out=grad),
        {"without it": lambda: pm.listwise_loss(scores, labels, groups, exposure=usual, out=grad)},
        target=0.8,
        tolerance=1e-6,
    )


def numpy_metric(name, scores, labels, starts, sizes):
    """For one positive per list and no ties, where a rank is a count too."""
    above = np.add.reduceat(scores > np.repeat(scores[labels > 0], sizes), starts)
    return np.mean(1 / (np.log2(2 + above) if name == "ndcg" else 1 + above))


@pytest.mark.parametrize("name", ["ndcg", "mrr"])
def test_metrics(race, name):
    scores, labels, groups = sample(10**5, 2, 18)
    starts = np.cumsum(groups.sizes) - groups.sizes
    race(
        name,
        lambda: getattr(pm, name)(scores, labels, groups),
        {"NumPy": lambda: numpy_metric(name, scores, labels, starts, groups.sizes)},
        tolerance=1e-5,
        threaded=True,
    )


@numba.njit(fastmath=True)
def numba_flattened(scores, labels, ids, u, sizes, totals, grad, grad_u):
    loss, one = 0.0, u.dtype.type(1)
    grad_u[:] = 0
    for i in range(len(scores)):
        g = ids[i]
        slope, share = totals[g] * np.exp(u[g] + scores[i]), totals[g] / sizes[g]
        loss += slope - share * (u[g] + one) - labels[i] * scores[i]
        grad[i] = slope - labels[i]
        grad_u[g] += slope - share
    return loss, grad, grad_u


def numpy_flattened(scores, labels, ids, u, sizes, totals):
    own_u, shares = u.take(ids), (totals / sizes).take(ids)
    slopes = own_u + scores
    np.exp(slopes, out=slopes)
    slopes *= totals.take(ids)
    excess = slopes - shares
    loss = excess.sum() - shares @ own_u - labels @ scores
    return loss, np.subtract(slopes, labels, out=slopes), np.bincount(ids, excess, len(u))


@pytest.mark.parametrize("variant", ["", "in list order", "float64"])
def test_flattened(race, variant):
    dtype = np.float64 if variant == "float64" else np.float32
    scores, labels, groups = sample(10**5, 2, 18, dtype)
    rng = np.random.default_rng(1)
    order = slice(None) if variant == "in list order" else rng.permutation(len(scores))
    ids, sizes = groups.codes[order].astype(np.int64), groups.sizes.astype(dtype)
    items = scores[order], labels[order], ids, -np.log(sizes)
    totals, out = np.bincount(groups.codes, labels).astype(dtype), (scores.copy(), sizes.copy())
    peers = {
        "NumPy": lambda: numpy_flattened(*items, sizes, totals),
        "Numba": lambda: numba_flattened(*items, sizes, totals, *out),
    }
    race(
        f"flattened {variant}",
        lambda: pm.flattened_loss(*items, sizes=sizes, totals=totals, out=out),
        peers,
        target=None if variant else 2.7,
        tolerance=max(1000 * np.finfo(dtype).eps, 1e-10),  # Numba adds 1e6 terms one by one.
        threaded=True,
    )
