"""Compiled code reads an argument as Python does, or refuses it."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import partialmin as pm
import partialmin.integrations.numba
from streams import assert_matches_fresh_fit, sample_rows

GROUPS = pm.Groups([0, 0, 1, 1])
Z = np.array([[1.0, 2], [3, 8], [0, 5], [4, 5]])
DEMEANED = [[-1, -3], [1, 3], [-2, 0], [2, 0]]


def packed(values, padding="i4"):
    records = np.zeros(len(values), [("value", values.dtype, values.shape[1:]), ("pad", padding)])
    records["value"] = values
    return records["value"]


def shifted(values):
    """Contiguous, but one byte off its alignment."""
    copy = np.zeros(values.nbytes + 1, np.uint8)[1:].view(values.dtype).reshape(values.shape)
    copy[...] = values
    return copy


def every_other_row(values):
    return values.repeat(2, axis=0)[::2]


@numba.njit
def demean(Z, groups, weights, out):
    return pm.demean(Z, groups, weights=weights, out=out)


@pytest.mark.parametrize("layout", [packed, shifted, every_other_row])
def test_any_layout_serves_as_input_and_as_out(layout):
    weights, out, in_place = layout(np.ones(4)), layout(0 * Z), layout(Z)

    demean(layout(Z), GROUPS, weights, out)
    demean(in_place, GROUPS, weights, in_place)

    assert_array_equal(out, DEMEANED)
    assert_array_equal(in_place, DEMEANED)


def test_a_packed_out_spares_its_neighbours_and_survives_an_error():
    out = packed(np.full((4, 2), 7.0))

    with pytest.raises(ValueError, match="weights"):
        demean(packed(Z), GROUPS, packed(-np.ones(4)), out)
    assert_array_equal(out, 7)
    demean(packed(Z), GROUPS, packed(np.ones(4)), out)
    assert not out.base["pad"].any()


@pytest.mark.slow
def test_fields_of_records_reach_the_solvers_and_the_losses():
    @numba.njit
    def function(stream, A, rows, ids):
        stream.add(A, rows["p"], ids)
        grad = pm.flattened_loss(rows["s"], rows["p"], ids, np.zeros(2))[1]
        return pm.nnls(A, rows["p"], upper=rows["p"][:2]).x, grad

    rows = np.zeros(4, [("flag", "u1"), ("p", "f8"), ("s", "f4")])
    rows["p"], ids, stream = Z @ [1, 2], np.array([0, 0, 1, 1]), pm.StreamingGroupedNNLS(2)

    x, grad = function(stream, packed(Z), rows, packed(ids))

    assert_allclose([x, stream.solve().coef], [[1, 2], [1, 2]])
    assert_allclose(grad, np.bincount(ids, rows["p"])[ids] - rows["p"], rtol=1e-6)


update = numba.njit(lambda stream, z, p, group: stream.update(z, p, group, weights=None))
add = numba.njit(lambda stream, z, p, group: stream.add(z, p, group))
remove = numba.njit(lambda stream, z, p, group: stream.remove(z, p, group))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "as_array"), [(update, 0), (add, 0), (add, 1), (remove, 0), (remove, 1)]
)
def test_a_large_unsigned_label_does_not_wrap_into_another_group(method, as_array):
    stream, label = pm.StreamingGroupedNNLS(1), np.uint64(2**64 - 1)
    stream.add([1.0], 2.0, -1)

    with pytest.raises(ValueError, match=r"below 2\*\*63.*codes"):
        method(stream, np.ones(1), 2.0, np.array([label]) if as_array else label)
    assert_array_equal(stream.solve().labels, [-1])
    add(stream, np.ones(1), 2.0, pm.Groups(np.array([label])).codes)
    assert_array_equal(stream.solve().labels, [-1, 0])


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [np.int8, np.uint32, np.uint64])
def test_labels_of_any_width_name_the_groups_that_python_names(dtype):
    Z, p, groups = sample_rows(30)
    extremes = np.array([np.iinfo(dtype).min, min(np.iinfo(dtype).max, 2**63 - 1)], dtype)
    labels, stream = extremes[groups % 2], pm.StreamingGroupedNNLS(3)

    add(stream, Z[1:], p[1:], labels[1:])
    update(stream, Z[0], p[0], labels[0])

    assert_matches_fresh_fit(stream, Z, p, labels)


@pytest.mark.slow
def test_a_large_unsigned_number_keeps_its_value():
    large, stream = np.uint64(2**63), pm.StreamingGroupedNNLS(1)
    solve = numba.njit(lambda b, upper: pm.nnls(np.eye(1), b, lower=None, upper=upper).x)

    add(stream, np.ones(1), large, 0)

    assert_array_equal(stream.solve().intercepts, [2.0**63])
    assert_array_equal(solve(np.ones(1), large), [1])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("maxiter", lambda Z, p, g, s: pm.nnls(Z, p, maxiter=0.9)),
        ("maxiter", lambda Z, p, g, s: pm.nnls(Z, p, maxiter=True)),
        ("l1", lambda Z, p, g, s: pm.nnls(Z, p, l1=None)),
        ("l2", lambda Z, p, g, s: pm.grouped_nnls(Z, p, g, l2=True)),
        ("total", lambda Z, p, g, s: pm.nnls(Z, p, total=1j)),
        ("lower", lambda Z, p, g, s: pm.nnls(Z, p, lower=(0.0, 1.0))),
        ("x0", lambda Z, p, g, s: pm.nnls(Z, p, x0=0.0)),
        ("weights", lambda Z, p, g, s: pm.demean(Z, g, weights=2.0)),
        ("groups", lambda Z, p, g, s: pm.demean(Z, np.zeros(4, np.int64))),
        ("out", lambda Z, p, g, s: pm.demean(p, g, out=np.zeros(4, np.int64))),
        ("labels", lambda Z, p, g, s: pm.listwise_loss(p, p.astype(np.int8), g)),
        ("p", lambda Z, p, g, s: s.update(Z[0], p[:1], 0)),
        ("weights", lambda Z, p, g, s: s.update(Z[0], p[0], 0, weights=p[:1])),
        ("group", lambda Z, p, g, s: s.update(Z[0], p[0], True)),
        ("group", lambda Z, p, g, s: s.add(Z, p, p)),
    ],
)
def test_an_argument_of_the_wrong_type_is_named(name, call):
    with pytest.raises(numba.TypingError, match=f"{name} must be .* in compiled code"):
        numba.njit(call)(Z, Z[:, 0], GROUPS, pm.StreamingGroupedNNLS(2))
