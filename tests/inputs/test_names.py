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


def test_the_bounds_of_a_function_follow_the_names_of_its_point():
    def bowl(x):
        return (x - 5) @ (x - 5) / 2, x - 5

    start, upper = pd.Series({"a": 0.0, "b": 0.0}), pd.Series({"b": 1.0, "a": 9.0})
    found = pm.optimize.gradient_descent(bowl, start, schedule=pm.optimize.Constant(1), upper=upper)
    assert_allclose(found.x, [5, 1])
    assert pm.optimize.check_optimality(bowl, start + found.x, upper=upper).kind == "minimum"


@pytest.mark.slow
def test_integrations_match_list_weights_too():
    import cvxpy
    import torch

    from partialmin.integrations import cvxpy as convex
    from partialmin.integrations import torch as on_torch

    scores, ids = torch.tensor(SCORES, dtype=torch.float64), torch.tensor([1, 1, 0, 0])
    u = torch.tensor(pm.optimal_u(SCORES, LISTS))
    named = {"list_weights": pd.Series({"b": 9.0, "a": 1.0})}
    numbered = {"list_weights": pd.Series({1: 9.0, 0: 1.0})}
    for lists, weights in (pm.Groups(LISTS), named), (ids, numbered):
        module = on_torch.FlattenedRankingLoss(LABELS, lists, **weights)
        assert module.list_weights.tolist() == [1, 9]
        assert_allclose(on_torch.listwise_loss(scores, LABELS, lists, **weights), BY_NAME)
        assert_allclose(on_torch.flattened_loss(scores, LABELS, lists, u, **weights), BY_NAME)
    expression = convex.flattened_loss(np.array(SCORES), LABELS, pm.Groups(LISTS), **named)
    assert_allclose(cvxpy.Problem(cvxpy.Minimize(expression)).solve(), BY_NAME, rtol=1e-6)
