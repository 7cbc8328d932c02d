"""The `out` argument of the array kernels."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import partialmin as pm
from calls import NAMES, sample_calls
from layouts import LAYOUTS, read_only

KERNELS = [name for name in NAMES if "nnls" not in name]
PER_GROUP = ["group_means", "segment_logsumexp", "optimal_u"]
PER_GROUP += ["segment_sum", "segment_mean", "segment_max"]
PER_ROW = [name for name in KERNELS if name not in PER_GROUP]


def run(name, arguments, out=None):
    """The array that `out` stands for; the first of the flattened loss's two."""
    if name == "flattened_loss" and out is not None:
        out = (out, np.empty(len(arguments["u"])))
    result = getattr(pm, name)(**arguments, out=out)
    return result[1] if isinstance(result, tuple) else result


@pytest.mark.parametrize("layout", [name for name in LAYOUTS if name not in ("read-only", "list")])
@pytest.mark.parametrize("name", KERNELS)
def test_out_of_any_layout_is_filled_and_returned(backend, name, layout):
    arguments = sample_calls()[name]
    expected = run(name, arguments)
    out = LAYOUTS[layout](np.zeros_like(expected))

    assert run(name, arguments, out) is out
    assert_allclose(out, expected, rtol=1e-13, atol=1e-15)


@pytest.mark.parametrize("layout", ["unpickled", "Fortran", "strided", "reversed", "byte-swapped"])
@pytest.mark.parametrize("name", PER_ROW)
def test_out_may_be_the_first_argument(backend, name, layout):
    arguments = sample_calls(n_lists=400)[name]
    expected, first = run(name, arguments), next(iter(arguments))
    data = LAYOUTS[layout](arguments[first].copy())

    assert run(name, arguments | {first: data}, data) is data
    assert_allclose(data, expected, rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize("name", KERNELS)
def test_out_may_not_overlap_an_input_in_part(backend, name):
    arguments = sample_calls()[name]
    shape = run(name, arguments).shape

    for argument, array in arguments.items():
        if array.dtype != float:
            continue
        memory = np.append(array, np.zeros(np.prod(shape)))
        before = memory.copy()
        out = memory[array.size - 1 : -1].reshape(shape)
        with pytest.raises(ValueError, match=f"overlaps {argument}"):
            run(name, arguments | {argument: memory[: array.size].reshape(array.shape)}, out)
        assert_array_equal(memory, before)


@pytest.mark.parametrize(
    ("spoil", "error", "message"),
    [
        (lambda out: out[:-1], ValueError, "must have shape"),
        (lambda out: out[None], ValueError, "must have shape"),
        (lambda out: out.astype(np.float32), TypeError, "must have dtype float64"),
        (lambda out: out.astype(int), TypeError, "must have dtype float64"),
        (read_only, ValueError, "read-only"),
        (np.ndarray.tolist, TypeError, "must be a NumPy array"),
    ],
)
@pytest.mark.parametrize("name", KERNELS)
def test_an_unfit_out_is_refused_and_left_alone(backend, name, spoil, error, message):
    arguments = sample_calls()[name]
    out = spoil(np.full_like(run(name, arguments), 7))

    with pytest.raises(error, match=message):
        run(name, arguments, out)
    assert_array_equal(out, 7)
