import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import partialmin as pm
from support import FLOATS, on_reference, ragged_lists


def problem(dtype=np.float64, shuffled=False, lists=40):
    rng = np.random.default_rng(0)
    sizes = rng.integers(1, 20, lists)
    scores, labels, codes, exposure, weights = ragged_lists(rng, sizes, dtype, shuffled)
    return scores, {
        "labels": labels,
        "groups": codes,
        "exposure": exposure,
        "list_weights": weights,
    }


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("reduction", ["sum", "mean", "none"])
def test_it_gives_the_bits_of_the_functions(backend, dtype, shuffled, reduction):
    scores, data = problem(dtype, shuffled)
    data["reduction"], vector = reduction, np.cos(scores)
    loss = pm.ListwiseLoss(**data)

    got = [*loss(scores), loss.hessian_diagonal(scores), loss.hvp(scores, vector)]

    expected = [
        *pm.listwise_loss(scores, **data),
        pm.listwise_hessian_diagonal(scores, **data),
        pm.listwise_hvp(scores, vector=vector, **data),
    ]
    for own, other in zip(got, expected, strict=True):
        assert_array_equal(own, other, strict=True)


@pytest.mark.parametrize("dtype", FLOATS)
def test_it_owns_its_data(backend, dtype):
    scores, data = problem(dtype)
    loss = pm.ListwiseLoss(**data)
    before = loss(scores)[1]

    for values in data.values():
        values[:] = -1

    assert_array_equal(loss(scores)[1], before)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_it_takes_columns_text_ids_and_named_weights(backend, frame):
    table = frame({"query": ["b", "b", "b", "a", "a"], "click": [1, 0, 0, 1, 0], "s": [0.0] * 5})
    weights = pd.Series({"b": 1, "z": 5, "a": 10})
    loss = pm.ListwiseLoss(table["click"], table["query"], list_weights=weights, reduction="none")

    for own in (loss, pickle.loads(pickle.dumps(loss))):
        assert own.groups.labels.tolist() == ["a", "b"]
        assert_allclose(own(table["s"])[0], [10 * np.log(2), np.log(3)])


def test_rows_in_another_order_are_noticed(backend):
    table = pd.DataFrame({"query": [7, 7, 9], "click": [1, 0, 0], "s": [0.0, 1, 2]})
    with pytest.raises(ValueError, match="different pandas indexes"):
        pm.ListwiseLoss(table["click"], table["query"][::-1])
    loss = pm.ListwiseLoss(table["click"], table["query"])
    for own in (loss, pickle.loads(pickle.dumps(loss))):
        with pytest.warns(UserWarning, match="different pandas indexes"):
            own(table["s"][::-1])


@pytest.mark.parametrize("name", ["labels", "exposure", "list_weights"])
@pytest.mark.parametrize("value", [1e-300, 1e-30, 1e30])
def test_extreme_values_are_still_treated_with_care(isa, name, value):
    scores = np.array([-np.log(value) if name == "exposure" else 0, 0], np.float32)
    data = {"labels": [1.0, 1], "groups": [0, 0], "exposure": [1.0, 1], "list_weights": [1.0]}
    data[name][0] = value

    got, expected = pm.ListwiseLoss(**data)(scores), on_reference(pm.listwise_loss, scores, **data)

    assert_allclose(got[0], expected[0], rtol=1e-6)
    assert_allclose(got[1], expected[1], rtol=1e-6, atol=1e-7)


def test_it_serves_on_the_other_backend(isa):
    scores, data = problem()
    from_numpy, native = on_reference(pm.ListwiseLoss, **data), pm.ListwiseLoss(**data)
    assert_allclose(from_numpy(scores)[1], on_reference(native, scores)[1], atol=1e-13)


def test_threads_may_share_it(isa):
    scores, data = problem(lists=8000)
    loss, many = pm.ListwiseLoss(**data), [scores * scale for scale in range(8)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(loss, many))
    for (_, grad), own in zip(together, many, strict=True):
        assert_array_equal(grad, loss(own)[1])


def test_out_may_be_the_scores(backend):
    scores, data = problem()
    loss = pm.ListwiseLoss(**data)
    expected = loss(scores)[1]
    assert loss(scores, out=scores)[1] is scores
    assert_array_equal(scores, expected)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"labels": [1, -1]}, r"labels\[1\] = -1"),
        ({"labels": [1]}, "labels must have one entry per item"),
        ({"exposure": [0, 1]}, "positive where the label is"),
        ({"list_weights": [np.nan]}, r"list_weights\[0\] = nan"),
        ({"reduction": "max"}, "reduction must be"),
    ],
)
def test_bad_data_is_named_at_once(backend, changes, message):
    with pytest.raises(ValueError, match=message):
        pm.ListwiseLoss(**{"labels": [1, 0], "groups": [0, 0]} | changes)


def test_scores_of_another_length_are_refused(backend):
    with pytest.raises(ValueError, match="covers 2 rows, but scores has 3"):
        pm.ListwiseLoss([1, 0], [0, 0])(np.zeros(3))
