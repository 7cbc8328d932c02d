"""Timing contenders in turns, so that a noisy machine treats them all alike."""

import contextlib
import statistics
import time
import timeit
from typing import NamedTuple

import numpy as np

from partialmin import _partialmin

ROUNDS = 15
SECONDS_PER_TURN = 0.02
SECONDS_PER_RACE = 6


class Outcome(NamedTuple):
    workload: str
    ours: float
    peers: dict[str, float]
    target: float | None
    two_thread_gain: float | None
    ours_on_avx2: float | None

    @property
    def speedups(self):
        """Each peer's time over ours, the fastest peer first."""
        return {
            name: self.peers[name] / self.ours for name in sorted(self.peers, key=self.peers.get)
        }

    @property
    def ratio(self):
        return min(self.peers.values()) / self.ours


def as_arrays(answer):
    return [np.array(part, float) for part in (answer if isinstance(answer, tuple) else [answer])]


def check_agreement(ours, peers, tolerance):
    expected = as_arrays(ours())
    for name, peer in peers.items():
        for got, wanted in zip(as_arrays(peer()), expected, strict=True):
            allowed = tolerance * np.abs(wanted).max()
            np.testing.assert_allclose(got, wanted, rtol=0, atol=allowed, err_msg=name)


def time_in_turns(contenders, rounds=ROUNDS, setting=lambda name: contextlib.nullcontext()):
    """The median over the rounds of each contender's seconds per call, within its `setting`."""
    repeats, round_time = {}, 0
    for name, call in contenders.items():
        call()
        start = time.perf_counter()
        call()
        round_time += (seconds := time.perf_counter() - start)
        repeats[name] = max(1, round(SECONDS_PER_TURN / seconds))
    samples = {name: [] for name in contenders}
    # Slow contenders get fewer rounds, so that a race takes about as long as any other.
    for _ in range(min(rounds, max(3, int(SECONDS_PER_RACE / round_time)))):
        for name, call in contenders.items():
            with setting(name):
                samples[name].append(timeit.timeit(call, number=repeats[name]) / repeats[name])
    return {name: statistics.median(times) for name, times in samples.items()}


def format_time(seconds):
    unit, size = ("s", 1) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("µs", 1e-6)
    return f"{seconds / size:.3g} {unit}"


@contextlib.contextmanager
def on_instruction_set(name):
    before = _partialmin.isa()
    assert _partialmin.select_isa(name)
    try:
        yield
    finally:
        _partialmin.select_isa(before)
