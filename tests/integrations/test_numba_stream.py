"""Timed streams and replays in compiled code."""

import pickle

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import partialmin as pm
import partialmin.integrations.numba
from streams import irregular_times, sample_rows

pytestmark = pytest.mark.slow  # They compile.

STEPS = irregular_times(40)
DATES = np.datetime64("2024-01-01", "s") + STEPS.astype("m8[D]")


@numba.njit
def in_three_ways(stream, Z, p, groups, time):
    coefs = np.zeros_like(Z)
    stream.add(Z[:10], p[:10], groups[:10], time=time[:10])
    for row in range(10, 20):
        stream.update(Z[row], p[row], groups[row], time=time[row], out=coefs[row])
    coefs[20:] = stream.replay(Z[20:], p[20:], groups[20:], time=time[20:])
    return coefs[10:]


@pytest.mark.parametrize(
    ("memory", "time"),
    [({"span": 30}, 2**62 + STEPS), ({"halflife": 4}, STEPS / 3), ({"span": "30D"}, DATES)],
)
def test_compiled_code_gets_the_bits_of_python(memory, time):
    rows, (compiled, plain) = sample_rows(40), (pm.StreamingGroupedNNLS(3, **memory) for _ in "ab")

    assert_array_equal(in_three_ways(compiled, *rows, time), plain.replay(*rows, time=time)[10:])


@pytest.mark.parametrize(
    ("wrong", "message"), [("NaT", "NaT"), ("3000-01-01", "1678"), ("2000-01-01", "not go back")]
)
def test_a_bad_time_leaves_the_stream_as_it_was(wrong, message):
    stream, time = pm.StreamingGroupedNNLS(3, span="30D"), DATES.copy()
    before, time[9] = pickle.dumps(stream), wrong

    with pytest.raises(ValueError, match=message):
        in_three_ways(stream, *sample_rows(40), time)

    assert pickle.dumps(stream) == before


@pytest.mark.parametrize(("span", "time"), [("30D", STEPS), (30, DATES)])
def test_times_of_the_other_kind_do_not_compile(span, time):
    with pytest.raises(numba.TypingError, match="time must be"):
        in_three_ways(pm.StreamingGroupedNNLS(3, span=span), *sample_rows(40), time)
