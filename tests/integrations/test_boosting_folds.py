"""What the boosters do around an objective: folds, evaluation sets and positions."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_softmax
from sklearn.model_selection import GroupKFold, KFold

from partialmin.integrations.lightgbm import ListwiseLoss as LightLoss
from partialmin.integrations.xgboost import ListwiseLoss as ExtremeLoss

RNG = np.random.default_rng(0)
X, SIZES, WEIGHTS = RNG.normal(size=(300, 2)), [5] * 60, RNG.integers(1, 9, size=60)
CLICKS = np.eye(5)[(X[:, 0] + RNG.gumbel(size=300)).reshape(60, 5).argmax(1)].ravel()
POSITION = np.tile(np.arange(5), 60)


def light_params(loss):
    return {"objective": loss.objective, "verbose": -1, "num_threads": 1}


@pytest.mark.parametrize("options", [{}, {"stratified": False}, {"folds": list(KFold(7).split(X))}])
def test_folds_that_split_lists_are_named(options):
    data = lightgbm.Dataset(X, CLICKS, group=SIZES)

    with pytest.warns(UserWarning, match="splits lists.*GroupKFold"):
        lightgbm.cv(light_params(LightLoss()), data, 1, **options)


def test_the_folds_advised_keep_lists_whole():
    data, loss = lightgbm.Dataset(X, CLICKS, group=SIZES), LightLoss()
    options = {"folds": GroupKFold(3), "feval": loss.metric, "return_cvbooster": True}

    run = lightgbm.cv(light_params(loss), data, 2, **options)

    for booster in run["cvbooster"].boosters:
        assert_array_equal(booster.valid_sets[0].get_group(), [5] * 20)


@pytest.mark.parametrize("run", [lightgbm.train, lambda *given: lightgbm.cv(*given, GroupKFold(3))])
def test_positions_are_said_to_be_ignored_and_exposures_take_their_place(run):
    with pytest.warns(UserWarning, match="ignores the Dataset's position"):
        run(
            light_params(LightLoss()),
            lightgbm.Dataset(X, CLICKS, group=SIZES, position=POSITION),
            1,
        )

    data, chances = lightgbm.Dataset(X, CLICKS, group=SIZES), 1 / np.arange(1, 6)
    loss = LightLoss(exposure={data: chances[POSITION]})
    run(light_params(loss), data, 1)
    assert_allclose(
        loss.objective(0 * CLICKS, data)[0] + CLICKS, chances[POSITION] / chances.sum(), rtol=1e-6
    )


def test_exposures_in_another_order_than_the_labels_are_refused():
    data, exposure = lightgbm.Dataset(X, pd.Series(CLICKS), group=SIZES), pd.Series(POSITION + 1)

    with pytest.raises(ValueError, match="different pandas indexes"):
        LightLoss(exposure={data: exposure[::-1]})


def matrix(lists=range(60), weighted=True):
    rows, weights = np.isin(np.arange(300) // 5, lists), WEIGHTS[lists] if weighted else None
    return xgboost.DMatrix(X[rows], CLICKS[rows], group=[5] * len(lists), weight=weights, nthread=1)


def mean_loss(model, data):
    logs = log_softmax(model.predict(data).reshape(-1, 5), axis=1).ravel()
    return -np.mean(data.get_weight() * logs[data.get_label() == 1])


@pytest.mark.parametrize("weighted", [True, False])
@pytest.mark.parametrize("params", [{}, {"eval_metric": "ndcg"}, {"objective": "rank:ndcg"}])
def test_weighted_lists_can_be_evaluated(params, weighted):
    train, valid = matrix(range(40), weighted), matrix(range(40, 60))
    loss, history = ExtremeLoss(), {}
    options = {"obj": loss.objective, "custom_metric": loss.metric, "verbose_eval": False}

    model = xgboost.train(
        params | {"nthread": 1}, train, 3, evals=[(valid, "valid")], evals_result=history, **options
    )

    # XGBoost passes a metric on with six decimals.
    assert_allclose(history["valid"]["listwise_loss"][-1], mean_loss(model, valid), atol=1e-5)
    assert len(history["valid"]) == 1 + len(params)
    assert_array_equal(valid.get_weight(), WEIGHTS[40:])


def test_a_metric_that_would_abort_is_refused_and_is_kept_without_weights():
    def train(data, **params):
        history = {}
        options = {"obj": ExtremeLoss().objective, "evals_result": history, "verbose_eval": False}
        xgboost.train(params | {"nthread": 1}, data, 1, evals=[(data, "train")], **options)
        return list(history["train"])

    with pytest.raises(ValueError, match="'mae' would abort"):
        train(matrix(), eval_metric=["ndcg", "mae"])
    assert train(matrix(weighted=False)) == ["rmse"]


def cross_validate(data, loss, **options):
    options |= {"obj": loss.objective, "custom_metric": loss.metric, "shuffle": False}
    return xgboost.cv({"nthread": 1}, data, 1, nfold=2, **options)["test-listwise_loss-mean"][0]


def test_weights_that_cv_would_drop_are_refused():
    late = matrix(weighted=False)
    made_early = ExtremeLoss(exposure={late: np.ones(300)})
    late.set_weight(WEIGHTS)

    for data, loss in (matrix(), ExtremeLoss()), (late, made_early):
        with pytest.raises(ValueError, match="drops list weights"):
            cross_validate(data, loss)


def test_cv_keeps_weights_as_advised_or_as_set_on_its_folds():
    def restore(train, test, params):
        first = 30 * (test.get_label() != CLICKS[:150]).any()
        test.set_weight(WEIGHTS[first : first + 30])
        train.set_weight(WEIGHTS[30 - first : 60 - first])
        return train, test, params

    data, halves = matrix(), [matrix(range(30)), matrix(range(30, 60))]
    models = [
        xgboost.train({"nthread": 1}, half, 1, obj=ExtremeLoss().objective) for half in halves
    ]
    expected = np.mean([mean_loss(*pair) for pair in zip(models, halves[::-1], strict=True)])

    assert_allclose(cross_validate(data, ExtremeLoss(), fpreproc=restore), expected, atol=1e-5)
    assert_allclose(cross_validate(data, ExtremeLoss({data: np.ones(300)})), expected, atol=1e-5)
