"""Pickles and copies."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import partialmin as pm
from calls import numbers_of, sample_calls

CLONES = [copy.copy, copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))]


@pytest.mark.parametrize("clone", CLONES)
@pytest.mark.parametrize("name", ["nnls", "nnls_gram", "grouped_nnls"])
def test_results_survive(backend, name, clone):
    result = getattr(pm, name)(**sample_calls()[name])

    twin = clone(result)

    assert_array_equal(numbers_of(twin), numbers_of(result))
    assert (twin.status, twin.iterations, twin.kkt) == (
        result.status,
        result.iterations,
        result.kkt,
    )


@pytest.mark.parametrize("clone", CLONES)
def test_groups_survive(backend, clone):
    groups = clone(pm.Groups(["b", "a", "b"]))

    assert_array_equal(groups.labels, ["a", "b"])
    assert_array_equal(pm.group_means([1, 5, 3], groups), [5, 2])


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"format": 99}, "upgrade partialmin"), ({"codes": np.array([0, 2])}, "codes must lie in")],
)
def test_an_altered_state_is_refused(backend, changes, message):
    state = pm.Groups([3, 4]).__getstate__() | changes

    with pytest.raises(ValueError, match=message):
        pm.Groups.__new__(pm.Groups).__setstate__(state)
