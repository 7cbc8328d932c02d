"""Raw integer ids, which take a short cut if they are sorted."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import partialmin as pm


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("rows", [1, 2, 64, 65, 66, 2048, 2049, 5000])
@pytest.mark.parametrize("rising", [0, 0.1, 1])
def test_sorted_ids_and_those_with_one_fall(isa, dtype, rows, rising):
    rng = np.random.default_rng(rows)
    limits = np.iinfo(dtype)
    ids = np.cumsum(1000 * (rng.random(rows) < rising)).astype(dtype) - 5000
    if rising:
        ids[0], ids[-1] = limits.min, limits.max
    scores, labels = rng.normal(size=rows), rng.integers(2, size=rows)

    for fall in {0, 1, 63, 64, 65, 2047, 2048, rows - 1} & set(range(rows)):
        own = ids.copy()
        own[fall] = limits.min
        distinct, first_rows, codes = np.unique(own, return_index=True, return_inverse=True)
        groups, expected = pm.Groups(own), pm.Groups.from_codes(codes, len(distinct))

        assert_array_equal(groups.labels, distinct)
        assert_array_equal(groups.codes, codes)
        assert_array_equal(groups.sizes, expected.sizes)
        assert_array_equal(groups._handle.first_rows, first_rows)
        assert_array_equal(pm.segment_softmax(scores, own), pm.segment_softmax(scores, expected))
        assert pm.ndcg(scores, labels, own) == pm.ndcg(scores, labels, expected)
        losses = (pm.listwise_loss(scores, labels, g, reduction="none")[0] for g in (own, expected))
        assert_array_equal(*losses)
