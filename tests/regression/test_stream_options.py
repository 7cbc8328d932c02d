"""A stream takes the options of every solver."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import LinearConstraint

import partialmin as pm
from streams import filled, irregular_times, sample_rows

CAPS = LinearConstraint(
    [[1, 0, 0, 1], [0, 1, -1, 0], [1, 1, 1, 1]], [-np.inf, -0.1, -9], [0.6, 0.1, 9]
)
OPTIONS = {
    "total": {"total": 1},
    "constraints": {"constraints": CAPS},
    "l1": {"l1": [9, 1, 20, 0], "lower": None},
    "l2": {"l2": [50, 0, 5, 1]},
    "penalty": {"penalty": 3 * np.diff(np.eye(4), 2, axis=0)},
}
OPTIONS["all"] = {name: value for some in OPTIONS.values() for name, value in some.items()}


def demeaned_fit(Z, p, groups, **options):
    return pm.nnls(pm.demean(Z, groups), pm.demean(p, groups), **options)


@pytest.mark.parametrize("name", OPTIONS)
def test_every_tick_solves_the_problem_of_the_rows_held(backend, name):
    (Z, p, groups), time, options = sample_rows(60, 4, 3), irregular_times(60), OPTIONS[name]
    stream = pm.StreamingGroupedNNLS(4, span=70, **options)

    coefs = stream.replay(Z[:30], p[:30], groups[:30], time=time[:30])
    stream = pickle.loads(pickle.dumps(stream))
    coefs = [*coefs, *(stream.update(Z[i], p[i], groups[i], time=time[i]) for i in range(30, 60))]

    for row in range(12, 60):
        held = np.flatnonzero(time[: row + 1] > time[row] - 70)
        fresh = demeaned_fit(Z[held], p[held], groups[held], **options)
        assert_allclose(coefs[row], fresh.x, atol=1e-10)
    fit = stream.solve()
    assert_allclose(fit.multipliers, fresh.multipliers, atol=1e-9)
    assert_allclose([fit.rss, *fit.dual], [fresh.rnorm**2, *fresh.dual], atol=1e-9)


def test_the_first_ticks_are_feasible_though_nothing_is_determined(backend):
    coefs = pm.StreamingGroupedNNLS(4, total=1, constraints=CAPS).replay(*sample_rows(6, 4, 2))

    assert_allclose(coefs.sum(axis=1), 1)
    assert (coefs @ CAPS.A.T >= CAPS.lb - 1e-12).all()
    assert (coefs @ CAPS.A.T <= CAPS.ub + 1e-12).all()


@pytest.mark.parametrize("first", ["add", "update", "replay"])
def test_options_are_matched_with_the_first_named_columns(backend, first):
    (Z, p, groups), options = sample_rows(30, 4), OPTIONS["all"] | {"upper": [9, 9, 9, 0.1]}
    frame, names = pd.DataFrame(Z, columns=list("abcd")), list("abcd")
    rows = pd.DataFrame(CAPS.A, columns=names)
    named = options | {
        "upper": pd.Series(options["upper"], names)[list("cdab")],
        "l1": pd.Series(options["l1"], names)[list("dcba")],
        "l2": pd.Series(options["l2"], names),
        "penalty": pd.DataFrame(options["penalty"], columns=names)[list("bcda")],
        # A block without names follows the columns.
        "constraints": [
            (rows.iloc[0][list("bdac")], CAPS.lb[0], CAPS.ub[0]),
            (CAPS.A[1], CAPS.lb[1], CAPS.ub[1]),
            (rows[2:][list("dcba")], CAPS.lb[2], CAPS.ub[2]),
        ],
    }
    stream = pickle.loads(pickle.dumps(pm.StreamingGroupedNNLS(4, **named)))

    getattr(stream, first)(frame[:1], p[:1], groups[:1])
    stream.add(Z[1:], p[1:], groups[1:])

    expected = filled(Z, p, groups, **options).solve()
    assert_allclose(stream.solve().coef, expected.coef, atol=1e-13)
    assert_allclose(stream.solve().multipliers, expected.multipliers, atol=1e-12)


def test_rows_that_conflict_are_named_by_every_call(backend):
    (Z, p, groups), rows = sample_rows(20, 2), ([[1, 0], [0, 1], [1, 1]], [2, 0, 0], [9, 9, 1])
    stream = pm.StreamingGroupedNNLS(2, constraints=rows)
    calls = [
        lambda: stream.update(Z[0], p[0], 0),
        lambda: stream.replay(Z, p, groups),
        lambda: stream.update(Z[0], p[0], 0, out=np.zeros(2)),
        lambda: stream.solve().intercepts,
    ]

    for call in calls:
        with pytest.warns(pm.ConvergenceWarning, match="no feasible point: rows 0, 2") as caught:
            assert np.isnan(call()).all()
        assert len(caught) == 1
    assert np.isfinite(pickle.loads(pickle.dumps(stream)).__getstate__()["start"]).all()


def test_a_merge_keeps_the_options_of_the_stream_that_takes_the_rows(backend):
    Z, p, groups = sample_rows(40, 4)
    stream = filled(Z[:20], p[:20], groups[:20], **OPTIONS["all"])

    stream.merge(filled(Z[20:], p[20:], groups[20:], total=5))

    assert_allclose(stream.solve().coef, demeaned_fit(Z, p, groups, **OPTIONS["all"]).x, atol=1e-12)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"total": -1}, "total must lie between"),
        ({"constraints": ([1, 1, 1], 0, 1)}, "one column per variable"),
        ({"constraints": ([1, 1], np.nan, 1)}, "lb must be finite"),
        ({"l1": [1, -1]}, "non-negative"),
        ({"penalty": [[1, np.nan]]}, "penalty must be finite"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        pm.StreamingGroupedNNLS(2, **options)
