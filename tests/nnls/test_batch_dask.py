import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import partialmin as pm
from mixtures import mixtures, spectra

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")

rng = np.random.default_rng(0)
A = spectra(rng, 12, 4)
B = mixtures(rng, A, (5, 6))


def assert_same(lazy, eager):
    (computed,) = dask.compute(lazy, scheduler="synchronous")
    for name in pm.BatchResult.__slots__:
        expected = getattr(eager, name)
        assert (getattr(lazy, name).shape, getattr(lazy, name).dtype) == (
            expected.shape,
            expected.dtype,
        )
        assert_allclose(getattr(computed, name), expected, atol=1e-12)


@pytest.mark.parametrize("chunks", [(2, 4, 12), (5, 6, 5), (1, 6, 12)])
def test_blocks_give_the_answers_of_the_whole(chunks):
    options = {"total": 1, "constraints": ([1, 1, 0, 0], 0, 0.4)}

    assert_same(
        pm.nnls_batch(A, da.from_array(B, chunks), **options), pm.nnls_batch(A, B, **options)
    )


@pytest.mark.parametrize("wrap", [np.asarray, lambda array: da.from_array(array, 3)])
def test_options_may_differ_by_problem(wrap):
    own = {
        "A": A * rng.uniform(1, 2, (6, 12, 1)),
        "total": rng.uniform(1, 2, (5, 1)),
        "l2": rng.random((5, 6, 1)),
        "weights": rng.integers(1, 4, (5, 6, 12)),
        "upper": np.full(4, 0.6),
    }

    lazy = pm.nnls_batch(
        B=da.from_array(B, (2, 4, 5)), **{name: wrap(of) for name, of in own.items()}
    )

    assert_same(lazy, pm.nnls_batch(B=B, **own))


def test_nothing_is_read_until_it_is_asked_for_and_then_only_once():
    from partialmin.integrations.dask import nnls_batch

    reads = []
    cube = da.from_array(B, (2, 6, 12)).map_blocks(lambda of: reads.append(1) or of, meta=B[:0])

    result = nnls_batch(A, cube)
    assert "not yet computed" in repr(result)
    assert not reads

    dask.compute(result.x[:2], result.converged[:2], scheduler="synchronous")
    assert len(reads) == 1


def test_pixels_that_a_lazy_mask_picks():
    pixels = da.from_array(B.reshape(30, 12), (7, 12))

    x = pm.nnls_batch(A, pixels[pixels[:, 0] > B[..., 0].mean()]).x.compute()

    assert_array_equal(x, pm.nnls_batch(A, B[B[..., 0] > B[..., 0].mean()]).x)


def test_a_block_with_a_nan_pixel_warns_when_it_is_solved():
    result = pm.nnls_batch(A, da.from_array(np.where(B.max() == B, np.nan, B), (2, 6, 12)))

    with pytest.warns(pm.ConvergenceWarning, match="1 of .* problems in a block"):
        status = result.status.compute(scheduler="synchronous")

    assert np.count_nonzero(status) == 1


def test_out_is_filled_at_once():
    out = np.zeros((5, 6, 4))

    assert pm.nnls_batch(A, da.from_array(B, 4), out=out).x is out
    assert_array_equal(out, pm.nnls_batch(A, B).x)


def test_faults_are_found_before_anything_is_computed():
    cube = da.from_array(B, 4)
    with pytest.raises(ValueError, match="B must have a row for each problem"):
        pm.nnls_batch(A, cube[..., 1:])
    with pytest.raises(TypeError, match="B must hold real numbers"):
        pm.nnls_batch(A, cube.astype(complex))
    with pytest.raises(TypeError, match="B is a masked array"):
        pm.nnls_batch(A, da.ma.masked_less(cube, 0))
    with pytest.warns(UserWarning, match="ProgressBar"):
        pm.nnls_batch(A, cube, progress=True)
