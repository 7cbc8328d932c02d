"""pandas, Polars and Arrow input."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import partialmin as pm
from calls import NAMES, call, sample_calls

SERIES = {"pandas": pd.Series, "polars": pl.Series, "arrow": lambda x: pa.chunked_array([x])}
FRAMES = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.table}


def wrap(library, array):
    if array.ndim == 1:
        return SERIES[library](array)
    return FRAMES[library]({f"x{at}": column for at, column in enumerate(array.T)})


@pytest.mark.parametrize("library", FRAMES)
@pytest.mark.parametrize("name", NAMES)
def test_frames_give_the_numbers_of_arrays(backend, name, library):
    arguments = sample_calls()[name]
    wrapped = {argument: wrap(library, array) for argument, array in arguments.items()}

    assert_allclose(call(name, wrapped), call(name, arguments), rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("library", FRAMES)
@pytest.mark.parametrize("function", [pm.demean, pm.project])
def test_the_result_is_the_kind_of_frame_given(backend, function, library):
    frame = FRAMES[library]({"count": [1, 3, 10], "price": [0.5, 1.5, 4.0]})
    series = SERIES[library]([1, 3, 10])

    result = function(frame, ["a", "a", "b"])

    assert type(result) is type(frame)
    assert_allclose(np.asarray(result["count"]), function([1, 3, 10], [0, 0, 1]))
    assert_allclose(np.asarray(result["price"]), function([0.5, 1.5, 4.0], [0, 0, 1]))
    assert type(function(series, [0, 0, 1])) is type(series)


def test_pandas_keeps_its_index_names_and_float32(backend):
    index = pd.MultiIndex.from_tuples([("b", 2), ("a", 1), ("a", 1)], names=["town", "year"])
    frame = pd.DataFrame({0: [1, 3, 10], "price": [2, 2, 2]}, index, dtype=np.float32)
    expected = frame - frame.groupby(level="town").transform("mean")

    towns = index.get_level_values("town")
    pd.testing.assert_frame_equal(pm.demean(frame, towns), expected)
    pd.testing.assert_series_equal(pm.demean(frame[0], towns), expected[0])


@pytest.mark.parametrize(
    "series", [pd.Series([1, None, 4, 6], dtype="Int64"), pl.Series([1, None, 4, 6])]
)
def test_a_null_is_a_nan(backend, series):
    assert_allclose(pm.demean(series, [0, 0, 1, 1]).to_numpy(), [np.nan, np.nan, -1, 1])


@pytest.mark.parametrize("library", FRAMES)
def test_a_column_of_text_is_named(backend, library):
    frame = FRAMES[library]({"price": [1.0, 2.0], "town": ["a", "b"]})

    with pytest.raises(TypeError, match="column 'town' of Z must hold real numbers"):
        pm.demean(frame, [0, 0])


@pytest.mark.parametrize("name", NAMES)
def test_pandas_rows_in_another_order_are_refused(backend, name):
    arguments = {key: wrap("pandas", array) for key, array in sample_calls()[name].items()}
    second = list(arguments)[1]

    with pytest.raises(ValueError, match="different pandas indexes"):
        call(name, arguments, **{second: arguments[second][::-1]})


def test_fits_print_their_names_at_the_prompt_and_in_a_notebook():
    X, y, groups = pd.DataFrame({"a<b": [1, 2, 4, 3, 5, 9]}), [0, 1, 0, 1, 1, 0], [0, 0, 1, 1, 2, 2]
    grouped, ranker = pm.grouped_nnls(X, y, groups), pm.fit_ranker(X, y, groups)

    for fit in (grouped, ranker, pm.optimal_scoring(X, y)):
        assert str(fit) == repr(fit.summary())
        assert "a&lt;b" in fit._repr_html_()
    assert "a<b" in repr(grouped)
    assert "a<b" in repr(ranker)
