"""A grouped fit from a folder of Parquet files, of which only a few are in memory at a time."""

import tempfile

import dask.dataframe as dd
import numpy as np

import partialmin as pm
from partialmin.integrations.dask import grouped_nnls
from public_data import ames

features, prices, neighbourhoods = ames()

with tempfile.TemporaryDirectory() as folder:
    dd.from_pandas(features.join([prices, neighbourhoods]), npartitions=8).to_parquet(folder)

    sales = dd.read_parquet(folder)
    fit = grouped_nnls(sales[list(features)], sales["Sale_Price"], sales["Neighborhood"])

print(fit)
np.testing.assert_allclose(fit.coef, pm.grouped_nnls(features, prices, neighbourhoods).coef, 1e-9)
