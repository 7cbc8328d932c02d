"""Timing contenders in turns, so that a noisy machine treats them all alike."""

import statistics
import time
import timeit
from typing import NamedTuple

import numpy as np

ROUNDS = 15
SECONDS_PER_TURN = 0.02


class Outcome(NamedTuple):
    workload: str
    ours: float
    peers: dict[str, float]
    target: float | None
    two_thread_gain: float | None


def as_arrays(answer):
    return [np.array(part, float) for part in (answer if isinstance(answer, tuple) else [answer])]


def check_agreement(ours, peers, tolerance):
    expected = as_arrays(ours())
    for name, peer in peers.items():
        for got, wanted in zip(as_arrays(peer()), expected, strict=True):
            allowed = tolerance * np.abs(wanted).max()
            np.testing.assert_allclose(got, wanted, rtol=0, atol=allowed, err_msg=name)


def time_in_turns(contenders):
    """The median over the rounds of each contender's seconds per call."""
    repeats = {}
    for name, call in contenders.items():
        call()
        start = time.perf_counter()
        call()
        repeats[name] = max(1, round(SECONDS_PER_TURN / (time.perf_counter() - start)))
    samples = {name: [] for name in contenders}
    for _ in range(ROUNDS):
        for name, call in contenders.items():
            samples[name].append(timeit.timeit(call, number=repeats[name]) / repeats[name])
    return {name: statistics.median(times) for name, times in samples.items()}


def format_time(seconds):
    unit, size = ("s", 1) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("µs", 1e-6)
    return f"{seconds / size:.3g} {unit}"


def format_table(outcomes):
    rows = [["Workload", "Ours", "Fastest peer", "Ratio", "Target", "Two threads", "Other peers"]]
    for workload, ours, peers, target, gain in outcomes:
        fastest, *others = sorted(peers, key=peers.get)
        ratio = peers[fastest] / ours
        rows.append(
            [
                workload,
                format_time(ours),
                fastest,
                f"{ratio:.1f}x",
                "" if target is None else f"{target}x" + (" (missed)" if ratio < target else ""),
                "" if gain is None else f"{gain:.1f}x",
                ", ".join(f"{name} {peers[name] / ours:.1f}x" for name in others),
            ]
        )
    return as_markdown(rows)


def as_markdown(rows):
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)
