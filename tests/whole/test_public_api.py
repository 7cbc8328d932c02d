"""What was released keeps working: its signatures, and its pickled functions and estimators."""

import pickle

import pytest
from numpy.testing import assert_allclose

from public_api import MODULES, breaks, is_callable, public_names, signatures_in, stored_signatures
from stored_samples import FOLDER, INTEGRATION_SAMPLES, private_paths_in

RELEASED_CALLABLES = pickle.loads((FOLDER / "callables.1.pickle").read_bytes())


@pytest.mark.parametrize("module", MODULES)
def test_signatures_are_those_of_the_stored_list(module):
    """After adding to the API, run `public_api.py`. It refuses a change that breaks programs."""
    assert signatures_in(module) == stored_signatures()[module]


FIRST, SECOND, OPTION = "POSITIONAL_OR_KEYWORD a", "POSITIONAL_OR_KEYWORD b", "KEYWORD_ONLY c=0"


@pytest.mark.parametrize(
    ("current", "is_break"),
    [
        ([FIRST, SECOND, OPTION, "KEYWORD_ONLY d=None"], False),
        ([FIRST, SECOND, "POSITIONAL_OR_KEYWORD d=1", OPTION], False),
        ([FIRST, f"{SECOND}=None", OPTION], False),
        ([FIRST, SECOND, "KEYWORD_ONLY c"], True),
        ([SECOND, FIRST, OPTION], True),
        ([FIRST, SECOND], True),
        ([FIRST, SECOND, "KEYWORD_ONLY c=1"], True),
        ([FIRST, SECOND, OPTION, "KEYWORD_ONLY d"], True),
        (None, True),
    ],
)
def test_a_break_is_told_from_an_addition(current, is_break):
    assert bool(breaks([FIRST, SECOND, OPTION], current)) == is_break


@pytest.mark.parametrize("module", MODULES)
def test_pickled_functions_classes_and_methods_open_and_now_name_public_paths(module):
    callables = {path: value for path, value in public_names(module).items() if is_callable(value)}

    assert callables
    for path, value in callables.items():
        assert private_paths_in(pickle.dumps(value)) == []
        assert pickle.loads(pickle.dumps(value)) == value
        if path in RELEASED_CALLABLES:
            assert pickle.loads(RELEASED_CALLABLES[path]) == value


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Trying to unpickle estimator")
@pytest.mark.parametrize("name", INTEGRATION_SAMPLES)
def test_a_stored_sample_of_an_integration_answers_as_a_new_one_does(name):
    make, answer = INTEGRATION_SAMPLES[name]
    stored, new = pickle.loads((FOLDER / f"{name}.1.pickle").read_bytes()), make()

    assert_allclose(answer(stored), answer(new), rtol=1e-9, atol=1e-12)
    assert private_paths_in(pickle.dumps(new)) == []
