"""Batches of any shape and dtype, read in blocks, with options that differ by problem."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import LinearConstraint

import partialmin as pm
from mixtures import mixtures, spectra
from partialmin._nnls._batch import _blocks
from support import run_python

FIELDS = pm.BatchResult.__slots__


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(_blocks, "_NUMBERS_IN_A_BLOCK", 130)


def image(shape=(3, 5), bands=12, k=4):
    rng = np.random.default_rng(0)
    A = 200 * spectra(rng, bands, k)
    return A, mixtures(rng, A, shape, noise=1).round()


@pytest.mark.parametrize("dtype", ["u1", "u2", "i2", "f2", "f4", ">f4", ">u2", "i8", "u8", "g"])
@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 0, 1), (0, 2, 1), (2, 1, 0)])
def test_any_dtype_and_interleaving(small_blocks, dtype, axes):
    A, B = image()
    stored = B.transpose(axes).astype(dtype, order="C").transpose(np.argsort(axes))

    result = pm.nnls_batch(A, stored, total=1)

    flat = pm.nnls_batch(A, B.reshape(15, 12), total=1)
    for name in FIELDS:
        expected = getattr(flat, name)
        assert_array_equal(getattr(result, name), expected.reshape(3, 5, *expected.shape[1:]))


@pytest.mark.parametrize("shape", [(), (1,), (2, 1, 3), (0, 4), (4, 0)])
@pytest.mark.parametrize("has_out", [False, True])
def test_the_answers_have_the_shape_of_the_problems(backend, shape, has_out):
    out = np.zeros((*shape, 2)) if has_out else None

    result = pm.nnls_batch(np.eye(2), np.broadcast_to([3, -4], (*shape, 2)), out=out)

    assert_allclose(result.x, np.broadcast_to([3, 0], (*shape, 2)))
    assert result.rnorm.shape == result.status.shape == shape
    assert result.multipliers.shape == (*shape, 0)
    assert f"of {result.status.size} problems solved" in repr(result)


@pytest.mark.parametrize("outer", [(3, 5), (3, 1), (5,), (1, 1)])
@pytest.mark.parametrize("name", ["A", "lower", "upper", "total", "l1", "l2", "weights", "x0"])
@pytest.mark.parametrize("are_alike", [False, True])
def test_each_argument_may_differ_by_problem(backend, small_blocks, name, outer, are_alike):
    rng = np.random.default_rng(1)
    A, B = image() if are_alike else (rng.normal(size=(12, 4)), rng.normal(size=(3, 5, 12)))
    inner = {"A": (12, 4), "total": (), "weights": (12,), "l2": (1,)}.get(name, (4,))
    values = rng.uniform(0.1, 0.5, outer + inner) * (A if name == "A" else 1)

    x = pm.nnls_batch(B=B, **{"A": A, name: values}).x

    for at in np.ndindex(3, 5):
        own = np.broadcast_to(values, (3, 5, *inner))[at].squeeze()
        assert_allclose(x[at], pm.nnls(b=B[at], **{"A": A, name: own}).x, atol=1e-10)


def test_shared_options_are_not_judged_against_the_defaults_of_those_that_differ(backend):
    x = pm.nnls_batch(np.eye(2), np.zeros((2, 2)), lower=[[-3], [-4]], upper=[-1], total=-5).x

    assert_allclose(x, np.full((2, 2), -2.5))


@pytest.mark.parametrize(
    ("name", "values", "status"),
    [
        ("lower", [[0], [np.nan]], "INVALID_INPUT"),
        ("l2", [[0], [-1]], "INVALID_INPUT"),
        ("l1", [[0], [np.inf]], "INVALID_INPUT"),
        ("total", [3, np.nan], "INVALID_INPUT"),
        ("total", [3, -1], "INFEASIBLE"),
        ("upper", [[5], [-1]], "INFEASIBLE"),
    ],
)
def test_a_fault_in_a_problems_own_options_is_its_own(backend, name, values, status):
    cause = ".*contradict" * (status == "INFEASIBLE")
    with pytest.warns(pm.ConvergenceWarning, match=f"1 of 2 .* problem 1, with {status}{cause}"):
        x, rnorm = pm.nnls_batch(np.eye(2), [[1, 2], [1, 2]], **{name: values})

    assert_allclose(x, [[1, 2], [np.nan, np.nan]])
    assert np.isnan(rnorm[1])


def test_a_nan_pixel_has_its_own_status_and_there_is_one_warning(backend, small_blocks):
    A, B = image()
    B[1, 2, 7] = B[2, 4] = np.nan

    with pytest.warns(pm.ConvergenceWarning, match=r"2 of 15 .* problem \(1, 2\)") as caught:
        result = pm.nnls_batch(A, B.astype(np.float32), total=1)

    assert len(caught) == 1
    assert_array_equal(result.status == pm.Status.INVALID_INPUT, np.isnan(B).any(axis=-1))


def test_constraints_have_multipliers_and_a_conflict_names_its_rows(backend):
    rows = LinearConstraint([[0, 0, 1], [1, 1, 0], [1, 0, 0]], [0, 1, -np.inf], [9, np.inf, 0.25])

    with pytest.warns(pm.ConvergenceWarning, match="INFEASIBLE. In problem 1, rows 1, 2 of"):
        result = pm.nnls_batch(np.eye(3), [[0, 0, 1]] * 2, constraints=rows, upper=[[2], [0.5]])

    assert list(result.status) == [pm.Status.OPTIMAL, pm.Status.INFEASIBLE]
    assert_allclose(result.x, [[0.25, 0.75, 1], [np.nan] * 3])
    assert_allclose(result.multipliers[0], [0, 0.75, -0.5], atol=1e-15)


def test_frames_of_options_are_matched_by_name(backend):
    A = pd.DataFrame(np.eye(2), columns=["soil", "grass"])
    B = pd.DataFrame([[3, 4], [5, 6]], index=["north", "south"])
    upper = pd.DataFrame({"grass": [1, 2], "soil": [9, 0]}, index=B.index)

    assert_allclose(pm.nnls_batch(A, B, upper=upper).x, [[3, 1], [0, 2]])
    with pytest.raises(ValueError, match="index"):
        pm.nnls_batch(A, B, total=pd.Series({"south": 1, "north": 2}))


@pytest.mark.parametrize("shift", [0, 1])
def test_out_may_overlap_the_start(small_blocks, shift):
    A, B = image((20,))
    memory = np.ones((21, 4))
    out = memory[shift : 20 + shift]
    expected = pm.nnls_batch(A, B, x0=np.ones(4)).x

    assert pm.nnls_batch(A, B, x0=memory[:20] if shift else out, out=out).x is out
    assert_array_equal(out, expected)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"total": np.ones(3)}, r"total must have shape \(\) or \(3, 5\)"),
        ({"lower": np.zeros((5, 3))}, r"lower must have shape \(4,\) or \(3, 5, 4\)"),
        ({"weights": np.ones((3, 5))}, r"weights must have shape \(12,\) or \(3, 5, 12\)"),
        ({"B": np.ones((12, 3, 5))}, r"B must have a row for each problem, shape \(\.\.\., 12\)"),
        ({"total": -1, "l2": np.ones((3, 5, 1))}, "total must lie between"),
        ({"penalty": np.ones((2, 3))}, "penalty must have one column per variable"),
    ],
)
def test_an_error_leaves_out_as_it_was(small_blocks, changes, message):
    out = np.full((3, 5, 4), 7.0)

    with pytest.raises(ValueError, match=message):
        pm.nnls_batch(**dict(zip("AB", image(), strict=True)) | changes, out=out)

    assert (out == 7).all()


def test_a_mapped_cube_is_never_converted_whole(tmp_path):
    A, tile = image((10, 10), bands=200, k=2)
    cube = np.memmap(tmp_path / "cube", np.uint16, "w+", shape=(200, 250, 400)).transpose(1, 2, 0)
    cube[:] = np.tile(tile.astype(np.uint16), (25, 40, 1))
    out = np.memmap(tmp_path / "shares", float, "w+", shape=(250, 400, 2))

    tracemalloc.start()
    result = pm.nnls_batch(A, cube, out=out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert result.x is out
    assert peak < cube.nbytes / 2
    assert_array_equal(out[-10:, -10:], pm.nnls_batch(A, tile).x)


def test_progress_shows_a_bar_and_changes_nothing(capsys):
    A, B = image((20, 10))

    x = pm.nnls_batch(A, B, progress=True).x

    assert "nnls_batch: 100%" in capsys.readouterr().err
    assert_array_equal(x, pm.nnls_batch(A, B).x)


@pytest.mark.slow
def test_ctrl_c_ends_a_long_batch():
    process = run_python(
        """
        import signal, threading, numpy as np, partialmin as pm
        A = np.exp(-np.outer(np.linspace(0, 1, 32), np.geomspace(0.1, 30, 120)))
        B = np.broadcast_to(A.mean(axis=1), (10**6, 32))
        out = np.zeros((len(B), 120))
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
        try:
            pm.nnls_batch(A, B, l2=1, out=out)
        except KeyboardInterrupt:
            print(out[-1].any(), pm.nnls_batch(A, B[:2], l2=1).converged.all())
        """
    )

    assert process.stdout.split() == ["False", "True"]
