"""Pickles and copies."""

import copy
import io
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import partialmin as pm
from calls import numbers_of, sample_calls
from partialmin._results._storage import Stored, pack
from public_api import public_names
from stored_samples import (
    FIRST_FORMATS,
    FOLDER,
    PLAIN_SAMPLES,
    SAMPLES,
    format_of,
    private_paths_in,
)
from support import run_python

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


@pytest.mark.parametrize("name", SAMPLES | PLAIN_SAMPLES)
def test_a_stored_sample_answers_as_a_new_one_does(backend, name):
    make, answer = (SAMPLES | PLAIN_SAMPLES)[name]

    for number in range(FIRST_FORMATS.get(name, 1), format_of(make()) + 1):
        stored = pickle.loads((FOLDER / f"{name}.{number}.pickle").read_bytes())
        assert_allclose(answer(stored), answer(make()), rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("name", SAMPLES)
def test_a_type_stores_the_fields_of_its_format(name):
    """If this fails, the change needs a migration, and with it a new format."""
    made = SAMPLES[name][0]()
    stored = state_in((FOLDER / f"{name}.{format_of(made)}.pickle").read_bytes(), type(made))

    assert made.__getstate__().keys() == stored.keys()


def state_in(data, kind):
    """What the pickle holds for its object of this kind, before any migration."""

    class Raw:
        def __setstate__(self, state):
            self.state = state

    class Reader(pickle.Unpickler):
        def find_class(self, module, name):
            return Raw if name == kind.__name__ else super().find_class(module, name)

    return Reader(io.BytesIO(data)).load().state


def test_every_stored_type_has_a_sample():
    names = public_names("partialmin") | public_names("partialmin.optimize")
    kinds = {kind for kind in names.values() if isinstance(kind, type) and issubclass(kind, Stored)}

    assert kinds == {type(make()) for make, _ in SAMPLES.values()}


@pytest.mark.parametrize("name", SAMPLES | PLAIN_SAMPLES)
def test_a_new_pickle_names_public_paths_only(name):
    assert private_paths_in(pickle.dumps((SAMPLES | PLAIN_SAMPLES)[name][0]())) == []


def test_a_released_pickle_opens_before_the_package_is_imported():
    printed = run_python(f"""
        import pickle
        print(pickle.load(open({str(FOLDER / "partial.1.pickle")!r}, "rb")).func.__name__)
    """).stdout

    assert printed == "demean\n"


class Length(Stored):
    """Format 1 had inches, format 2 centimetres, and format 3 has a label too."""

    def to_centimetres(fields):
        fields["centimetres"] = 2.54 * fields.pop("inches")

    _migrations = (to_centimetres, lambda fields: fields.update(label="none"))

    def _store(self):
        return vars(self)

    def _restore(self, fields):
        self.centimetres, self.label = fields["centimetres"], fields["label"]


@pytest.mark.parametrize(
    ("state", "label"),
    [
        (pack(format=1, inches=100), "none"),
        (pack(format=2, centimetres=254), "none"),
        (pack(format=3, centimetres=254, label="rope"), "rope"),
    ],
)
def test_migrations_run_in_turn_from_the_stored_format(state, label):
    length, before = Length(), dict(state)

    length.__setstate__(state)

    assert (length.centimetres, length.label) == (254, label)
    assert length.__getstate__()["format"] == 3
    assert state == before


@pytest.mark.parametrize(
    ("state", "message"),
    [(pack(format=4), "up to format 3; upgrade"), (pack(format=2), "has no 'centimetres'")],
)
def test_a_later_format_or_a_missing_field_is_named(state, message):
    with pytest.raises(ValueError, match=message):
        Length().__setstate__(state)
