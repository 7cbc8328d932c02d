"""Public data, against answers computed in extended precision and checked with R and SciPy."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose

import partialmin as pm
from public_data import ames, travel_mode

AMES_COEF = [
    52.996263438880035, 31.459430725409117, 0.4642043563459673, 515.6269145855127,
    13189.427209123784, 0, 1292.9210198160677, 0, 0, 0, 12234.763327512515, 0,
]  # fmt: skip
AMES_WEIGHTED_COEF = [
    54.39648504644179, 35.19752741691529, 0.590636861325134, 552.1773267219644,
    10552.24763611632, 0, 965.1546267371579, 0, 0, 0, 10110.810345705102, 7.834259320360597,
]  # fmt: skip


def test_ames_prices(backend):
    features, prices, neighbourhoods = ames()

    fit = pm.grouped_nnls(features, prices, neighbourhoods)

    assert_allclose(fit.coef, AMES_COEF, rtol=1e-11)
    assert_allclose(fit.rss, 3617973904319.4844, rtol=1e-12)
    assert_allclose(fit.intercepts[fit.labels == "Veenker"], -966884.3605146183, rtol=1e-12)
    assert_allclose(fit.predict(features, neighbourhoods)[0], 200412.07040567524, rtol=1e-12)


def test_weighted_ames_prices(backend):
    features, prices, neighbourhoods = ames()
    weights = 1000 / features["Gr_Liv_Area"]

    fit = pm.grouped_nnls(features, prices, neighbourhoods, weights=weights)
    centred = pm.demean(prices, neighbourhoods, weights=weights)

    assert_allclose(fit.coef, AMES_WEIGHTED_COEF, rtol=1e-11)
    assert_allclose(fit.rss, 1854580106504.9937, rtol=1e-12)
    assert_allclose(weights @ centred**2, 4525858095238.967, rtol=1e-12)


@pytest.mark.parametrize(
    ("exposed", "least_loss", "cost_coef"),
    [(False, 199.1283687159816, -0.01550152531610885), (True, 66.16932910601986, 0.00191480347387)],
)
def test_travel_choices(backend, exposed, least_loss, cost_coef):
    features, chosen, travellers = travel_mode()
    X, lists = features.to_numpy(), pm.Groups(travellers)
    ranks = features["gcost"].groupby(travellers).rank(method="first")
    options = {"exposure": 1 / ranks} if exposed else {}

    def gradient(coef):
        return pm.listwise_loss(X @ coef, chosen, lists, **options)[1] @ X

    def hessian(coef):
        return np.array([pm.listwise_hvp(X @ coef, chosen, lists, x, **options) @ X for x in X.T])

    coef = scipy.optimize.root(gradient, np.zeros(X.shape[1]), jac=hessian, tol=1e-12).x
    u = pm.optimal_u(X @ coef, lists, **options)

    assert_allclose(coef[3], cost_coef, rtol=1e-9)
    assert_allclose(pm.listwise_loss(X @ coef, chosen, lists, **options)[0], least_loss, rtol=1e-12)
    assert_allclose(pm.flattened_loss(X @ coef, chosen, lists, u, **options)[0], least_loss)


@pytest.mark.slow
def test_synthetic_texas_is_the_published_one(tmp_path, monkeypatch):
    """Stata's synth rounds the weights to three places, and then finds a mean gap of 23,073.7."""
    monkeypatch.chdir(tmp_path)
    example = runpy.run_path(Path(__file__).parents[2] / "examples/synthetic_texas.py")

    blend, prisoners = example["blend"].round(3), example["prisoners"].loc[1994:]
    assert blend[["California", "Florida", "Illinois", "Louisiana"]].tolist() == [
        0.408, 0.109, 0.36, 0.122,
    ]  # fmt: skip
    gap = prisoners["Texas"] - prisoners[blend.index] @ blend
    assert_allclose(gap.mean(), 23073.7, atol=0.05)
