"""Every contender runs on one thread, and the ratios are printed at the end."""

import os

for variable in ("OMP", "OPENBLAS", "MKL", "NUMBA", "RAYON", "PARTIALMIN"):
    os.environ[f"{variable}_NUM_THREADS"] = "1"
os.environ["POLARS_MAX_THREADS"] = "1"
os.environ["JAX_CPU_ENABLE_ASYNC_DISPATCH"] = "0"

# JAX has no setting for its threads, so all that is imported from here on is held to one core.
CORES = os.sched_getaffinity(0)
os.sched_setaffinity(0, {max(CORES)})

import numpy as np  # noqa: E402
import pytest  # noqa: E402

import manual  # noqa: E402
import partialmin as pm  # noqa: E402
import report  # noqa: E402
from racing import Outcome, check_agreement, on_instruction_set, time_in_turns  # noqa: E402

outcomes, notes, sweeps = [], [], {}


def pytest_addoption(parser):
    parser.addoption("--write-docs", action="store_true", help="rewrite docs/benchmarks.md")


def gain_from_two_threads(call):
    def on(threads):
        pm.set_num_threads(threads)
        call()

    os.sched_setaffinity(0, CORES)
    times = time_in_turns({1: lambda: on(1), 2: lambda: on(2)})
    os.sched_setaffinity(0, {max(CORES)})
    pm.set_num_threads(1)
    return times[1] / times[2]


@pytest.fixture
def race(benchmark):
    """Check the peers' answers against ours, then time everyone in turns.

    A call may solve `per_call` problems. `threaded` also measures the gain from a second thread.
    A workload with a target is also timed on AVX2, if the machine has more.
    """

    def run(name, ours, peers, *, target=None, tolerance=1e-9, per_call=1, threaded=False):
        check_agreement(ours, peers, tolerance)
        isa = pm.info().isa
        narrower = {"avx2": ours} if target and isa == "avx512" else {}
        times = time_in_turns(
            {"ours": ours} | narrower | peers,
            setting=lambda name: on_instruction_set(name if name in narrower else isa),
        )
        times = {contender: time / per_call for contender, time in times.items()}
        gain = gain_from_two_threads(ours) if threaded and len(CORES) > 1 else None
        own, on_avx2 = times.pop("ours"), times.pop("avx2", None)
        outcomes.append(Outcome(name.strip(), own, times, target, gain, on_avx2))
        benchmark.extra_info.update(outcomes[-1]._asdict())
        benchmark(ours)

    return run


@pytest.fixture
def note():
    """Report a figure that is not a race."""
    return lambda what, figure, target=None: notes.append((what, figure, target))


@pytest.fixture
def sweep():
    """A shorter race against one peer, as a point on a curve."""

    def run(function, dimension, value, ours, plain):
        np.testing.assert_allclose(np.array(ours()), plain(), atol=1e-4)
        times = time_in_turns({"ours": ours, "plain": plain}, rounds=5)
        sweeps.setdefault((function, dimension), {})[value] = times["plain"] / times["ours"]

    return run


def pytest_terminal_summary(terminalreporter, exitstatus, config):
    tables = {
        "results": outcomes and report.format_outcomes(outcomes),
        "sweeps": sweeps and report.format_sweeps(sweeps),
        "other figures": notes and report.format_notes(notes),
    }
    for name, table in tables.items():
        if table:
            terminalreporter.section(f"{name}: {pm.info()}")
            terminalreporter.write_line(table)
    if config.getoption("--write-docs") and exitstatus == 0:
        manual.rewrite(outcomes, notes)
