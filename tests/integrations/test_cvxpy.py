import cvxpy
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import partialmin as pm
from partialmin.integrations.cvxpy import flattened_loss
from public_data import travel_mode
from support import ragged_lists


@pytest.mark.parametrize("reduction", ["sum", "mean", "none"])
def test_the_value_is_that_of_the_kernel(reduction):
    rng = np.random.default_rng(0)
    scores, labels, ids, exposure, weights = ragged_lists(rng, [4, 1, 0, 9, 2], shuffled=True)
    u, options = rng.normal(size=5), {"exposure": exposure, "list_weights": weights}

    loss = flattened_loss(scores, labels, ids, u, reduction=reduction, **options)

    expected = pm.flattened_loss(scores, labels, ids, u, reduction=reduction, **options)[0]
    assert_allclose(loss.value, expected)


@pytest.mark.parametrize("options", [{}, {"exposure": np.tile([1, 0.5, 0.25], 280)}])
@pytest.mark.parametrize("upper", [100, 4])
def test_travel_choices_reach_the_optimum_of_newton(options, upper):
    features, chosen, travellers = travel_mode()
    coef = cvxpy.Variable(6)
    loss = flattened_loss(features.to_numpy() @ coef, chosen, pm.Groups(travellers), **options)

    least = cvxpy.Problem(cvxpy.Minimize(loss), [coef <= upper]).solve(cvxpy.CLARABEL)

    fit = pm.fit_ranker(features, chosen, travellers, upper=upper, **options)
    assert_allclose(least, fit.loss, rtol=1e-6)
    assert_allclose(coef.value, fit.coef, rtol=1e-3, atol=1e-5)


def test_an_id_beyond_u_is_refused():
    with pytest.raises(ValueError, match="list_id must lie in"):
        flattened_loss(cvxpy.Variable(2), [1, 0], [0, 2], cvxpy.Variable(2))


@pytest.mark.parametrize("name", ["scores", "labels", "list_id", "exposure"])
def test_indexes_that_disagree_are_refused(name):
    names = ["scores", "labels", "list_id", "exposure", "u", "totals"]
    arguments = dict.fromkeys(names, pd.Series([1, 1]))

    with pytest.raises(ValueError, match="different pandas indexes"):
        flattened_loss(**arguments | {name: arguments[name][::-1]})


def test_terms_per_list_follow_their_index():
    u, totals = pd.Series([0.5, -1.0]), pd.Series([1.0, 3.0])
    given = np.array([1.0, 2.0]), [1, 1], [0, 1]
    wanted = pm.flattened_loss(*given, u, totals=totals)[0]

    assert_allclose(flattened_loss(*given, u[::-1], totals=totals).value, wanted)
    assert_allclose(flattened_loss(*given, u, totals=totals[::-1]).value, wanted)
