"""The boosters' `loss=` and `ties=`."""

import lightgbm
import numpy as np
import pytest
import xgboost
from numpy.testing import assert_allclose

import partialmin as pm
from likelihood_oracle import RULES, derivatives
from partialmin.integrations.lightgbm import ListwiseLoss as LightLoss
from partialmin.integrations.xgboost import ListwiseLoss as ExtremeLoss

pytestmark = pytest.mark.parametrize("Loss", [LightLoss, ExtremeLoss])
each_rule = pytest.mark.parametrize(("loss", "ties"), RULES)


def sample(n_lists, loss, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(8 * n_lists, 3))
    merit = 2 * X[:, 0] - X[:, 1] ** 2 + rng.gumbel(size=len(X))
    return X, np.digitize(merit, [0] if loss == "softmax" else [-1, 0, 1, 2]), [8] * n_lists


def data_set(Loss, X, labels, sizes):
    if Loss is ExtremeLoss:
        return xgboost.DMatrix(X, labels, group=sizes)
    return lightgbm.Dataset(X, labels, group=sizes, params={"verbose": -1}).construct()


@each_rule
def test_the_gradient_is_the_likelihoods_and_the_curvature_bounds_its_hessian(Loss, loss, ties):
    X, labels, sizes = sample(1, loss)
    data, scores, exposure = data_set(Loss, X, labels, sizes), X[:, 2], np.arange(1, 9) / 8
    value, gradient, hessian = derivatives(scores + np.log(exposure), labels, ties)
    Loss().objective(scores, data)  # What another loss prepared for this data must not be reused.
    Loss(exposure={data: exposure}).objective(scores, data)
    ours = Loss(exposure={data: exposure}, loss=loss, ties=ties)

    slope, curvature = ours.objective(scores, data)

    assert_allclose(slope, gradient)
    assert np.linalg.eigvalsh(np.diag(curvature) - hessian).min() > -1e-14
    name, metric, *_ = ours.metric(scores, data)
    assert name == ("listwise_loss" if loss == "softmax" else "plackett_luce_loss")
    assert_allclose(metric, value + np.log(exposure[labels > 0]).sum())


@each_rule
def test_training_improves_ndcg_on_new_lists(Loss, loss, ties):
    data, (X, labels, sizes) = data_set(Loss, *sample(200, loss)), sample(200, loss, seed=1)
    objective = Loss(loss=loss, ties=ties).objective
    if Loss is LightLoss:
        model = lightgbm.train({"objective": objective, "verbose": -1, "num_threads": 1}, data, 30)
        first, last = (model.predict(X, num_iteration=n, num_threads=1) for n in (1, 30))
    else:
        model = xgboost.train({"max_depth": 2, "nthread": 1}, data, 30, obj=objective)
        first, last = (model.inplace_predict(X, iteration_range=(0, n)) for n in (1, 30))

    lists = pm.Groups.from_sizes(sizes)
    untrained, early, late = (pm.ndcg(s, labels, lists) for s in (0 * first, first, last))

    assert untrained + 0.1 < early < late


def test_what_a_rule_cannot_take_is_refused(Loss):
    with pytest.raises(ValueError, match="takes ties='breslow' or 'efron'"):
        Loss(loss="plackett-luce", ties="exact")
    with pytest.raises(ValueError, match="labels must be 0 or 1 for ties='exact'"):
        Loss(ties="exact").objective(np.zeros(8), data_set(Loss, *sample(1, "plackett-luce")))
