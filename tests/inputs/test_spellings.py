"""Lists, integers and plain frames take short cuts, and give what ready arrays give."""

import copy
import functools
import inspect
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import partialmin as pm

rng = np.random.default_rng(0)
A, B = rng.integers(9, size=(12, 3)), rng.integers(9, size=12)
FRAMES = [pd.DataFrame, pl.DataFrame]


@pytest.mark.parametrize(
    "spell",
    [
        np.asarray,
        np.asfortranarray,
        np.ndarray.tolist,
        lambda values: values.astype(np.uint8),
        lambda values: values[::-1].copy()[::-1],
        lambda values: tuple(values.astype(float).tolist()),
        lambda values: [*values[:-1].tolist(), values[-1]],
    ],
)
def test_a_small_problem_in_any_spelling(backend, spell):
    given = {"lower": np.array([0, 0, 1]), "weights": B + 1, "x0": np.array([1, 1, 1])}
    ready = {name: value.astype(float) for name, value in given.items()}
    spelled = {name: spell(value) for name, value in given.items()}

    result = pm.nnls(spell(A), spell(B), upper=None, **spelled)

    assert_allclose(result.x, pm.nnls(A.astype(float), B.astype(float), **ready).x, rtol=1e-13)


@pytest.mark.parametrize("A", [[[1, 2], [3]], [[1, 2], 3], [[1, "2"], [3, 4]], [[1, None], [3, 4]]])
def test_a_malformed_list_is_refused(backend, A):
    with pytest.raises((TypeError, ValueError), match=r"^A "):
        pm.nnls(A, [1, 2])


@pytest.mark.parametrize("library", FRAMES)
@pytest.mark.parametrize("rows", [12, 60_000])
@pytest.mark.parametrize("kinds", ["dd", "ff", "df", "fb", "fl", "ll", "d?", "d"])
def test_a_frame_is_read_at_the_right_precision_and_left_alone(backend, library, rows, kinds):
    columns = {
        f"x{at}": np.resize(A[:, at] / 2, rows).astype(kind) for at, kind in enumerate(kinds)
    }
    frame, groups = library(copy.deepcopy(columns)), np.arange(rows) % 5
    dtype = np.float32 if kinds == "ff" else np.float64

    result = pm.demean(frame, groups)

    assert (type(result), list(result.columns)) == (library, list(columns))
    expected = pm.demean(np.column_stack(list(columns.values())).astype(dtype), groups)
    assert result.to_numpy().dtype == dtype
    assert_allclose(result.to_numpy(), expected, atol=10 * np.finfo(dtype).eps)
    for name, values in columns.items():
        assert_array_equal(frame[name].to_numpy(), values)


@pytest.mark.parametrize("rows", [12, 6000])
def test_a_categorical_column_of_numbers_is_refused_at_any_size(rows):
    frame = pd.DataFrame({"a": np.ones(rows), "b": pd.Categorical(np.ones(rows))})

    with pytest.raises(TypeError, match="column 'b' of A must hold real numbers"):
        pm.nnls(frame, np.ones(rows))


def test_a_null_among_integers_is_not_finite():
    with pytest.raises(ValueError, match=r"A\[1, 0\] = nan"):
        pm.nnls(pl.DataFrame({"a": [1, None], "b": [1, 2]}), [1, 2])


ENTRANCES = [pm.nnls, pm.NNLS.solve, pm.StreamingGroupedNNLS.update, pm.StreamingGroupedNNLS.add]


@pytest.mark.parametrize("function", ENTRANCES)
def test_a_compiled_entrance_passes_for_its_function(function):
    assert inspect.isfunction(function)
    assert inspect.signature(function) == inspect.signature(function.__wrapped__)
    assert function.__doc__ == function.__wrapped__.__doc__
    assert function.__module__ == "partialmin"
    assert pickle.loads(pickle.dumps(function)) is copy.deepcopy(function) is function


def test_an_entrance_takes_keywords_and_serves_subclasses(backend):
    class Doubling(pm.NNLS):
        def solve(self, b):
            return super().solve(b=2 * b)

    expected = pm.nnls(b=B, A=A).x
    solve = pickle.loads(pickle.dumps(functools.partial(pm.NNLS(A).solve, out=np.empty(3))))

    assert_allclose(Doubling(A).solve(B).x, 2 * expected)
    assert_allclose(solve(B).x, expected)


@pytest.mark.parametrize(
    "call",
    [
        lambda: pm.nnls(A),
        lambda: pm.nnls(A, B, 5),
        lambda: pm.nnls(A, B, b=B),
        lambda: pm.nnls(A, B, uper=None),
        lambda: pm.NNLS(A).solve(B, None),
        lambda: pm.NNLS(A).solve(B, x0=None),
        lambda: pm.NNLS.solve(),
        lambda: pm.StreamingGroupedNNLS(1).add([1], 1),
        lambda: pm.StreamingGroupedNNLS(1).add([1], 1, 1, out=None),
        lambda: pm.StreamingGroupedNNLS(1).update([1], 1, 1, 1),
    ],
)
def test_an_entrance_refuses_what_its_signature_does(call):
    with pytest.raises(TypeError, match="argument"):
        call()
