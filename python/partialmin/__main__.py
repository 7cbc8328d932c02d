"""``python -m partialmin``: check and time the compiled kernels beside the NumPy reference."""

import argparse
import statistics
import timeit
from collections.abc import Callable
from typing import Literal

import numpy as np

import partialmin as pm

from ._base._types import Array

_ROUNDS = 5
_SECONDS_PER_TURN = 0.02


def _workloads() -> dict[str, Callable[[], Array]]:
    rng = np.random.default_rng(0)
    rows = 200_000
    Z, p, labels = rng.normal(size=(rows, 8)), rng.normal(size=rows), rng.integers(2000, size=rows)
    groups, out = pm.Groups(labels), np.empty_like(Z)
    A, b = Z[:100], p[:100]

    lists = pm.Groups.from_sizes(rng.integers(2, 19, size=rows // 10))
    scores = rng.normal(size=lists.n_rows).astype(np.float32)
    clicks = (rng.random(lists.n_rows) < 0.2).astype(np.float32)
    u = pm.optimal_u(scores, lists)
    return {
        "demean, 200,000 x 8": lambda: pm.demean(Z, groups, out=out),
        "grouped_nnls, 200,000 x 8": lambda: pm.grouped_nnls(Z, p, labels).coef,
        "nnls, 100 x 8": lambda: pm.nnls(A, b).x,
        "listwise_loss, 20,000 lists": lambda: pm.listwise_loss(scores, clicks, lists)[1],
        "flattened_loss, 20,000 lists": lambda: pm.flattened_loss(scores, clicks, lists, u)[1],
    }


def _compare(call: Callable[[], Array]) -> tuple[float, float, float]:
    """The seconds per call on each backend, and the relative difference of their answers."""
    backends: tuple[Literal["native", "numpy"], ...] = ("native", "numpy")
    answers, repeats = [], []
    for backend in backends:
        with pm.use_backend(backend):
            answers.append(call().copy())
            repeats.append(max(1, int(_SECONDS_PER_TURN / timeit.timeit(call, number=1))))
    samples: tuple[list[float], ...] = ([], [])
    for _ in range(_ROUNDS):
        for backend, number, sample in zip(backends, repeats, samples, strict=True):
            with pm.use_backend(backend):
                sample.append(timeit.timeit(call, number=number) / number)
    difference = np.abs(answers[0] - answers[1]).max() / np.abs(answers[1]).max()
    return statistics.median(samples[0]), statistics.median(samples[1]), difference


def _main() -> None:
    argparse.ArgumentParser(prog="python -m partialmin", description=__doc__).parse_args()
    runtime = pm.info()
    print(f"partialmin {runtime.version}, {runtime.backend} backend", end="")
    if runtime.backend != "native":
        print(": the compiled kernels are not in use, so there is nothing to compare.")
        return
    print(f", instruction set {runtime.isa}, {runtime.threads} thread(s)\n")
    print(f"{'':<30}{'compiled':>13}{'reference':>13}{'ratio':>9}{'difference':>12}")
    for name, call in _workloads().items():
        ours, plain, difference = _compare(call)
        times = f"{ours * 1e6:10.1f} µs{plain * 1e6:10.1f} µs"
        print(f"{name:<30}{times}{plain / ours:8.1f}x{difference:12.0e}")
    print("\nThe reference is plain NumPy. `make bench` in the source tree races faster peers.")


if __name__ == "__main__":
    _main()
