"""What the data cannot determine is NaN or refused, and never rounding noise."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from numpy.testing import assert_allclose

import partialmin as pm
from support import dummies, generators, one_hot, small_design


def as_labels(table):
    return table


def as_projector(table):
    return pm.Projector(dummies(table))


each_block = pytest.mark.parametrize("block", [as_labels, as_projector])


@each_block
@pytest.mark.parametrize("offset", [0, 1e6])
def test_a_clustered_error_of_rounding_is_nan(backend, block, offset):
    """With two regions and both effects, each cluster's score is exactly 0."""
    region, month = np.divmod(np.arange(36), 18)
    x, y = offset + np.random.default_rng(4).normal(size=(2, 36))
    with pytest.warns(pm.AccuracyWarning, match="its score is 0 in every cluster"):
        fit = pm.grouped_nnls(
            x, y, block(np.c_[region, month]), lower=None, cov="cluster", clusters=region
        )
    assert np.isnan([fit.stderr[0], fit.covariance[0, 0]]).all()
    assert "0 in every cluster" in fit.summary()


def test_a_column_that_varies_in_one_cluster_has_no_clustered_error(backend):
    rng, firm = np.random.default_rng(0), np.arange(60) // 6
    x = rng.normal(size=60) * (firm == 0)
    with pytest.warns(pm.AccuracyWarning, match="no standard error"):
        fit = pm.grouped_nnls(
            x, rng.normal(size=60), firm, lower=None, cov="cluster", clusters=firm
        )
    assert np.isnan(fit.stderr[0])


@pytest.mark.parametrize("cov", ["classical", "robust"])
def test_an_exact_fit_has_no_errors_but_a_close_one_has(backend, cov):
    rng, groups = np.random.default_rng(0), np.arange(40) % 4
    x = rng.normal(size=40)
    with pytest.warns(pm.AccuracyWarning, match="exact but for rounding"):
        assert np.isnan(pm.grouped_nnls(x, x / 3 + groups, groups, cov=cov).stderr[0])
    close = pm.grouped_nnls(x, x / 3 + groups + 1e-11 * rng.normal(size=40), groups, cov=cov)
    assert 1e-13 < close.stderr[0] < 1e-11


@given(generators)
def test_a_prediction_is_made_exactly_where_the_rows_determine_it(rng):
    table, weights = small_design(rng, least=4)
    weights[0] = 1
    live = table[weights > 0]
    new = np.transpose([rng.choice(labels, 8) for labels in live.T])
    new[0] = live[0]
    G = dummies(np.vstack([live, new]))
    known, asked = G[: len(live)], G[len(live) :]
    rank = np.linalg.matrix_rank(known)
    is_open = np.array([np.linalg.matrix_rank(np.vstack([known, row])) > rank for row in asked])
    p = rng.normal(size=len(table))
    roots = np.sqrt(weights[weights > 0])
    wanted = asked @ np.linalg.lstsq(known * roots[:, None], p[weights > 0] * roots, 1e-11)[0]

    fit = pm.grouped_nnls(np.zeros(len(p)), p, table, weights=weights)
    fit = pickle.loads(pickle.dumps(fit)) if rng.random() < 0.5 else fit
    assert_allclose(fit.predict(np.zeros(8)[~is_open], new[~is_open]), wanted[~is_open], atol=1e-6)
    if is_open.any():
        with pytest.raises(ValueError, match=r"do not connect.*unseen='mean'"):
            fit.predict(np.zeros(8), new)
        with pytest.warns(pm.AccuracyWarning, match="those are NaN"):
            assert (np.isnan(fit.predict(np.zeros(8), new, unseen="mean")) == is_open).all()


@pytest.mark.parametrize("wrap", [np.asarray, scipy.sparse.csr_array])
def test_a_projector_predicts_only_combinations_of_its_rows(backend, wrap):
    G = dummies(np.c_[[0, 0, 1, 1, 2, 2, 3, 3], [0, 1, 0, 1, 2, 3, 2, 3]])
    p = G @ np.arange(8.0)
    fit = pm.grouped_nnls(np.zeros(8), p, pm.Projector(wrap(G)))
    assert_allclose(fit.predict(np.zeros(8), wrap(G)), p)
    with pytest.raises(ValueError, match="no combination of the fitted rows"):
        fit.predict([0.0], wrap(np.array([[1.0, 0, 0, 0, 0, 0, 0, 1]])))


def streamed(Z, p, table):
    stream, other = (pm.StreamingGroupedNNLS(3, lower=None) for _ in range(2))
    other.add(Z, p, table[:, 0])
    stream.merge(other)
    return pickle.loads(pickle.dumps(stream)).solve()


FITS = {
    "one factor": lambda Z, p, table: pm.grouped_nnls(Z, p, table[:, 0], lower=None),
    "two factors": lambda Z, p, table: pm.grouped_nnls(Z, p, table, lower=None),
    "projector": lambda Z, p, table: pm.grouped_nnls(Z, p, as_projector(table), lower=None),
    "stream": streamed,
}


@pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
@pytest.mark.parametrize("is_mixed", [False, True])
def test_columns_are_collinear_at_the_precision_they_came_in(backend, fit, is_mixed):
    rng, table = np.random.default_rng(0), np.transpose(np.divmod(np.arange(120), 6))
    nominal, other, p = 8 + 0.1 * rng.normal(size=120), *rng.normal(size=(2, 120))
    Z = np.c_[nominal, nominal - 0.031 * table[:, 0], other].astype(np.float32)
    single = pd.DataFrame(Z).astype({2: float}) if is_mixed else Z

    found = fit(single, p, table)

    assert found.unidentified in [(0,), (1,), (0, 1)]
    assert_allclose(
        [found.coef[:2].sum(), found.coef[2]],
        np.delete(fit(np.c_[nominal, 0 * p, other], p, table).coef, 1),
        rtol=1e-3,
    )
    assert np.abs(found.coef).max() < 10
    assert fit(Z.astype(float), p, table).unidentified == ()


def test_a_column_that_has_decayed_away_is_unidentified_until_it_returns(backend):
    rng = np.random.default_rng(0)
    Z, noise = rng.normal(size=(1700, 2)), 0.1 * rng.normal(size=1700)
    Z[100:1650, 0] = 0
    p = Z @ [1, 2] + noise
    stream = pm.StreamingGroupedNNLS(2, decay=0.6)

    stream.add(Z[:1649], p[:1649], 0)
    coef = stream.update(Z[1649], p[1649], 0)
    weights = 0.6 ** np.arange(1649, -1, -1)
    alone = pm.grouped_nnls(Z[:1650, 1], p[:1650], np.zeros(1650), weights=weights)
    assert stream.solve().unidentified == (0,)
    assert_allclose(coef, [0, *alone.coef])

    stream.add(Z[1650:], p[1650:], 0)
    assert stream.solve().unidentified == ()


class TestWhatTheSummarySays:
    rng = np.random.default_rng(2)
    buyer = np.r_[np.repeat(np.arange(12), 3), 12 + np.arange(30)]
    Z, noise = rng.normal(size=(66, 2)), rng.normal(size=66)

    @pytest.mark.parametrize("cov", [None, "robust"])
    def test_singletons(self, backend, cov):
        fit = pm.grouped_nnls(self.Z, self.noise, self.buyer, cov=cov)
        assert "30 singleton" in fit.summary()
        assert "30 singleton" in pickle.loads(pickle.dumps(fit)).summary()
        without = pm.grouped_nnls(self.Z[:36], self.noise[:36], self.buyer[:36], cov=cov)
        assert "singleton" not in without.summary()

    @pytest.mark.parametrize("cov", [None, "robust"])
    @pytest.mark.parametrize("unit", [1, 1e-30])
    @pytest.mark.parametrize("shift", [0, 1e9])
    def test_rows_without_weight_leave_a_singleton(self, backend, cov, unit, shift):
        """The three settings lead to each of the extension's passes over the rows."""
        rng, buyer = np.random.default_rng(0), np.arange(600) % 20
        is_live = (buyer > 3) | ((buyer > 0) & (np.arange(600) < 20))
        Z, p = rng.normal(size=(600, 2)) + shift * buyer[:, None], rng.normal(size=600)
        for groups in (buyer, pm.Groups(buyer)):
            fit = pm.grouped_nnls(Z, p, groups, weights=unit * is_live, cov=cov)
            assert "\n3 singleton" in fit.summary()
            assert len(fit.labels) == 20

    def test_singletons_that_others_leave_behind(self, backend):
        """The last row is alone in its level of the second factor, and then so is its partner."""
        table = np.c_[[0, 0, 1, 1, 2, 2], [0, 1, 0, 1, 1, 2]]
        assert "2 singleton" in pm.grouped_nnls(self.noise[:6], self.noise[6:12], table).summary()

    def test_singletons_of_a_stream(self, backend):
        stream = pm.StreamingGroupedNNLS(2)
        stream.add(self.Z, self.noise, self.buyer)
        assert "30 singleton" in stream.solve().summary()

    def test_the_degrees_of_freedom_of_clustered_errors(self):
        fit = pm.grouped_nnls(
            self.Z, self.noise, self.buyer, lower=None, cov="cluster", clusters=self.buyer % 7
        )
        assert "clustered in 7 groups; t has 6 degrees of freedom" in fit.summary()

    def test_errors_beside_a_bound_are_conditional(self):
        def summary(slopes):
            p = self.Z @ slopes + self.noise
            return pm.grouped_nnls(self.Z, p, self.buyer, cov="classical").summary()

        assert "conditional" in summary([5, -5])
        assert "conditional" not in summary([5, 5])


@pytest.mark.parametrize("wrap", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("factors", [[0], [1], [0, 1], [1, 0]])
def test_clustered_errors_through_a_projector_are_those_of_its_labels(wrap, factors):
    rng = np.random.default_rng(0)
    firm, year = np.divmod(np.arange(160), 8)
    table, Z, p = np.c_[firm, year][:, factors], rng.normal(size=(160, 2)), rng.normal(size=160)
    G = wrap(np.hstack([one_hot(labels) for labels in table.T]))
    errors = [
        pm.grouped_nnls(Z, p, groups, lower=None, cov="cluster", clusters=firm // 2).stderr
        for groups in (table, pm.Projector(G))
    ]
    assert_allclose(*errors, rtol=1e-9)
