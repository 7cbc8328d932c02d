"""The backend protocol, the reasons for declining, and the door to the reference."""

import inspect

import numpy as np
import pytest
from numpy.testing import assert_allclose

import partialmin as pm
from partialmin import _partialmin
from partialmin._base._backend import Declined
from partialmin._base._protocol import Backend, Extension
from partialmin._inputs._options import Options, read_options
from partialmin.reference import _twins
from support import on_reference


def signatures(*owners):
    functions = (pair for owner in owners for pair in vars(owner).items())
    return {
        name: [word for word in inspect.signature(function).parameters if word != "self"]
        for name, function in functions
        if name[0] != "_" and callable(function)
    }


def test_the_extension_has_the_functions_and_parameters_of_the_protocol():
    assert signatures(_partialmin) == signatures(Backend, Extension)


def test_so_has_the_reference():
    assert signatures(_twins) == signatures(Backend)


def test_both_readers_know_every_option():
    options = read_options(2, None, total=1.0, x0=[0, 1], maxiter=9)

    assert options.keys() == Options.__annotations__.keys()
    assert_allclose(_partialmin.nnls(np.eye(2), np.ones(2), None, **options).x, 0.5)
    assert _partialmin.nnls(np.eye(2), np.ones(2), None, unknown=None) is Declined.WRONG_FORM


ONES, NAN, EYE = np.ones(2), np.array([1, np.nan]), np.eye(2)
SINGLE = ONES.astype(np.float32)


def listwise(scores, exposure):
    lists = pm.Groups([0, 0])._handle
    return _partialmin.listwise_loss(scores, ONES, lists, None, exposure, None, "sum", None, None)


def flattened(ids, exposure):
    items = (SINGLE, ONES, np.array(ids), ONES, None, None, exposure)
    return _partialmin.flattened_loss(*items, None, None, "sum", False, None, None)


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda: _partialmin.nnls([[1.0]], ONES, None), "WRONG_FORM"),
        (lambda: _partialmin.nnls(EYE, ONES, None, l2="1"), "WRONG_FORM"),
        (lambda: _partialmin.nnls(EYE, NAN, None), "INVALID_VALUE"),
        (lambda: _partialmin.nnls(EYE, ONES, None, l2=-1), "INVALID_VALUE"),
        (lambda: _partialmin.nnls(1e-300 * EYE, 1e300 * ONES, None), "OUT_OF_RANGE"),
        (lambda: _partialmin.nnls_gram(-EYE, ONES), "INVALID_VALUE"),
        (lambda: _partialmin.factorize(np.array(["a"])), "WRONG_FORM"),
        (lambda: _partialmin.factorize(NAN), "INVALID_VALUE"),
        (lambda: _partialmin.demean(ONES, [0, 0], None, None), "WRONG_FORM"),
        (lambda: _partialmin.demean(ONES, pm.Groups([0, 0])._handle, -ONES, None), "INVALID_VALUE"),
        (lambda: listwise(np.ones(3), None), "WRONG_FORM"),
        (lambda: listwise(SINGLE, -ONES), "INVALID_VALUE"),
        (lambda: listwise(SINGLE, 1e30 * ONES), "OUT_OF_RANGE"),
        (lambda: listwise(SINGLE, np.array([1e30, -1])), "INVALID_VALUE"),
        (lambda: flattened([0, 2], None), "INVALID_VALUE"),
        (lambda: flattened([0, 1], 1e-42 * ONES), "OUT_OF_RANGE"),
    ],
)
def test_a_kernel_says_why_it_declines(call, reason):
    assert call() is Declined[reason]


def loss_with_a_huge_exposure(rows):
    exposure = np.r_[1e30, np.ones(rows - 1)]
    ones = np.ones(rows, np.float32)
    return pm.listwise_loss(ones, ones, np.arange(rows) // 2, exposure=exposure)[0]


def test_a_large_call_that_reaches_the_reference_says_so_at_its_own_line():
    with pytest.warns(pm.FallbackWarning, match="beyond the range") as caught:
        loss = loss_with_a_huge_exposure(100_000)

    assert [warning.filename for warning in caught] == [__file__]
    assert loss == on_reference(loss_with_a_huge_exposure, 100_000)  # There, without a word.


def test_a_small_one_does_not():
    assert_allclose(loss_with_a_huge_exposure(2), 2 * np.log(1e30), rtol=1e-6)


def test_the_tests_notice_a_fallback(isa):
    with pytest.raises(AssertionError, match="fell back"):
        loss_with_a_huge_exposure(2)


def test_groups_from_the_reference_reach_the_kernels(isa):
    lists = on_reference(pm.Groups, [0, 0, 1])

    assert pm.mrr([2, 1, 0], [0, 1, 1], lists, reduction="none").tolist() == [0.5, 1]


def test_a_column_that_the_effects_absorb_stays_in_the_kernels(isa):
    rng = np.random.default_rng(0)
    table, x = rng.integers(5, size=(60, 2)), rng.normal(size=60)

    fit = pm.grouped_nnls(np.c_[x, table[:, 0]], 2 * x + table[:, 1], table)

    assert fit.unidentified == (1,)
    assert_allclose(fit.coef, [2, 0])
