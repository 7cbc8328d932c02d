"""Pickles and copies."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import partialmin as pm
from calls import numbers_of, sample_calls
from stored_samples import FOLDER, SAMPLES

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
    [({"format": 99}, "upgrade partialmin"), ({"codes": np.array([0, 2])}, "checksum")],
)
def test_an_altered_state_is_refused(backend, changes, message):
    state = pm.Groups([3, 4]).__getstate__() | changes

    with pytest.raises(ValueError, match=message):
        pm.Groups.__new__(pm.Groups).__setstate__(state)


@pytest.mark.parametrize("name", SAMPLES)
def test_a_stored_sample_answers_as_a_new_one_does(backend, name):
    make, answer = SAMPLES[name]
    paths = list(FOLDER.glob(f"{name}.*.pickle"))

    assert paths
    for path in paths:
        stored = pickle.loads(path.read_bytes())
        assert_allclose(answer(stored), answer(make()), rtol=1e-9, atol=1e-12)
