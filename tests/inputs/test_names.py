"""Arguments that carry names are paired by them, or else say that they are not."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import partialmin as pm

SCORES, LABELS, LISTS = [2.0, 0, 0, 2], [1, 0, 1, 0], list("bbaa")
BY_NAME = 9 * np.log1p(np.exp(-2)) + np.log1p(np.exp(2))
BY_POSITION = np.log1p(np.exp(-2)) + 9 * np.log1p(np.exp(2))


def loss(weights, lists=LISTS):
    return pm.listwise_loss(SCORES, LABELS, lists, list_weights=weights)[0]


def test_list_weights_follow_their_index(backend):
    assert_allclose(loss(pd.Series({"b": 9, "a": 1})), BY_NAME)
    assert_allclose(loss(pd.Series({"b": 9, "c": 5, "a": 1}), pm.Groups(LISTS)), BY_NAME)
    assert_allclose(loss(pd.Series([9, 1])), BY_POSITION)


def test_weights_of_other_names_are_read_by_position_with_a_warning(backend):
    with pytest.warns(UserWarning, match="list_weights do not match the groups' labels"):
        assert_allclose(loss(pd.Series({"y": 9, "x": 1})), BY_POSITION)


def test_the_gradient_for_u_comes_in_the_order_of_u(backend):
    u = pd.Series({"b": -1.0, "a": -2.0})
    value, _, by_list = pm.flattened_loss(SCORES, LABELS, pm.Groups(LISTS), u)
    wanted, _, in_order = pm.flattened_loss(SCORES, LABELS, [1, 1, 0, 0], [-2.0, -1.0])
    assert_allclose([value, *by_list], [wanted, *in_order[::-1]])


@pytest.mark.parametrize("is_stored", [False, True])
@pytest.mark.parametrize("way", ["add", "update", "merge"])
def test_a_stream_matches_its_bounds_with_the_first_names_it_sees(backend, way, is_stored):
    stream = pm.StreamingGroupedNNLS(2, upper=pd.Series({"b": 1.0, "a": 9.0}))
    stream = pickle.loads(pickle.dumps(stream)) if is_stored else stream
    rows, p = pd.DataFrame({"a": [0.0, 1, 0], "b": [0.0, 0, 1]}), [0.0, 3, 3]
    if way == "add":
        stream.add(rows, p, 0)
    elif way == "update":
        for at in range(3):
            stream.update(rows.iloc[at], p[at], 0)
    else:
        other = pm.StreamingGroupedNNLS(2)
        other.add(rows, p, 0)
        stream.merge(other)
    assert_allclose(stream.solve().coef, [2, 1])


def test_a_batch_matches_its_channels(backend):
    A = pd.DataFrame(np.eye(2), index=["red", "blue"])
    assert_allclose(pm.nnls_batch(A, pd.DataFrame({"blue": [7], "red": [3]})).x, [[3, 7]])


@pytest.mark.parametrize("clone", [lambda value: value, lambda v: pickle.loads(pickle.dumps(v))])
def test_prepared_objects_remember_their_rows(backend, clone):
    b = pd.Series([1.0, 2, 9], list("xyz"))
    groups = clone(pm.Groups(pd.Series([0, 0, 1], b.index)))
    solver = clone(pm.NNLS(np.ones((3, 1)), weights=pd.Series([1.0, 1, 0], b.index)))

    assert_allclose(pm.demean(b, groups), [-0.5, 0.5, 0])
    assert_allclose(solver.solve(b).x, [1.5])
    with pytest.warns(UserWarning, match="different pandas indexes"):
        assert_allclose(pm.demean(b[::-1], groups), [3.5, -3.5, 0])
    with pytest.warns(UserWarning, match="different pandas indexes"):
        assert_allclose(solver.solve(b[::-1]).x, [5.5])
