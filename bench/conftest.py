"""Every contender runs on one thread, and the ratios are printed at the end."""

import os

for variable in ("OMP", "OPENBLAS", "MKL", "NUMBA", "RAYON", "PARTIALMIN"):
    os.environ[f"{variable}_NUM_THREADS"] = "1"
os.environ["POLARS_MAX_THREADS"] = "1"
os.environ["JAX_CPU_ENABLE_ASYNC_DISPATCH"] = "0"

# JAX has no setting for its threads, so all that is imported from here on is held to one core.
CORES = os.sched_getaffinity(0)
os.sched_setaffinity(0, {max(CORES)})

import pytest  # noqa: E402

import partialmin as pm  # noqa: E402
from racing import Outcome, as_markdown, check_agreement, format_table, time_in_turns  # noqa: E402

outcomes, notes = [], []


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
    """

    def run(name, ours, peers, *, target=None, tolerance=1e-9, per_call=1, threaded=False):
        check_agreement(ours, peers, tolerance)
        times = time_in_turns({"ours": ours} | peers)
        times = {contender: time / per_call for contender, time in times.items()}
        gain = gain_from_two_threads(ours) if threaded and len(CORES) > 1 else None
        outcomes.append(Outcome(name, times.pop("ours"), times, target, gain))
        benchmark.extra_info.update(outcomes[-1]._asdict())
        benchmark(ours)

    return run


@pytest.fixture
def note():
    """Report a figure that is not a race."""
    return lambda what, figure: notes.append([what, figure])


def pytest_terminal_summary(terminalreporter):
    if notes:
        terminalreporter.section("other figures")
        terminalreporter.write_line(as_markdown([["What", "Figure"], *notes]))
    if outcomes:
        terminalreporter.section(f"peers' time over ours: {pm.info()}")
        terminalreporter.write_line(format_table(outcomes))
