import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from partialmin._inputs._columns import column_epsilons

COLUMNS = {name: np.ones(2, name) for name in ("float32", "float16", "float64", "int32")}


@pytest.mark.parametrize(
    ("X", "bits"),
    [
        ([[1.0, 2.0]], [52, 52]),
        (np.ones((1, 2), ">f4"), [23, 23]),
        (np.ones(2, "f2"), [10]),
        (pd.DataFrame(COLUMNS), [23, 10, 52, 52]),
        (pa.table(COLUMNS), [23, 10, 52, 52]),
        (pa.table(COLUMNS).to_pandas(types_mapper=pd.ArrowDtype), [23, 10, 52, 52]),
        (pa.table(COLUMNS)["float32"], [23]),
        (pl.DataFrame({name: COLUMNS[name] for name in ("int32", "float32")}), [52, 23]),
        (pd.Series([1], dtype="Float32"), [23]),
    ],
)
def test_each_column_has_the_epsilon_of_its_own_type(X, bits):
    assert_array_equal(column_epsilons(X, len(bits)), 0.5 ** np.array(bits))
