"""The pool, Python's threads, fork and Ctrl-C."""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import partialmin as pm
from calls import NAMES, call, sample_calls
from support import run_python

forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


@pytest.fixture(scope="module")
def large_calls():
    calls = sample_calls(n_lists=100_000)
    few_groups = np.random.default_rng(1).integers(50, size=len(calls["demean"]["Z"]))
    for name in ("group_means", "project", "demean", "grouped_nnls"):
        calls[name] = calls[name] | {"groups": few_groups}
    return calls


@pytest.mark.parametrize("name", NAMES)
def test_more_threads_change_only_the_rounding_and_repeat_exactly(isa, threads, large_calls, name):
    threads(1)
    serial = call(name, large_calls[name])
    threads(3)
    first, second = (call(name, large_calls[name]) for _ in range(2))

    assert_allclose(first, serial, rtol=1e-9, atol=1e-9)
    assert_array_equal(first, second)


def test_python_threads_get_the_bits_of_serial_calls(threads, large_calls):
    threads(2)
    expected = [call(name, large_calls[name]) for name in NAMES]

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda name: call(name, large_calls[name]), NAMES * 2))

    for got, wanted in zip(results, expected * 2, strict=True):
        assert_array_equal(got, wanted)


def test_a_long_call_lets_other_python_threads_run():
    Z, groups = np.ones((10**6, 4)), pm.Groups.from_sizes([10**6])
    gate, has_run = threading.Lock(), []
    gate.acquire()
    worker = threading.Thread(target=lambda: has_run.append(gate.acquire()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # The worker now gets the GIL only if a call gives it up.
    try:
        worker.start()
        gate.release()
        with pm.use_backend("native"):
            for _ in range(200):
                if not has_run:
                    pm.demean(Z, groups, out=Z)
        assert has_run
    finally:
        sys.setswitchinterval(interval)
        worker.join()


@forks
@pytest.mark.slow
def test_threads_may_race_to_make_the_first_call():
    run_python("""
        import os, signal, threading
        from concurrent.futures import ThreadPoolExecutor
        import numpy as np, partialmin as pm
        together = threading.Barrier(8)

        def first_call(_):
            together.wait()
            return pm.nnls(np.eye(2), np.ones(2)).x

        # A process has only one first call, so each try takes a child.
        for _ in range(100):
            if os.fork() == 0:
                signal.alarm(30)
                answers = list(ThreadPoolExecutor(8).map(first_call, range(8)))
                os._exit(int(not np.allclose(answers, 1)))
            assert os.wait()[1] == 0
    """)


@forks
def test_a_forked_child_can_use_threads():
    run_python("""
        import os, signal
        import numpy as np, partialmin as pm
        pm.set_num_threads(2)
        Z, groups = np.ones((10**6, 2)), pm.Groups(np.arange(10**6) % 7)
        pm.demean(Z, groups)
        if os.fork() == 0:
            signal.alarm(60)
            os._exit(int(pm.demean(Z, groups).any()))
        assert os.wait()[1] == 0
    """)


def test_a_signal_ends_a_long_solve_and_the_next_call_works():
    run_python("""
        import signal, threading, traceback
        import numpy as np, partialmin as pm

        def interrupt(*_):
            raise KeyboardInterrupt

        # Overlapping windows make a problem of many minutes from little memory.
        noise = np.random.default_rng(0).normal(size=10**7)
        A = np.lib.stride_tricks.sliding_window_view(noise, 3000)
        signal.signal(signal.SIGINT, interrupt)
        threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
        try:
            pm.nnls(A, noise[: len(A)])
            raise SystemExit("the solve was not interrupted")
        except KeyboardInterrupt as error:
            frames = [frame.name for frame in traceback.extract_tb(error.__traceback__)]
            assert frames == ["<module>", "interrupt"]  # It came from within compiled code.
        assert pm.nnls([[2]], [4]).x == 2
    """)


@forks
def test_a_fork_beside_a_busy_stream_gives_the_child_a_whole_one():
    run_python("""
        import os, signal, threading, warnings
        import numpy as np, partialmin as pm
        warnings.simplefilter("ignore", DeprecationWarning)
        Z = np.random.default_rng(0).normal(size=(3000, 40))
        stream, labels, done = pm.StreamingGroupedNNLS(40), np.arange(3000) % 3, threading.Event()
        stream.add(Z, Z[:, 0], labels)

        def feed():
            while not done.is_set():
                stream.add(Z, Z[:, 0], labels)

        threading.Thread(target=feed, daemon=True).start()
        for _ in range(5):
            if os.fork() == 0:
                signal.alarm(60)
                stream.add(Z, Z[:, 0], labels)
                rows = int(stream.solve().summary().split()[2])
                os._exit(int(rows % 3000 != 0))
            assert os.wait()[1] == 0
        done.set()
    """)


def test_a_signal_ends_a_wide_add_and_leaves_the_stream_as_it_was():
    run_python("""
        import pickle, signal, threading, traceback
        import numpy as np, partialmin as pm

        def interrupt(*_):
            raise KeyboardInterrupt

        noise = np.random.default_rng(0).normal(size=5500)
        Z = np.lib.stride_tricks.sliding_window_view(noise, 1500)
        stream = pm.StreamingGroupedNNLS(1500)
        stream.add(Z[:2], noise[:2], 0)
        before = pickle.dumps(stream)
        signal.signal(signal.SIGINT, interrupt)
        threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
        try:
            stream.add(Z, noise[: len(Z)], np.zeros(len(Z), int))
            raise SystemExit("the add was not interrupted")
        except KeyboardInterrupt:
            assert pickle.dumps(stream) == before
    """)


@pytest.mark.parametrize(
    "work",
    [
        "pm.demean(Z, labels)",
        "pm.nnls(Z, Z[:, 0])",
        "pm.nnls_batch(Z[:60], Z[:, :20].reshape(-1, 60))",
        "stream.add(Z, Z[:, 0], labels)",
    ],
)
def test_python_exits_cleanly_while_daemon_threads_are_in_a_call(work):
    process = run_python(f"""
        import sys, threading, time
        import numpy as np, partialmin as pm
        Z, labels = np.random.default_rng(0).normal(size=(3000, 40)), np.arange(3000) % 3
        stream, busy = pm.StreamingGroupedNNLS(40), threading.Barrier(3)

        def work():
            {work}
            busy.wait()
            while True:
                {work}

        class SlowToGo:
            def __del__(self, sleep=time.sleep):
                sleep(0.3)  # The threads ask for the GIL meanwhile, and are refused.

        sys.slow_to_go = SlowToGo()
        for _ in range(2):
            threading.Thread(target=work, daemon=True).start()
        busy.wait()
        time.sleep(0.02)
    """)
    assert process.stderr == ""
