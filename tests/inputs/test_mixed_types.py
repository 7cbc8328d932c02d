"""An argument is judged by its values, whichever float type it and the data have."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import partialmin as pm
from support import FLOATS, on_reference

LISTS = np.repeat([0, 1], 20)
LABELS = np.tile([1, 0, 0, 0], 10)

# Each takes the data and one number per row, or the first two of those if it wants one per list.
CALLS = {
    "listwise labels": lambda x, v: pm.listwise_loss(x, v, LISTS)[1],
    "listwise exposure": lambda x, v: pm.listwise_loss(x, LABELS, LISTS, exposure=v)[1],
    "listwise weights": lambda x, v: pm.listwise_loss(x, LABELS, LISTS, list_weights=v[:2])[1],
    "hessian exposure": lambda x, v: pm.listwise_hessian_diagonal(x, LABELS, LISTS, exposure=v),
    "optimal_u exposure": lambda x, v: pm.optimal_u(x, LISTS, exposure=v),
    "flattened labels": lambda x, v: pm.flattened_loss(x, v, LISTS, x[:2])[2],
    "flattened exposure": lambda x, v: pm.flattened_loss(x, LABELS, LISTS, x[:2], exposure=v)[2],
    "flattened totals": lambda x, v: pm.flattened_loss(x, LABELS, LISTS, x[:2], totals=v[:2])[2],
    "flattened weights": lambda x, v: pm.flattened_loss(
        x, LABELS, LISTS, x[:2], list_weights=v[:2]
    )[2],
    "ranker exposure": lambda x, v: pm.fit_ranker(x, LABELS, LISTS, exposure=v).coef,
    "demean weights": lambda x, v: pm.demean(x, LISTS, weights=v),
    "nnls weights": lambda x, v: pm.nnls(x[:, None], x + 1, weights=v).x,
    "grouped weights": lambda x, v: pm.grouped_nnls(x, np.exp(x), LISTS, weights=v).coef,
}


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("data_type", FLOATS)
@pytest.mark.parametrize("own_type", FLOATS)
@pytest.mark.parametrize(
    "value",
    [0, pytest.param(1e-40, marks=pytest.mark.may_fall_back), -1e-40, -1e-300, np.inf, np.nan],
)
def test_the_kernels_accept_what_the_reference_accepts(isa, name, data_type, own_type, value):
    data, values = np.sin(np.arange(40, dtype=data_type)), np.ones(40, own_type)
    values[0] = value
    try:
        expected = on_reference(CALLS[name], data, values)
    except ValueError as error:
        with pytest.raises(ValueError, match=f"^{re.escape(str(error))}$"):
            CALLS[name](data, values)
    else:
        tolerance = 1000 * np.finfo(data_type).eps
        assert_allclose(CALLS[name](data, values), expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("name", ["listwise", "hessian", "flattened", "ranker"])
def test_a_float32_exposure_cannot_hide_a_positive(backend, name):
    with pytest.raises(ValueError, match=r"positive where the label is, but exposure\[0\] = 0"):
        CALLS[f"{name} exposure"](np.zeros(40), np.arange(40, dtype=np.float32))
