"""What fits ask of effects beside residuals: other weights, fewer rows, singletons and ranks."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import partialmin as pm
from panels import panel
from partialmin._effects._singletons import singleton_rows

pytestmark = pytest.mark.usefixtures("backend")

RNG = np.random.default_rng(0)
LABELS, T, Z = RNG.integers([9, 5], size=(80, 2)), RNG.normal(size=80), RNG.normal(size=(80, 3))
WEIGHTS = RNG.lognormal(size=80) * (RNG.random(80) < 0.8)

BLOCKS = {
    "one factor": lambda **options: pm.FixedEffects(LABELS[:, :1], **options),
    "two factors": lambda **options: pm.FixedEffects(LABELS, **options),
    "slopes": lambda **options: pm.FixedEffects(LABELS, slopes={0: T}, **options),
    "matrix": lambda **options: pm.Projector(np.c_[LABELS, T], **options),
}
each_block = pytest.mark.parametrize("make", BLOCKS.values(), ids=BLOCKS)


def dummies_of(labels):
    return np.hstack([column[:, None] == np.unique(column) for column in labels.T]).astype(float)


@each_block
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["none", "some"])
def test_new_weights_replace_the_earlier_ones(make, weights):
    earlier = 1.0 * (np.arange(80) < 6)
    block, fresh = make(weights=earlier), make(weights=weights)
    rank, changed = block.rank, block.reweighted(weights)
    assert_allclose(pm.demean(Z, changed), pm.demean(Z, fresh), atol=1e-9)
    assert (changed.rank, block.rank) == (fresh.rank, rank)
    assert_array_equal(block.weights, earlier)


@each_block
@pytest.mark.parametrize("weights", [-WEIGHTS, WEIGHTS[1:], WEIGHTS * np.nan])
def test_new_weights_are_checked(make, weights):
    with pytest.raises(ValueError, match="weights"):
        make().reweighted(weights)


def test_new_weights_must_have_the_index_of_the_factors():
    frame = pd.DataFrame(LABELS)
    with pytest.raises(ValueError, match="different pandas indexes"):
        pm.FixedEffects(frame).reweighted(pd.Series(WEIGHTS)[::-1])
    with pytest.raises(ValueError, match="different pandas indexes"):
        pm.demean(pd.Series(T)[::-1], pm.FixedEffects(frame).reweighted(WEIGHTS))


@each_block
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["none", "some"])
def test_residuals_may_take_the_place_of_their_rows(make, weights):
    block = make(weights=weights)
    removal = block._eliminate_in_place(Z.copy(), True, 1e-10)
    assert_allclose(removal.residuals, pm.demean(Z, block), atol=1e-9)
    assert_allclose(block._combine(removal.effects), Z - removal.residuals, atol=1e-9)


def test_a_subset_of_the_rows_keeps_labels_weights_and_slopes():
    rows, names = LABELS[:, 0] != 3, {"a": LABELS[:, 0].astype(str), "b": LABELS[:, 1]}
    taken = pm.FixedEffects(names, slopes={"a": T}, weights=1 + WEIGHTS)._take(rows)
    fresh = pm.FixedEffects(LABELS[rows], slopes={0: T[rows]}, weights=1 + WEIGHTS[rows])
    assert_allclose(pm.demean(Z[rows], taken), pm.demean(Z[rows], fresh), atol=1e-9)
    assert (taken.names, "".join(taken.labels[0])) == (("a", "b"), "012345678")
    assert taken.rank == fresh.rank


def test_a_long_chain_of_singletons_is_peeled_to_its_end():
    rows = np.arange(1000)
    chain = [pm.Groups(rows // 2), pm.Groups((rows + 1) // 2)]
    ring = [chain[0], pm.Groups((rows + 1) // 2 % 500)]
    assert_array_equal(singleton_rows(chain, None), rows)
    assert len(singleton_rows(ring, None)) == 0
    assert_array_equal(singleton_rows(ring, rows != 7), rows[rows != 7])


@pytest.mark.parametrize("seed", range(5))
def test_singletons_are_what_dropping_them_again_and_again_drops(seed):
    labels = np.random.default_rng(seed).integers([40, 30, 9], size=(100, 3))
    is_kept = np.ones(100, bool)
    for _ in labels:
        for codes in labels.T:
            is_kept &= np.bincount(codes, is_kept)[codes] > 1
    found = singleton_rows([pm.Groups(codes) for codes in labels.T], None)
    assert_array_equal(found, np.flatnonzero(~is_kept))


def test_the_rank_of_several_factors_is_that_of_their_dummies():
    for seed in range(40):
        rng = np.random.default_rng(seed)
        labels = rng.integers(
            rng.integers(2, 12, size=3 + seed % 2), size=(10 + 3 * seed, 3 + seed % 2)
        )
        if seed % 3 == 0:  # Age, period and cohort have a tie that no pair of them shows.
            labels[:, 2] = labels[:, 0] + labels[:, 1]
        if seed % 5 == 0:
            labels[::2] += 100
        is_live = rng.random(len(labels)) < (0.8 if seed % 4 else 1)
        effects = pm.FixedEffects(labels, weights=1.0 * is_live)
        assert effects.rank == np.linalg.matrix_rank(dummies_of(labels[is_live])), seed


def test_a_well_connected_panel_needs_no_probes(monkeypatch):
    monkeypatch.delattr("partialmin._effects._block.Block._count_null_vectors")
    effects = pm.FixedEffects(panel("easy", 46_000, shuffled=True))
    assert (effects.rank, effects.rank_is_exact) == (4600 + 200 + 10 - 2, True)


def test_effects_are_extended_by_their_factors_and_not_nested():
    effects, third = pm.FixedEffects(LABELS), np.arange(80) % 3

    extended = pm.FixedEffects([*effects.factors, third])

    assert_allclose(pm.demean(Z, extended), pm.demean(Z, np.c_[LABELS, third]))
    for nested in ([effects], [effects, third], [third, effects], effects):
        with pytest.raises(TypeError, match=r"got a FixedEffects; .*effects\.factors"):
            pm.FixedEffects(nested)
