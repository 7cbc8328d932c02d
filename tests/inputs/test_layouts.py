"""How an argument lies in memory changes no result, and no input is ever modified."""

import ctypes

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import partialmin as pm
from calls import NAMES, call, sample_calls
from layouts import LAYOUTS


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", NAMES)
def test_any_layout_of_any_argument_gives_the_same_result(backend, name, layout):
    arguments = sample_calls()[name]
    expected = call(name, arguments)

    for argument, array in arguments.items():
        changed = LAYOUTS[layout](array)
        got = call(name, arguments, **{argument: changed})
        assert_allclose(got, expected, rtol=1e-12, atol=1e-12, err_msg=argument)
        assert_array_equal(changed, sample_calls()[name][argument])


@pytest.mark.parametrize("name", NAMES)
def test_an_argument_of_the_wrong_length_is_refused(backend, name):
    arguments = sample_calls()[name]

    for argument, array in arguments.items():
        for wrong in (array[:-1], array[None, None]):
            with pytest.raises(ValueError, match=r"must|covers"):
                call(name, arguments, **{argument: wrong})


@pytest.mark.parametrize("spoil", [np.ma.masked_array, lambda array: array.astype(complex)])
@pytest.mark.parametrize("name", NAMES)
def test_masked_and_complex_arrays_are_refused_by_name(backend, name, spoil):
    arguments = sample_calls()[name]

    for argument, array in arguments.items():
        with pytest.raises(TypeError, match=f"^{argument} "):
            call(name, arguments, **{argument: spoil(array)})


def test_an_array_that_spells_out_the_native_byte_order_is_read(backend):
    values = np.ctypeslib.as_array((ctypes.c_double * 3)(1, 3, 10))
    assert pm.demean(values, [0, 0, 1]).tolist() == [-1, 1, 0]


@pytest.mark.parametrize("floats", [np.double, np.longdouble])
@pytest.mark.parametrize("integers", [np.intc, np.long, np.longlong])
def test_each_c_type_is_read_whatever_its_size_on_this_system(backend, floats, integers):
    values, labels = np.array([1, 3, 10], floats), np.array([0, 0, 1], integers)

    assert pm.demean(values, labels, weights=labels + 1).tolist() == [-1, 1, 0]
