"""Arrays of more than 2^31 elements."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import partialmin as pm

BEYOND = 2**31 + 1024


def test_a_matrix_of_more_than_two_billion_entries():
    rows = BEYOND // 8
    Z, groups = np.zeros((rows, 8), np.float32), pm.Groups.from_sizes([rows - 2, 2])
    Z[-2:, -1] = [1, 5]

    fit = pm.grouped_nnls(Z[:, 6:], 2 * Z[:, -1], groups)
    pm.demean(Z, groups, out=Z)

    assert_allclose(fit.coef, [0, 2])
    assert_array_equal(Z[-3:, -1], [0, -2, 2])


def test_more_than_two_billion_rows():
    x, groups = np.zeros(BEYOND, np.float32), pm.Groups.from_sizes([BEYOND - 2, 2])
    x[-2:] = [1, 5]

    assert_array_equal(groups.sizes, [BEYOND - 2, 2])
    assert_array_equal(pm.group_means(x, groups), [0, 3])
    assert_allclose(pm.segment_logsumexp(x, groups), [np.log(BEYOND - 2), np.logaddexp(1, 5)], 1e-6)
